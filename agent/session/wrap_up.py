"""Leaves the sandbox as the user should find it when the work ends."""

import re
from dataclasses import replace

from agent.checks.app.serving import serve_project
from agent.checks.projects.ecosystems import find_projects, plan_launches
from agent.control.workspace_steps import store_build
from agent.core.errors import NothingToServe, ToolError
from agent.core.events import Noticed, RanOn
from agent.core.outcomes import Runtime
from agent.core.wording import _
from agent.runtime.servers import serves_old_code
from agent.runtime.tool_context import ToolContext
from agent.store.checkpoints import restore
from agent.store.example_env import example_files
from agent.store.run_store import RunStore
from sandbox import REMOVE_INSTALLED, Sandbox, clip, in_generated


async def leave_served(store: RunStore, context: ToolContext) -> None:
    """The model's own servers stay up, unless one is missing, runs code that has changed since, or lacks the
    example file's values that the checks had."""
    tree, servers = store.checkpoints.latest, store.state.servers
    launches = [launch for launch in plan_launches(find_projects(tree), servers) if launch.ports]
    await context.jobs.map_ports()
    serving = [job for job in context.jobs.running() if job.services]
    reloads = all(launch.kind != "program" for launch in launches)
    is_complete = sum(len(job.services) for job in serving) >= len(launches)
    is_as_checked = is_complete and not example_files(tree)
    if not launches or (is_as_checked and (reloads or not await serves_old_code(context.box, serving))):
        return
    for job in serving:
        await context.jobs.stop(job)
    try:
        await serve_app(store, context)
    except NothingToServe:
        pass
    except ToolError as error:
        text = _("The app could not be served from the workspace. {problem}", problem=clip(str(error), 600))
        store.emit(Noticed(text=text))


async def serve_app(store: RunStore, context: ToolContext) -> None:
    """Install, migrate, build and serve. The caller guards the user's data."""
    tree = store.checkpoints.latest
    try:
        await serve_project(context, tree, store.state.servers)
        await context.jobs.map_ports()
    except ToolError:
        await store_build(store, context.box, tree)
        raise
    await store_build(store, context.box, tree)


# A project may pin its own, so each is asked in the project's folder.
_ASK = {"node": ("Node", "node -v"), "python": ("Python", '"$(uv python find --offline || echo python3)" -V')}
_VERSION = re.compile(r"\d{1,3}\.\d{1,3}\.\d{1,3}")
_SECONDS = 120


async def record_runtimes(store: RunStore, box: Sandbox) -> None:
    """Note which Node and Python the projects ran on. A native package may crash on any other."""
    runtimes = []
    for project in find_projects(store.checkpoints.latest):
        if project.ecosystem in _ASK and project.root is project:
            name, command = _ASK[project.ecosystem]
            answer = await box.run(command, cwd=project.folder, timeout=_SECONDS)
            if version := _VERSION.search(answer.stdout):
                runtimes.append(Runtime(name=name, version=version[0], folder=project.folder))
    if runtimes != store.state.runtimes:
        store.emit(RanOn(runtimes=runtimes))


async def drop_packages(store: RunStore, context: ToolContext) -> None:
    for job in context.jobs.running():
        await job.process.stop(grace=0)
    await context.box.run(REMOVE_INSTALLED)
    if store.state.origin and store.state.origin.generated:  # These are the project's own, so they come back.
        latest = store.checkpoints.latest
        left = {path: entry for path, entry in latest.entries.items() if not in_generated(path)}
        await restore(context.box, replace(latest, entries=left), latest)
    await store.checkpoint(context.box, "checks")


async def inbox_url(box: Sandbox) -> str | None:
    """Where the user can read the mail that the app has sent. Like a preview, it has an origin of its own."""
    ports = [it.inbox for it in box.services.status() if it.inbox and it.running] if box.uses_services else []
    return await box.network.expose(ports[0]) if ports else None
