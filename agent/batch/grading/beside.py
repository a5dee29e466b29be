"""Runs test.sh beside the solution. Hutch's reporters tell its tests apart, unless it writes JUnit itself.

The solution can't pass by setting npm's `script-shell`, by exiting with 0 as it is imported, or by overwriting the
exit code. With no reference, the last two are missed if the script sets PYTHONPATH, and so are a replaced `test`
script and skipped tests. Replaced assertions and forged reports can always pass, so no such grade is tamper-proof.
"""

import posixpath
from contextlib import suppress

from agent.batch.grading.files import HiddenTests
from agent.batch.grading.junit import MAX_TESTS, SEPARATOR, Reported
from agent.batch.grading.running import REPORTER, add_interrupted, add_reports, read_reporter, run_script
from agent.batch.grading.scoring import Outcome
from agent.batch.task import TEST_SCRIPT
from agent.checks.app.running_app import RunningApp
from agent.checks.app.serving import require_served
from agent.checks.projects.node import suites as node
from agent.checks.projects.python import project as python
from agent.checks.projects.python.suites import site_reporter
from agent.checks.projects.results import Results
from agent.checks.projects.running import SCRIPT_SHELL, first_of
from agent.core.errors import NothingToServe
from agent.core.wording import _

FOLDER = "/scratch/tmp/hutch-tests"
"""Its real path, which is the same in every attempt: runners put it into the names of tests."""


def is_test_file(path: str) -> bool:
    return bool(path.startswith(f"{FOLDER}/") or node.TEST_FILE.search(path) or python.TEST_FILE.search(path))


async def run(app: RunningApp, tests: HiddenTests, *, has_reference: bool) -> Outcome:
    box = app.room.box
    # A script that sets PYTHONPATH loses Python's reporter, so pytest is also asked for JUnit.
    ask_pytest = 'export PYTEST_ADDOPTS="--junitxml=$reporter/pytest.xml $PYTEST_ADDOPTS"'
    env = dict(SCRIPT_SHELL)
    with suppress(NothingToServe):  # A library has no server, but it is now installed and built.
        env["APP_URL"] = require_served(app.started)[0].services[0].url
    await tests.copy_to(box, FOLDER)  # The app's install may have changed them.
    await box.run(f"rm -rf {REPORTER}")
    reporters = (node.preloaded("reporter.cjs"), site_reporter(ask_pytest))
    before = "; ".join([await reporter.set_up(box, REPORTER) for reporter in reporters])
    outcome = await run_script(box, TEST_SCRIPT, f"{FOLDER}/{TEST_SCRIPT}", FOLDER, tests.suite.seconds, env, before)
    results = await read_reporter(box, is_test_file)
    if not outcome.has_junit:
        outcome.tests = _reported(results)
        if not outcome.tests:
            await add_reports(outcome, box, REPORTER)
    elif outcome.was_cut_short:
        add_interrupted(outcome, results)
    if not (has_reference or outcome.problem):
        if results.ended_by:
            outcome.problem = _("{files} ended the tests' process.", files=first_of(results.ended_by, 3))
        elif (await box.run(f"ls {REPORTER}/running-*")).exit_code == 0:
            outcome.problem = _("pytest was ended before its tests were over.")
    return outcome


def _reported(results: Results) -> list[Reported]:
    tests = []
    for case in list(results.cases.values())[:MAX_TESTS]:
        file = posixpath.basename(case.file) if posixpath.isabs(case.file) else case.file
        if case.name or case.state == "passed":  # Whether a script's failure matters is for test.sh to say.
            tests.append(Reported(SEPARATOR.join(filter(None, [file, case.name])), case.state, case.message))
    return tests
