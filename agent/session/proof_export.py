"""Turns the flows that held into a Playwright project, which runs without Hutch."""

import os
from collections.abc import Sequence
from contextlib import aclosing
from pathlib import Path

from agent.checks.app.replay import problem_in, vary
from agent.checks.app.running_app import RunningApp
from agent.checks.app.serving import how_to_run, require_served
from agent.checks.clean_room import CleanRoom
from agent.checks.projects.ecosystems import find_projects, plan_launches
from agent.core.actions import Flow
from agent.core.calls import PLACEHOLDER
from agent.core.errors import ToolError, UsageError
from agent.core.proofs import ProofResult, Requirement
from agent.core.state import State
from agent.core.wording import _
from agent.runtime.audit import NetworkAudit
from agent.runtime.services import needs_of
from agent.settings import Settings
from agent.store.folder import RunFolder, read_env
from agent.store.tree import Tree
from agent.transfer.playwright import App, WebServer, project_files


async def proof_files(folder: RunFolder, state: State, tree: Tree, settings: Settings) -> dict[str, str]:
    """The Playwright project's files. The app is started in a sandbox, to learn its ports and what may be typed."""
    if not (held := _held_proofs(state.requirements)):
        raise UsageError(_("This run has no browser flow that held, so there are no proofs to export. Omit --proofs."))
    options = settings.sandbox(state.started.spec.model_copy(update={"env": read_env(folder)}))
    room = CleanRoom(options, settings.command_timeout, Path(os.devnull), NetworkAudit(lambda _: None), state.origin)
    async with aclosing(room):
        await room.open()
        try:
            app = await RunningApp.deploy(room, tree, state.servers)
            entry = require_served(app.started)[0].services[0]
            described = _described(app, tree, state, has_page=entry.is_page)
            flows = {title: await _exported(app, proof) for title, proof in held.items()}
        except ToolError as error:
            raise UsageError(
                _("The proofs can't be exported, as the app does not start. {error}", error=error)
            ) from None
        return project_files(flows, described)


def _described(app: RunningApp, tree: Tree, state: State, *, has_page: bool) -> App:
    opened = {(it.launch.cwd, it.launch.command): tuple(each.port for each in it.services) for it in app.started}
    launches, commands = plan_launches(find_projects(tree), state.servers), how_to_run(tree, state.servers)
    services, setup = len(needs_of(tree, {}).commands), len(commands) - len(launches)
    servers = [
        WebServer(command, ports)
        for launch, command in zip(launches, commands[setup:], strict=True)
        if (ports := opened.get((launch.cwd, launch.command)))
    ]
    return App(
        app.url, servers, commands[:services], commands[services:setup], not app.is_front_end, has_page, app.inbox
    )


async def _exported(app: RunningApp, proof: ProofResult) -> Flow:
    """Typed text is varied as in a replay. As data may outlast a test, it is new each time if the app allows."""
    assert proof.flow
    flow = proof.flow.model_copy(update={"start": 0})

    def made_new(texts: Sequence[str]) -> Flow:
        return vary(flow, texts, 0, number="{unique}")

    async def holds(texts: Sequence[str]) -> bool:
        tried = made_new(texts)
        return not problem_in(tried, await app.play(tried))

    typed = dict.fromkeys((action.value or "").strip() for action in flow.actions if action.action == "type")
    free = [text for text in typed if any(map(str.isalpha, text)) and not PLACEHOLDER.search(text)]
    if app.is_front_end or not free:
        return vary(proof.flow, proof.varied, proof.id)
    if await holds(free):
        return made_new(free)
    new: list[str] = []
    for text in free:
        new += [text] * await holds([*new, text])
    return vary(made_new(new), [text for text in proof.varied if text not in new], proof.id)


def _held_proofs(requirements: Sequence[Requirement]) -> dict[str, ProofResult]:
    """Each one with a flow that held, under a title of its own."""
    proofs = {}
    for part in requirements:
        held = [it for it in part.proofs if it.flow and it.state == "held"]
        for index, proof in enumerate(held, 1):
            which = f" ({index} of {len(held)})" if len(held) > 1 else ""
            proofs[f"{part.number}. {' '.join(part.text.split())[:200]}{which}"] = proof
    return proofs
