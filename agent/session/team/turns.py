"""Passes the work from role to role. Whose turn it is follows from the journal, so a resume goes on part-way."""

from contextlib import suppress

from agent.context.prompts import prompt
from agent.errors import LimitReached
from agent.events import ENGINEER, HandedOver, Noticed
from agent.messages import Reply
from agent.session.conversation import Conversations
from agent.session.supervisor import RunSupervisor
from agent.session.team.handovers import HAND_OVER, brief, next_role, open_findings
from agent.session.team.roles import WRITERS, Role
from agent.state import History
from agent.store.run_store import RunStore
from agent.tools.browse import view_page
from agent.wording import counted


class _TurnOver(Exception):
    pass


class _Turn:
    """The run's oversight, as one role's turn sees it. Only the engineer's answer is put to the checks."""

    def __init__(self, name: str, role: Role, store: RunStore, supervisor: RunSupervisor) -> None:
        self._name, self._role, self._store, self._supervisor = name, role, store, supervisor
        self._handovers = len(store.state.handovers)

    def next_step(self) -> int:
        step = self._supervisor.next_step()
        if self._store.state.spent.turn_steps < self._role.max_steps:
            return step
        spent = f"The {self._name} reached its limit of {counted(self._role.max_steps, 'step')}."
        if self._name == ENGINEER:
            raise LimitReached(spent)
        self._store.emit(Noticed(text=f"{spent} The work goes on without its hand-over."))
        self._store.emit(HandedOver(conversation=self._name, content={}))
        raise _TurnOver

    async def observe(self, history: History) -> str | None:
        warning = await self._supervisor.observe(history)
        if len(self._store.state.handovers) > self._handovers:
            raise _TurnOver
        if self._name != ENGINEER and self._store.state.spent.turn_steps == self._role.max_steps - 1:
            return "[Hutch: you have one step left. Call hand_over now.]"
        return warning

    async def review(self, history: History) -> str | None:
        if self._name == ENGINEER:
            return await self._supervisor.review(history)
        return "[Hutch: your turn ends only when you call hand_over.]"


async def work_as_team(
    roles: dict[str, Role], talks: Conversations, store: RunStore, supervisor: RunSupervisor
) -> None:
    state = store.state

    async def take_turn(name: str, opening: str | None) -> Reply:
        role, extra = roles[name], talks.own_tools
        tools = [tool for tool in (*talks.tools, view_page) if tool.name in role.tools]
        tools += [tool for tool in extra if name in WRITERS or not tool.writes]
        if name == ENGINEER:
            manual = [prompt("machine"), prompt("working"), prompt("answering")]
        else:
            manual = [prompt("machine"), *([prompt("working")] if name in WRITERS else ()), prompt("handing-over")]
            tools.append(HAND_OVER[name])
        system = [f"{prompt('team')} {role.prompt.strip()}", *manual]
        return await talks.hold(name, system, tools, _Turn(name, role, store, supervisor), role.model, opening)

    while name := next_role(() if state.requests else state.handovers):
        begun = state.turn == name or state.requests
        with suppress(_TurnOver):
            answer = await take_turn(name, None if begun else brief(name, "\n\n".join(state.asked), state.handovers))
            store.emit(HandedOver(conversation=name, content={"summary": answer.text}))
    if left := open_findings(state.handovers):
        store.emit(Noticed(text=f"The rounds of review are spent, with {counted(len(left), 'finding')} still open."))
    await take_turn(ENGINEER, None)  # The checks have the last word, now with the tester's tests.
