"""The files that present a run. All of them are derived from its journal and checkpoints."""

import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from agent.core.audit import AuditFinding
from agent.core.outcomes import Server
from agent.core.state import State
from agent.report.page import run_page
from agent.report.result import RunResult, summarize
from agent.report.trajectory import trajectory_json
from agent.store.checkpoints import Checkpoints
from agent.store.code import CodeHistory
from agent.store.folder import RunFolder
from agent.store.tree import Tree
from agent.transfer.hazards import grouped, host_hazards
from sandbox import strip_controls

HowToRun = Callable[[Tree, Sequence[Server]], list[str]]
"""Gives the shell commands that run a project. The checks know them, and they are a layer above."""


def render_reports(
    state: State,
    checkpoints: Checkpoints,
    folder: RunFolder,
    previews: Sequence[str] = (),
    preview_warnings: Sequence[str] = (),
    how_to_run: HowToRun | None = None,
) -> tuple[RunResult, dict[Path, str]]:
    """The result, and each file's text in the order to write them. It writes nothing, so a thread may call it."""
    code = CodeHistory(state, checkpoints)
    result = summarize(state, folder, previews, _hazards(checkpoints))
    result = result.model_copy(update={"preview_warnings": list(preview_warnings)})
    commands = how_to_run(code.latest, state.servers) if how_to_run else []
    return result, {
        folder.report: run_page(code, folder, result, commands),
        folder.trajectory: trajectory_json(state, result),
        folder.result: result.as_json() + "\n",
    }


def read_result(state: State, folder: RunFolder) -> RunResult:
    """What `result.json` holds for this state, without the previews. It needs no lock on the run."""
    if not state.checkpoints:
        return summarize(state, folder)
    try:
        with closing(Checkpoints(folder.checkpoints, state.checkpoints[-1].id)) as checkpoints:
            return summarize(state, folder, hazards=_hazards(checkpoints))
    except sqlite3.DatabaseError as error:
        raise OSError(f"{folder.checkpoints} can't be read: {error}.") from error


def _hazards(checkpoints: Checkpoints) -> list[AuditFinding]:
    return [
        AuditFinding(kind="runs_on_host", detail=strip_controls(f"{hazard.path}: {hazard.why}"))
        for hazard in grouped(host_hazards(checkpoints.latest, checkpoints.tree(1)))
    ]
