"""A run that this process has open: it works, waits for the user, and works again, until it is closed."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from contextlib import aclosing
from typing import Any, TypeVar

from agent.checks.app.serving import serve_project
from agent.core.changes import Changes
from agent.core.errors import UsageError
from agent.core.events import Noticed, Previewed, Sent
from agent.core.messages import Attachment
from agent.core.spec import Spec
from agent.models import replay
from agent.report import read_result
from agent.report.result import RunResult
from agent.runtime.served import map_late_ports
from agent.session.host import Host
from agent.session.reports import write_reports
from agent.session.undo import undo
from agent.session.work import Work
from agent.store.run_store import RunStore, Undone

T = TypeVar("T")


class _Stopped(UsageError):
    """`stop` cut it short."""


class Session:
    def __init__(self, store: RunStore, spec: Spec, host: Host) -> None:
        self.store, self.work = store, Work(store, spec, host)
        self.jobs = self.work.sandbox.jobs
        self.result: RunResult | None = None
        self.ended = False
        self.changes = Changes()
        self._state, self._handle = store.state, host.handle
        self._due = self._at_work = self._stopped = False
        self._task: asyncio.Task[object] | None = None
        self._sandbox_in_use = asyncio.Lock()
        if host.handle:
            self.jobs.on_change = self._announce_previews

    @property
    def working(self) -> bool:
        return not self.ended and (self._due or self._at_work)

    def begin(self, request: str | None, attachments: Sequence[Attachment] = ()) -> None:
        self.work.begin(request, attachments)
        self._due = True

    async def run(self) -> RunResult:
        """Do the work that is due. With a handle, wait for more until that is closed."""
        if not self._due:
            self.result = read_result(self._state, self.store.folder)
        async with aclosing(self.work):
            try:
                if self._handle:
                    self._handle.attach(self)
                while True:
                    await self.changes.until(lambda: self._due or not self._handle or self._handle.closing)
                    async with self._sandbox_in_use:
                        if not self._due:
                            assert self.result
                            return self.result
                        await self._work()
                    self.changes.notify()
            finally:
                self.ended = True
                self.changes.notify()
                if task := self._task:  # An undo, or the start of a server, must not outlive the sandbox.
                    task.cancel()
                    await asyncio.wait([task])

    async def _work(self) -> None:
        self._due, self._at_work = False, True
        if self._state.finished:
            self.work.begin()
        try:
            if self._stopped:
                raise _Stopped
            self.result = await self.work.finish(await self._stoppable(self.work.run))
        except (_Stopped, asyncio.CancelledError) as cause:
            await self.work.keep_last_changes()
            self.result = await self.work.finish(self.work.stopped())
            if not isinstance(cause, _Stopped):
                raise
        # A message that came too late for this verdict is a follow-up.
        self._due, self._at_work = self._due and bool(self._state.requests) and not self._stopped, False

    async def _stoppable(self, job: Callable[[], Coroutine[Any, Any, T]]) -> T:
        caller = asyncio.current_task()
        assert caller
        cancels, task = caller.cancelling(), asyncio.create_task(job())
        self._task = task
        try:
            return await task
        except asyncio.CancelledError:
            raise _Stopped("That was stopped before its end.") from None
        finally:
            self._task = None
            if caller.cancelling() > cancels:
                raise asyncio.CancelledError

    def send(self, text: str, attachments: Sequence[Attachment]) -> None:
        Spec.of(prompt=text)
        is_scripted = self.work.model_for(new_request=True) == replay.NAME
        self.store.emit(Sent(text=text, attachments=tuple(attachments)))
        self._wake()
        self.work.questions.pass_over()
        if is_scripted:
            self.store.emit(Noticed(text="This run is scripted: its replies stay the same, whatever you send."))

    def resume(self) -> None:
        self._require_idle("resume")
        self.work.model_for(new_request=bool(self._state.requests))
        self._wake()

    def stop(self) -> None:
        self._stopped = True
        if (task := self._task) and not task.cancelling():
            task.cancel()

    def _wake(self) -> None:
        self._due, self._stopped = True, False
        self.changes.notify()

    async def undo(self, step: int | None) -> Undone:
        return await self._while_idle("undo", lambda: undo(self.store, self.work.context, step))

    async def serve(self) -> None:
        async def serve() -> None:
            await self.store.catch_up(self.work.sandbox.box)
            if not self.jobs.previews():
                await serve_project(self.work.context, self.store.checkpoints.latest, self._state.servers)
            await map_late_ports(self.work.context, set())

        await self._while_idle("serve it", serve)

    async def refresh(self) -> None:
        if not self.working:  # Otherwise each step stores the files.
            await self._while_idle("try again", lambda: self.store.catch_up(self.work.sandbox.box))

    async def _while_idle(self, what: str, job: Callable[[], Coroutine[Any, Any, T]]) -> T:
        async def in_sandbox() -> T:
            await self.work.sandbox.start()
            done = await job()
            self.result = write_reports(self.store, self.jobs.previews(), self.jobs.preview_warnings())
            return done

        self._require_idle(what)
        async with self._sandbox_in_use:
            self._require_idle(what)
            return await self._stoppable(in_sandbox)

    def _require_idle(self, what: str) -> None:
        if self.ended:
            raise UsageError("The run has been closed.")
        if self.working:
            raise UsageError(f"The run is still working. Stop it, or wait for its end, and then {what}.")

    def _announce_previews(self) -> None:
        if (urls := self.jobs.previews()) != self._state.previews:
            self.store.emit(Previewed(urls=urls, warnings=self.jobs.preview_warnings()))
