"""A run with no model and no request: the checks on a project as it is, and what their results amount to."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from agent.checks.checker import Checker
from agent.checks.projects.ecosystems import find_projects
from agent.checks.projects.running import TIMED_OUT
from agent.checks.projects.unsupported import Unsupported
from agent.context.notices import Notices
from agent.control.supervisor import RunSupervisor
from agent.core.events import Finished
from agent.core.outcomes import Check
from agent.core.spec import Spec
from agent.report.labels import one_line
from agent.runtime.tool_context import ToolContext
from agent.store.run_store import RunStore
from agent.store.tree import Tree

NO_MODEL = "no model"


def check_spec(folder: Path, **flags: Any) -> Spec:
    """As for a batch's reference solution, `check_start` leaves out the baseline, so that every failure counts."""
    prompt = f"Check {folder.resolve().name or folder}"
    return Spec.of(prompt=prompt, start=str(folder), check_only=True, check_start=True, **flags)


async def check_project(store: RunStore, context: ToolContext, spec: Spec, checker: Checker) -> Finished:
    sandbox = context.sandbox
    await sandbox.start()
    await sandbox.retry_on_restart(lambda: store.catch_up(sandbox.box))
    if not store.checkpoints.latest.files():
        return Finished(status="failed", reason="The folder is empty, or all of its files are ignored or held back.")
    supervisor = RunSupervisor(store, context, spec, checker, Notices(store.state, store.emit), lambda: False)
    work = await supervisor.submit()
    await sandbox.aclose()  # It only had to read the files. None of the project's code runs in it.
    try:
        return conclude_check((await supervisor.judge(work)).checks, work.tree)
    finally:
        checker.release()


def conclude_check(checks: Sequence[Check], tree: Tree) -> Finished:
    """The checks themselves are skipped where none of the project's code ran, so that can't pass."""
    if failed := [check for check in checks if not check.ok]:
        slow = [check for check in failed if TIMED_OUT in check.findings]
        advice = f" Timed out: {_names(slow)}. HUTCH_COMMAND_TIMEOUT sets the limit." if slow else ""
        return Finished(status="failed", reason=f"These checks fail: {_names(failed)}.{advice}")
    gaps = [f"Not checked ({check.name}): {one_line(check.evidence, 300)}" for check in checks if check.skipped]
    # A run only notes such a part if the model left it alone. Here the verdict is on the whole project.
    if not any(check.skipped and check.name == "language" for check in checks):
        parts = [project for project in find_projects(tree) if isinstance(project, Unsupported)]
        gaps += [f"Not checked ({one_line(part.folder)}): Hutch can't check {part.language}." for part in parts]
    if not checks:
        gaps.append("Hutch found no Node or Python project, and no page.")
    held = [f"Checks passed: {_names(ran)}."] if (ran := [check for check in checks if not check.skipped]) else []
    if gaps:
        return Finished(status="unchecked", reason=" ".join([*gaps, *held]))
    left_out = [one_line(note, 300) for check in checks if check.name != "explore" for note in check.not_tried]
    left_out[3:] = ["The report names more."] if left_out[3:] else []
    meaning = "The project's code ran. With no requirements, this does not show that it does what you want."
    return Finished(status="passed", reason=" ".join([*held, meaning, *left_out]))


def _names(checks: Sequence[Check]) -> str:
    return ", ".join(dict.fromkeys(check.name for check in checks))
