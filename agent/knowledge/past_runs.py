"""The user's search of a folder of runs. One index in the cache serves all folders, and no model can reach it."""

import os
import re
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from apsw import Connection

from agent.core.errors import UsageError
from agent.core.events import Event, Finished, Started
from agent.core.wording import _
from agent.knowledge import history
from agent.knowledge.database import Database
from agent.knowledge.history import Entry, Kind
from agent.knowledge.keywords import terms
from agent.knowledge.ranking import MAX_QUERY
from agent.models.json_values import fix_surrogates
from agent.store.folder import RunFolder, runs_in
from agent.store.journal import is_in_use, read_events

FORMAT = 1
"""Part of the file's name. Raise it when entries are chosen, cut or split into words in a new way."""
_SCHEMA = f"""{history.SCHEMA};
CREATE TABLE runs(source TEXT PRIMARY KEY, folder TEXT, stamp TEXT, status TEXT);
INSERT INTO words(words, rank) VALUES ('secure-delete', 1)
"""
_PER_COMMIT = 200
_EXCERPT = 200


@dataclass(frozen=True)
class Hit:
    run: str
    date: str
    """When the text was written, in ISO 8601 and local time."""
    status: str
    kind: Kind
    step: int
    excerpt: str


async def search_runs(
    folder: Path, query: str, limit: int, cache_dir: Path, notice: Callable[[str], None]
) -> list[Hit]:
    """Bring the index up to date, and return the best hits. `notice` hears of each run that can't be read."""
    if len(query) > MAX_QUERY:
        raise UsageError(
            _("The query has {length:,} characters, and the limit is {most:,}.", length=len(query), most=MAX_QUERY)
        )
    if not terms(query):
        raise UsageError(_("The query holds no word to search for."))
    root = folder.resolve()
    with closing(_database(cache_dir)) as database, await database.indexing_lock():
        await database.run(_drop_deleted)
        pending = await database.run(_changed, runs_in(root))
        while pending:
            await database.run(_index_batch, pending, notice)
        return await database.run(_hits, folder, query, limit)


async def forget_deleted(cache_dir: Path) -> None:
    """Remove the text of the runs that no longer exist."""
    with closing(_database(cache_dir)) as database:
        if database.path.exists():
            with await database.indexing_lock():
                await database.run(_drop_deleted)


def excerpt(text: str, query: str) -> str:
    """One line of a text, from the place that holds most of the query's words."""
    text = " ".join(text.split())
    words = [term.strip('"') for term in terms(query)]
    # Without its ending, a word also finds its other forms, as the index does.
    stems = [re.compile(re.escape(word[: max(4, len(word) - 3)]), re.IGNORECASE) for word in words]
    starts = sorted({max(0, found.start() - _EXCERPT // 5) for stem in stems if (found := stem.search(text))})
    start = max(starts, key=lambda at: sum(bool(stem.search(text, at, at + _EXCERPT)) for stem in stems), default=0)
    start = max(0, min(start, len(text) - _EXCERPT))
    return "…" * bool(start) + text[start : start + _EXCERPT] + "…" * (start + _EXCERPT < len(text))


def _database(cache_dir: Path) -> Database:
    return Database(cache_dir / f"runs-{FORMAT}.sqlite", FORMAT, _SCHEMA, _("Delete it, and it will be built again."))


def _stamp(run: RunFolder) -> str:
    with suppress(OSError):
        stat = run.journal.stat()
        return f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns}"
    return ""


def _changed(db: Connection, runs: list[RunFolder]) -> list[RunFolder]:
    known: dict[str, str] = dict(db.execute("SELECT source, stamp FROM runs"))
    return [run for run in reversed(runs) if known.get(str(run.path)) != _stamp(run)]


def _drop_deleted(db: Connection) -> None:
    with db:
        for (source,) in db.execute("SELECT source FROM runs").fetchall():
            if not (os.access(str(source), os.X_OK) and RunFolder(Path(str(source))).exists):
                _drop(db, str(source))


def _drop(db: Connection, source: str) -> None:
    db.execute("DELETE FROM passages WHERE source = ?1", (source,))
    db.execute("DELETE FROM runs WHERE source = ?1", (source,))


def _index_batch(db: Connection, pending: list[RunFolder], notice: Callable[[str], None]) -> None:
    """One short transaction, so that an interruption loses little."""
    read: list[tuple[RunFolder, str, str | None, list[Entry]]] = []
    gone: list[str] = []
    while pending and len(read) < _PER_COMMIT:
        run = pending.pop()
        source = fix_surrogates(str(run.path))
        gone.append(source)
        try:
            if source != str(run.path):
                raise UsageError(_("The name of {path} is not UTF-8.", path=source))
            stamp = _stamp(run)  # First, so that what a working run adds meanwhile counts as a change.
            journal = read_events(run.journal)
            read.append((run, stamp, _status(journal), history.outline(journal)))
        except (UsageError, OSError) as error:
            # It gets no stamp, so each search tries it and names it again.
            notice(_("Not searched: {error}", error=error))
    with db:
        for source in gone:
            _drop(db, source)
        for run, stamp, status, outline in read:
            history.add(db, str(run.path), outline)
            db.execute("INSERT INTO runs VALUES (?, ?, ?, ?)", (str(run.path), str(run.path.parent), stamp, status))


def _status(journal: list[Event]) -> str | None:
    last = next((event for event in reversed(journal) if isinstance(event, Started | Finished)), None)
    return last.status if isinstance(last, Finished) else None


def _hits(db: Connection, folder: Path, query: str, limit: int) -> list[Hit]:
    inside = "SELECT id FROM passages JOIN runs USING (source) WHERE folder = ?"
    among = [row[0] for row in db.execute(inside, (fix_surrogates(str(folder.resolve())),))]
    hits = []
    for source, entry in history.find(db, query, limit, among):
        run = RunFolder(folder / Path(source).name)
        status = db.execute("SELECT status FROM runs WHERE source = ?", (source,)).get
        status = status or ("running" if is_in_use(run.journal) else "interrupted")
        date = datetime.fromtimestamp(entry.time).astimezone().isoformat(timespec="seconds")
        hits.append(Hit(str(run.path), date, status, entry.kind, entry.step, excerpt(entry.text, query)))
    return hits
