"""Applies `.gitignore` files where git can't be asked: in a checkpoint, and in a folder that is no repository."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass

_TOKEN = re.compile(r"\\.|\[[!^]?+\]?+(?:\[:[a-z]{1,6}:\]|\\.|[^\]\\]){0,255}+\]|\*+|.", re.DOTALL)
_MEMBER = re.compile(r"\[:([a-z]+):\]|\\?(.)(?:-\\?(.))?", re.DOTALL)
_CLASSES = {"alpha": "a-zA-Z", "digit": "0-9", "alnum": "a-zA-Z0-9", "upper": "A-Z", "lower": "a-z"}
_CLASSES |= {"space": r" \t\r\n", "blank": r" \t", "xdigit": "0-9a-fA-F", "punct": r"!-/:-@\[-`{-~"}
_CLASSES |= {"cntrl": r"\x00-\x1f\x7f", "graph": "!-~", "print": " -~"}
_MAX_LINE = 4096


@dataclass(frozen=True)
class _Rule:
    pattern: re.Pattern[str]
    needs: str
    """Text that every match holds. Looking for it spares most paths the pattern."""
    ignores: bool
    whole_path: bool
    folders_only: bool


class Ignores:
    """The rules of a tree's `.gitignore` files. Paths are relative to the tree, and use `/`.

    `work` limits the effort, in steps of about a nanosecond. Once it is spent, nothing more is ignored.
    """

    def __init__(self, work: float = math.inf) -> None:
        self._rules: dict[str, list[_Rule]] = {}
        self.work = work

    def add(self, folder: str, gitignore: bytes) -> None:
        rules = self._rules.setdefault(f"{folder}/" if folder else "", [])
        self.work -= 10 * len(gitignore)
        for line in gitignore.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n").split("\n"):
            if self.work < 0:
                return
            self.work -= 100
            if line and not line.startswith("#") and len(line) <= _MAX_LINE:
                self.work -= 50_000 + 5000 * len(line)
                with suppress(ValueError):  # Git skips a pattern that it can't read.
                    rules.append(_parse(line))

    def ignores(self, path: str, is_folder: bool = False) -> bool:
        """Whether the nearest rule that matches this path ignores it."""
        cut, name = len(path), path.rpartition("/")[2]
        while cut and self.work > 0:
            cut = path.rfind("/", 0, cut - 1) + 1
            rules, inner = self._rules.get(path[:cut], ()), path[cut:]
            self.work -= 100 + (30 + len(path)) * (1 + len(rules))
            for rule in reversed(rules):
                text = inner if rule.whole_path else name
                if rule.needs in text and (is_folder or not rule.folders_only) and self.work > 0:
                    self.work -= len(rule.pattern.pattern) * len(text)
                    if rule.pattern.fullmatch(f"{text}/"):
                        return rule.ignores
        return False


def _parse(line: str) -> _Rule:
    tokens = _TOKEN.findall(line.removeprefix("!"))
    while tokens[-1:] == [" "]:
        tokens.pop()
    if folders_only := tokens[-1:] == ["/"]:
        tokens.pop()
    if not tokens or "[" in tokens or "\\" in tokens:
        raise ValueError(line)
    names: list[list[str]] = [[]]
    for token in tokens[tokens[0] == "/" :]:
        if token in ("/", "\\/"):
            names.append([])
        else:
            names[-1].append(token)
    parts = [None if len(name) == 1 and name[0].startswith("**") else _name(name) for name in names]
    if parts[-1] is None:  # A final `**` stands for at least one name.
        parts.append("[^/]+/")
    plain = "".join(token if len(token) == 1 and token not in "*?" else "/" for token in tokens)
    pattern = re.compile(_join(parts, "(?:[^/]++/)"))
    whole_path = "/" in "".join(tokens)
    return _Rule(pattern, max(plain.split("/"), key=len)[-6:], not line.startswith("!"), whole_path, folders_only)


def _name(tokens: list[str]) -> str:
    return _join([*(None if token.startswith("*") else _character(token) for token in tokens), "/"], "[^/]")


def _join(parts: list[str | None], anything: str) -> str:
    """A pattern in which each None repeats `anything`.

    What lies between two of them is taken at the first place where it fits, and no other place is tried. That loses
    no match, and trying every place would take time that grows exponentially with their number.
    """
    runs = [""]
    for part in parts:
        if part is None:
            runs.append("")
        else:
            runs[-1] += part
    middle = "".join(f"(?>{anything}*?{run})" for run in runs[1:-1])
    return runs[0] + middle + (f"(?>{anything}*{runs[-1]})" if runs[1:] else "")


def _character(token: str) -> str:
    if not token.startswith("["):
        return "[^/]" if token == "?" else re.escape(token[-1])
    negated = token[1] in "!^"
    members = ""
    for name, first, last in _MEMBER.findall(token[1 + negated : -1]):
        if name and name not in _CLASSES:
            raise ValueError(token)
        members += _CLASSES[name] if name else f"{re.escape(first)}-{re.escape(max(first, last))}"
    return f"(?!/)[{'^' * negated}{members}]"
