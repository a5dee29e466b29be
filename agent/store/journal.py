"""`events.jsonl`: one event a line, written as it happens. Its lock marks the process that owns the run."""

import asyncio
import fcntl
import functools
import json
import os
import time
from contextlib import suppress
from io import FileIO
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from agent.core.errors import RunInUse, UsageError
from agent.core.events import FORMAT, Event, Started
from agent.core.state import State
from agent.core.wording import _
from agent.store.folder import RunFolder, escape_controls

_POLLERS_SECONDS = 10


@functools.cache
def _adapter() -> TypeAdapter[Event]:
    return TypeAdapter(Event)


def read_events(path: Path) -> list[Event]:
    """The events of a journal. A last line that a crash left unfinished is skipped."""
    found: list[Event] = []
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):
                break
            found.append(parse_event(path, number, line))
    return found


async def read_state(folder: RunFolder) -> State:
    return await asyncio.to_thread(lambda: State(read_events(folder.journal)))


def parse_event(path: Path, number: int, line: bytes) -> Event:
    """`number` is the line's, counted from 1."""
    if b'"started"' in line[:100]:
        with suppress(ValueError, LookupError, TypeError):
            require_known_format(path, json.loads(line)["format"])
    try:
        event = _adapter().validate_json(line)
    except ValidationError:
        raise UsageError(
            _("Line {number} of {path} is damaged: it is not an event.", number=number, path=path)
        ) from None
    if number == 1 and not isinstance(event, Started):
        raise UsageError(_("{path} is damaged: its first line is missing.", path=path))
    return event


def require_known_format(path: Path, format: int) -> None:
    if format > FORMAT:
        raise UsageError(
            _(
                "{path} has format {format}, and this Hutch reads up to {newest}. Upgrade Hutch.",
                path=path,
                format=format,
                newest=FORMAT,
            )
        )


class _Lockable(FileIO):
    def close(self) -> None:
        """A program that another thread is starting shares the file for a moment, and would keep it locked."""
        if not self.closed:
            fcntl.flock(self, fcntl.LOCK_UN)
        super().close()


def lock(path: Path) -> FileIO:
    """Lock a file until it is closed. The kernel also releases the lock if this process dies."""
    file = _Lockable(path, "a+", opener=lambda name, flags: os.open(name, flags, 0o600))
    deadline = time.monotonic() + _POLLERS_SECONDS
    while not _try_lock(file, fcntl.LOCK_EX):
        # Only an owner blocks a shared lock. Anyone else is in `is_in_use`, and lets go at once.
        if not _try_lock(file, fcntl.LOCK_SH) or time.monotonic() > deadline:
            file.close()
            raise RunInUse(_("Another Hutch process is using {run}. Stop it first.", run=path.parent))
        fcntl.flock(file, fcntl.LOCK_UN)
        time.sleep(0.001)
    return file


def is_in_use(path: Path) -> bool:
    """Asking never keeps another process from taking the lock."""
    with _Lockable(path) as file:
        return not _try_lock(file, fcntl.LOCK_SH)


def _try_lock(file: FileIO, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class Journal:
    def __init__(self, path: Path) -> None:
        self._file = lock(path)
        try:
            self.past = read_events(path)
            self._size = self._file.truncate(path.read_bytes().rfind(b"\n") + 1)
        except BaseException:
            self.close()
            raise

    def append(self, event: Event) -> None:
        line = rest = escape_controls(event.model_dump_json()).encode() + b"\n"
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError:
            self._file.truncate(self._size)  # On a full disk, half a line would corrupt the next one.
            raise
        self._size += len(line)

    def close(self) -> None:
        self._file.close()
