"""Lints and builds all the projects, and checks their types.

Linters run at once, and so do type checkers. Builds keep their order, as one may read another's output without saying
so. A failure may get a second try, alone, which also gives the tools' own reports.
"""

import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial

from agent.checks.clean_room import CleanRoom
from agent.checks.projects.project import Project
from agent.checks.projects.running import TIMED_OUT, NotRun
from agent.core.concurrency import at_once
from agent.core.outcomes import Check

Outcome = Check | NotRun | None


async def check_code(
    room: CleanRoom, projects: Sequence[Project], start: Mapping[tuple[str, str], Project], *, is_new: bool
) -> list[Outcome]:
    """`start` has the projects as they were before. Only those that the user brought have old failures to compare."""
    lints = await _lint(room, projects)
    builds: list[Outcome] = [await project.check_build(room) for project in projects]
    # One linter trips over the build's output, and another needs the types that the build makes.
    is_built = any(isinstance(build, Check) and build.ok for build in builds)
    lints = await _try_again(room, projects, lints, wanted=is_built or not is_new, was_alone=_is_alone(lints))
    builds = await _try_again(room, projects, builds, wanted=not is_new)
    types = await _at_once(room, [partial(it.check_types, room, start.get(it.key)) for it in projects])
    types = await _try_again(room, projects, types, wanted=not is_new, was_alone=_is_alone(types))
    return [*lints, *builds, *types]


async def _lint(room: CleanRoom, projects: Sequence[Project]) -> list[Outcome]:
    if not any(project.script("lint") for project in projects):
        return [None] * len(projects)
    files = await room.snapshot()
    lints = await _at_once(room, [partial(project.run_job, room, "lint") for project in projects])
    await room.roll_back(files)  # A script may fix what it finds.
    return lints


async def _at_once(room: CleanRoom, checks: Sequence[Callable[[], Awaitable[Outcome]]]) -> list[Outcome]:
    return await at_once(checks, math.ceil(room.box.options.limits.cpus))


def _is_alone(outcomes: Sequence[Outcome]) -> bool:
    return sum(isinstance(outcome, Check) for outcome in outcomes) < 2


async def _try_again(
    room: CleanRoom, projects: Sequence[Project], outcomes: list[Outcome], *, wanted: bool, was_alone: bool = True
) -> list[Outcome]:
    """A check that was not alone always gets its second try: another may have taken its memory, time or files."""
    for at, (project, check) in enumerate(zip(projects, outcomes, strict=True)):
        if not isinstance(check, Check) or check.ok:
            continue
        if not was_alone or (wanted and TIMED_OUT not in check.findings):
            files = await room.snapshot()
            outcomes[at] = again = await project.try_again(room, check)
            if check.name == "lint" or not again.ok:
                await room.roll_back(files)
    return outcomes
