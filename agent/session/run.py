"""A run that this process has open: it works, waits for the user, and works again, until it is closed."""

import asyncio
import shlex
import sqlite3
import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

from agent.checks.checker import Checker
from agent.context.notices import Notices, failed_checks, failed_without_model
from agent.control.asking import Questions
from agent.control.conclusion import best_step, verdict_for
from agent.control.data_guard import DataGuard, start_services
from agent.control.meter import RunMeter
from agent.control.slot import Slot
from agent.core.changes import Changes
from agent.core.errors import StopReason, UsageError
from agent.core.events import Finished, Flagged, Noticed, Previewed, Sent, Started, Waited
from agent.core.messages import Attachment
from agent.core.request import request_text
from agent.core.spec import Spec
from agent.core.threads import in_thread
from agent.core.wording import _, using_language
from agent.drivers.base import Driver, Resources, Workplace
from agent.drivers.check import CheckDriver
from agent.drivers.solo import ModelDriver, SoloDriver
from agent.drivers.test_only import TestDriver
from agent.report.result import RunResult
from agent.runtime.risk import Approval
from agent.runtime.supervisor import SandboxSupervisor
from agent.runtime.tool_context import ToolContext
from agent.session import full_disk
from agent.session.reports import replace_old_reports, update_reports
from agent.session.stored import preview_undo, undo_open_run
from agent.session.wrap_up import drop_packages, inbox_url, leave_served, record_runtimes, serve_app
from agent.store.run_store import RunStore, Undone
from agent.store.tree import IGNORES_CUT_SHORT
from sandbox import Sandbox, SandboxError

T = TypeVar("T")
_LAST_CHECKPOINT_SECONDS = 10
_LAST_LOOK_SECONDS = 25
_SANDBOX_OR_DISK = (SandboxError, OSError, sqlite3.OperationalError)


class _Stopped(UsageError):
    """`stop` cut it short."""


def driver_for(spec: Spec) -> Driver:
    if spec.check_only:
        return CheckDriver()
    if spec.test_only:
        return TestDriver()
    if spec.agent:
        from agent.drivers.agents.driver import ProgramDriver  # It loads an HTTP server, which is slow.

        return ProgramDriver(spec.agent)
    if spec.team:
        from agent.drivers.team.driver import TeamDriver

        return TeamDriver()
    return SoloDriver()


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
        self.ended = False
        self.slot = Slot(resources.slot)
        self.questions = Questions(store.state, store.emit, self.slot)
        self._notices = Notices(store.state, store.emit)
        self._driver = resources.driver or driver_for(spec)
        self._due = self._at_work = self._stopped = self._only_checks = False
        self._stop_reason: str | None = None
        self._task: asyncio.Task[object] | None = None
        self._sandbox_in_use = asyncio.Lock()

        options = resources.settings.sandbox(spec)
        self._sandbox = SandboxSupervisor(
            store.folder.workspace,
            options,
            store.state,
            store.emit,
            previews=spec.previews,
            page_port=resources.page_port,
        )
        self.jobs = self._sandbox.jobs
        ask = self.questions.approve if asks else None
        approval = Approval(spec.risky, ask, lambda: store.checkpoint(self._sandbox.box, "guard"), store.emit)
        self._context = ToolContext(self._sandbox, resources.settings.command_timeout, approval)
        self._guard = DataGuard(store, self._sandbox, self.questions if asks else None, self._notices.queue)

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

    async def begin(
        self, request: str | None = None, attachments: Sequence[Attachment] = (), id: str | None = None
    ) -> None:
        """Record that work begins, on a new request or on those that the run has."""
        before, (self._spec, self._driver, model) = self._spec, self._next_work(request)
        failed = [check for check in self._state.checks if check.status == "failed"]
        if failed and before.check_only and not self._spec.check_only:
            self._notices.queue(failed_without_model(failed))
        if before.test_only and not self._spec.test_only and any(it.failures for it in self._state.rounds[-1:]):
            self._notices.queue(failed_checks(failed, self._state.requirements))
        self.store.save_env(self._spec.env)
        spec, settings = self._spec.model_copy(update={"env": {}}), self._resources.settings.public()
        started = Started(
            spec=spec, model=model, settings=settings, request=request, attachments=tuple(attachments), message_id=id
        )
        await replace_old_reports(self.store, started)
        if before.replay and not spec.replay:
            self.store.emit(Noticed(text=_("The script has no reply left, so {model} takes over.", model=model)))
        self._due = True

    async def begin_check(self) -> None:
        """Record that the checks begin again. The result keeps naming the model that did the work."""
        self._require_checkable()
        self._driver, last = CheckDriver(serves=bool(self.jobs.previews())), self._state.started
        self.store.save_env(self._spec.env)
        spec = self._spec.model_copy(update={"env": {}})
        started = Started(spec=spec, model=last.model, settings=last.settings, request=None, recheck=True)
        await replace_old_reports(self.store, started)
        self._due = True

    def _require_checkable(self) -> None:
        if self._state.waiting:
            raise UsageError(_("The last request has not been worked on. Resume the run, or undo that request."))

    def _next_work(self, request: str | None = None) -> tuple[Spec, Driver, str]:
        """The spec, driver and model that the next work would have. Raises UsageError if it has no model.

        A new request needs a model, even in a run that was only checked or whose script has ended.
        """
        spec, first = self._spec, self._state.waiting[0].text if self._state.waiting else request
        if self._state.events and not (first or self._state.wanted or spec.check_only or self._resources.driver):
            raise UsageError(_("Every request was undone, so there is nothing to go on with. Send a new one."))
        if first and spec.check_only:
            spec = spec.model_copy(update={"check_only": False, "prompt": first})
        if first and spec.test_only and self._state.requests:
            spec = spec.model_copy(update={"test_only": False})
        driver = self._resources.driver or driver_for(spec)
        if first and spec.replay and isinstance(driver, ModelDriver) and driver.script_is_over(self.store):
            spec = spec.model_copy(update={"replay": None})
        try:
            return spec, driver, driver.name(spec, self._resources.settings)
        except UsageError as error:
            if not self._spec.replay:
                raise
            message = _("This run's script has no reply left, so a new request needs a model. {error}", error=error)
            raise UsageError(message) from None

    async def work(self) -> RunResult:
        """Do the work that is due, and wait for more while the run `stays_open`."""
        async with aclosing(self._sandbox), aclosing(self._checker):
            try:
                while True:
                    await self.changes.until(lambda: self._due or not self.stays_open)
                    async with self._sandbox_in_use:
                        if not self._due:
                            break
                        await self._work_once()
                    self.changes.notify()
            finally:
                self.ended = True
                self.changes.notify()
                if task := self._task:  # An undo, or the start of a server, must not outlive the sandbox.
                    task.cancel()
                    await asyncio.wait([task])
                await self._keep_last_entries()
        assert self.result
        return self.result

    async def _keep_last_entries(self) -> None:
        """Only the sandbox that serves the app knows which files the app wrote."""
        if self._state.finished and not self._state.undoing and self.jobs.previews():
            last = self.store.checkpoints.last
            await self._keep_last_changes()
            if self.store.checkpoints.last != last:
                with suppress(OSError):
                    self.result = await self._update_reports()

    async def _work_once(self) -> None:
        if self._state.finished and self._only_checks and not self._state.waiting:
            await self.begin_check()
        elif self._state.finished:
            await self.begin()
        self._due, self._at_work, self._only_checks = False, True, False
        try:
            if self._stopped:
                raise _Stopped
            self.result = await self._finish(await self._stoppable(self._work_to_verdict))
        except (_Stopped, asyncio.CancelledError) as cause:
            await self._keep_last_changes()
            with suppress(*_SANDBOX_OR_DISK):
                async with asyncio.timeout(_LAST_LOOK_SECONDS):
                    await self._guard.end(may_ask=False)
            self.result = await self._finish(self._driver.stopped(self.store, self._why_stopped(cause)))
            if not isinstance(cause, _Stopped):
                raise
        # A message that came too late for this verdict is a follow-up.
        self._due, self._at_work = self._due and bool(self._state.waiting) and not self._stopped, False

    def _why_stopped(self, cause: BaseException) -> str | None:
        if isinstance(cause, _Stopped) or self._stopped:
            return self._stop_reason
        given = next((str(it) for it in cause.args if isinstance(it, StopReason)), None)
        return given or _("Stopped by the program that ran it.")

    async def _work_to_verdict(self) -> Finished:
        verdict = await self._in_slot(self._drive)
        if verdict.judges_files and self._state.checked_at is not None:
            await self._keep_last_changes()
        if self._driver.uses_workspace and verdict.status != "error":
            await self._wrap_up(verdict)
        with suppress(*_SANDBOX_OR_DISK):
            await self._guard.end()
        checked = self._state.checked_at
        if verdict.status in ("passed", "unchecked") and checked and not self._state.verdicts.is_present(checked):
            self.store.emit(Noticed(text=_("The code changed while it was checked or served, so it is checked again.")))
            return await self._in_slot(lambda: CheckDriver(serves=True).work(self._workplace()))
        return verdict

    async def _in_slot(self, work: Callable[[], Coroutine[Any, Any, Finished]]) -> Finished:
        since = time.monotonic()
        try:
            await self.slot.take()
        finally:
            if self._resources.slot:
                with suppress(OSError):  # The work meets a full disk next, and gives the verdict on it.
                    self.store.emit(Waited(seconds=time.monotonic() - since))
        try:
            return await work()
        except Exception as error:
            return await self._verdict_on(error)
        finally:
            await self.slot.release()

    async def _drive(self) -> Finished:
        self.store.keep_reserve()
        while True:
            if not isinstance(self._driver, CheckDriver):
                await self._guard_data()
            verdict = await self._driver.work(self._workplace())
            if not self._state.waiting:
                return verdict
            await self.begin()  # A request came at the last moment, or needs another driver.
            self._due = False

    async def _guard_data(self) -> None:
        """Until its first request has ended, a run holds only the rows that the user enters while Hutch watches."""
        state = self._state
        is_users = len(state.requests) + len(state.waiting) > 1 or any(it.type == "finished" for it in state.events)
        if self.store.folder.has_services:
            await self._workplace().catch_up()
        await self._guard.begin(is_users=is_users, keep=True)

    def _workplace(self) -> Workplace:
        self.questions.meter = meter = RunMeter(self._spec, self._state, self.store.emit)
        questions = self.questions if self._asks else None
        return Workplace(
            self.store, self._context, self._resources, self._checker, self._notices, meter, questions, self._guard
        )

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
            advice = _(
                "The repairs made it worse: step {step} did best. To go back to it: {command}",
                step=step,
                command=command,
            )
            return verdict.model_copy(update={"reason": f"{verdict.reason} {advice}", "best_step": step})
        return verdict

    async def _wrap_up(self, verdict: Finished) -> None:
        """The verdict stands, even if a part of this fails."""
        if self._spec.previews and self._state.checks and verdict.status != "limit":
            with suppress(*_SANDBOX_OR_DISK):
                await self._guard.begin(is_users=isinstance(self._driver, CheckDriver))
                await leave_served(self.store, self._context)
                if self.jobs.previews() and (url := await inbox_url(self._sandbox.box)):
                    self.store.emit(Noticed(text=_("The app's mail arrives at {url}", url=url)))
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
                    await self.store.checkpoint(self._sandbox.box, "step" if self._may_be_writing else "outside")

    @property
    def _may_be_writing(self) -> bool:
        """Another agent's program can write at any time until its work is checked."""
        state = self._state
        return state.mid_step or bool(self._spec.agent and not state.finished and state.checked_at is None)

    async def _finish(self, verdict: Finished) -> RunResult:
        try:
            if await in_thread(lambda: self.store.checkpoints.latest.ignores_cut_short):
                self.store.emit(Noticed(text=_(IGNORES_CUT_SHORT)))
            return await self._update_reports(verdict)
        except OSError as error:
            if not full_disk.is_full_disk(error):
                raise
        return await full_disk.finish(self.store, self._sandbox, verdict)

    async def _update_reports(self, verdict: Finished | None = None) -> RunResult:
        return await update_reports(self.store, verdict, self.jobs.previews(), self.jobs.preview_warnings())

    async def _stoppable(self, job: Callable[[], Coroutine[Any, Any, T]]) -> T:
        caller = asyncio.current_task()
        assert caller
        cancels, task = caller.cancelling(), asyncio.create_task(job())
        self._task = task
        message: tuple[object, ...] = ()
        try:
            return await task
        except asyncio.CancelledError as cancel:
            message = cancel.args
            raise _Stopped(_("That was stopped before its end.")) from None
        finally:
            self._task = None
            if caller.cancelling() > cancels:
                raise asyncio.CancelledError(*message)

    # What the user can do. `RunHandle` describes each.

    def send(self, text: str, attachments: Sequence[Attachment], id: str | None) -> None:
        if id in self._state.message_ids:
            return
        text = request_text(text, [attachment.name for attachment in attachments])
        Spec.of(prompt=text)
        self._reload_settings()
        spec = self._next_work(text)[0]
        self.store.emit(Sent(text=text, attachments=tuple(attachments), message_id=id))
        self._wake()
        self.questions.pass_over()
        if spec.replay:
            self.store.emit(Noticed(text=_("This run is scripted: its replies stay the same, whatever you send.")))

    def resume(self, limits: Mapping[str, float | None]) -> None:
        self._require_idle()
        spec = Spec.of(**dict(self._spec) | {name: value for name, value in limits.items() if value is not None})
        self._reload_settings()
        self._next_work()
        self._spec = spec
        self._wake()

    def _reload_settings(self) -> None:
        if load := self._resources.load_settings:
            self._resources = replace(self._resources, settings=load())

    def check(self) -> None:
        self._require_idle()
        self._require_checkable()
        self._only_checks = True
        self._wake()

    def stop(self, reason: str | None = None) -> None:
        self._stopped, self._stop_reason = True, self._stop_reason if self._stopped else reason
        if (task := self._task) and not task.cancelling():
            task.cancel()

    def close(self) -> None:
        self.stays_open = False
        self.changes.notify()

    async def undo(self, step: int | None, data: bool) -> Undone:
        return await self._while_idle(
            lambda: undo_open_run(self.store, self._context, step, data=data, guard=self._guard)
        )

    async def preview_undo(self, step: int | None, data: bool) -> Undone:
        return await self._while_idle(lambda: preview_undo(self.store, self._context, step, data=data))

    async def serve(self) -> None:
        async def serve() -> None:
            await self.store.catch_up(self._sandbox.box)
            await self.jobs.stop_after_crash()
            if not self.jobs.previews():
                async with self._guard.watching():
                    await serve_app(self.store, self._context)
            await self.jobs.map_ports()

        await self._while_idle(serve)

    async def with_services(self, job: Callable[[Sandbox], Coroutine[Any, Any, T]]) -> T:
        """For a job that only reads. It does not wait for the work, whose services it sees as they are."""

        async def started() -> T:
            await start_services(self._sandbox)
            return await job(self._sandbox.box)

        if not self.working:
            return await self._while_idle(started)
        if not self._sandbox.alive:
            raise UsageError(_("The run's sandbox has not started yet."))
        return await job(self._sandbox.box)

    async def refresh(self) -> None:
        if not self.working:  # Otherwise each step stores the files.
            await self._while_idle(lambda: self.store.catch_up(self._sandbox.box))

    def announce_previews(self) -> None:
        if (urls := self.jobs.previews()) != self._state.previews:
            self.store.emit(Previewed(urls=urls, warnings=self.jobs.preview_warnings()))

    def _wake(self) -> None:
        self._due, self._stopped, self._stop_reason = True, False, None
        self.changes.notify()

    async def _while_idle(self, job: Callable[[], Coroutine[Any, Any, T]]) -> T:
        async def in_sandbox() -> T:
            told = len(self._state.events)
            await self._sandbox.start()
            await self._guard.recover()
            done = await job()
            if len(self._state.events) > told:
                self.result = await self._update_reports()
            return done

        self._require_idle()
        async with self._sandbox_in_use:
            self._require_idle()
            with using_language(self._state.language):
                return await self._stoppable(in_sandbox)

    def _require_idle(self) -> None:
        if self.ended:
            raise UsageError(_("The run has been closed."))
        if self.working:
            raise UsageError(_("The run is still working. Stop it, or wait for its end."))
