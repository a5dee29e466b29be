"""Grades by the exit code of `test.sh`, which runs in the app's container, so the app can tamper with it."""

import secrets
from contextlib import suppress

from agent.batch.grading.hidden import SCRIPT, HiddenTests
from agent.batch.task import Task
from agent.checks.app.running_app import RunningApp
from agent.checks.app.serving import require_served
from agent.checks.projects.running import EVIDENCE, evidence
from agent.core.errors import NothingToServe
from agent.core.outcomes import Case, Grade


async def run_script(app: RunningApp, task: Task, tests: HiddenTests) -> Grade:
    folder = f"/tmp/tests-{secrets.token_hex(8)}"
    env = {"TESTS_DIR": folder}
    with suppress(NothingToServe):  # A library has no server, but it is now installed and built.
        env["APP_URL"] = require_served(app.started)[0].services[0].url
    await tests.copy_to(app.room.box, folder)
    result = await app.room.box.run(f"bash {folder}/{SCRIPT}", env=env, timeout=task.grading_time, keep=EVIDENCE)
    passed = result.exit_code == 0 and not result.timed_out
    reason = f"{SCRIPT} ended with exit code {result.exit_code}."
    case = Case(name=SCRIPT, ok=passed, evidence=evidence(reason, result))
    return Grade(passed=passed, tamper_proof=False, reason=reason, cases=[case])
