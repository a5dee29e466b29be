"""Which files of a project are not its source: what git ignores, and what holds secrets."""

import re
from contextlib import suppress

from pathspec import GitIgnoreSpec

_SECRET = re.compile(r"(\.env(\..+|rc)?|.+\.env|\.dev\.vars|\.netrc|\.git-credentials)", re.IGNORECASE)
_TEMPLATE = re.compile(r"example|sample|template|dist", re.IGNORECASE)
_MAX_RULES = 2000


def holds_secrets(name: str) -> bool:
    return bool(_SECRET.fullmatch(name)) and not _TEMPLATE.search(name)


class Ignores:
    """The rules of a tree's `.gitignore` files. Paths are relative to the tree, and use `/`."""

    def __init__(self) -> None:
        self._rules: dict[str, GitIgnoreSpec] = {}

    def add(self, folder: str, gitignore: bytes) -> None:
        rules = self._rules.setdefault(f"{folder}/" if folder else "", GitIgnoreSpec([]))
        for line in gitignore.decode("utf-8-sig", "replace").splitlines()[:_MAX_RULES]:
            # Git skips a pattern that it can't read. One with many stars could take forever to match.
            with suppress(ValueError, re.error):
                if len(re.findall(r"\*+", line)) <= 4:
                    rules += GitIgnoreSpec.from_lines([line])
        self._rules[f"{folder}/" if folder else ""] = rules

    def ignores(self, path: str, is_folder: bool = False) -> bool:
        """Whether the nearest rule that matches this path ignores it."""
        cut = len(path)
        while cut:
            cut = path.rfind("/", 0, cut - 1) + 1
            if rules := self._rules.get(path[:cut]):
                ignored = rules.check_file(path[cut:] + "/" * is_folder).include
                if ignored is not None:
                    return ignored
        return False
