"""A run's folder, owned by this process. Each event goes to the journal, then the state, then the listener."""

import json
import os
import sqlite3
import traceback
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from agent.core.errors import HutchError, UsageError
from agent.core.events import Browsed, Cause, Checked, Checkpointed, Emit, Event, Live, Proved, Started
from agent.core.state import State, Undo
from agent.store.checkpoints import Checkpoints, restore
from agent.store.code import CodeHistory
from agent.store.folder import RunFolder, enclosing_run, replace_file, require_free
from agent.store.journal import Journal, read_events
from agent.store.log import Log
from agent.store.pictures import drop_old_screenshots
from agent.store.tree import Tree
from agent.store.undo import UndoPlan, continued, without_request
from sandbox import Sandbox, strip_controls

_RESERVE = 256 << 10
# The loop emits these. Others also come from callbacks and tools, where an exception would be blamed on the task.
_MAY_END_THE_RUN = ("opened", "prompted", "replied", "call_finished", "checked")


class ListenerFailed(HutchError):
    """The calling program's `on_event` raised an exception."""


@dataclass(frozen=True)
class Undone:
    """What an undo did. It took back a `request`, or went back to `to_step`. Going to `from_step` reverts it."""

    from_step: int
    to_step: int | None
    request: int | None
    text: str
    """The request's own words."""
    restored: tuple[str, ...]
    removed: tuple[str, ...]
    conflicts: tuple[str, ...]
    """Files in which later edits overlap the request's. Those lines stay as they were."""
    data: tuple[str, ...]
    """Files that stay because they hold the app's data."""


class RunStore:
    def __init__(self, folder: RunFolder, listener: Emit | None = None) -> None:
        self.folder = folder
        self.fingerprint = 0
        """A hash of the checkpointed workspace. It is comparable only within this process."""
        self.on_started: Callable[[], None] = lambda: None
        self._listener = listener
        self._listener_error: Exception | None = None
        with ExitStack() as files:
            self._journal = Journal(folder.journal)
            files.callback(self._journal.close)
            self.state = State(self._journal.past)
            self._stopped_mid_step = self.state.mid_step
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
            raise never_began(folder)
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
        if isinstance(event, Started):
            self.folder.starting.unlink(missing_ok=True)
            self.on_started()
        self._tell_listener(event)

    def _tell_listener(self, event: Event | Live) -> None:
        try:
            if self._listener:
                self._listener(event)
        except Exception as error:
            if not self._listener_error:
                self._listener_error = error
                self._log.write("listener_failed", {"traceback": "".join(traceback.format_exception(error))})
        if self._listener_error and not isinstance(event, Live) and event.type in _MAY_END_THE_RUN:
            cause, self._listener_error = self._listener_error, None
            raise ListenerFailed(f"The `on_event` listener raised {cause!r:.300}. The traceback is in log.jsonl.")

    def keep_reserve(self) -> None:
        """Reserve disk space, so that a run that fills the disk can still record how it ended."""
        self.folder.reserve.write_bytes(os.urandom(_RESERVE))  # A file system may compress zeros away.

    def release_reserve(self) -> None:
        with suppress(OSError):
            self.folder.reserve.unlink()

    async def checkpoint(self, box: Sandbox, cause: Cause) -> None:
        """Store the workspace, if it has changed."""
        earlier = self.state.checkpoints
        cause = cause if earlier else "start"
        always = cause in ("start", "undo")
        changes = await self.checkpoints.take(box, always=always, folders=self.state.scanned_folders)
        undo = self.state.undoing if cause == "undo" else None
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
                undone_to=undo.to_step if undo else None,
                undone_request=undo.request if undo else None,
            )
            self.emit(event)

    def checkpoint_if_empty(self) -> bool:
        """Store the start of a new run with no files, which needs no sandbox. Returns whether this is such a run."""
        if self.state.checkpoints or os.listdir(self.folder.workspace):  # No call has run, so the host may look.
            return False
        self.checkpoints.take_empty()
        self.emit(Checkpointed(id=self.checkpoints.last, step=0, cause="start", changed=0, paths=[]))
        return True

    async def catch_up(self, box: Sandbox) -> Undone | None:
        """Store what changed while Hutch was not running, and finish an undo that has begun."""
        await self.checkpoint(box, "interrupted" if self._stopped_mid_step else "outside")
        self._stopped_mid_step = False
        return await self._finish_undo(box, self.state.undoing) if self.state.undoing else None

    async def _finish_undo(self, box: Sandbox, undo: Undo) -> Undone:
        before, now = self._tree_after(undo.from_step), self.checkpoints.latest
        if undo.request:
            plan = without_request(CodeHistory(self.state, self.checkpoints), undo.request, before)
        else:
            plan = UndoPlan(self._tree_after(undo.to_step or 0))
        old, new = before.entries, plan.target.entries
        plan = continued(plan, before, now)
        await restore(box, now, plan.target)
        await self.checkpoint(box, "undo")
        changed = [path for path in sorted({*old, *new}) if old.get(path) != new.get(path)]
        return Undone(
            undo.from_step,
            undo.to_step,
            undo.request,
            text=self.state.requests[undo.request - 1].text if undo.request else "",
            restored=tuple(path for path in changed if path in new and new[path].kind != "folder"),
            removed=tuple(path for path in changed if path not in new and old[path].kind != "folder"),
            conflicts=plan.conflicts,
            data=plan.data,
        )

    def _tree_after(self, step: int) -> Tree:
        return self.checkpoints.tree([taken.id for taken in self.state.checkpoints if taken.step <= step][-1])

    # The app's variables may be secret, so they stay out of the journal and all that is made from it.
    def save_env(self, env: dict[str, str]) -> None:
        if env:
            replace_file(self.folder.env, json.dumps(env), mode=0o600)

    def load_env(self) -> dict[str, str]:
        return read_env(self.folder)


def read_env(folder: RunFolder) -> dict[str, str]:
    """The app's variables. Reading them needs no lock on the run."""
    return dict(json.loads(folder.env.read_bytes())) if folder.env.exists() else {}


def never_began(folder: RunFolder) -> UsageError:
    first = "" if folder.starting.exists() else "Delete it. "
    return UsageError(f"{folder.path} was stopped before it began. {first}Repeat the `hutch run` command.")


def require_unused(path: Path) -> None:
    """A run that was stopped before its first event may be replaced."""
    folder = RunFolder(path)
    if enclosing_run(path):
        require_free(path)
    if folder.journal.exists() and (not folder.starting.exists() or read_events(folder.journal)):
        raise UsageError(f"{path} already holds a run. Run `hutch resume {path}`, or choose another folder.")
    if not folder.starting.exists():
        require_free(path)
