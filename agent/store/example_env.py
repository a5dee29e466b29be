"""A project with no .env gets the values of its example file, as its README would have a newcomer do."""

import posixpath
import re

from agent.store.tree import Tree

_EXAMPLE = re.compile(r"(^|/)(\.?env(\.local)?[._-](example|sample|template|dist)|(example|sample)\.env)$")
_ELSEWHERE = re.compile(r"(^|/)(\.[^/]+|examples?|templates?|(__)?fixtures(__)?)/")
_MOST_BYTES = 100_000


def example_files(tree: Tree) -> dict[str, str]:
    """The path of each example that is in use, by the path of the file that it stands for."""
    found: dict[str, str] = {}
    for path in sorted(path for path in tree.entries if _EXAMPLE.search(path) and not _ELSEWHERE.search(path)):
        env = posixpath.join(posixpath.dirname(path), ".env")
        if env not in tree.entries and f"{env}.local" not in tree.entries and tree.read(path, _MOST_BYTES) is not None:
            found.setdefault(env, path)
    return found


def with_example_env(tree: Tree) -> Tree:
    copies = {env: tree.entries[example] for env, example in example_files(tree).items()}
    return Tree({**tree.entries, **copies}, tree.chunks) if copies else tree
