"""Turns the flows that held into a Playwright project, which runs without Hutch."""

import shlex
from collections.abc import Mapping, Sequence
from typing import get_args

from agent.checks.app.replay import problem_in, vary
from agent.checks.app.running_app import RunningApp
from agent.checks.app.serving import how_to_run, require_served
from agent.checks.projects.ecosystems import find_projects, plan_launches
from agent.core.actions import Flow
from agent.core.calls import PLACEHOLDER
from agent.core.outcomes import Server
from agent.core.proofs import ProofResult, Requirement
from agent.core.recipe import Recipe, Stage
from agent.runtime.services import needs_of
from agent.store.example_env import example_files
from agent.store.tree import Tree
from agent.transfer.playwright import App, WebServer, project_files


async def proof_files(
    app: RunningApp, tree: Tree, known: Sequence[Server], proofs: Mapping[str, ProofResult], project: str
) -> Tree:
    """The Playwright project, for an app at the path `project` from it. `app` shows its ports and what may be typed."""
    has_page = require_served(app.started)[0].services[0].is_page
    services = [_in_folder(*command) for command in needs_of(tree, {}).commands]
    setup, servers = _by_recipe(app.recipe, tree) if app.recipe else _by_dev_servers(app, tree, known, len(services))
    helpers = app.recipe.helper_files() if app.recipe else {}
    described = App(app.url, servers, services, setup, not app.is_front_end, has_page, app.inbox, project, helpers)
    flows = {title: await _exported(app, proof) for title, proof in proofs.items()}
    return project_files(flows, described)


def _by_recipe(recipe: Recipe, tree: Tree) -> tuple[list[str], list[WebServer]]:
    def in_bash(folder: str, command: str, env: Mapping[str, str]) -> str:
        variables = [f"{name}={value}" for name, value in env.items()]
        return _in_folder(folder, shlex.join([*["env"] * bool(env), *variables, "bash", "-c", command]))

    setup = [
        f"(test -e {shlex.quote(f'./{env}')} || {shlex.join(['cp', '--', example, env])})"
        for env, example in example_files(tree).items()
    ]
    setup += [in_bash(step.folder, step.command, step.env) for step in recipe.steps_of(*get_args(Stage))]
    servers = [WebServer(in_bash(it.folder, it.command, it.env), it.ports) for it in recipe.programs if it.ports]
    return setup, servers + [WebServer(site.command, (site.port,)) for site in recipe.sites]


def _by_dev_servers(
    app: RunningApp, tree: Tree, known: Sequence[Server], services: int
) -> tuple[list[str], list[WebServer]]:
    opened = {(it.launch.cwd, it.launch.command): tuple(each.port for each in it.services) for it in app.started}
    launches, commands = plan_launches(find_projects(tree), known), how_to_run(tree, known)
    setup = len(commands) - len(launches)
    servers = [
        WebServer(command, ports)
        for launch, command in zip(launches, commands[setup:], strict=True)
        if (ports := opened.get((launch.cwd, launch.command)))
    ]
    return commands[services:setup], servers


def _in_folder(folder: str, command: str) -> str:
    return command if folder == "." else f"(cd {shlex.quote(f'./{folder}')} && {command})"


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


def held_proofs(requirements: Sequence[Requirement]) -> dict[str, ProofResult]:
    """Each one with a flow that held, under a title of its own."""
    proofs = {}
    for part in requirements:
        held = [it for it in part.proofs if it.flow and it.state == "held"]
        for index, proof in enumerate(held, 1):
            which = f" ({index} of {len(held)})" if len(held) > 1 else ""
            proofs[f"{part.number}. {' '.join(part.text.split())[:200]}{which}"] = proof
    return proofs
