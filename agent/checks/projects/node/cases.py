"""Reads JavaScript test files without running them: which cases run, and which code they test."""

import re

from agent.checks.projects.cases import Cases, module_name

TEST_FILE = re.compile(
    r"((^|[/._-])(tests?|spec)|^(?>(.*?/)??(tests?|__tests__|spec)/).*|(^|/)test[-_][^/]*)\.[cm]?[jt]sx?$"
)
TEST_DATA = re.compile(r"(^|/)(tests?|spec|__(tests|mocks|snapshots|fixtures)__)/|\.snap(shot)?$")
RUNNER_CONFIG = re.compile(r"(^|/)((vite|vitest|jest)\.[\w.]*(config|workspace|setup)[\w.]*|\.mocharc\.\w+)$")
ASSERTS = re.compile(r"\b(assert|expect)\b|node:test")
_COMMENT = re.compile(r"(?ms)^[ \t]*(?://[^\n]*|/\*.*?(?:\*/|\Z))")
_CASE = re.compile(r"(?<![\w.])(?:it|test)(?:\.(?:each|for|only|concurrent|serial))*[(`](?![^\n]{0,200}skip: true)")
_ANY_CASE = re.compile(r"\bx?(it|test|describe)[.(]")
_SKIPPED_SUITE = re.compile(r"(?ms)^(?:describe\.skip|xdescribe)\(.*?(?:^\}|\Z)")
_TITLE = r"""\s{0,80}(["'`])(.{1,300}?)\1"""
_LIVE_TITLE = re.compile(_CASE.pattern + _TITLE)
_ANY_TITLE = re.compile(r"(?<![\w.])x?(?:it|test)(?:\.\w{1,20}){0,3}\(" + _TITLE)
_IMPORT = re.compile(r"""(?:\{([^{}]{1,500})\}[ =]{1,3})?\b(?:from|require|import)[ (]["']([.@~$#][^"'\n]{0,300})""")


def read_cases(text: str) -> Cases:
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
