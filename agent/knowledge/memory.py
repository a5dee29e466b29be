"""The user's notes: preferences and project decisions that outlive a run."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from apsw import Connection

from agent.core.errors import ProviderError, UsageError
from agent.core.wording import _
from agent.knowledge import ranking
from agent.knowledge.database import Database, insert
from agent.knowledge.embedding import Embedder
from agent.models.json_values import fix_surrogates

FORMAT = 1
MAX_NOTE = 1000
MAX_RECALLED = 12
_SCHEMA = "CREATE TABLE notes(id INTEGER PRIMARY KEY REFERENCES passages ON DELETE CASCADE, created TEXT)"
_NOTES = "SELECT id, text, source, created FROM passages JOIN notes USING (id)"


@dataclass(frozen=True)
class Note:
    id: int
    text: str
    project: str | None
    """None for a note that applies to all projects."""
    created: datetime


class Memory:
    def __init__(
        self, path: Path, embedder: Embedder | None = None, notice: Callable[[str], None] = lambda _: None
    ) -> None:
        self._path, self._embedder, self._notice = path, embedder, notice
        advice = _("Restore it from a backup, or move it away to start with no notes.")
        self._database = Database(path, FORMAT, _SCHEMA, advice)

    async def add(self, text: str, project: str | None) -> Note:
        """Keep a note, or return the same one if it is there. It is embedded when `recall` first needs that."""
        if len(text := text.strip()) > MAX_NOTE:
            raise UsageError(
                _(
                    "The note has {length:,} characters, and the limit is {most:,}. Shorten it.",
                    length=len(text),
                    most=MAX_NOTE,
                )
            )
        if not text:
            raise UsageError(_("The note is empty. Write what should be remembered."))
        return await self._database.run(_add, fix_surrogates(text), fix_surrogates(project or ""))

    async def notes(self, project: str | None = None, everything: bool = False) -> list[Note]:
        """The global notes and the project's, oldest first."""
        if not self._path.exists():
            return []
        query = f"{_NOTES} WHERE ? OR source IN ('', ?) ORDER BY id"
        return await self._database.run(_read, query, everything, fix_surrogates(project or ""))

    async def forget(self, id: int) -> bool:
        return 0 < id < 2**63 and self._path.exists() and await self._database.run(_forget, id)

    async def recall(self, task: str, project: str | None) -> list[Note]:
        """The notes most relevant to a task. They come oldest first, so that a later note overrides an earlier one."""
        notes = await self.notes(project)
        if len(notes) <= MAX_RECALLED:
            return notes
        ids = [note.id for note in notes]
        embedder = await self._usable_embedder()
        relevant = await ranking.search(self._database, embedder, task, MAX_RECALLED, self._notice, ids)
        chosen = list(dict.fromkeys([*relevant, *reversed(ids)]))[:MAX_RECALLED]
        return [note for note in notes if note.id in chosen]

    def close(self) -> None:
        self._database.close()

    async def _usable_embedder(self) -> Embedder | None:
        """The embedder, if every note has or can be given its vector."""
        try:
            if self._embedder:
                async with asyncio.timeout(ranking.EMBED_TIMEOUT):
                    await ranking.embed_missing(self._database, self._embedder)
        except (ProviderError, TimeoutError) as error:
            self._notice(
                _(
                    "Choosing notes by keywords alone. {reason}",
                    reason=str(error) or _("The embedding model is too slow."),
                )
            )
            return None
        return self._embedder


def _read(db: Connection, query: str, *values: str | int) -> list[Note]:
    return [
        Note(id, text, source or None, datetime.fromisoformat(created))
        for id, text, source, created in db.execute(query, values)
    ]


def _add(db: Connection, text: str, source: str) -> Note:
    with db:
        if same := _read(db, f"{_NOTES} WHERE source = ? AND text = ?", source, text):
            return same[0]
        note = Note(insert(db, source, 0, "", text), text, source or None, datetime.now(UTC).replace(microsecond=0))
        db.execute("INSERT INTO notes VALUES (?, ?)", (note.id, note.created.isoformat()))
    return note


def _forget(db: Connection, id: int) -> bool:
    with db:
        if not db.execute("DELETE FROM passages WHERE id = ? RETURNING id", (id,)).fetchall():
            return False
        # FTS5 only marks a row's words as deleted.
        db.execute("INSERT INTO words(words) VALUES ('rebuild')")
    db.execute("VACUUM")
    return True
