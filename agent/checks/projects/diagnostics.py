"""Reads the machine-readable reports of linters and type checkers, so that two failures can be compared."""

import json
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

from agent.checks.projects.running import MOST_FINDINGS
from agent.core.outcomes import Check
from sandbox import WORKSPACE, strip_controls

_TSC_LINE = re.compile(r"(?m)^(?:(\S.{0,500}?)\(\d+,\d+\): )?error TS(\d{1,9}): (.*)")
_POSITION = re.compile(r"\b(line|column) \d+")


class ToolReport(BaseModel):
    """What a tool printed when it was asked for its report. `strict` says that its warnings fail it too."""

    tool: Literal["eslint", "tsc", "oxlint", "biome", "ruff", "mypy", "flake8"]
    cwd: str
    exit_code: int | None
    output: str
    strict: bool = False


@dataclass(frozen=True)
class _Diagnostic:
    file: str
    rule: str | None
    message: str
    is_error: bool = True
    blocks: bool = False
    """The tool could not go on past it, as with a syntax error."""


def with_diagnostics(
    check: Check, reports: Iterable[ToolReport], *, whole: bool, counts: Callable[[str], bool] = lambda _: True
) -> Check:
    """A failed check with its tools' findings. `whole` says that nothing but these tools failed or was left out.

    `counts` picks files by their path in the workspace. If a report can't be read, the check gets no findings.
    """
    findings, has_report = [], False
    for report in reports:
        try:
            found = [each for each in _READERS[report.tool](report.output) if each.is_error or report.strict]
            lines = [(path := _path(report.cwd, each.file), _finding(path, each)) for each in found]
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return check
        if report.exit_code != 0 and not found:  # It failed for a reason that its report does not name.
            return check
        findings += [finding for path, finding in lines if counts(path)]
        whole, has_report = whole and not any(each.blocks for each in found), True
    if not has_report or len(findings) > MOST_FINDINGS:
        return check
    return check.but(findings=findings, report="whole" if whole and findings else "partial")


def _path(cwd: str, file: str) -> str:
    return posixpath.relpath(posixpath.join(WORKSPACE, cwd, file), WORKSPACE)


def _finding(path: str, diagnostic: _Diagnostic) -> str:
    """It names no position, as that moves with every edit above it. A message's later lines may quote code."""
    message = _POSITION.sub(r"\1 N", diagnostic.message.partition("\n")[0][:300])
    return strip_controls(f"{path[:300]}: {message}" + (f" ({diagnostic.rule[:100]})" if diagnostic.rule else ""))


def _eslint(output: str) -> Iterator[_Diagnostic]:
    for file in json.loads(output):
        for it in file["messages"]:
            yield _Diagnostic(file["filePath"], it["ruleId"], it["message"], it["severity"] == 2, bool(it.get("fatal")))


def _tsc(output: str) -> Iterator[_Diagnostic]:
    """After an error in the syntax (below TS2000) or in the settings, tsc checks no types."""
    for file, code, message in _TSC_LINE.findall(output):
        yield _Diagnostic(file, f"TS{code}", message, blocks=int(code) < 2000 or not file or file.endswith(".json"))


def _oxlint(output: str) -> Iterator[_Diagnostic]:
    for it in json.loads(output)["diagnostics"]:
        yield _Diagnostic(it["filename"], it.get("code"), it["message"], it["severity"] == "error", not it.get("code"))


def _biome(output: str) -> Iterator[_Diagnostic]:
    """Older versions have an object for the path, and the plain message under another name."""
    for it in json.loads(output)["diagnostics"]:
        path, rule = it["location"]["path"], it["category"]
        file = path if isinstance(path, str) else path["file"]
        is_error = it["severity"] in ("error", "fatal")
        if is_error or it["severity"] == "warning":
            yield _Diagnostic(file, rule, it.get("description") or it["message"], is_error, rule == "parse")


def _ruff(output: str) -> Iterator[_Diagnostic]:
    for it in json.loads(output):
        yield _Diagnostic(it["filename"], it["code"], it["message"], blocks=it["code"] in (None, "invalid-syntax"))


def _mypy(output: str) -> Iterator[_Diagnostic]:
    lines: Iterable[Any] = map(json.loads, filter(str.strip, output.splitlines()))
    for it in lines:
        blocks = it["code"] in (None, "syntax")
        yield _Diagnostic(it["file"], it["code"], it["message"], it["severity"] == "error", blocks)


def _flake8(output: str) -> Iterator[_Diagnostic]:
    """It has no JSON, so it is asked for fields between tabs. Its other lines quote code or give totals."""
    for file, code, message in (line.split("\t", 3)[1:] for line in output.splitlines() if line.startswith("flake8\t")):
        yield _Diagnostic(file, code, message, blocks=code in ("E902", "E999"))


_READERS: dict[str, Callable[[str], Iterator[_Diagnostic]]] = {
    "eslint": _eslint,
    "tsc": _tsc,
    "oxlint": _oxlint,
    "biome": _biome,
    "ruff": _ruff,
    "mypy": _mypy,
    "flake8": _flake8,
}
