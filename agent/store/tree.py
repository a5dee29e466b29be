"""A workspace as one checkpoint holds it. Reading it touches neither the workspace nor a container."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from agent.store.ignore import Ignores

# A task writes the rules and the paths, and other runs wait while they are matched. This is about two seconds.
_IGNORE_WORK = 2e9


@dataclass(frozen=True)
class TreeEntry:
    """`content` names the chunks of a file, or of a link's target. Equal entries have equal bytes."""

    kind: Literal["file", "link", "folder"]
    mode: int
    size: int = 0
    content: bytes = b""


@dataclass(frozen=True)
class Tree:
    """Paths are relative to the workspace and use `/`. `node_modules` and build caches are never in it."""

    entries: Mapping[str, TreeEntry]
    chunks: Callable[[TreeEntry], Iterator[bytes]]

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
        return self._source

    @cached_property
    def _source(self) -> "Tree":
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
            if entry.kind != "folder" and name != ".git" and not is_ignored(folder) and not ignores.ignores(path):
                kept[path] = entry
        return Tree(kept, self.chunks)
