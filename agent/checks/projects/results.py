"""Runs a test command, and gives its results test by test."""

import re
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field, TypeAdapter, ValidationError

from agent.checks.projects.running import (
    EVIDENCE,
    MOST_FINDINGS,
    TIMED_OUT,
    WHOLE_LOG,
    CheckContext,
    named,
    run_check,
    without_numbers,
)
from agent.core.outcomes import Check
from sandbox import WORKSPACE, OperationError, clip, strip_controls

_MOST_BYTES = 32 << 20
_FAILURE_LINE = re.compile(r"(?m)^[ \t]*(not ok\b|FAIL(ED)?\b|[✖✘✗×●] |\d+\) |\w*Error\b)")
_Text = Annotated[str, AfterValidator(lambda text: strip_controls(text[:2000]))]
_Path = Annotated[_Text, AfterValidator(lambda path: path.removeprefix(f"{WORKSPACE}/"))]


class CaseResult(BaseModel, frozen=True):
    """`file` is relative to the workspace. With no `name`, this is the result of the file as a whole."""

    kind: Literal["test"] = "test"
    file: _Path
    name: _Text = ""
    state: Literal["passed", "failed", "skipped"]
    message: _Text = ""

    @property
    def label(self) -> str:
        return f"{self.file}: {self.name}" if self.name else self.file


class _Exit(BaseModel):
    """The end of a script's process or, with no `file`, of a runner's."""

    kind: Literal["exit"]
    file: _Path
    code: int
    by: _Path


class _OtherRunner(BaseModel):
    kind: Literal["runner"]


_Line = CaseResult | _Exit | _OtherRunner
_LINE: TypeAdapter[_Line] = TypeAdapter(Annotated[_Line, Field(discriminator="kind")])


@dataclass(frozen=True)
class Reporter:
    """Makes a test runner add one JSON line for each result to `results.jsonl`, in the reporter's own folder."""

    source: bytes
    install: str
    """A command that runs in that folder, and reads the source from its input."""
    activate: str
    """A command that comes before the tests in their shell. `$reporter` is the folder."""


@dataclass
class Results:
    """`cases` are keyed by label. `ended_by` names the files under test that ended a test process with exit code 0."""

    cases: dict[str, CaseResult] = field(default_factory=dict)
    ended_by: list[str] = field(default_factory=list)
    other_runner: bool = False
    """A runner worked whose results Hutch does not read."""

    @property
    def ran(self) -> list[CaseResult]:
        return [case for case in self.cases.values() if case.state != "skipped"]

    @property
    def failed(self) -> list[CaseResult]:
        return [case for case in self.cases.values() if case.state == "failed"]

    def without(self, labels: set[str]) -> "Results":
        return replace(self, cases={label: case for label, case in self.cases.items() if label not in labels})

    def state(self, case: CaseResult) -> str | None:
        """How another run's test did in this one."""
        return self.cases[case.label].state if case.label in self.cases else None


async def run_reporting(
    context: CheckContext, command: str, cwd: str, *, reporter: Reporter, is_test: Callable[[str], bool]
) -> tuple[Check, Results]:
    """Run a test command with a reporter in place."""
    folder = f"/tmp/hutch-tests-{secrets.token_hex(8)}"
    install = f"mkdir {folder} && cd -P {folder} && touch results.jsonl && {reporter.install}"
    await context.box.run(install, stdin=reporter.source)
    # The reporter knows its folder by the real path.
    watched = f"reporter=$(realpath {folder}); {reporter.activate}; {command}"
    check = await run_check(context, "tests", watched, cwd, ci=True, keep=WHOLE_LOG)
    try:
        report = await context.box.files.read(f"{folder}/results.jsonl", limit=_MOST_BYTES, anywhere=True)
    except OperationError as error:
        report, check = b"", check.model_copy(update={"notes": [f"The tests' results could not be read: {error}"]})
    await context.box.run(f"rm -rf {folder}")
    results = read_results(report, is_test)
    ok = check.ok and not results.failed
    evidence = clip(check.evidence, EVIDENCE) if ok else failures_first(check.evidence, results)
    # Where the runner names no test, the log's error lines stand in.
    findings = [case.label for case in results.failed][:MOST_FINDINGS] or list(map(without_numbers, check.findings))
    findings += [TIMED_OUT] * (TIMED_OUT in check.findings and TIMED_OUT not in findings)
    return check.but(
        status="passed" if ok else "failed", command=command, evidence=evidence, findings=findings
    ), results


def read_results(report: bytes, is_test: Callable[[str], bool]) -> Results:
    results, exits = Results(), []
    for line in _lines(report):
        if isinstance(line, CaseResult):
            # Of tests with the same name, the one that says most is kept.
            if results.state(line) in (None, "skipped") or line.state == "failed":
                results.cases[line.label] = line
        elif isinstance(line, _OtherRunner):
            results.other_runner = True
        elif not line.file or is_test(line.file):
            exits.append(line)
    reported = {case.file for case in results.cases.values()}
    for end in exits:
        if end.code == 0 and end.by and not is_test(end.by):
            results.ended_by.append(end.by)
        elif end.file and end.file not in reported:  # A script of plain assertions is one test.
            results.cases[end.file] = CaseResult(file=end.file, state="failed" if end.code else "passed")
    return results


def failures_first(log: str, results: Results) -> str:
    """The evidence of a failed run. What stands first survives when it is shortened again for the model."""
    status, _, output = log.partition("\n")
    parts = [status]
    if failed := results.failed:
        parts.append(f"{len(failed)} of {len(results.ran)} tests failed:")
        parts += [f"{case.label}\n{case.message[:500]}".strip() for case in failed[:3]]
        parts += [labels(failed[3:])] if failed[3:] else []
    if len(log) > EVIDENCE and not any(case.message for case in failed) and (first := _FAILURE_LINE.search(output)):
        parts.append(output[first.start() :][:1200])
    head = "\n".join(parts)[: EVIDENCE * 3 // 4]
    return "\n".join([head, *["The log:"] * (len(parts) > 1), clip(output, EVIDENCE - len(head))]).strip()


def labels(cases: list[CaseResult]) -> str:
    return named(case.label for case in cases)


def _lines(report: bytes) -> Iterator[_Line]:
    for line in report.splitlines():
        try:
            yield _LINE.validate_json(line)
        except ValidationError:  # A process that is killed leaves half a line.
            continue
