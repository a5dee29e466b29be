"""Reads a Python test file without running it. The host's Python may be older than the file's, so it is not parsed."""

import re

from agent.checks.projects.cases import Cases

_DEFINITION = re.compile(r"(?:async )?(def|class) (\w+)")
_SKIP = re.compile(r"\b(skip|xfail|expectedFailure|skipTest)\b|\bskip[iI]f\((True|1)\b")
_SKIP_CALL = re.compile(r"(pytest\.(skip|xfail)|self\.skipTest)\(|pytestmark ?=.{0,200}\.(skip|xfail)\b")
_IMPORT = re.compile(r"(?m)^(?:from ([\w.]+) import (\([^()]{0,2000}\)|.{0,500})|import ([\w.]+))")


def read_cases(text: str) -> Cases:
    """A test that is skipped only on a condition counts as running."""
    # The module, and each class or function around the line: its indent, and the line where it starts.
    scopes: list[tuple[int, int]] = [(-1, 0)]
    skipped_scopes: set[int] = set()
    within: list[tuple[str, list[int]]] = []
    is_marked, body_indent = False, {0: 0}
    for number, line in enumerate(text.splitlines(), 1):
        code = line.lstrip()
        if not code or code[0] in "#)":
            continue
        indent = len(line) - len(code)
        while indent <= scopes[-1][0]:
            scopes.pop()
        scope = scopes[-1][1]
        is_direct = body_indent.setdefault(scope, indent) == indent
        if code.startswith("@"):
            is_marked |= bool(_SKIP.search(code.partition("parametrize")[0]))
        elif found := _DEFINITION.match(code):
            scopes.append((indent, number))
            if is_marked:
                skipped_scopes.add(number)
            if found[1] == "def" and found[2].startswith("test"):
                within.append((found[2], [start for _, start in scopes]))
            is_marked = False
        elif is_direct and _SKIP_CALL.match(code):
            skipped_scopes.add(scope)
    running = {name for name, around in within if skipped_scopes.isdisjoint(around)}
    return Cases(bool(running), running, {name for name, _ in within} - running, _imports(text))


def _imports(text: str) -> dict[str, set[str]]:
    imports: dict[str, set[str]] = {}
    for source, names, module in _IMPORT.findall(text):
        taken = re.findall(r"(?:^\(?|,)\s*+(\w+)", names)
        imports.setdefault((source or module).rpartition(".")[2], set()).update(taken)
    return imports
