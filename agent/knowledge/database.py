"""One private SQLite file of passages, shared between processes and used from the event loop."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

import apsw

from agent.core.errors import RunInUse, UsageError
from agent.core.wording import _
from agent.knowledge.keywords import words
from agent.store.journal import lock

P = ParamSpec("P")
T = TypeVar("T")
_BUSY_MS = 60_000
_SCHEMA = """
CREATE TABLE passages(id INTEGER PRIMARY KEY AUTOINCREMENT, source TEXT, line INTEGER, title TEXT, text TEXT);
CREATE INDEX by_source ON passages(source);
CREATE VIRTUAL TABLE words USING fts5(title, text, tokenize='porter unicode61 remove_diacritics 2');
CREATE TABLE vectors(id INTEGER PRIMARY KEY REFERENCES passages ON DELETE CASCADE, vector BLOB);
CREATE TABLE space(model TEXT, size INTEGER);
CREATE TRIGGER unindex AFTER DELETE ON passages BEGIN DELETE FROM words WHERE rowid = old.id; END;
"""


class Database:
    """The file is made on first use; with no `path`, all stays in memory.

    `schema` holds the owner's tables, and `advice` what to do if the file is damaged.
    """

    def __init__(self, path: Path | None, version: int, schema: str, advice: str) -> None:
        self.path, self._on_disk = path or Path(":memory:"), path is not None
        self._version, self._schema, self._advice = version, schema, advice
        self._db: apsw.Connection | None = None
        self._mutex = threading.Lock()

    async def run(self, job: Callable[Concatenate[apsw.Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        def work() -> T:
            with self._mutex, self._clear_errors():
                self._db = self._db or self._connect()
                return job(self._db, *args, **kwargs)

        return await asyncio.to_thread(work)

    async def indexing_lock(self) -> FileIO:
        """Wait for a lock that keeps other indexers out, but not readers. Closing the file releases it."""
        while True:
            with self._clear_errors(), suppress(RunInUse):
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                return lock(self.path.with_name(f"{self.path.name}.lock"))
            await asyncio.sleep(0.05)

    def close(self) -> None:
        with self._mutex:
            if self._db:
                self._db.close()
                self._db = None

    @contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except (apsw.CorruptError, apsw.NotADBError) as error:
            raise UsageError(
                _("{path} is damaged ({error}). {advice}", path=self.path, error=error, advice=self._advice)
            ) from None
        except apsw.BusyError:
            raise UsageError(
                _("Another process keeps {path} locked. Try again when it has ended.", path=self.path)
            ) from None
        except (OSError, apsw.CantOpenError, apsw.ReadOnlyError, apsw.FullError, apsw.IOError) as error:
            raise UsageError(
                _("{path} can't be used ({error}). Check its permissions and free space.", path=self.path, error=error)
            ) from None

    def _connect(self) -> apsw.Connection:
        # Closing any descriptor of a file drops the process's SQLite locks on it, so this opens none.
        if self._on_disk:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        db = apsw.Connection(str(self.path))
        try:
            db.set_busy_timeout(_BUSY_MS)
            # `with db` then waits for the write lock at once. A transaction that reads first would fail, not wait.
            db.transaction_mode = "IMMEDIATE"
            # No WAL: it would keep deleted text in a second file for as long as another process reads.
            db.execute("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA cache_size = -32000").fetchall()
            if not db.pragma("user_version"):
                if self._on_disk:
                    self.path.chmod(0o600)
                with db:
                    if not db.pragma("user_version"):
                        db.execute(f"{_SCHEMA}{self._schema}; PRAGMA user_version = {self._version}")
            if (found := db.pragma("user_version")) != self._version:
                raise UsageError(
                    _(
                        "{path} has format {found}, and this Hutch reads {version}. Update Hutch.",
                        path=self.path,
                        found=found,
                        version=self._version,
                    )
                )
        except BaseException:
            db.close()
            raise
        return db


def insert(db: apsw.Connection, source: str, line: int, title: str, text: str, label: str = "") -> int:
    """Store a passage. Its `label` is found by keyword, like its title, but is not embedded."""
    db.execute("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?)", (source, line, title, text))
    passage = db.last_insert_rowid()
    db.execute(
        "INSERT INTO words(rowid, title, text) VALUES (?, ?, ?)",
        (passage, " ".join(words(f"{label} {title}")), " ".join(words(text))),
    )
    return passage
