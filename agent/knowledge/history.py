"""Keeps runs' entries in an index, and searches them. `RunHistory` is the one that a model can reach."""

import asyncio
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from apsw import Connection

from agent.core.errors import UsageError
from agent.core.events import Event
from agent.knowledge import keywords
from agent.knowledge.chunking import plain
from agent.knowledge.database import Database, insert
from agent.knowledge.entries import DETAILS, Entry, entries
from agent.knowledge.ranking import MAX_QUERY
from agent.models.json_values import fix_surrogates
from agent.store.folder import find_run
from agent.store.journal import read_events
from sandbox import strip_controls

SCHEMA = """
CREATE TABLE entries(id INTEGER PRIMARY KEY REFERENCES passages ON DELETE CASCADE, kind TEXT, time REAL, step INTEGER)
"""
THIS_RUN = ""


class Found(NamedTuple):
    run: str
    entry: Entry
    """Its text is the one passage that matched."""


def add(db: Connection, run: str, new: Iterable[Entry]) -> None:
    for entry in new:
        about = " ".join(_clean(entry.about).split())
        for chunk in plain(_clean(entry.text)):
            passage = insert(db, run, chunk.line, about, chunk.text)
            db.execute("INSERT INTO entries VALUES (?, ?, ?, ?)", (passage, entry.kind, entry.time, entry.step))


def find(db: Connection, query: str, limit: int, among: Sequence[int] | None = None) -> list[Found]:
    """The best passages. A text that stands twice in one run counts once."""
    select = "SELECT source, kind, text, time, step, title FROM passages JOIN entries USING (id) WHERE id = ?"
    found: dict[tuple[str, str], Found] = {}
    for passage in keywords.rank_all(db, fix_surrogates(query[:MAX_QUERY]), among):
        for run, kind, text, *rest in db.execute(select, (passage,)):  # Another process may have just removed it.
            found.setdefault((run, text), Found(run, Entry(kind, text, *rest)))
        if len(found) == limit:
            break
    return list(found.values())


def outline(journal: Sequence[Event]) -> list[Entry]:
    """A run's requests, answers and decisions."""
    return [entry for entry in entries(journal) if entry.kind not in DETAILS]


def _clean(text: str) -> str:
    return strip_controls(fix_surrogates(text))


class RunHistory:
    """All of one run, and the outlines of the `others`. The index is in memory, so it never holds any other run."""

    def __init__(self, journal: Sequence[Event], others: Sequence[str]) -> None:
        self._journal, self._unread = journal, list(others)
        self._database = Database(None, 1, SCHEMA, "")
        self._indexed = 0
        self.problems: list[str] = []
        """Why some of the other runs could not be read."""

    async def search(self, query: str, limit: int) -> list[Found]:
        return await self._database.run(self._search, list(self._journal), query, limit)

    async def aclose(self) -> None:
        await asyncio.to_thread(self._database.close)

    def _search(self, db: Connection, journal: Sequence[Event], query: str, limit: int) -> list[Found]:
        new = list(itertools.islice(entries(journal), self._indexed, None))
        with db:
            while self._unread:
                run = self._unread.pop()
                try:
                    add(db, run, outline(read_events(find_run(run).journal)))
                except (UsageError, OSError):
                    self.problems.append(f"The run {Path(run).name} can no longer be read.")
            add(db, THIS_RUN, new)
        self._indexed += len(new)
        return find(db, query, limit)
