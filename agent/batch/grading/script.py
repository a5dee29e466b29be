"""Grades by the exit code of `test.sh`, which runs in the app's container, so the app can tamper with it."""

import secrets
from contextlib import suppress

from agent.batch.grading.hidden import SCRIPT, HiddenTests
from agent.batch.task import Task
from agent.checks import serve_project
from agent.checks.running import EVIDENCE, evidence
from agent.errors import NothingToServe
from agent.events import Case, Grade
from agent.runtime.tool_context import ToolContext
from agent.store.tree import Tree


async def run_script(context: ToolContext, tree: Tree, task: Task, tests: HiddenTests) -> Grade:
    folder = f"/tmp/tests-{secrets.token_hex(8)}"
    env = {"TESTS_DIR": folder}
    with suppress(NothingToServe):  # A library has no server, but it is now installed and built.
        env["APP_URL"] = (await serve_project(context, tree))[0].services[0].url
    await tests.copy_to(context.box, folder)
    result = await context.box.run(f"bash {folder}/{SCRIPT}", env=env, timeout=task.grading_time, keep=EVIDENCE)
    passed = result.exit_code == 0 and not result.timed_out
    reason = f"{SCRIPT} ended with exit code {result.exit_code}."
    case = Case(name=SCRIPT, ok=passed, evidence=evidence(reason, result))
    return Grade(passed=passed, tamper_proof=False, reason=reason, cases=[case])
