"""Reads a project's test files without running them: which cases run, and which code they test."""

import posixpath
import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from agent.checks.projects import Project
from agent.checks.scripts import expanded_script, script_for

_TEST_FILE = re.compile(
    r"((^|[/._-])(tests?|spec)|^(?>(.*?/)??(tests?|__tests__|spec)/).*|(^|/)test[-_][^/]*)\.[cm]?[jt]sx?$"
)
_TEST_DATA = re.compile(r"(^|/)(tests?|spec|__(tests|mocks|snapshots|fixtures)__)/|\.snap(shot)?$")
_RUNNER_CONFIG = re.compile(r"(^|/)((vite|vitest|jest)\.[\w.]*(config|workspace|setup)[\w.]*|\.mocharc\.\w+)$")
_ASSERTS = re.compile(r"\b(assert|expect)\b|node:test")
_COMMENT = re.compile(r"(?ms)^[ \t]*(?://[^\n]*|/\*.*?(?:\*/|\Z))")
_CASE = re.compile(r"(?<![\w.])(?:it|test)(?:\.(?:each|for|only|concurrent|serial))*[(`](?![^\n]{0,200}skip: true)")
_ANY_CASE = re.compile(r"\bx?(it|test|describe)[.(]")
_SKIPPED_SUITE = re.compile(r"(?ms)^(?:describe\.skip|xdescribe)\(.*?(?:^\}|\Z)")
_TITLE = r"""\s{0,80}(["'`])(.{1,300}?)\1"""
_LIVE_TITLE = re.compile(_CASE.pattern + _TITLE)
_ANY_TITLE = re.compile(r"(?<![\w.])x?(?:it|test)(?:\.\w{1,20}){0,3}\(" + _TITLE)
_IMPORT = re.compile(r"""(?:\{([^{}]{1,500})\}[ =]{1,3})?\b(?:from|require|import)[ (]["']([.@~$#][^"'\n]{0,300})""")


@dataclass(frozen=True)
class Cases:
    """One test file. `imports` maps the name of each module that it imports to the names that it takes."""

    is_live: bool
    running: set[str]
    skipped: set[str]
    imports: dict[str, set[str]]


def read_cases(project: Project) -> dict[str, Cases]:
    return {name: _read(project.text(name)) for name in project.files if _TEST_FILE.search(name)}


def live_tests(project: Project) -> list[str]:
    """The test files in which something still runs."""
    return [name for name, cases in read_cases(project).items() if cases.is_live]


def is_test_material(project: Project, path: str) -> bool:
    """Whether a file of the workspace is a test, or a helper, fixture or snapshot of one."""
    inner = posixpath.relpath(path, project.folder)
    if _TEST_FILE.search(inner) or _TEST_DATA.search(inner):
        return True
    # A script such as `node t.js` shows that a file of any name is a test. `node cli.js --help` does not.
    if project.test_script_words is None:
        words = re.findall(r"[\w./-]+", expanded_script(project, script_for(project, "tests")))
        project.test_script_words = set(map(posixpath.normpath, words))
    return inner in project.test_script_words and bool(_ASSERTS.search(project.text(inner)))


def is_runner_config(path: str) -> bool:
    return bool(_RUNNER_CONFIG.search(path))


def module_name(path: str) -> str:
    """What an import calls a file, whichever folder, alias or suffix it goes by."""
    file = PurePosixPath(path)
    name = file.name.partition(".")[0]
    return file.parent.name if name == "index" and file.parent.name not in ("", "..") else name


def _read(text: str) -> Cases:
    text = _COMMENT.sub("", text)
    unskipped = _SKIPPED_SUITE.sub("", text)
    is_live = bool(_CASE.search(unskipped))
    if not (_ANY_CASE.search(text) and re.search(r"\.(skip|todo)\b|\bx(it|test|describe)\(|skip: true", text)):
        is_live |= bool(re.search(r"\b(assert|expect)\b[.(]|\bthrow\b|process\.exit", text))
    running = {title for _, title in _LIVE_TITLE.findall(unskipped)}
    imports: dict[str, set[str]] = {}
    for names, path in _IMPORT.findall(text):
        imports.setdefault(module_name(path), set()).update(re.findall(r"(?:^|,)\s*+(?:type )?(\w+)", names))
    return Cases(is_live, running, {title for _, title in _ANY_TITLE.findall(text)} - running, imports)
