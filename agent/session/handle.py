"""Live control of a run in this process."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from agent.core.changes import Changes
from agent.core.errors import UsageError
from agent.core.events import Asked, Emit, Event, Live
from agent.core.messages import Attachment
from agent.core.state import State
from agent.report.result import RunResult
from agent.session.feed import Feed
from agent.store.code import CodeHistory
from agent.store.folder import RunFolder
from agent.store.run_store import Undone

if TYPE_CHECKING:
    from agent.session.lifecycle import Session


class RunHandle:
    """Give it to one call of `run`, `resume` or `open_run`, as `Host(handle=...)`. That call then lasts until `close`.

    `asks` says whether someone answers approvals and the model's questions. Use it from the run's event loop only.
    A call that can't be carried out raises UsageError.
    """

    def __init__(self, *, asks: bool = True) -> None:
        self.asks = asks
        self.closing = False
        self._session: Session | None = None
        self._is_taken = False
        self._feed, self._changes = Feed(), Changes()

    async def opened(self) -> bool:
        """Wait until the run is open. False means that the call raised an error first."""
        await self._changes.until(lambda: self._session or self._feed.ended)
        return self._session is not None

    async def idle(self) -> RunResult:
        """Wait until no work is in hand or due, and return the verdict."""
        await self.opened()
        session = self._attached
        await session.changes.until(lambda: not session.working)
        if not session.result:
            raise UsageError("The run ended without a verdict.")
        return session.result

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
        return self._session.working if self._session else not self.closed

    @property
    def queued(self) -> bool:
        """Whether the work waits for `Host.slot`."""
        return bool(self._session and self._session.work.queued)

    @property
    def closed(self) -> bool:
        return self._feed.ended or bool(self._session and self._session.ended)

    @property
    def result(self) -> RunResult | None:
        """The last verdict."""
        return self._session.result if self._session else None

    @property
    def pending(self) -> Asked | None:
        """The approval or question that waits for `answer`."""
        return self.state.pending if self._session and not self.closed else None

    @property
    def previews(self) -> list[str]:
        return self._session.jobs.previews() if self._session else []

    @property
    def preview_warnings(self) -> list[str]:
        return self._session.jobs.preview_warnings() if self._session else []

    @property
    def state(self) -> State:
        return self._attached.store.state

    @property
    def folder(self) -> RunFolder:
        return self._attached.store.folder

    def send(self, text: str, attachments: Sequence[Attachment] = ()) -> None:
        """Steer the work, or follow it up. The message is in the journal when this returns."""
        self._open.send(text, attachments)

    def answer(self, id: int, choice: str | None = None, text: str = "") -> None:
        """An approval takes yes, no or always as `choice`, and a reason as `text`. A question takes either or both."""
        self._open.work.questions.answer(id, choice, text)

    def stop(self) -> None:
        """End the work as `interrupted`. The run stays open, and its servers stay up."""
        if not self.closed:
            self._attached.stop()

    def resume(self) -> None:
        """Go on with the work, without a new message."""
        self._open.resume()

    def close(self) -> None:
        """Let the run's call return once the work is done. Call `stop` first to end it now."""
        self.closing = True
        if self._session:
            self._session.changes.notify()

    async def undo(self, step: int | None = None) -> Undone:
        """Take back the last request, or put the files back as they were after `step`."""
        return await self._open.undo(step)

    async def serve(self) -> list[str]:
        """Serve the app, unless it is served, and return its addresses. Raises ToolError if it does not start."""
        await self._open.serve()
        return self.previews

    async def refresh(self) -> None:
        """Store what was edited by hand since the work ended, so that `code` has it."""
        await self._open.refresh()

    def code(self) -> CodeHistory:
        """The files from the run's start to its last checkpoint. They can be read until the run is closed."""
        store = self._open.store
        if not store.state.checkpoints:
            raise UsageError("The run has no checkpoint yet.")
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

    def attach(self, session: "Session") -> None:
        """For the session, once it can take calls."""
        self._session, self._feed.journal = session, session.store.state.events
        self._changes.notify()

    @property
    def _attached(self) -> "Session":
        if not self._session:
            raise UsageError("The run could not be opened." if self.closed else "The run is not open yet.")
        return self._session

    @property
    def _open(self) -> "Session":
        if self._attached.ended:
            raise UsageError("The run has been closed.")
        return self._attached
