"""`checkpoints.db`: the workspace's history. A checkpoint stores the paths that changed, and each block once.

A block is 64 KB. One checkpoint may hold a quarter of HUTCH_FILES files, and all together may fill HUTCH_DISK. The
journal's format number applies to this file too. `.git` is stored, unless the run began from a repository.

When a binary file has changed or a file is gone, the sandbox's processes are paused while the changes are read. A busy
database is thus stored with its journal or WAL as a crash would leave it, and recovers when it is opened.
"""

import hashlib
import os
import sqlite3
import threading
import zlib
from collections.abc import Iterator, Mapping
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path
from typing import Any

from agent.core.wording import _
from agent.store.tree import Tree, TreeEntry
from sandbox import Change, DiskLimitExceeded, Sandbox, Visitor, restore_files, scan_files

_HASH = 20
_CHECK_EVERY = 1 << 20
"""The limit on the size is checked after so many new bytes, and before each commit."""
_FIRST = "SELECT path FROM changes WHERE checkpoint = ?"
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA cache_size = -500;
CREATE TABLE IF NOT EXISTS blocks (hash BLOB PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS changes (
    checkpoint INTEGER, path BLOB, kind TEXT, mode INTEGER, size INTEGER, content BLOB, PRIMARY KEY (checkpoint, path)
);
"""


class Checkpoints:
    """Checkpoints count from 1. The journal says which is the last, and any later one is dropped."""

    def __init__(self, path: Path | None, last: int) -> None:
        """With no `path`, they are kept in a temporary file."""
        if path and not os.access(path.parent, os.W_OK):  # Even a reader would make SQLite's files beside it.
            self._db = sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True, check_same_thread=False)
        else:
            self._db = sqlite3.connect(path or "", check_same_thread=False)
            self._db.executescript(_SCHEMA)
        self.path, self.last = path, last
        self._reading = threading.Lock()
        self._unchecked = 0
        self.app_wrote: set[str] = set()
        """Files that the app wrote on a request from the user's preview."""
        self._tracked = frozenset(os.fsdecode(row[0]) for row in self._read(_FIRST, min(1, last)))
        self.latest = self.tree(last)
        """It is the same object until the next change, so its ignore rules are matched once."""
        self._scanned: Sandbox | Visitor | None = None

    def close(self) -> None:
        self._db.close()

    def tree(self, checkpoint: int) -> Tree:
        query = "SELECT path, kind, mode, size, content, max(checkpoint) FROM changes WHERE checkpoint <= ? GROUP BY 1"
        rows = self._read(query, checkpoint)
        entries = {os.fsdecode(row[0]): TreeEntry(*row[1:5]) for row in rows if row[1] != "gone"}
        return Tree(entries, self._blocks, self._tracked)

    def changes(self) -> dict[int, dict[str, TreeEntry | None]]:
        """For each checkpoint after the first, the paths that differ from the one before. One that is gone has None."""
        found: dict[int, dict[str, TreeEntry | None]] = {}
        query = "SELECT checkpoint, path, kind, mode, size, content FROM changes WHERE checkpoint > ? ORDER BY 1, 2"
        for id, path, *entry in self._read(query, 1):
            found.setdefault(id, {})[os.fsdecode(path)] = None if entry[0] == "gone" else TreeEntry(*entry)
        return found

    def take_empty(self) -> None:
        """Make the first checkpoint, of a workspace that holds nothing."""
        with self._db:
            self._db.execute("DELETE FROM changes")
        self.last = 1

    async def take(
        self,
        box: Sandbox | Visitor,
        *,
        always: bool = False,
        folders: Mapping[str, bool] | None = None,
        quick: bool = False,
    ) -> dict[str, tuple[TreeEntry | None, TreeEntry | None]]:
        """Store the workspace if it changed. Returns the old and the new entry of each path that did.

        `folders` and `quick` are as for `scan_files`.
        """
        full, self._scanned = self._scanned is not box, None
        known = self.latest.entries
        with self._db:
            found = await self._receive(box, full, folders, quick)
            if full:
                found = dict.fromkeys(known) | found
            changes = {path: (old, new) for path, new in found.items() if new != (old := known.get(path))}
            if changes or always:
                self._db.execute("DELETE FROM changes WHERE checkpoint > ?", (self.last,))
                rows = (_row(self.last + 1, path, new) for path, (__, new) in changes.items())
                self._db.executemany("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?)", rows)
                self._check_size(box)
        self.last += bool(changes or always)
        if changes:
            entries = dict(known)
            for path, (__, new) in changes.items():
                if new:
                    entries[path] = new
                else:
                    del entries[path]
            self._tracked = frozenset(entries) if self.last == 1 else self._tracked
            self.latest = Tree(entries, self._blocks, self._tracked)
        self._scanned = box
        return changes

    async def _receive(
        self, box: Sandbox | Visitor, full: bool, folders: Mapping[str, bool] | None, quick: bool
    ) -> dict[str, TreeEntry | None]:
        limits = box.options.limits
        found: dict[str, TreeEntry | None] = {}
        known = self.latest.entries
        path, hashes, size, total, count = "", bytearray(), 0, 0, 0 if full else len(known)

        def finish_path() -> None:
            if hashes and (entry := found.get(path)):
                found[path] = replace(entry, size=size, content=bytes(hashes))

        async with aclosing(scan_files(box.channel, full=full, folders=folders, quick=quick)) as items:
            async for item in items:
                if isinstance(item, Change):
                    finish_path()
                    path, hashes, size = item.path, bytearray(), 0
                    found[path] = None if item.kind == "gone" else TreeEntry(item.kind, item.mode)
                    count += (full or path not in known) * (1 + len(path) // 256)  # Long paths cost memory.
                    total += 256
                    if item.in_use:
                        self.app_wrote.add(path)
                else:
                    hashes += self._store(box, item)
                    size += len(item)
                    total += max(len(item), 256)
                if count > limits.files // 4 or total > 2 * limits.disk:
                    raise DiskLimitExceeded(
                        _(
                            "The project is too large for a checkpoint, which takes {files} files and {disk} MB. "
                            "Delete some, or raise HUTCH_FILES or HUTCH_DISK, then resume.",
                            files=limits.files // 4,
                            disk=2 * limits.disk >> 20,
                        )
                    )
        finish_path()
        return found

    def _store(self, box: Sandbox | Visitor, block: bytes) -> bytes:
        hash = hashlib.sha256(block).digest()[:_HASH]
        if not self._db.execute("SELECT 1 FROM blocks WHERE hash = ?", (hash,)).fetchone():
            self._db.execute("INSERT INTO blocks VALUES (?, ?)", (hash, zlib.compress(block, 1)))
            self._unchecked += len(block) + _HASH
            if self._unchecked > _CHECK_EVERY:
                self._check_size(box)
        return hash

    def _check_size(self, box: Sandbox | Visitor) -> None:
        self._unchecked = 0
        size = self._db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]
        if size > (limit := box.options.limits.disk):
            raise DiskLimitExceeded(
                _("The run's checkpoints have reached {limit} MB. Raise HUTCH_DISK and resume.", limit=limit >> 20)
            )

    def _blocks(self, entry: TreeEntry) -> Iterator[bytes]:
        for at in range(0, len(entry.content), _HASH):
            rows = self._read("SELECT data FROM blocks WHERE hash = ?", entry.content[at : at + _HASH])
            yield zlib.decompress(rows[0][0])

    def _read(self, query: str, value: object) -> list[Any]:
        """Any thread may read, and a connection has one prepared statement for each query."""
        with self._reading:
            return self._db.execute(query, (value,)).fetchall()


def _row(checkpoint: int, path: str, entry: TreeEntry | None) -> tuple[object, ...]:
    fields = (entry.kind, entry.mode, entry.size, entry.content) if entry else ("gone", 0, 0, b"")
    return (checkpoint, os.fsencode(path), *fields)


async def restore(box: Sandbox, current: Tree, target: Tree) -> None:
    """Turn a workspace that holds `current` into `target`."""
    now, wanted = current.entries, target.entries
    gone = {path for path, entry in now.items() if path not in wanted or wanted[path].kind != entry.kind}
    removals = [Change(path, "gone", 0) for path in gone if path.rpartition("/")[0] not in gone]
    writes = [Change(path, entry.kind, entry.mode) for path, entry in sorted(wanted.items()) if now.get(path) != entry]
    await restore_files(
        box.channel,
        ((change, () if change.kind == "gone" else target.chunks(wanted[change.path])) for change in removals + writes),
    )
