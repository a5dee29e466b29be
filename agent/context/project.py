"""What a model is told besides its task: the project, the user's notes and the user's documents."""

import posixpath
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from agent.core.events import Noticed
from agent.knowledge.sources import open_memory
from agent.settings import Settings
from agent.store.example_env import example_files
from agent.store.run_store import RunStore
from agent.store.tree import Tree
from agent.tools.knowledge import quote

if TYPE_CHECKING:
    from agent.knowledge.docs import Docs

RULES_LIMIT = 64_000
_PASSAGES_OFFERED = 3
_OUTLINE_LINES = 60
_RULES_FILES = ("agents.md", "claude.md", ".cursorrules")


def rules_file(paths: Iterable[str]) -> str | None:
    found = (path for path in paths if path.lower() in _RULES_FILES)
    return min(found, key=lambda path: (_RULES_FILES.index(path.lower()), path), default=None)


def describe_project(tree: Tree, now: Tree) -> list[str]:
    """An outline of the project as it is now, and the rules that it started with."""
    paths = sorted(now.source().entries)
    parts = ["# The project's files as you begin\n" + "\n".join(_outline(paths) or ["There are none yet."])]
    if examples := ", ".join(list(example_files(now).values())[:5])[:500]:
        parts.append(f"There is no .env. Hutch's checks use a copy of {examples} in its place; your commands don't.")
    if name := rules_file(tree.entries):
        title = name
        if tree.entries[name].kind == "link":  # Often to another agent's file. Only the copy is ever read.
            name = posixpath.normpath(b"".join(tree.chunks(tree.entries[name])).decode(errors="replace"))
        if rules := "\n".join(tree.text(name)[:RULES_LIMIT].strip().splitlines()):
            parts.append(f"# The project's rules ({title})\n{rules}")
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


@dataclass
class Background:
    store: RunStore
    settings: Settings
    docs: "Docs | None"

    async def describe(self) -> list[str]:
        """The sections that end a system prompt."""
        spec, checkpoints = self.store.state.started.spec, self.store.checkpoints
        parts = describe_project(checkpoints.tree(1), checkpoints.latest)
        if (origin := self.store.state.origin) and origin.masked:
            parts.append(
                "Each HUTCH_MASKED_… in the files stands for a secret of the user's, and is put back when they take "
                "the work. Leave it as it is."
            )
        if spec.memory:
            async with open_memory(self.settings, lambda text: self.store.emit(Noticed(text=text))) as memory:
                if notes := await memory.recall(spec.prompt, spec.project):
                    parts.append("# The user's notes from earlier work\n" + "\n".join(f"- {n.text}" for n in notes))
        return parts

    async def passages(self, request: str) -> str:
        return quote(await self.docs.search(request, _PASSAGES_OFFERED)) if self.docs else ""
