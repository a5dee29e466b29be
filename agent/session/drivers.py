"""Who does the work in a run's sandbox: one model, a team, or another agent's program."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

from agent.context.prompts import prompt
from agent.control.meter import RunMeter
from agent.control.supervisor import RunSupervisor
from agent.core.events import MAIN
from agent.core.program import Program
from agent.core.spec import Spec
from agent.drivers.conversation import Conversations
from agent.drivers.team.roles import load_roles
from agent.drivers.team.turns import work_as_team
from agent.session.host import Host
from agent.tools.tool import Tool


@dataclass(frozen=True)
class Workplace:
    host: Host
    conversations: Conversations
    supervisor: RunSupervisor
    meter: RunMeter
    tools: Sequence[Tool]
    """Hutch's own. Those of the calling program are the host's."""


Driver = Callable[[Workplace], Awaitable[None]]
"""Takes the waiting requests, and returns when the work is accepted or another request waits. It is called anew."""


def driver_for(spec: Spec, host: Host) -> Driver:
    if host.client:
        return _solo
    if spec.agent:
        return partial(_program, spec.agent)
    return _team if spec.team else _solo


async def _solo(place: Workplace) -> None:
    system = [prompt(part) for part in ("solo", "machine", "working", "proving", "answering")]
    await place.conversations.run_conversation(MAIN, system, [*place.tools, *place.host.tools], place.supervisor)


async def _team(place: Workplace) -> None:
    roles = load_roles(place.host.settings.roles)
    await work_as_team(roles, place.conversations, place.supervisor, place.tools, place.host.tools)


async def _program(program: Program, place: Workplace) -> None:
    from agent.drivers.agents.driver import ProgramDriver  # It loads the HTTP client, which is slow.

    await ProgramDriver(program, place.host, place.conversations, place.supervisor, place.meter).run()
