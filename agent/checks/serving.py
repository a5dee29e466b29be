"""Gets a project from its sources to a running app, with no verdict."""

import shlex
from collections.abc import Sequence

from agent.checks.context import CheckContext
from agent.checks.launches import STATIC, plan_launches
from agent.checks.projects import Project, find_projects
from agent.checks.scripts import expanded_script, is_delegated, script_for
from agent.checks.servers import Started, start_servers
from agent.checks.steps import check_build, check_install
from agent.errors import NothingToServe, ToolError
from agent.events import Check, Server
from agent.runtime.jobs import Job
from agent.store.tree import Tree


async def serve_project(context: CheckContext, tree: Tree, servers: Sequence[Server]) -> list[Job]:
    """Install and serve the workspace. The first job's first service is the app's entry point."""
    projects = find_projects(tree)
    for project in projects:
        require(await check_install(context, project))
    await build_for_serving(context, projects)
    return require_served(await start_servers(context, plan_launches(projects, servers)))


async def build_for_serving(context: CheckContext, projects: Sequence[Project]) -> None:
    for project in filter(_runs_built_code, projects):
        require(await check_build(context, project))


def require(check: Check | None) -> None:
    if check and not check.ok:
        raise ToolError(f"The {check.name} failed in {check.project}. {check.evidence}")


def require_started(started: Sequence[Started]) -> None:
    for server in started:
        if server.problem:
            raise ToolError(f"`{server.launch.command}` failed in {server.launch.cwd}. {server.problem}")


def require_served(started: Sequence[Started]) -> list[Job]:
    require_started(started)
    if jobs := [server.job for server in pages_first(started) if server.job]:
        return jobs
    raise NothingToServe("There is nothing to serve: no dev or start script that opens a port, no server.js, no page.")


def pages_first(started: Sequence[Started]) -> list[Started]:
    """Those that serve a port, the likeliest entry point first."""
    serving = [server for server in started if server.services]
    return sorted(serving, key=lambda server: (not server.services[0].is_page, not server.launch.has_page))


def how_to_run(tree: Tree, servers: Sequence[Server]) -> list[str]:
    """Shell commands that run an exported project. Each starts from the export's folder."""
    projects = find_projects(tree)
    steps = [(each.folder, f"{each.locked_by or each.client} install") for each in projects if each.install]
    for project in projects:
        if _runs_built_code(project) and (build := script_for(project, "build")) and not is_delegated(project, "build"):
            steps.append((project.folder, project.run(build)))
    for launch in plan_launches(projects, servers):
        steps.append((launch.cwd, STATIC if launch.command.startswith(STATIC) else launch.command))
    return [step if folder == "." else f"(cd {shlex.quote(f'./{folder}')} && {step})" for folder, step in steps]


def _runs_built_code(project: Project) -> bool:
    """Dev servers build as they go. A `start` script, and a library that others import, need a build first."""
    script = script_for(project, "serve")
    return script != "dev" or "exports" in project.manifest or "dist/" in expanded_script(project, script)
