"""The calling program's side of a run: what it provides, and its live control."""

from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from agent.core.changes import Changes
from agent.core.errors import UsageError
from agent.core.events import Emit, Event, Live, UserAsked
from agent.core.messages import Attachment
from agent.core.state import State
from agent.core.versions import Version, versions
from agent.core.wording import _
from agent.drivers.base import Resources
from agent.report.result import RunResult
from agent.runtime.jobs import Crash
from agent.session.feed import Feed
from agent.session.run import Run
from agent.store.code import CodeHistory
from agent.store.folder import RunFolder
from agent.store.run_store import Undone
from sandbox import Sandbox

T = TypeVar("T")


class RunHandle:
    """Give it to one call of `run`, `resume` or `open_run`, as `Host(handle=...)`. That call then lasts until `close`.

    `asks` says whether someone answers approvals and the model's questions. Use it from the run's event loop only.
    A call that can't be carried out raises UsageError.
    """

    def __init__(self, *, asks: bool = True) -> None:
        self.asks = asks
        self._closing = False
        self._run: Run | None = None
        self._is_taken = False
        self._feed, self._changes = Feed(), Changes()

    async def opened(self) -> bool:
        """Wait until the run is open. False means that the call raised an error first."""
        await self._changes.until(lambda: self._run or self._feed.ended)
        return self._run is not None

    async def idle(self) -> RunResult:
        """Wait until no work is in hand or due, and return the verdict."""
        await self.opened()
        run = self._attached
        await run.changes.until(lambda: not run.working)
        if not run.result:
            raise UsageError(_("The run ended without a verdict."))
        return run.result

    async def events(self, position: int = 0) -> AsyncIterator[tuple[int, Event | Live]]:
        """The journal after its first `position` events, and live output, until the run is closed.

        Each comes with the position from which to go on. The run never waits for a reader.
        """
        if position < 0:
            raise UsageError("A position in the journal is 0 or more.")
        await self.opened()
        async for item in self._feed.follow(position):
            yield item

    @property
    def working(self) -> bool:
        return self._run.working if self._run else not self.closed

    @property
    def queued(self) -> bool:
        """Whether the work waits for `Host.slot`."""
        return bool(self._run and self._run.slot.queued)

    @property
    def closed(self) -> bool:
        return self._feed.ended or bool(self._run and self._run.ended)

    @property
    def result(self) -> RunResult | None:
        """The last verdict."""
        return self._run.result if self._run else None

    @property
    def pending(self) -> UserAsked | None:
        """The approval, question or plan that waits for `answer`."""
        return self.state.pending if self._run and not self.closed else None

    @property
    def previews(self) -> list[str]:
        return self._run.jobs.previews() if self._run else []

    @property
    def preview_warnings(self) -> list[str]:
        return self._run.jobs.preview_warnings() if self._run else []

    @property
    def crash(self) -> Crash | None:
        """The server that ended by itself. `serve` starts it again."""
        return self._run.jobs.crash if self._run else None

    @property
    def versions(self) -> list[Version]:
        return versions(self.state)

    @property
    def state(self) -> State:
        return self._attached.store.state

    @property
    def folder(self) -> RunFolder:
        return self._attached.store.folder

    def send(self, text: str, attachments: Sequence[Attachment] = (), id: str | None = None) -> None:
        """Steer the work, or follow it up. The message is in the journal when this returns, and once for each `id`."""
        self._open.send(text, attachments, id)

    def answer(self, id: int, choice: str | None = None, text: str = "") -> None:
        """An approval takes yes, no or always as `choice`, and a reason as `text`. A question takes either or both.
        A plan takes yes, or what to change as `text`."""
        self._open.questions.answer(id, choice, text)

    def stop(self, reason: str | None = None) -> None:
        """End the work as `interrupted`. The run stays open, and its servers stay up."""
        if not self.closed:
            self._attached.stop(reason)

    def resume(
        self, *, max_steps: int | None = None, max_cost: float | None = None, max_time: float | None = None
    ) -> None:
        """Go on with the work, without a new message. After `unchecked`, the model is asked to prove the rest."""
        self._open.resume({"max_steps": max_steps, "max_cost": max_cost, "max_time": max_time})

    def check(self) -> None:
        """Check the present files again, with the proofs. It needs no model. `idle` gives the verdict."""
        self._open.check()

    def close(self) -> None:
        """Let the run's call return once the work is done. Call `stop` first to end it now."""
        self._closing = True
        if self._run:
            self._run.close()

    async def undo(self, step: int | None = None, *, data: bool = False) -> Undone:
        """Take back the last request, or go to the code as it was after `step`. With `data`, the data goes back too."""
        return await self._open.undo(step, data)

    async def preview_undo(self, step: int | None = None, *, data: bool = False) -> Undone:
        """What `undo` would do now. No file changes."""
        return await self._open.preview_undo(step, data)

    async def serve(self) -> list[str]:
        """Serve the app, unless it is served, and return its addresses. Raises ToolError if it does not start."""
        await self._open.serve()
        return self.previews

    async def refresh(self) -> None:
        """Store what was edited by hand since the work ended, so that `code` has it and `result` is of these files."""
        await self._open.refresh()

    async def with_services(self, job: Callable[[Sandbox], Coroutine[Any, Any, T]]) -> T:
        """Read the databases through `box.services`. They are started if the run is idle."""
        return await self._open.with_services(job)

    def code(self) -> CodeHistory:
        """The files from the run's start to its last checkpoint. They can be read until the run is closed."""
        store = self._open.store
        if not store.state.checkpoints:
            raise UsageError(_("The run has no checkpoint yet."))
        return CodeHistory(store.state, store.checkpoints)

    @contextmanager
    def in_use(self, on_event: Emit | None) -> Iterator[Emit]:
        """For the call that owns the run. It yields that run's listener."""

        def listener(event: Event | Live) -> None:
            self._feed.add(event)
            if on_event:
                on_event(event)

        if self._is_taken:
            raise UsageError("A RunHandle serves one call. Make a new one.")
        self._is_taken = True
        try:
            yield listener
        finally:
            self._feed.end()
            self._changes.notify()

    def attach(self, run: Run) -> None:
        """For the call, once its run can take calls."""
        self._run, self._feed.journal = run, run.store.state.events
        run.stays_open, run.jobs.on_change = not self._closing, run.announce_previews
        self._changes.notify()

    @property
    def _attached(self) -> Run:
        if not self._run:
            raise UsageError(_("The run could not be opened.") if self.closed else _("The run is not open yet."))
        return self._run

    @property
    def _open(self) -> Run:
        if self._attached.ended:
            raise UsageError(_("The run has been closed."))
        return self._attached


@dataclass(frozen=True)
class Host(Resources):
    """What the calling program brings to a run. Unlike the spec, none of it is stored."""

    handle: RunHandle | None = None
