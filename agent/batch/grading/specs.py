"""Grades by Playwright specs, in a container of their own: the judge. The score is read from there alone."""

from dataclasses import replace
from importlib.resources import files

from pydantic import BaseModel, ValidationError

from agent.batch.grading.bridge import bridge
from agent.batch.grading.hidden import HiddenTests
from agent.batch.task import Task
from agent.checks.app.running_app import RunningApp
from agent.checks.app.serving import require_served
from agent.checks.projects.running import evidence
from agent.core.errors import ToolError, UsageError
from agent.core.outcomes import Case, Grade
from sandbox import WORKSPACE, OperationError, Options, Result, Sandbox, clip, strip_controls

MAX_TESTS = 500
_EVIDENCE = 1500
_PLAYWRIGHT = "rm -f score.json && exec /opt/hutch/node/bin/node /opt/hutch/node_modules/@playwright/test/cli.js test"


class _Score(BaseModel):
    """What reporter.mjs writes. `errors` are those outside any test."""

    total: int
    cases: list[Case]
    errors: list[str]


def judge_options(options: Options) -> Options:
    """The judge gets none of the app's variables, and the app's pages can't reach the registry through it."""
    return replace(options, env={}, registry=replace(options.registry, offline=True))


async def load_specs(judge: Sandbox, task: Task, tests: HiddenTests) -> None:
    """Call this before the app runs, so that the app can't make its own failure look like a broken spec."""
    await tests.copy_to(judge, f"{WORKSPACE}/tests")
    for name in ("playwright.config.mjs", "reporter.mjs"):
        await judge.files.write(name, (files(__package__) / name).read_bytes())
    listing = f"ln -s /opt/hutch/node_modules node_modules && {_PLAYWRIGHT} --list"
    result = await judge.run(listing, timeout=task.grading_time)
    score = await _read_score(judge, result)
    if result.exit_code != 0 or not score.total:
        cause = clip(strip_controls("\n".join(score.errors) or result.output), _EVIDENCE)
        raise UsageError(f"The specs of {task.id} can't be loaded. Fix them in {task.part('tests')}.\n{cause}")
    if score.total > MAX_TESTS:
        raise UsageError(f"The task {task.id} has {score.total} tests, and the limit is {MAX_TESTS}. Split it.")


async def run_specs(judge: Sandbox, app: RunningApp, task: Task) -> Grade:
    url = await bridge(judge, app.room.box, require_served(app.started))
    result = await judge.run(_PLAYWRIGHT, env={"APP_URL": url}, timeout=task.grading_time, keep=_EVIDENCE)
    score = await _read_score(judge, result)
    cases = [
        Case(name=strip_controls(case.name)[:300], ok=case.ok, evidence=clip(strip_controls(case.evidence), _EVIDENCE))
        for case in score.cases[:MAX_TESTS]
    ]
    successes = sum(case.ok for case in cases)
    reason = f"{successes} of {score.total} tests passed."
    if score.errors:
        reason += f" {clip(strip_controls(score.errors[0]), _EVIDENCE)}"
    if result.out_of_memory:
        reason += " The browser ran out of memory."
    passed = result.exit_code == 0 and 0 < successes == score.total and not score.errors
    return Grade(passed=passed, tamper_proof=True, reason=reason, cases=cases)


async def _read_score(judge: Sandbox, result: Result) -> _Score:
    try:
        return _Score.model_validate_json(await judge.files.read("score.json", limit=16 << 20))
    except (OperationError, ValidationError):
        raise ToolError(evidence("The tests ended without a score.", result)) from None
