"""Writes a run's reports in its language, with the commands that run its project."""

from collections.abc import Sequence

from agent import report
from agent.checks.app.serving import how_to_run
from agent.core.wording import using_language
from agent.report.result import RunResult
from agent.store.run_store import RunStore


def write_reports(store: RunStore, previews: Sequence[str] = (), preview_warnings: Sequence[str] = ()) -> RunResult:
    with using_language(store.state.language):
        return report.write_reports(store, previews, preview_warnings, how_to_run)


def replace_old_reports(store: RunStore) -> None:
    with using_language(store.state.language):
        report.replace_old_reports(store, how_to_run)
