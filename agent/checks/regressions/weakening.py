"""Notices a check that the project had, and that was removed or emptied instead of being made to pass."""

import re
from collections.abc import Iterator, Sequence
from typing import get_args

from agent.checks.projects.project import Cases, Project, module_name
from agent.core.outcomes import Check, CheckStatus
from agent.core.plan import Intent, Removable


def judge_removal(loss: str, intent: Intent, *kinds: Removable) -> tuple[CheckStatus, str]:
    """What a loss does to its check, and the words for that. Permission for any of the `kinds` covers it."""
    if intent.allowed.intersection(kinds):
        return "passed", f"Removed as asked: {loss}"
    if kind := next((kind for kind in kinds if kind in intent.claimed), None):
        quote = f'The model says that the request asks for a removal: "{intent.claimed[kind][:300]}".'
        return "skipped", f"`--may-remove {kind}` allows this. {quote} {loss}"
    advice = f"If the request asks for the removal, declare that with `plan`, as `may_remove` of `{kinds[0]}`."
    return "failed", f"{loss} Put that back, and fix what it finds. {advice}"


def check_nothing_removed(projects: Sequence[Project], earlier: Sequence[Project], intent: Intent) -> list[Check]:
    """One check for each loss.

    If a project is gone, any other project may hold its checks now.
    """
    losses: dict[tuple[str, str], tuple[CheckStatus, str]] = {}
    tests = {new.path(name): cases for new in projects for name, cases in new.tests.cases().items()}
    for old in earlier:
        successors = [new for new in projects if new.key == old.key or (new.name and new.name == old.name)]
        successors = [
            new for new in projects if not successors or any(_related(new, successor) for successor in successors)
        ]
        if any(successor.problem for successor in successors):
            continue
        for kind in get_args(Removable):
            script = old.script(kind)
            if script and not any(successor.does(kind) for successor in successors):
                now = next((body for new in successors if (body := new.script_body(script.name)) is not None), None)
                fate = "is gone" if now is None else f"is now `{now[:200]}`, which can't fail"
                was = f"The script {script.name[:80]!r} was `{script.body[:200]}` and {fate}."
                kinds = ("types", kind) if old.only_checks_types(script) else (kind,)
                losses.setdefault((old.folder, kind), judge_removal(was, intent, *kinds))
        if lost := next(_lost_tests(old, successors, tests), None):
            losses.setdefault((old.folder, "test files"), judge_removal(lost, intent, "tests"))
    return [
        Check(name="removed", status=status, evidence=text, project=folder, notes=[text] * (status == "passed"))
        for (folder, _), (status, text) in losses.items()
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
