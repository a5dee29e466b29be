"""A run's folder, owned by this process. Each event goes to the journal, then the state, then the listener.

Edits by hand are checkpointed when a run is opened, and the model is told. After a kill in the middle of a step, they
can't be told from that step's work, so both are stored together.
"""

import asyncio
import json
import os
import sqlite3
import time
import traceback
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeVar

from agent.core.errors import HutchError, UsageError
from agent.core.events import (
    Browsed,
    Cause,
    Checked,
    Checkpointed,
    DataFound,
    Emit,
    Event,
    Live,
    Proved,
    Started,
    Status,
)
from agent.core.state import State, Undo
from agent.core.threads import in_thread
from agent.core.wording import _
from agent.store.checkpoints import Checkpoints, restore
from agent.store.code import CodeHistory
from agent.store.data import new_data
from agent.store.folder import RunFolder, enclosing_run, read_env, replace_file, require_free
from agent.store.journal import Journal, lock, read_events
from agent.store.log import Log
from agent.store.pictures import drop_old_screenshots
from agent.store.tree import Tree
from agent.store.undo import UndoPlan, as_of, continued, without_request
from sandbox import Sandbox, remove_tree, strip_controls

T = TypeVar("T")
_RESERVE = 256 << 10
_TICK_NS = 20_000_000
"""A file's times may lag behind the clock by this much."""
# The loop emits these. Others also come from callbacks and tools, where an exception would be blamed on the task.
_MAY_END_THE_RUN = ("opened", "prompted", "replied", "call_finished", "checked")


class ListenerFailed(HutchError):
    """The calling program's `on_event` raised an exception."""


@dataclass(frozen=True)
class Undone:
    """What an undo did or would do. It takes back a `request`, or goes to `to_step`. `from_step` reverts it."""

    from_step: int
    to_step: int | None
    request: int | None
    text: str
    """The request's own words."""
    restored: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()
    """Files in which later edits overlap the request's. Those lines stay as they were."""
    data: tuple[str, ...] = ()
    """Files that stay because they hold the app's data."""
    edits: tuple[str, ...] = ()
    """Files whose edits by hand are set aside by going to a step. `from_step` keeps them."""
    backup_step: int | None = None
    """The step after which the services' backup was made that goes with `to_step`. Only `data` restores it."""
    status: Status | None = None
    reason: str = ""
    """The run's status once it is done, and why."""


class RunStore:
    def __init__(self, folder: RunFolder, listener: Emit | None = None) -> None:
        self.folder = folder
        self.fingerprint = 0
        """A hash of the checkpointed workspace. It is comparable only within this process."""
        self._listener = listener
        self._listener_error: Exception | None = None
        self._storing = asyncio.Lock()
        with ExitStack() as files:
            self._journal = Journal(folder.journal)
            files.callback(self._journal.close)
            self.state = State(self._journal.past)
            self._stopped_mid_step = self.state.mid_step
            last = self.state.checkpoints[-1].id if self.state.checkpoints else 0
            try:
                self.checkpoints = files.enter_context(closing(Checkpoints(folder.checkpoints, last)))
            except sqlite3.DatabaseError as error:
                message = _("{path} can't be opened: {error}. Is its disk full?", path=folder.checkpoints, error=error)
                raise OSError(message) from error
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

    @classmethod
    @asynccontextmanager
    async def opened(cls, folder: RunFolder, listener: Emit | None = None) -> AsyncIterator["RunStore"]:
        """As `existing`, but it reads the journal in a thread."""
        with ExitStack() as stack:
            yield await in_thread(lambda: stack.enter_context(cls.existing(folder, listener)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *__: object) -> None:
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
            raise ListenerFailed(
                _("The `on_event` listener raised {error!r:.300}. The traceback is in log.jsonl.", error=cause)
            )

    async def read_code(self, work: Callable[[CodeHistory], T]) -> T:
        """Work on the run's history as it is now, in a thread: a long one would hold up all else in this process."""
        state = self.state.copy()
        return await in_thread(lambda: work(CodeHistory(state, self.checkpoints)))

    def keep_reserve(self) -> None:
        """Reserve disk space, so that a run that fills the disk can still record how it ended."""
        self.folder.reserve.write_bytes(os.urandom(_RESERVE))  # A file system may compress zeros away.

    def release_reserve(self) -> None:
        with suppress(OSError):
            self.folder.reserve.unlink()

    async def checkpoint(self, box: Sandbox, cause: Cause, *, quick: bool = False) -> None:
        """Store the workspace, if it has changed.

        `quick` is only for the scans around a step's calls: no verdict, undo or export may rest on the kernel's events.
        """
        async with self._storing:
            await self._checkpoint(box, cause, quick)

    async def _checkpoint(self, box: Sandbox, cause: Cause, quick: bool) -> None:
        earlier = self.state.checkpoints
        cause = cause if earlier else "start"
        always, began = cause in ("start", "undo"), time.time_ns() - _TICK_NS
        changes = await self.checkpoints.take(box, always=always, folders=self.state.scanned_folders, quick=quick)
        if paths := new_data(self.state.events, self.checkpoints.app_wrote):
            self.emit(DataFound(paths=paths, how="seen"))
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
                paths=_named(changes),
                undone_to=undo.to_step if undo else None,
                undone_request=undo.request if undo else None,
            )
            if cause in ("outside", "checks", "undo"):
                await self._emit_compared(event)
            else:
                self.emit(event)
        if not quick:
            with suppress(OSError):  # An older time only causes one more look.
                self.folder.scanned.touch()
                os.utime(self.folder.scanned, ns=(began, began))

    async def _emit_compared(self, checkpoint: Checkpointed) -> None:
        """The files are stored already, so the event must follow, even after a cancel."""
        state, compared = self.state.copy(), [checkpoint]
        try:
            await in_thread(lambda: compared.append(self._compared(state, checkpoint)))
        finally:
            self.emit(compared[-1])

    def _compared(self, state: State, checkpoint: Checkpointed) -> Checkpointed:
        """With what it means for the verdicts: whether it changed the code, and whose code it has again."""
        state.events.append(checkpoint)
        state.checkpoints.append(checkpoint)
        code = CodeHistory(state, self.checkpoints)
        old, new = code.at(checkpoint.id - 1).entries, code.latest.entries
        paths = [path for path in {*old, *new} if old.get(path) != new.get(path)]
        judged = {verdict.checkpoint for verdict in state.verdicts.all} if paths or checkpoint.cause == "undo" else ()
        same = code.same_as_latest(judged)
        return checkpoint.model_copy(update={"code_paths": _named(paths), "same_code_as": same})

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

    async def preview_undo(self, undo: Undo) -> Undone:
        return self._described(undo, await self.read_code(lambda code: _plan(code, undo)), self.checkpoints.latest)

    async def _finish_undo(self, box: Sandbox, undo: Undo) -> Undone:
        before, plan = await self.read_code(lambda code: (_tree_before(code, undo), _plan(code, undo)))
        now = self.checkpoints.latest
        rest = await in_thread(lambda: continued(plan, before, now))
        await restore(box, now, rest.target)
        await self.checkpoint(box, "undo")
        return self._described(undo, replace(plan, conflicts=rest.conflicts), before)

    def _described(self, undo: Undo, plan: UndoPlan, before: Tree) -> Undone:
        old, new = before.entries, plan.target.entries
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
            edits=plan.edits,
        )

    # The app's variables may be secret, so they stay out of the journal and all that is made from it.
    def save_env(self, env: dict[str, str]) -> None:
        if env:
            replace_file(self.folder.env, json.dumps(env), mode=0o600)

    def load_env(self) -> dict[str, str]:
        return read_env(self.folder)


def _plan(code: CodeHistory, undo: Undo) -> UndoPlan:
    before = _tree_before(code, undo)
    if undo.request:
        return without_request(code, undo.request, before)
    return as_of(code, code.state.checkpoint_after(undo.to_step or 0), before, with_data=undo.data)


def _tree_before(code: CodeHistory, undo: Undo) -> Tree:
    return code.checkpoints.tree(code.state.checkpoint_after(undo.from_step))


def _named(paths: Iterable[str]) -> list[str]:
    return [strip_controls(path)[:300] for path in sorted(paths)[:20]]


def delete_run(folder: RunFolder) -> None:
    """Delete a run with all that its task made. Raises RunInUse if a process has it open. This blocks."""
    with closing(lock(folder.journal)):
        remove_tree(folder.path.resolve())
    if folder.path.is_symlink():
        folder.path.unlink()


def never_began(folder: RunFolder) -> UsageError:
    if folder.starting.exists():
        return UsageError(_("{run} was stopped before it began. Repeat the `hutch run` command.", run=folder.path))
    return UsageError(
        _("{run} was stopped before it began. Delete it. Repeat the `hutch run` command.", run=folder.path)
    )


def require_unused(path: Path) -> None:
    """A run that was stopped before its first event may be replaced."""
    folder = RunFolder(path)
    if enclosing_run(path):
        require_free(path)
    if folder.journal.exists() and (not folder.starting.exists() or read_events(folder.journal)):
        raise UsageError(_("{run} already holds a run. Run `hutch resume {run}`, or choose another folder.", run=path))
    if not folder.starting.exists():
        require_free(path)
