"""Gets a project from its sources to a running app, with no verdict."""

import shlex
from collections.abc import Sequence

from agent.checks.app.servers import Started, start_servers
from agent.checks.projects.context import CheckContext
from agent.checks.projects.ecosystems import find_projects, plan_launches
from agent.checks.projects.project import Project
from agent.checks.projects.static import STATIC
from agent.core.errors import NothingToServe, ToolError
from agent.core.outcomes import Check, Server
from agent.runtime.jobs import Job
from agent.store.example_env import example_values
from agent.store.tree import Tree


async def serve_project(context: CheckContext, tree: Tree, servers: Sequence[Server]) -> list[Job]:
    """Install and serve the workspace. The first job's first service is the app's entry point."""
    projects = find_projects(tree)
    for project in projects:
        values = example_values(tree, project.folder).items()
        project.env = {name: value for name, value in values if name not in context.box.options.env}
        if (check := await project.check_install(context)) and not check.held:
            raise ToolError(problem_of(check))
    if problems := await build_for_serving(context, projects):
        raise ToolError(problems[0])
    return require_served(await start_servers(context, plan_launches(projects, servers)))


async def build_for_serving(context: CheckContext, projects: Sequence[Project]) -> list[str]:
    """Returns what failed."""
    builds = [await project.check_build(context) for project in _to_build(projects)]
    return [problem_of(check) for check in builds if check and not check.ok]


def _to_build(projects: Sequence[Project]) -> list[Project]:
    build_all = any(project.serves_builds for project in projects)
    return [project for project in projects if build_all or project.runs_built_code]


def problem_of(check: Check) -> str:
    return f"The {check.name} failed in {check.project}. {check.evidence}"


def require_started(started: Sequence[Started]) -> None:
    for server in started:
        if server.problem:
            raise ToolError(server.failure)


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
    steps = [(each.folder, each.install) for each in projects if each.install]
    for project in _to_build(projects):
        if (build := project.command("build")) and not project.is_delegated("build"):
            steps.append((project.folder, build))
    for launch in plan_launches(projects, servers):
        steps.append((launch.cwd, STATIC if launch.command.startswith(STATIC) else launch.command))
    return [step if folder == "." else f"(cd {shlex.quote(f'./{folder}')} && {step})" for folder, step in steps]
