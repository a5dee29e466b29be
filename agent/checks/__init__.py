"""Hutch's own verdict on a workspace: it installs, builds, tests, serves and loads what it finds there."""

import shlex
from collections.abc import Sequence

from agent.checks.context import CheckContext
from agent.checks.launches import STATIC, plan_launches
from agent.checks.page import check_pages
from agent.checks.projects import Project, find_projects
from agent.checks.running import run_check
from agent.checks.scripts import expanded_script, is_delegated, script_for
from agent.checks.servers import check_server, start_servers, stop_jobs
from agent.checks.steps import check_build, check_entry, check_install, check_tests, check_types
from agent.checks.weakening import check_nothing_removed
from agent.errors import NothingToServe, ToolError
from agent.events import Check, Server
from agent.runtime.jobs import Job
from agent.store.tree import Tree

__all__ = ["check_commands", "check_workspace", "how_to_run", "serve_project"]


async def check_workspace(
    context: CheckContext, tree: Tree, earlier: Sequence[Tree], commands: Sequence[str]
) -> list[Check]:
    """Check the workspace, which `tree` holds, and leave its app served. No checks means nothing to check.

    `earlier` is the starting project, and then the workspace at each earlier round. `commands` are the user's.
    """
    projects = find_projects(tree)
    history = [find_projects(old) for old in earlier]
    checks = check_nothing_removed(projects, [project for old in history for project in old])
    if projects:
        served = await stop_jobs(context)
        installs = [check for project in projects if (check := await check_install(context, project))]
        checks += installs
        if all(check.ok for check in installs):  # Otherwise every later failure would only repeat this one.
            checks += await _check_installed(context, projects, history[0] if history else [], served)
    return checks + await check_commands(context, commands)


async def check_commands(context: CheckContext, commands: Sequence[str]) -> list[Check]:
    return [await run_check(context, "check", command) for command in commands]


async def serve_project(context: CheckContext, tree: Tree) -> list[Job]:
    """Install and serve the workspace. The first job's first service is the app's entry point."""
    projects = find_projects(tree)
    launches = plan_launches(projects, await stop_jobs(context))
    for project in projects:
        _require(await check_install(context, project))
    for project in projects:
        if _runs_built_code(project):
            _require(await check_build(context, project))
    started = await start_servers(context, launches)
    for server in started:
        if server.problem:
            raise ToolError(f"`{server.launch.command}` failed in {server.launch.cwd}. {server.problem}")
    serving = sorted(
        started, key=lambda server: (not any(it.is_page for it in server.services), not server.launch.has_page)
    )
    if jobs := [server.job for server in serving if server.job and server.services]:
        return jobs
    raise NothingToServe(
        "There is nothing to serve: no dev or start script that opens a port, no server.js and no page."
    )


def how_to_run(tree: Tree) -> list[str]:
    """Shell commands that run an exported project. Each starts from the export's folder."""
    projects = find_projects(tree)
    steps = [
        (project.folder, f"{project.locked_by or project.client} install") for project in projects if project.install
    ]
    for project in projects:
        if _runs_built_code(project) and (build := script_for(project, "build")) and not is_delegated(project, "build"):
            steps.append((project.folder, project.run(build)))
    steps += [
        (launch.cwd, STATIC if launch.command.startswith(STATIC) else launch.command)
        for launch in plan_launches(projects)
    ]
    return [step if folder == "." else f"(cd {shlex.quote(f'./{folder}')} && {step})" for folder, step in steps]


async def _check_installed(
    context: CheckContext, projects: list[Project], start: list[Project], served: list[Server]
) -> list[Check]:
    found = [await check_build(context, project) for project in projects]
    found += [await check_types(context, project, start) for project in projects]
    waiting = []
    for project in projects:
        tests = await check_tests(context, project)
        # Tests go first, as they may start a server on the app's port. Some expect one to be up instead.
        if tests and not tests.ok and ("ECONNREFUSED" in tests.evidence or "fetch failed" in tests.evidence):
            waiting.append(project)
        else:
            found.append(tests)
    started = await start_servers(context, plan_launches(projects, served))
    for server in started:
        siblings = [other for other in started if other.launch.project is server.launch.project]
        elsewhere = any(service.is_page for other in siblings for service in other.services)
        found += await check_pages(context, server, page_elsewhere=elsewhere)
    found += [await check_server(context, server) for server in started]
    found += [await check_tests(context, project) for project in waiting]
    for project in projects:
        if not is_delegated(project, "serve") and all(server.launch.project is not project for server in started):
            found.append(await check_entry(context, project))
    return [check for check in found if check]


def _runs_built_code(project: Project) -> bool:
    """Dev servers build as they go. A `start` script, and a library that others import, need a build first."""
    script = script_for(project, "serve")
    return script != "dev" or "exports" in project.manifest or "dist/" in expanded_script(project, script)


def _require(check: Check | None) -> None:
    if check and not check.ok:
        raise ToolError(f"The {check.name} failed in {check.project}. {check.evidence}")
