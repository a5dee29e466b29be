"""A run that this process has open: it works, waits for the user, and works again, until it is closed."""

import asyncio
import shlex
import sqlite3
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

from agent.checks.app.serving import serve_project
from agent.checks.checker import Checker
from agent.context.notices import Notices, failed_without_model
from agent.control.asking import Questions
from agent.control.conclusion import best_step, verdict_for
from agent.control.meter import RunMeter
from agent.core.changes import Changes
from agent.core.errors import UsageError
from agent.core.events import Finished, Flagged, Noticed, Previewed, Sent, Started, Waited
from agent.core.messages import Attachment
from agent.core.spec import Spec
from agent.drivers.base import Driver, Resources, Workplace
from agent.drivers.check import CheckDriver
from agent.drivers.solo import ModelDriver, SoloDriver
from agent.drivers.team.driver import TeamDriver
from agent.report import read_result
from agent.report.result import RunResult
from agent.runtime.risk import Approval
from agent.runtime.servers import map_late_ports
from agent.runtime.supervisor import SandboxSupervisor
from agent.runtime.tool_context import ToolContext
from agent.session import full_disk
from agent.session.reports import write_reports
from agent.session.stored import undo_open_run
from agent.session.wrap_up import drop_packages, leave_served, record_runtimes
from agent.store.run_store import RunStore, Undone
from agent.store.tree import IGNORES_CUT_SHORT
from sandbox import SandboxError

T = TypeVar("T")
_LAST_CHECKPOINT_SECONDS = 10
_SANDBOX_OR_DISK = (SandboxError, OSError, sqlite3.OperationalError)


class _Stopped(UsageError):
    """`stop` cut it short."""


def driver_for(spec: Spec) -> Driver:
    if spec.check_only:
        return CheckDriver()
    if spec.agent:
        from agent.drivers.agents.driver import ProgramDriver  # It loads an HTTP server, which is slow.

        return ProgramDriver(spec.agent)
    return TeamDriver() if spec.team else SoloDriver()


class Run:
    """Each stretch of work goes from `Started` to `Finished`. The sandbox lasts from one to the next.

    `asks` says whether a user answers approvals, plans and questions.
    """

    def __init__(self, store: RunStore, spec: Spec, resources: Resources, *, asks: bool) -> None:
        self.store, self._state, self._spec, self._resources, self._asks = store, store.state, spec, resources, asks
        self.result: RunResult | None = None
        self.changes = Changes()
        self.stays_open = False
        """Whether it waits for more requests once the work is done."""
        self.queued = self.ended = False
        self.questions = Questions(store.state, store.emit)
        self._notices = Notices(store.state, store.emit)
        self._driver = resources.driver or driver_for(spec)
        self._due = self._at_work = self._stopped = False
        self._task: asyncio.Task[object] | None = None
        self._sandbox_in_use = asyncio.Lock()

        options = replace(resources.settings.sandbox(spec), preview_relay=resources.preview_relay)
        self._sandbox = SandboxSupervisor(
            store.folder.workspace, options, store.state, store.emit, previews=spec.previews
        )
        self.jobs = self._sandbox.jobs
        ask = self.questions.approve if asks else None
        approval = Approval(spec.risky, ask, lambda: store.checkpoint(self._sandbox.box, "guard"), store.emit)
        self._context = ToolContext(self._sandbox, resources.settings.command_timeout, approval)

    @cached_property
    def _checker(self) -> Checker:
        """It is made on first use, as a new run's origin is known only after `begin`."""
        store, settings = self.store, self._resources.settings
        options, audit = settings.sandbox(self._spec), self._sandbox.audit
        return Checker(options, settings.command_timeout, store.folder.path, audit, store.emit, store.state.origin)

    @property
    def working(self) -> bool:
        return not self.ended and (self._due or self._at_work)

    # The work

    def begin(self, request: str | None = None, attachments: Sequence[Attachment] = ()) -> None:
        """Record that work begins, on a new request or on those that the run has."""
        before, (self._spec, self._driver, model) = self._spec, self._next_work(request)
        failed = [check for check in self._state.checks if check.status == "failed"]
        if failed and before.check_only and not self._spec.check_only:
            self._notices.queue(failed_without_model(failed))
        self.store.save_env(self._spec.env)
        spec, settings = self._spec.model_copy(update={"env": {}}), self._resources.settings.public()
        self.store.emit(
            Started(spec=spec, model=model, settings=settings, request=request, attachments=tuple(attachments))
        )
        if before.replay and not spec.replay:
            self.store.emit(Noticed(text=f"The script has no reply left, so {model} takes over."))
        self._due = True

    def _next_work(self, request: str | None = None) -> tuple[Spec, Driver, str]:
        """The spec, driver and model that the next work would have. Raises UsageError if it has no model.

        A new request needs a model, even in a run that was only checked or whose script has ended.
        """
        spec, first = self._spec, self._state.waiting[0].text if self._state.waiting else request
        if first and spec.check_only:
            spec = spec.model_copy(update={"check_only": False, "prompt": first})
        driver = self._resources.driver or driver_for(spec)
        if first and spec.replay and isinstance(driver, ModelDriver) and driver.script_is_over(self.store):
            spec = spec.model_copy(update={"replay": None})
        try:
            return spec, driver, driver.name(spec, self._resources.settings)
        except UsageError as error:
            if not self._spec.replay:
                raise
            raise UsageError(f"This run's script has no reply left, so a new request needs a model. {error}") from None

    async def work(self) -> RunResult:
        """Do the work that is due, and wait for more while the run `stays_open`."""
        if not self._due:
            self.result = read_result(self._state, self.store.folder)
        async with aclosing(self._sandbox), aclosing(self._checker):
            try:
                while True:
                    await self.changes.until(lambda: self._due or not self.stays_open)
                    async with self._sandbox_in_use:
                        if not self._due:
                            assert self.result
                            return self.result
                        await self._work_once()
                    self.changes.notify()
            finally:
                self.ended = True
                self.changes.notify()
                if task := self._task:  # An undo, or the start of a server, must not outlive the sandbox.
                    task.cancel()
                    await asyncio.wait([task])

    async def _work_once(self) -> None:
        if self._state.finished:
            self.begin()
        self._due, self._at_work = False, True
        try:
            if self._stopped:
                raise _Stopped
            self.result = await self._finish(await self._stoppable(self._work_to_verdict))
        except (_Stopped, asyncio.CancelledError) as cause:
            await self._keep_last_changes()
            self.result = await self._finish(self._driver.stopped(self.store))
            if not isinstance(cause, _Stopped):
                raise
        # A message that came too late for this verdict is a follow-up.
        self._due, self._at_work = self._due and bool(self._state.waiting) and not self._stopped, False

    async def _work_to_verdict(self) -> Finished:
        async with AsyncExitStack() as slot:
            if self._resources.slot:
                self.queued, since = True, time.monotonic()
                try:
                    await slot.enter_async_context(self._resources.slot())
                finally:
                    self.queued = False
                    with suppress(OSError):  # The work meets a full disk next, and gives the verdict on it.
                        self.store.emit(Waited(seconds=time.monotonic() - since))
            try:
                verdict = await self._drive()
            except Exception as error:
                verdict = await self._verdict_on(error)
        if self._driver.uses_workspace and verdict.status != "error":
            await self._wrap_up(verdict)
        return verdict

    async def _drive(self) -> Finished:
        self.store.keep_reserve()
        while True:
            self.questions.meter = meter = RunMeter(self._spec, self._state, self.store.emit)
            questions = self.questions if self._asks else None
            place = Workplace(
                self.store, self._context, self._resources, self._checker, self._notices, meter, questions
            )
            verdict = await self._driver.work(place)
            if not self._state.waiting:
                return verdict
            self.begin()  # A request came at the last moment, or needs another driver.
            self._due = False

    async def _verdict_on(self, error: Exception) -> Finished:
        if full_disk.is_full_disk(error):
            return await full_disk.verdict(self.store, self._sandbox, self._resources.settings.disk)
        verdict = verdict_for(error, task_has_run=bool(self._state.calls))
        if verdict.status == "limit":
            with suppress(OSError):
                self.store.emit(Flagged(kind="limit", detail=verdict.reason))
        await self._keep_last_changes()
        if verdict.status == "failed" and (step := best_step(self._state)) is not None:
            command = shlex.join(["hutch", "undo", str(self.store.folder.path), "--to", str(step)])
            advice = f"The repairs made it worse: step {step} did best. To go back to it: {command}"
            return verdict.model_copy(update={"reason": f"{verdict.reason} {advice}", "best_step": step})
        return verdict

    async def _wrap_up(self, verdict: Finished) -> None:
        """The verdict stands, even if a part of this fails."""
        if self._spec.previews and self._state.checks and verdict.status != "limit":
            with suppress(*_SANDBOX_OR_DISK):
                await leave_served(self.store, self._context)
        if self._sandbox.alive:
            with suppress(*_SANDBOX_OR_DISK):
                await record_runtimes(self.store, self._sandbox.box)
        if not self._spec.keep_packages:
            with suppress(*_SANDBOX_OR_DISK):
                if not self._sandbox.alive:
                    await self._sandbox.start()
                    await self._keep_last_changes()
                await drop_packages(self.store, self._context)

    async def _keep_last_changes(self) -> None:
        """If this fails, nothing is lost: the files are in the workspace, and the next start stores them."""
        if self._sandbox.alive:
            with suppress(*_SANDBOX_OR_DISK):
                async with asyncio.timeout(_LAST_CHECKPOINT_SECONDS):
                    await self.store.checkpoint(self._sandbox.box, "step")

    async def _finish(self, verdict: Finished) -> RunResult:
        try:
            if self.store.checkpoints.latest.ignores_cut_short:
                self.store.emit(Noticed(text=IGNORES_CUT_SHORT))
            self.store.emit(verdict)
            return self._write_reports()
        except OSError as error:
            if not full_disk.is_full_disk(error):
                raise
        return await full_disk.finish(self.store, self._sandbox, verdict)

    def _write_reports(self) -> RunResult:
        return write_reports(self.store, self.jobs.previews(), self.jobs.preview_warnings())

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

    # What the user can do. `RunHandle` describes each.

    def send(self, text: str, attachments: Sequence[Attachment]) -> None:
        Spec.of(prompt=text)
        spec, _, _ = self._next_work(text)
        self.store.emit(Sent(text=text, attachments=tuple(attachments)))
        self._wake()
        self.questions.pass_over()
        if spec.replay:
            self.store.emit(Noticed(text="This run is scripted: its replies stay the same, whatever you send."))

    def resume(self) -> None:
        self._require_idle("resume")
        self._next_work()
        self._wake()

    def stop(self) -> None:
        self._stopped = True
        if (task := self._task) and not task.cancelling():
            task.cancel()

    def close(self) -> None:
        self.stays_open = False
        self.changes.notify()

    async def undo(self, step: int | None) -> Undone:
        return await self._while_idle("undo", lambda: undo_open_run(self.store, self._context, step))

    async def serve(self) -> None:
        async def serve() -> None:
            await self.store.catch_up(self._sandbox.box)
            if not self.jobs.previews():
                await serve_project(self._context, self.store.checkpoints.latest, self._state.servers)
            await map_late_ports(self._context, set())

        await self._while_idle("serve it", serve)

    async def refresh(self) -> None:
        if not self.working:  # Otherwise each step stores the files.
            await self._while_idle("try again", lambda: self.store.catch_up(self._sandbox.box))

    def announce_previews(self) -> None:
        if (urls := self.jobs.previews()) != self._state.previews:
            self.store.emit(Previewed(urls=urls, warnings=self.jobs.preview_warnings()))

    def _wake(self) -> None:
        self._due, self._stopped = True, False
        self.changes.notify()

    async def _while_idle(self, what: str, job: Callable[[], Coroutine[Any, Any, T]]) -> T:
        async def in_sandbox() -> T:
            await self._sandbox.start()
            done = await job()
            self.result = self._write_reports()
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
