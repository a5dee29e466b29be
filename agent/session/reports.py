"""Writes a run's reports in its language, with the commands that run its project.

A long run's take a second to render, so a thread does that. It renders them before the event that they tell of is
emitted: whoever hears of a verdict can then read its reports at once.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from agent.checks.app.serving import how_to_run
from agent.core.events import Event
from agent.core.state import State
from agent.core.threads import in_thread
from agent.core.wording import using_language
from agent.report import render_reports
from agent.report.result import RunResult
from agent.store.folder import replace_file
from agent.store.run_store import RunStore

Reports = tuple[RunResult, dict[Path, str]]
_TRIES = 3


def write_reports(store: RunStore) -> RunResult:
    """This blocks."""
    return _write(_render(store, store.state))


async def update_reports(
    store: RunStore, event: Event | None = None, previews: Sequence[str] = (), warnings: Sequence[str] = ()
) -> RunResult:
    """Emit `event`, and write the reports of the run with it. After a cancel, it has not been emitted."""
    reports = None
    try:
        with suppress(Exception):  # The event comes first. The next try raises it again.
            reports = await _render_ahead(store, event, previews, warnings)
    except asyncio.CancelledError:
        if not event:  # The present reports may be out of date already.
            with suppress(OSError):
                _write(_render(store, store.state, previews, warnings))
        raise
    if event:
        store.emit(event)
    return _write(reports or _render(store, store.state, previews, warnings))


async def replace_old_reports(store: RunStore, event: Event | None = None) -> None:
    """As `update_reports`, if there are any. Where writing them fails, none is better than an outdated verdict."""
    folder = store.folder
    if not folder.result.exists():
        if event:
            store.emit(event)
        return
    try:
        await update_reports(store, event)
    except OSError:
        if event and store.state.events[-1] is not event:
            raise
        for path in (folder.result, folder.report, folder.trajectory):
            path.unlink(missing_ok=True)


async def _render_ahead(
    store: RunStore, event: Event | None, previews: Sequence[str], warnings: Sequence[str]
) -> Reports | None:
    """None if other events keep coming meanwhile."""

    def render() -> Reports:
        if event:
            state.apply(event)
        return _render(store, state, previews, warnings)

    for __ in range(_TRIES):
        state, count = store.state.copy(), len(store.state.events)
        reports = await in_thread(render)
        if len(store.state.events) == count:
            return reports
    return None


def _render(store: RunStore, state: State, previews: Sequence[str] = (), warnings: Sequence[str] = ()) -> Reports:
    with using_language(state.language):
        return render_reports(state, store.checkpoints, store.folder, previews, warnings, how_to_run)


def _write(reports: Reports) -> RunResult:
    for path, text in reports[1].items():
        replace_file(path, text)
    return reports[0]
