"""What a model is told of its project before it starts."""

import posixpath
from collections import Counter
from collections.abc import Iterable

from agent.store.tree import Tree

RULES_LIMIT = 64_000
_OUTLINE_LINES = 60


def rules_file(paths: Iterable[str]) -> str | None:
    return min((path for path in paths if path.lower() == "agents.md"), default=None)


def describe_project(tree: Tree, now: Tree) -> list[str]:
    """An outline of the project as it is now, and the AGENTS.md that it started with."""
    paths = sorted(now.source().entries)
    parts = ["# The project's files as you begin\n" + "\n".join(_outline(paths))] if paths else []
    if name := rules_file(tree.entries):
        if tree.entries[name].kind == "link":  # Often to another agent's file. Only the copy is ever read.
            name = posixpath.normpath(b"".join(tree.chunks(tree.entries[name])).decode(errors="replace"))
        if rules := "\n".join(tree.text(name)[:RULES_LIMIT].strip().splitlines()):
            parts.append(f"# The project's rules (AGENTS.md)\n{rules}")
    return parts


def _outline(paths: list[str]) -> list[str]:
    """As deep as fits; what lies below is counted."""
    for depth in (6, 4, 3, 2, 1):
        groups = Counter(
            "/".join(parts[:depth]) + "/" * (len(parts) > depth) for parts in (p.split("/") for p in paths)
        )
        if len(groups) <= _OUTLINE_LINES:
            break
    lines = [f"{name[:200]} ({count} files)" if name.endswith("/") else name[:200] for name, count in groups.items()]
    return lines[:_OUTLINE_LINES] + ["..."] * (len(lines) > _OUTLINE_LINES)
