"""A project's variables: its `.env` files, and Compose's `${NAME:-default}`. The host's environment plays no part."""

import io
import posixpath
import re
from collections.abc import Mapping

from dotenv.parser import parse_stream

from agent.core.wording import _
from agent.store.example_env import example_files, with_example_env
from agent.store.tree import Tree, folders_above

ENV_FILES = (".env", ".env.local")
_MOST_BYTES = 100_000
_LONGEST_VALUE = 20_000
_MOST_NESTED = 10
_TOKEN = re.compile(r"\$\$|\$([A-Za-z_]\w*)|\$\{([A-Za-z_]\w*)(\}|:?[-?+])|\$\{|\}", re.ASCII)
_SINGLE_QUOTED = re.compile(r"[^=]*=\s*'")


class Unreadable(Exception):
    """A project's file says something that can't be followed."""


class VariableMissing(Unreadable):
    """`${NAME:?}` has no value."""


def interpolate(text: str, values: Mapping[str, str]) -> str:
    return _expand(text, 0, values, 0, is_used=True)[0] if "$" in text else text


def _expand(text: str, at: int, values: Mapping[str, str], depth: int, *, is_used: bool) -> tuple[str, int]:
    """The text from `at` to the brace that closes this depth, and the position after that."""
    result = ""
    while token := _TOKEN.search(text, at):
        result, at = result + text[at : token.start()], token.end()
        name, operator = token[1] or token[2], token[3] or "}"
        if token[0] == "}" and depth:
            return result, at
        if token[0] == "${" or depth > _MOST_NESTED:
            break
        if not name:
            result += token[0][0]
        elif operator == "}":
            result += values.get(name, "")
        else:
            is_set = bool(values.get(name)) if operator[0] == ":" else name in values
            takes_rest = is_set == (operator[-1] == "+")
            rest, at = _expand(text, at, values, depth + 1, is_used=is_used and takes_rest)
            if is_used and takes_rest and operator[-1] == "?":
                raise VariableMissing(_("It needs the variable {name}, which is not set.", name=name[:100]))
            result += rest if takes_rest else values.get(name, "")
        if len(result) > _LONGEST_VALUE:
            raise Unreadable(_("A value is longer than {most:,} characters.", most=_LONGEST_VALUE))
    if token or depth:
        raise Unreadable(_("A variable is written wrongly in {text!r}.", text=text[:100]))
    return result + text[at:], len(text)


class Variables:
    """As a newcomer has them: where there is no `.env`, its example stands in. `given` are the user's, which win."""

    def __init__(self, tree: Tree, given: Mapping[str, str]) -> None:
        self._tree, self._given = with_example_env(tree), given
        self._by_folder: dict[str, dict[str, str]] = {}

    @property
    def folders(self) -> list[str]:
        """Those that have a file of variables."""
        paths = map(posixpath.split, self._tree.entries)
        return sorted({folder for folder, name in paths if name in ENV_FILES})

    def at(self, folder: str) -> dict[str, str]:
        """Those of a folder and of the folders above it, the nearest of which wins. The top folder is ""."""
        if folder not in self._by_folder:
            values = self.at(["", *folders_above(folder)][-1]) if folder else {}
            for name in ENV_FILES:
                values = values | self.read(posixpath.join(folder, name), values)
            self._by_folder[folder] = values | dict(self._given)
        return self._by_folder[folder]

    def read(self, path: str, known: Mapping[str, str]) -> dict[str, str]:
        """One file's variables. Only `${NAME}` is expanded, since most readers take a bare `$` as it is."""
        text = (self._tree.read(path, _MOST_BYTES) or b"").decode("utf-8-sig", "replace").replace("\0", "")
        values: dict[str, str] = {}
        seen = {**known, **self._given}
        for name, value, line, __ in parse_stream(io.StringIO(text, newline=None)):
            if name and value is not None:
                try:
                    expands = "${" in value and not _SINGLE_QUOTED.match(line.string)
                    values[name] = interpolate(value, seen) if expands else value
                except Unreadable:
                    values[name] = value
                seen[name] = self._given.get(name, values[name])
        return values


def example_environment(tree: Tree, folder: str, given: Mapping[str, str]) -> dict[str, str]:
    """The examples' values for a command in the user's own workspace, where Hutch adds no file. The nearest wins."""
    variables = Variables(tree, given)
    values: dict[str, str] = {}
    for env in sorted(example_files(tree), key=len):
        if f"{folder}/".startswith(env.removesuffix(".env")):
            values |= variables.read(env, values)
    return {name: value for name, value in values.items() if name.isidentifier() and name not in given}
