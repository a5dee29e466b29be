"""A workspace as one checkpoint holds it. Reading it touches neither the workspace nor a container."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from agent.core.wording import N_
from agent.store.git import merge_text
from agent.store.ignore import Ignores

# A task writes the rules and the paths, and other runs wait while they are matched. This is about two seconds.
_IGNORE_WORK = 2e9
_MAX_MERGED = 8 << 20

IGNORES_CUT_SHORT = N_(
    "The .gitignore rules took too long to match, so they were not applied to every file. "
    "Some ignored files count as source. Shorten the rules, or delete those files."
)


@dataclass(frozen=True)
class TreeEntry:
    """`content` names the chunks of a file, or of a link's target. Equal entries have equal bytes."""

    kind: Literal["file", "link", "folder"]
    mode: int
    size: int = 0
    content: bytes = b""


@dataclass(frozen=True)
class Tree:
    """Paths are relative to the workspace and use `/`. Generated folders are empty, unless the project had them."""

    entries: Mapping[str, TreeEntry]
    chunks: Callable[[TreeEntry], Iterator[bytes]]
    tracked: frozenset[str] = frozenset()
    """The paths of the starting project. As in git, no rule ignores them."""

    @classmethod
    def of(cls, files: Mapping[str, bytes]) -> "Tree":
        """A tree of regular files, held in memory."""
        entries = {path: TreeEntry("file", 0o644, len(data), data) for path, data in files.items()}
        return cls(entries, lambda entry: iter([entry.content]))

    def files(self) -> list[str]:
        return sorted(path for path, entry in self.entries.items() if entry.kind == "file")

    def read(self, path: str, limit: int = 1 << 20) -> bytes | None:
        """A regular file's bytes; None if there is no such file, or it is over the limit."""
        entry = self.entries.get(path)
        return b"".join(self.chunks(entry)) if entry and entry.kind == "file" and entry.size <= limit else None

    def text(self, path: str) -> str:
        return (self.read(path) or b"").decode("utf-8-sig", "replace")

    def source(self) -> "Tree":
        """The files and links that git would track."""
        return self._source[0]

    @property
    def ignores_cut_short(self) -> bool:
        """Whether the rules ran out of work, so that `source` may hold ignored files."""
        return self._source[1]

    def with_folders(self) -> "Tree":
        """With every folder that a path needs, and without the paths that lie below a file."""
        entries = dict(self.entries)
        for parent in {path.rpartition("/")[0] for path in self.entries} - {""}:
            for folder in () if parent in entries else (*folders_above(parent), parent):
                entries.setdefault(folder, TreeEntry("folder", 0o755))
        for path in sorted(entries):
            if (parent := path.rpartition("/")[0]) and (parent not in entries or entries[parent].kind != "folder"):
                del entries[path]
        return replace(self, entries=entries)

    @cached_property
    def _source(self) -> tuple["Tree", bool]:
        ignores = Ignores(_IGNORE_WORK)
        kept: dict[str, TreeEntry] = {}
        ignored = {"": False}

        def is_ignored(folder: str) -> bool:
            missing = []
            while folder not in ignored:
                missing.append(folder)
                folder = folder.rpartition("/")[0]
            for inner in reversed(missing):
                ignored[inner] = ignored[folder] or inner.rpartition("/")[2] == ".git" or ignores.ignores(inner, True)
                folder = inner
            return ignored[folder]

        for path in self.entries:
            folder, _, name = path.rpartition("/")
            if name == ".gitignore" and ignores.work > 0:
                ignores.add(folder, self.read(path) or b"")
        for path, entry in self.entries.items():
            folder, _, name = path.rpartition("/")
            is_tracked = path in self.tracked and ".git" not in path.split("/")
            if entry.kind != "folder" and (
                is_tracked or not (name == ".git" or is_ignored(folder) or ignores.ignores(path))
            ):
                kept[path] = entry
        return replace(self, entries=kept), ignores.work <= 0


def folders_above(path: str) -> list[str]:
    return [path[:at] for at, letter in enumerate(path) if letter == "/"]


class Drafts:
    """Reads the entries of stored trees, and of the merges that it makes of them."""

    def __init__(self, stored: Tree, newer: Tree | None = None) -> None:
        self._stored = stored
        self._elsewhere = {entry.content: newer for entry in newer.entries.values()} if newer else {}
        self._merged: dict[bytes, bytes] = {}

    def chunks(self, entry: TreeEntry) -> Iterator[bytes]:
        if (data := self._merged.get(entry.content)) is not None:
            return (data[at : at + (64 << 10)] for at in range(0, len(data), 64 << 10))
        return self._elsewhere.get(entry.content, self._stored).chunks(entry)

    def merge(
        self, base: TreeEntry | None, ours: TreeEntry | None, theirs: TreeEntry | None
    ) -> tuple[TreeEntry | None, bool]:
        """`ours` with the changes from `base` to `theirs`, and whether any had to be left out."""
        if ours in (base, theirs):
            return theirs, False
        if not (base and ours and theirs):
            return ours, True
        if any(entry.kind != "file" or entry.size > _MAX_MERGED for entry in (base, ours, theirs)):
            return ours, True
        texts = [b"".join(self.chunks(entry)) for entry in (base, ours, theirs)]
        if len(set(texts)) < 3:  # Only one side changed the content. The other changed the mode.
            data, has_conflicts = texts[2 if texts[0] == texts[1] else 1], False
        elif any(b"\0" in text for text in texts):
            data, has_conflicts = texts[1], True
        else:
            data, has_conflicts = merge_text(*texts)
        if data in texts:
            content = (base, ours, theirs)[texts.index(data)].content
        else:
            self._merged[content := hashlib.sha256(data).digest()] = data
        mode = theirs.mode if ours.mode == base.mode else ours.mode
        return TreeEntry("file", mode, len(data), content), has_conflicts
