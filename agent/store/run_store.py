"""A run's folder, owned by this process. Each event goes to the journal, then the state, then the listener."""

import json
import os
import sqlite3
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Self

from agent.errors import UsageError
from agent.events import Browsed, Cause, Checked, Checkpointed, Emit, Event, Live, Proved
from agent.state import State
from agent.store.checkpoints import Checkpoints
from agent.store.export import require_free
from agent.store.folder import RunFolder, replace_file
from agent.store.journal import Journal
from agent.store.log import Log
from agent.store.screenshots import drop_old_screenshots
from sandbox import Sandbox, strip_controls

_RESERVE = 256 << 10


class RunStore:
    def __init__(self, folder: RunFolder, listener: Emit | None = None) -> None:
        self.folder = folder
        self.fingerprint = 0
        """A hash of the checkpointed workspace. It is comparable only within this process."""
        self._listener = listener
        with ExitStack() as files:
            self._journal = Journal(folder.journal)
            files.callback(self._journal.close)
            self.state = State(self._journal.past)
            last = self.state.checkpoints[-1].id if self.state.checkpoints else 0
            try:
                self.checkpoints = files.enter_context(closing(Checkpoints(folder.checkpoints, last)))
            except sqlite3.DatabaseError as error:
                raise OSError(f"{folder.checkpoints} can't be opened: {error}. Is its disk full?") from error
            self._log = files.enter_context(closing(Log(folder.log, folder.path.name)))
            files.callback(self.release_reserve)
            self._files = files.pop_all()

    @classmethod
    def existing(cls, folder: RunFolder, listener: Emit | None = None) -> Self:
        store = cls(folder, listener)
        if not store.state.events:
            store.__exit__()
            raise UsageError(f"{folder.path} was stopped before it began. Delete it, and run the task again.")
        return store

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()

    def emit(self, event: Event | Live) -> None:
        if not isinstance(event, Live):
            self._journal.append(event)
            self.state.apply(event)
            self._log.record(event)
        if isinstance(event, Browsed | Checked | Proved):
            drop_old_screenshots(self.folder.path, self.state)
        if self._listener:
            self._listener(event)

    def keep_reserve(self) -> None:
        """Reserve disk space, so that a run that fills the disk can still record how it ended."""
        self.folder.reserve.write_bytes(os.urandom(_RESERVE))  # A file system may compress zeros away.

    def release_reserve(self) -> None:
        with suppress(OSError):
            self.folder.reserve.unlink()

    async def checkpoint(self, box: Sandbox, cause: Cause, undone_to: int | None = None) -> None:
        """Store the workspace, if it has changed."""
        earlier = self.state.checkpoints
        cause = cause if earlier else "start"
        always = cause in ("start", "undo")
        changes = await self.checkpoints.take(box, always=always)
        for path, (old, new) in changes.items():
            self.fingerprint ^= hash((path, old)) ^ hash((path, new))
        if changes or always:
            after_guard = bool(earlier) and earlier[-1].cause == "guard" and earlier[-1].step == self.state.step
            event = Checkpointed(
                id=self.checkpoints.last,
                step=self.state.step + (after_guard or cause in ("outside", "undo")),
                cause=cause,
                changed=len(changes),
                paths=[strip_controls(path)[:300] for path in sorted(changes)[:20]],
                undone_to=undone_to,
            )
            self.emit(event)

    def checkpoint_if_empty(self) -> bool:
        """Store the start of a new run with no files, which needs no sandbox. Returns whether this is such a run."""
        if self.state.checkpoints or os.listdir(self.folder.workspace):  # No call has run, so the host may look.
            return False
        self.checkpoints.take_empty()
        self.emit(Checkpointed(id=self.checkpoints.last, step=0, cause="start", changed=0, paths=[]))
        return True

    async def catch_up(self, box: Sandbox) -> None:
        """Store what changed while Hutch was not running."""
        await self.checkpoint(box, "step" if self.state.mid_step else "outside")

    # The app's variables may be secret, so they stay out of the journal and all that is made from it.
    def save_env(self, env: dict[str, str]) -> None:
        if env:
            replace_file(self.folder.env, json.dumps(env), mode=0o600)

    def load_env(self) -> dict[str, str]:
        return read_env(self.folder)


def read_env(folder: RunFolder) -> dict[str, str]:
    """The app's variables. Reading them needs no lock on the run."""
    return dict(json.loads(folder.env.read_bytes())) if folder.env.exists() else {}


def require_unused(path: Path) -> None:
    if RunFolder(path).journal.exists():
        raise UsageError(f"{path} already holds a run. Run `hutch resume {path}`, or choose another folder.")
    require_free(path)
