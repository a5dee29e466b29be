"""The files that present a run. All of them are derived from its journal and checkpoints."""

import json
from collections.abc import Sequence

from agent.report.hazards import host_hazards
from agent.report.page import run_page
from agent.report.result import AuditFinding, RunResult, summarize
from agent.report.trajectory import trajectory
from agent.store.folder import escape_controls, replace_file
from agent.store.run_store import RunStore
from sandbox import strip_controls


def write_reports(store: RunStore, previews: Sequence[str] = ()) -> RunResult:
    folder = store.folder
    first, last = store.checkpoints.tree(1), store.checkpoints.latest
    hazards = [
        AuditFinding(kind="runs_on_host", detail=strip_controls(f"{hazard.path}: {hazard.why}"))
        for hazard in host_hazards(last, first)[:200]
    ]
    result = summarize(store.state, folder, previews, hazards)
    replace_file(folder.report, run_page(store, result, first, last))
    replace_file(folder.trajectory, escape_controls(json.dumps(trajectory(store.state, result), ensure_ascii=False)))
    replace_file(folder.result, escape_controls(result.model_dump_json(indent=2)) + "\n")
    return result
