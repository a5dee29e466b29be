"""Turns the flows that held into a Playwright project, which runs without Hutch."""

import os
from collections.abc import Sequence
from contextlib import aclosing
from pathlib import Path

from agent.checks.app.replay import vary
from agent.checks.app.running_app import RunningApp
from agent.checks.app.serving import how_to_run, require_served
from agent.checks.clean_room import CleanRoom
from agent.checks.projects.ecosystems import find_projects, plan_launches
from agent.core.actions import Flow
from agent.core.errors import ToolError, UsageError
from agent.core.proofs import Requirement
from agent.core.state import State
from agent.core.wording import _
from agent.runtime.audit import NetworkAudit
from agent.settings import Settings
from agent.store.folder import RunFolder, read_env
from agent.store.tree import Tree
from agent.transfer.playwright import WebServer, project_files


async def proof_files(folder: RunFolder, state: State, tree: Tree, settings: Settings) -> dict[str, str]:
    """The Playwright project's files. The app is started once in a sandbox, to learn which ports it opens."""
    if not (flows := _held_flows(state.requirements)):
        raise UsageError(_("This run has no browser flow that held, so there are no proofs to export. Omit --proofs."))
    options = settings.sandbox(state.started.spec.model_copy(update={"env": read_env(folder)}))
    room = CleanRoom(options, settings.command_timeout, Path(os.devnull), NetworkAudit(lambda _: None), state.origin)
    async with aclosing(room):
        await room.open()
        try:
            app = await RunningApp.deploy(room, tree, state.servers)
            require_served(app.started)
        except ToolError as error:
            raise UsageError(
                _("The proofs can't be exported, as the app does not start. {error}", error=error)
            ) from None
        return project_files(flows, _web_servers(app, tree, state), app.url)


def _web_servers(app: RunningApp, tree: Tree, state: State) -> list[WebServer]:
    """Playwright starts them in order, so the first also installs and builds."""
    opened = {(it.launch.cwd, it.launch.command): tuple(each.port for each in it.services) for it in app.started}
    launches, commands = plan_launches(find_projects(tree), state.servers), how_to_run(tree, state.servers)
    servers, setup = [], commands[: -len(launches)]
    for launch, command in zip(launches, commands[len(setup) :], strict=True):
        if ports := opened.get((launch.cwd, launch.command)):
            servers.append(WebServer(" && ".join([*setup, command]), ports))
            setup = []
    return servers


def _held_flows(requirements: Sequence[Requirement]) -> dict[str, Flow]:
    """Each flow that held, under a title of its own. Typed text is varied as in a replay."""
    flows = {}
    for part in requirements:
        held = [vary(it.flow, it.varied, it.id) for it in part.proofs if it.flow and it.state == "held"]
        for index, flow in enumerate(held, 1):
            which = f" ({index} of {len(held)})" if len(held) > 1 else ""
            flows[f"{part.number}. {' '.join(part.text.split())[:200]}{which}"] = flow
    return flows
