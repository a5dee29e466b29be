"""Hutch's own verdict on a workspace: it installs, builds, tests, serves and loads what it finds there."""

import shlex
from collections.abc import Sequence

from agent.checks.launches import STATIC, Served, plan_launches
from agent.checks.page import check_pages
from agent.checks.projects import Project, find_projects
from agent.checks.running import run_check
from agent.checks.scripts import is_delegated, script_for, spelled_out
from agent.checks.servers import check_server, start_servers, stop_jobs
from agent.checks.steps import check_build, check_entry, check_install, check_tests, check_types
from agent.checks.weakening import check_nothing_removed
from agent.errors import NothingToServe, ToolError
from agent.events import Check
from agent.runtime.workbench import Job, Workbench
from agent.store.tree import Tree
from sandbox import clip

__all__ = ["check_commands", "check_workspace", "complaint", "how_to_run", "serve_project"]


async def check_workspace(
    bench: Workbench, tree: Tree, earlier: Sequence[Tree], commands: Sequence[str]
) -> list[Check]:
    """Check the workspace, which `tree` holds, and leave its app served. No checks means nothing to check.

    `earlier` is the starting project, and then the workspace at each earlier round. `commands` are the user's.
    """
    projects = find_projects(tree)
    history = [find_projects(old) for old in earlier]
    checks = check_nothing_removed(projects, [project for old in history for project in old])
    if projects:
        served = await stop_jobs(bench)
        installs = [check for project in projects if (check := await check_install(bench, project))]
        checks += installs
        if all(check.ok for check in installs):  # Otherwise every later failure would be an echo of this one.
            checks += await _check_installed(bench, projects, history[0] if history else [], served)
    return checks + await check_commands(bench, commands)


async def check_commands(bench: Workbench, commands: Sequence[str]) -> list[Check]:
    return [await run_check(bench, "check", command) for command in commands]


def complaint(checks: Sequence[Check]) -> str:
    """Tell the model what failed."""
    failed = [check for check in checks if not check.ok]
    shown = failed[:6]
    parts = ["Hutch checked your work, and it is not done. Fix the causes; don't remove or weaken a check."]
    for check in shown:
        place = "" if check.project == "." else f" in {check.project}"
        command = f" (`{clip(check.command, 300)}`)" if check.command else ""
        parts.append(f"Failed: {check.name}{place}{command}\n{clip(check.evidence, 5000 // max(2, len(shown)))}")
    if len(failed) > len(shown):
        parts.append(f"{len(failed) - len(shown)} more checks failed.")
    return "\n\n".join(parts)


async def serve_project(bench: Workbench, tree: Tree) -> list[Job]:
    """Install and serve the workspace. The first job's first service is the app's front door."""
    projects = find_projects(tree)
    launches = plan_launches(projects, await stop_jobs(bench))
    for project in projects:
        _insist(await check_install(bench, project))
    for project in projects:
        if _runs_built_code(project):
            _insist(await check_build(bench, project))
    started = await start_servers(bench, launches)
    for one in started:
        if one.problem:
            raise ToolError(f"`{one.launch.command}` failed in {one.launch.cwd}. {one.problem}")
    serving = sorted(started, key=lambda one: (not any(it.is_page for it in one.services), not one.launch.has_page))
    if jobs := [one.job for one in serving if one.job and one.services]:
        return jobs
    raise NothingToServe(
        "There is nothing to serve: no dev or start script that opens a port, no server.js and no page."
    )


def how_to_run(tree: Tree) -> list[str]:
    """Shell commands that run an exported project. Each starts from the export's folder."""
    projects = find_projects(tree)
    steps = [(one.folder, f"{one.locked_by or one.client} install") for one in projects if one.install]
    for project in projects:
        if _runs_built_code(project) and (build := script_for(project, "build")) and not is_delegated(project, "build"):
            steps.append((project.folder, project.run(build)))
    steps += [(one.cwd, STATIC if one.command.startswith(STATIC) else one.command) for one in plan_launches(projects)]
    return [step if folder == "." else f"(cd {shlex.quote(f'./{folder}')} && {step})" for folder, step in steps]


async def _check_installed(
    bench: Workbench, projects: list[Project], start: list[Project], served: list[Served]
) -> list[Check]:
    found = [await check_build(bench, project) for project in projects]
    found += [await check_types(bench, project, start) for project in projects]
    waiting = []
    for project in projects:
        tests = await check_tests(bench, project)
        # Tests go first, as they may start a server on the app's port. Some expect one to be up instead.
        if tests and not tests.ok and ("ECONNREFUSED" in tests.evidence or "fetch failed" in tests.evidence):
            waiting.append(project)
        else:
            found.append(tests)
    started = await start_servers(bench, plan_launches(projects, served))
    for one in started:
        siblings = [other for other in started if other.launch.project is one.launch.project]
        elsewhere = any(service.is_page for other in siblings for service in other.services)
        found += await check_pages(bench, one, page_elsewhere=elsewhere)
    found += [await check_server(bench, one) for one in started]
    found += [await check_tests(bench, project) for project in waiting]
    for project in projects:
        if not is_delegated(project, "serve") and all(one.launch.project is not project for one in started):
            found.append(await check_entry(bench, project))
    return [check for check in found if check]


def _runs_built_code(project: Project) -> bool:
    """Dev servers build as they go. A `start` script, and a library that others import, need a build first."""
    script = script_for(project, "serve")
    return script != "dev" or "exports" in project.manifest or "dist/" in spelled_out(project, script)


def _insist(check: Check | None) -> None:
    if check and not check.ok:
        raise ToolError(f"The {check.name} failed in {check.project}. {check.evidence}")
