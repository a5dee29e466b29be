"""Notices a check that the project had, and that was removed or emptied instead of being made to pass."""

import re
from collections.abc import Iterator, Sequence
from typing import get_args

from agent.checks.projects.project import Cases, Project, Script, module_name
from agent.core.outcomes import Check, CheckStatus
from agent.core.plan import Intent, Removable
from agent.core.wording import _, listed


def judge_removal(loss: str, intent: Intent, *kinds: Removable) -> tuple[CheckStatus, str]:
    """What a loss does to its check, and the words for that. Permission for any of the `kinds` covers it."""
    if intent.allowed.intersection(kinds):
        return "passed", _("Removed as asked: {loss}", loss=loss)
    if kind := next((kind for kind in kinds if kind in intent.claimed), None):
        claim = _(
            '`--may-remove {kind}` allows this. The model says that the request asks for a removal: "{quote}".',
            kind=kind,
            quote=intent.claimed[kind][:300],
        )
        return "skipped", f"{claim} {loss}"
    advice = _(
        "If the request asks for the removal, declare that with `plan`, as `may_remove` of `{kind}`.", kind=kinds[0]
    )
    return "failed", _("{loss} Put that back, and fix what it finds. {advice}", loss=loss, advice=advice)


def check_nothing_removed(projects: Sequence[Project], earlier: Sequence[Project], intent: Intent) -> list[Check]:
    """One check for each loss.

    If a project is gone, any other project may hold its checks now.
    """
    losses: dict[tuple[str, str], tuple[CheckStatus, str]] = {}
    tests = {new.path(name): cases for new in projects for name, cases in new.tests.cases().items()}
    for old in earlier:
        successors = [new for new in projects if new.key == old.key or (new.name and new.name == old.name)]
        successors = [
            new for new in projects if not successors or any(new is it or new.is_inside(it) for it in successors)
        ]
        if any(successor.problem for successor in successors):
            continue
        for kind in get_args(Removable):
            script = old.script(kind)
            if script and not any(successor.does(kind) for successor in successors):
                now = next((body for new in successors if (body := new.script_body(script.name)) is not None), None)
                was = _script_loss(script, now)
                kinds = ("types", kind) if old.only_checks_types(script) else (kind,)
                losses.setdefault((old.folder, kind), judge_removal(was, intent, *kinds))
        if lost := next(_lost_tests(old, successors, tests), None):
            losses.setdefault((old.folder, "test files"), judge_removal(lost, intent, "tests"))
    return [
        Check(name="removed", status=status, evidence=text, project=folder, notes=[text] * (status == "passed"))
        for (folder, __), (status, text) in losses.items()
    ]


def _script_loss(script: Script, now: str | None) -> str:
    name, old = script.name[:80], script.body[:200]
    if now is None:
        return _("The script {name!r} was `{old}` and is gone.", name=name, old=old)
    return _("The script {name!r} was `{old}` and is now `{now}`, which can't fail.", name=name, old=old, now=now[:200])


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
        yield _("The tests in {files} were all deleted, emptied or skipped.", files=listed(gone[:5])[:500])
    skipped = {title for cases in now.values() for title in cases.skipped} - running
    if titles := sorted({title for cases in before.values() for title in cases.running & skipped}):
        yield _("These tests ran before, and are now skipped: {tests}.", tests="; ".join(titles[:5])[:500])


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
