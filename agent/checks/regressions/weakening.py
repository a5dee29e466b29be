"""Notices a check that the project had, and that was removed or emptied instead of being made to pass."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from agent.checks.projects.cases import Cases, module_name
from agent.checks.projects.project import Project
from agent.checks.regressions.permission import Removable, asked_to_remove
from agent.core.outcomes import Check

_KINDS: tuple[Literal["build", "types", "lint", "tests"], ...] = ("build", "types", "lint", "tests")


def check_nothing_removed(
    projects: Sequence[Project], earlier: Sequence[Project], requests: Sequence[str] = ()
) -> list[Check]:
    """One check for each loss, which fails unless the user asked for it.

    If a project is gone, any other project may hold its checks now.
    """
    losses: dict[tuple[str, Removable], str] = {}
    tests = {new.path(name): cases for new in projects for name, cases in new.tests.cases().items()}
    for old in earlier:
        successors = [new for new in projects if new.key == old.key or (new.name and new.name == old.name)]
        successors = [
            new for new in projects if not successors or any(_related(new, successor) for successor in successors)
        ]
        if any(successor.problem for successor in successors):
            continue
        for kind in _KINDS:
            script = old.script(kind)
            if script and not any(successor.does(kind) for successor in successors):
                now = next((body for new in successors if (body := new.script_body(script.name)) is not None), None)
                fate = "is gone" if now is None else f"is now `{now[:200]}`, which can't fail"
                was = f"The script {script.name[:80]!r} was `{script.body[:200]}` and {fate}."
                losses.setdefault((old.folder, kind), was)
        if lost := next(_lost_tests(old, successors, tests), None):
            losses.setdefault((old.folder, "some tests"), lost)
    return [
        Check(name="removed", ok=True, evidence=loss, project=folder, notes=[f"Removed as asked: {loss}"])
        if asked_to_remove(requests, what)
        else Check(name="removed", ok=False, evidence=f"{loss} Put that back, and fix what it finds.", project=folder)
        for (folder, what), loss in losses.items()
    ]


def _lost_tests(old: Project, successors: Sequence[Project], now: dict[str, Cases]) -> Iterator[str]:
    before = {old.path(name): cases for name, cases in old.tests.cases().items() if cases.is_live}
    live = {path for path, cases in now.items() if cases.is_live}
    running = {title for cases in now.values() for title in cases.running}
    # A new file may be an old one under another name.
    gone = [] if live - old.tree.entries.keys() else [path for path in before if path not in live]
    if gone and live:
        was, still = _code(before, [old]), _code(before, successors)
        gone = [path for path in gone if not (before[path].running & running or _outlived(before[path], was, still))]
    if gone:
        yield f"The tests in {', '.join(gone[:5])[:500]} were all deleted, emptied or skipped."
    skipped = {title for cases in now.values() for title in cases.skipped} - running
    if titles := sorted({title for cases in before.values() for title in cases.running & skipped}):
        yield f"These tests ran before, and are now skipped: {'; '.join(titles[:5])[:500]}."


def _code(tests: dict[str, Cases], projects: Sequence[Project]) -> dict[str, set[str]]:
    """The words of each module that these tests import."""
    wanted = {module for cases in tests.values() for module in cases.imports}
    words: dict[str, set[str]] = {}
    for project in projects:
        for name in project.files:
            if module_name(name) in wanted and project.path(name) not in tests and not name.endswith("css"):
                words.setdefault(module_name(name), set()).update(re.findall(r"\w+", project.text(name)))
    return words


def _outlived(cases: Cases, was: dict[str, set[str]], still: dict[str, set[str]]) -> bool:
    """Whether code that a test file imports is gone. A feature that is removed takes its tests along."""
    return any(
        module in was and (module not in still or (names & was[module]) - still[module])
        for module, names in cases.imports.items()
    )


def _related(project: Project, successor: Project) -> bool:
    return project is successor or any(above is successor for above in project.ancestors())
