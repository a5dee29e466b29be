"""A searchable index of a folder of the user's documents."""

import asyncio
import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from apsw import Connection

from agent.core.errors import UsageError
from agent.knowledge import documents, ranking, vectors
from agent.knowledge.chunking import Chunk
from agent.knowledge.database import Database, insert
from agent.knowledge.embedding import Embedder
from agent.models.json_values import fix_surrogates
from agent.transfer.source import is_included, require_folder

FORMAT = 1
"""Part of the file's name. Raise it when files are cut or words are split in a new way."""
_SCHEMA = "CREATE TABLE files(source TEXT PRIMARY KEY, stamp TEXT)"
_PER_COMMIT = 500


@dataclass(frozen=True)
class Passage:
    path: str
    """Relative to the folder."""
    line: int
    text: str


class Docs:
    def __init__(self, database: Database, embedder: Embedder | None, notice: Callable[[str], None], size: int) -> None:
        self._database, self._embedder, self._notice, self._size = database, embedder, notice, size

    @classmethod
    async def open(
        cls,
        folder: Path,
        cache_dir: Path,
        embedder: Embedder | None,
        notice: Callable[[str], None],
        include: Sequence[str] = (),
    ) -> Self:
        """Bring the folder's index up to date. The caller closes the embedder."""
        await asyncio.to_thread(require_folder, folder, "--docs")
        root = folder.resolve()
        # Runs that are under way share an index, so what one includes must not be in that of the others.
        identity = os.fsencode("\0".join([str(root), *sorted(include)]))
        name = f"docs-{FORMAT}-{hashlib.sha256(identity).hexdigest()[:24]}.sqlite"
        database = Database(cache_dir / name, FORMAT, _SCHEMA, "Delete it, and it will be built again.")
        try:
            with await database.indexing_lock():
                await _update(database, root, notice, include)
                size = await database.run(lambda db: db.execute("SELECT count(*) FROM passages").get)
            if not size:
                raise UsageError(
                    f"{folder} holds nothing to index. Give --docs a folder with Markdown, text, HTML, source files "
                    "or OpenAPI specs that git does not ignore."
                )
            if embedder:
                await vectors.embed_missing(database, embedder)
        except BaseException:
            await asyncio.to_thread(database.close)
            raise
        return cls(database, embedder, notice, size)

    async def search(self, query: str, k: int = 5) -> list[Passage]:
        """The best passages, best first."""
        ids = await ranking.search(self._database, self._embedder, query, k, self._notice)
        return await self._database.run(_passages, ids)

    def close(self) -> None:
        self._database.close()

    def __len__(self) -> int:
        return self._size


async def _update(database: Database, root: Path, notice: Callable[[str], None], include: Sequence[str]) -> None:
    skipped: list[str] = []
    stamps = await asyncio.to_thread(documents.list_files, root, skipped.append, include)
    known: dict[str, str] = await database.run(lambda db: dict(db.execute("SELECT source, stamp FROM files")))
    pending = [name for name in sorted(stamps | known, reverse=True) if stamps.get(name) != known.get(name)]
    while pending:
        await database.run(_index_batch, root, pending, stamps, skipped.append, include)
    for reason in skipped:
        notice("Not indexed: " + "".join(c if c.isprintable() else "?" for c in fix_surrogates(reason)))


def _index_batch(
    db: Connection,
    root: Path,
    pending: list[str],
    stamps: dict[str, str],
    skipped: Callable[[str], None],
    include: Sequence[str],
) -> None:
    """One short transaction, so that an interruption loses little and other processes can search meanwhile."""
    read: dict[str, list[Chunk] | None] = {}
    size = 0
    while pending and size < _PER_COMMIT:
        name = pending.pop()
        try:
            read[name] = (
                documents.read(root / name, allow_secrets=is_included(name, include)) if name in stamps else None
            )
        except UsageError as error:
            # Without a stamp, the file is tried and reported again on the next run.
            read[name] = None
            skipped(str(error))
        size += 1 + len(read[name] or ())
    with db:
        for name, chunks in read.items():
            _replace(db, name, chunks or [])
            db.execute("DELETE FROM files WHERE source = ?", (name,))
            if chunks is not None:
                db.execute("INSERT INTO files VALUES (?, ?)", (name, stamps[name]))


def _replace(db: Connection, name: str, chunks: list[Chunk]) -> None:
    """Passages that only moved keep their row, and with it their vector."""
    old: dict[tuple[str, str], list[int]] = defaultdict(list)
    for passage, title, text in db.execute("SELECT id, title, text FROM passages WHERE source = ?", (name,)):
        old[title, text].append(passage)
    for line, title, text in chunks:
        if same := old.get((title, text)):
            db.execute("UPDATE passages SET line = ? WHERE id = ?", (line, same.pop()))
        else:
            insert(db, name, line, title, text, label=os.path.splitext(name)[0])
    db.executemany("DELETE FROM passages WHERE id = ?", [(passage,) for ids in old.values() for passage in ids])


def _passages(db: Connection, ids: list[int]) -> list[Passage]:
    query = "SELECT source, line, text FROM passages WHERE id = ?"
    return [Passage(*row) for passage in ids for row in db.execute(query, (passage,))]
