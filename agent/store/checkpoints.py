"""`checkpoints.db`: the workspace's history. A checkpoint stores the paths that changed, and each block once.

A block is 64 KB. One checkpoint may hold a quarter of HUTCH_FILES files, and all together may fill HUTCH_DISK. The
journal's format number applies to this file too. `.git` is stored, unless the run began from a repository.

When a binary file has changed or a file is gone, the sandbox's processes are paused while the changes are read. A busy
database is thus stored with its journal or WAL as a crash would leave it, and recovers when it is opened.
"""

import hashlib
import os
import sqlite3
import zlib
from collections.abc import Iterator, Mapping
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

from agent.core.wording import _
from agent.store.tree import Tree, TreeEntry
from sandbox import Change, DiskLimitExceeded, Sandbox, Visitor, restore_files, scan_files

_HASH = 20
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
        self.app_wrote: set[str] = set()
        """Files that the app wrote on a request from the user's preview."""
        self._tracked = frozenset(self.changes(1) if last else ())
        self._entries = dict(self.tree(last).entries)
        self._latest: Tree | None = None
        self._scanned: Sandbox | Visitor | None = None

    def close(self) -> None:
        self._db.close()

    @property
    def latest(self) -> Tree:
        """It is the same object until the next change, so the ignore rules are matched once."""
        self._latest = self._latest or Tree(dict(self._entries), self._blocks, self._tracked)
        return self._latest

    def tree(self, checkpoint: int) -> Tree:
        query = "SELECT path, kind, mode, size, content, max(checkpoint) FROM changes WHERE checkpoint <= ? GROUP BY 1"
        rows = self._db.execute(query, (checkpoint,))
        entries = {os.fsdecode(row[0]): TreeEntry(*row[1:5]) for row in rows if row[1] != "gone"}
        return Tree(entries, self._blocks, self._tracked)

    def changes(self, checkpoint: int) -> dict[str, TreeEntry | None]:
        """The paths that differ from the checkpoint before. One that is gone has None."""
        rows = self._db.execute(
            "SELECT path, kind, mode, size, content FROM changes WHERE checkpoint = ?", (checkpoint,)
        )
        return {os.fsdecode(row[0]): None if row[1] == "gone" else TreeEntry(*row[1:]) for row in rows}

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
        with self._db:
            found = await self._receive(box, full, folders, quick)
            if full:
                found = dict.fromkeys(self._entries) | found
            changes = {path: (old, new) for path, new in found.items() if new != (old := self._entries.get(path))}
            if changes or always:
                self._db.execute("DELETE FROM changes WHERE checkpoint > ?", (self.last,))
                rows = (_row(self.last + 1, path, new) for path, (__, new) in changes.items())
                self._db.executemany("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?)", rows)
                self._check_size(box)
        self.last += bool(changes or always)
        for path, (__, new) in changes.items():
            if new:
                self._entries[path] = new
            else:
                del self._entries[path]
        if changes:
            self._latest = None
            self._tracked = frozenset(self._entries) if self.last == 1 else self._tracked
        self._scanned = box
        return changes

    async def _receive(
        self, box: Sandbox | Visitor, full: bool, folders: Mapping[str, bool] | None, quick: bool
    ) -> dict[str, TreeEntry | None]:
        limits = box.options.limits
        found: dict[str, TreeEntry | None] = {}
        path, hashes, size, total, count = "", bytearray(), 0, 0, 0 if full else len(self._entries)

        def finish_path() -> None:
            if hashes and (entry := found.get(path)):
                found[path] = replace(entry, size=size, content=bytes(hashes))

        async with aclosing(scan_files(box.channel, full=full, folders=folders, quick=quick)) as items:
            async for item in items:
                if isinstance(item, Change):
                    finish_path()
                    path, hashes, size = item.path, bytearray(), 0
                    found[path] = None if item.kind == "gone" else TreeEntry(item.kind, item.mode)
                    count += (full or path not in self._entries) * (1 + len(path) // 256)  # Long paths cost memory.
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
            self._check_size(box)
        return hash

    def _check_size(self, box: Sandbox | Visitor) -> None:
        size = self._db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]
        if size > (limit := box.options.limits.disk):
            raise DiskLimitExceeded(
                _("The run's checkpoints have reached {limit} MB. Raise HUTCH_DISK and resume.", limit=limit >> 20)
            )

    def _blocks(self, entry: TreeEntry) -> Iterator[bytes]:
        for at in range(0, len(entry.content), _HASH):
            row = self._db.execute("SELECT data FROM blocks WHERE hash = ?", (entry.content[at : at + _HASH],))
            yield zlib.decompress(row.fetchone()[0])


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
