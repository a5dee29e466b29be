"""Runs the projects' own migrate and seed commands."""

from collections.abc import Sequence

from agent.checks.projects.project import DataStep, Project
from agent.checks.projects.running import CheckContext, run_check
from agent.core.outcomes import Check


async def set_up_data(context: CheckContext, projects: Sequence[Project], steps: Sequence[DataStep]) -> list[Check]:
    """All migrations come before any seed, as one project may fill another's tables. After a failure nothing runs."""
    checks = []
    for step in steps:
        for project in projects:
            if command := project.data_command(step):
                checks.append(await _run(context, projects, project, step, command))
        if not all(check.ok for check in checks):
            break
    return checks


async def _run(
    context: CheckContext, projects: Sequence[Project], project: Project, step: DataStep, command: str
) -> Check:
    """One command runs what the build makes, and one build needs the tables. So only a failure builds first."""
    check = await run_check(context, step, command, project.folder, env=project.env)
    if not check.ok and project.does("build") and project.runs_built_code:
        builds = [await other.check_build(context) for other in projects]
        if all(build.ok for build in builds if build):
            return await run_check(context, step, command, project.folder, env=project.env)
    return check
