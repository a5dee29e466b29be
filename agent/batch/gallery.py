"""A batch's `report.html`: its scores, a table of tasks, one audit list and a card for each attempt."""

from collections import Counter
from collections.abc import Sequence
from urllib.parse import quote

from agent.batch.attempt import Row
from agent.core.messages import Value
from agent.report.html import render

_ALLOWED = "allowed_host"


def gallery_page(name: str, summary: Value, rows: Sequence[Row], tasks: Sequence[str], labels: Sequence[str]) -> str:
    """`labels` are the table's columns: each is the `label` of some rows."""
    table: dict[str, dict[str, list[Row]]] = {task: {label: [] for label in labels} for task in tasks}
    for row in rows:
        table[row.task][row.label].append(row)
    return render(
        "batch.html",
        script="gallery.js",
        name=name,
        summary=summary,
        labels=labels,
        table=table,
        ungraded=Counter(row.label for row in rows if row.status == "passed" and not row.graded),
        audit=_audit(rows),
        kinds=_kinds,
        pictures=_pictures,
    )


def _findings(row: Row) -> list[tuple[str, str]]:
    found = [(finding.kind, finding.detail) for finding in row.audit]
    if row.findings > len(row.audit):
        found.append(("more_findings", "The attempt's own report lists them all."))
    return list(dict.fromkeys(found + [(_ALLOWED, host) for host in row.allowed_hosts]))


def _kinds(row: Row) -> list[str]:
    return list(dict.fromkeys(kind for kind, _ in _findings(row)))


def _audit(rows: Sequence[Row]) -> dict[tuple[str, str], list[Row]]:
    """Each finding once, with its attempts. What few attempts did comes first, and allowed hosts come last."""
    found: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        for finding in _findings(row):
            found.setdefault(finding, []).append(row)
    per_kind = Counter(kind for row in rows for kind in _kinds(row))
    order = sorted(found, key=lambda it: (it[0] == _ALLOWED, per_kind[it[0]], it[0], len(found[it]), it[1]))
    return {finding: found[finding] for finding in order}


def _pictures(row: Row) -> dict[str, str]:
    names = [row.screenshot, *(proof.screenshot for part in row.requirements for proof in part.proofs)]
    return {name: quote(f"runs/{row.run}/{name}") for name in names if name}
