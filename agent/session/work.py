"""One stretch of work on a run, from `Started` to `Finished`, and the sandbox that lasts from one to the next."""

import asyncio
import shlex
import sqlite3
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import replace
from functools import cached_property, partial

from agent.checks.checker import Checker
from agent.context.background import Background
from agent.context.notices import SENT_MEANWHILE, Notices, failed_without_model
from agent.control.asking import Questions
from agent.control.conclusion import best_step, conclude
from agent.control.meter import RunMeter
from agent.control.supervisor import RunSupervisor
from agent.core.errors import UsageError
from agent.core.events import ENGINEER, MAIN, Finished, Flagged, Noticed, Started, Waited
from agent.core.messages import Attachment
from agent.core.spec import Spec
from agent.drivers.conversation import Conversations
from agent.drivers.model_pool import ModelPool
from agent.drivers.team.roles import MANAGER
from agent.knowledge.history import RunHistory
from agent.knowledge.sources import open_docs
from agent.models import replay
from agent.report.result import RunResult
from agent.runtime.approval import Approval
from agent.runtime.supervisor import SandboxSupervisor
from agent.runtime.tool_context import ToolContext
from agent.session import full_disk
from agent.session.checking import NO_MODEL, check_project
from agent.session.client_supervisor import ClientSupervisor
from agent.session.drivers import Workplace, driver_for
from agent.session.failures import verdict_for
from agent.session.host import Host
from agent.session.preview import leave_served
from agent.session.reports import write_reports
from agent.session.runtimes import record_runtimes
from agent.store.checkpoints import restore
from agent.store.repository import make_repository
from agent.store.run_store import RunStore
from agent.store.tree import IGNORES_CUT_SHORT
from agent.tools.builtin import TOOLS
from agent.tools.history import history_tool
from agent.tools.knowledge import docs_tool, remember
from sandbox import REMOVE_INSTALLED, SandboxError, in_generated

_LAST_CHECKPOINT_SECONDS = 10


class Work:
    def __init__(self, store: RunStore, spec: Spec, host: Host) -> None:
        self._store, self._state, self._spec, self._host = store, store.state, spec, host
        self._notices = Notices(store.state, store.emit)
        self._asks = bool(host.handle and host.handle.asks)
        self.questions = Questions(store.state, store.emit)
        options = replace(host.settings.sandbox(spec), preview_relay=host.preview_relay)
        self.sandbox = sandbox = SandboxSupervisor(
            store.folder.workspace, options, store.state, store.emit, previews=spec.previews
        )
        ask = self.questions.approve if self._asks else None
        approval = Approval(spec.risky, ask, lambda: store.checkpoint(sandbox.box, "guard"), store.emit)
        self.context = ToolContext(sandbox, host.settings.command_timeout, approval)
        self.queued = False

    @cached_property
    def _checker(self) -> Checker:
        """It is made on first use, as a new run's origin is known only after `begin`."""
        store, settings = self._store, self._host.settings
        options, audit = settings.sandbox(self._spec), self.sandbox.audit
        return Checker(options, settings.command_timeout, store.folder.path, audit, store.emit, store.state.origin)

    async def aclose(self) -> None:
        async with aclosing(self.sandbox):
            await self._checker.aclose()

    def model_for(self, *, new_request: bool) -> str:
        """The name of the model that would work next. Raises UsageError if there is none."""
        if self._host.client:
            return self._host.client.name
        if self._spec.check_only and not new_request:
            return NO_MODEL
        if self._spec.replay and not (new_request and self._script_is_over()):
            return replay.NAME
        try:
            return self._host.settings.endpoint().model
        except UsageError as error:
            if not self._spec.replay:
                raise
            raise UsageError(f"This run's script has no reply left, so a new request needs a model. {error}") from None

    def begin(self, request: str | None = None, attachments: Sequence[Attachment] = ()) -> None:
        model = self.model_for(new_request=bool(request or self._state.requests))
        takes_over = self._spec.replay and model != replay.NAME
        if takes_over:
            self._spec = self._spec.model_copy(update={"replay": None})
        if self._spec.check_only and (first := next(filter(None, [*self._state.requests, request]), None)):
            self._spec = self._spec.model_copy(update={"check_only": False, "prompt": first})
            if failed := [check for check in self._state.checks if not check.ok]:
                self._notices.queue(failed_without_model(failed))
        self._store.save_env(self._spec.env)
        spec, settings = self._spec.model_copy(update={"env": {}}), self._host.settings.public()
        self._store.emit(
            Started(spec=spec, model=model, settings=settings, request=request, attachments=tuple(attachments))
        )
        if takes_over:
            self._store.emit(Noticed(text=f"The script has no reply left, so {model} takes over."))

    def _script_is_over(self) -> bool:
        """Whether the script has had its first request, and has no reply for whoever gets the next."""
        first = MANAGER if self._spec.team else MAIN
        if not (self._spec.replay and self._state.asked and (history := self._state.conversations.get(first))):
            return False
        return not replay.Replay(replay.load_script(self._store.folder.script), first).has_reply(history.messages)

    async def run(self) -> Finished:
        """Work until there is a verdict, and leave the sandbox as the user should find it."""
        async with AsyncExitStack() as held:
            if self._host.slot:
                self.queued, since = True, time.monotonic()
                try:
                    await held.enter_async_context(self._host.slot())
                finally:
                    self.queued = False
                    with suppress(OSError):  # The work meets a full disk next, and gives the verdict on it.
                        self._store.emit(Waited(seconds=time.monotonic() - since))
            verdict = await self._verdict()
        if self._spec.check_only:
            return verdict
        if self._spec.previews and self._state.checks and verdict.status in ("passed", "unchecked", "failed"):
            with suppress(SandboxError, OSError, sqlite3.OperationalError):  # The verdict stands without it.
                await leave_served(self._store, self.context)
        if self.sandbox.alive and verdict.status != "error":
            with suppress(SandboxError, OSError):
                await record_runtimes(self._store, self.sandbox.box)
        if not self._spec.keep_packages and verdict.status != "error":
            await self._drop_packages()
        return verdict

    async def _verdict(self) -> Finished:
        try:
            self._store.keep_reserve()
            if not self._spec.check_only:
                await self._run_model()
            else:
                verdict = await check_project(self._store, self.context, self._spec, self._checker)
                if not self._state.requests:
                    return verdict
            while self._state.requests:  # It came at the last moment, or a model must take over from the script.
                self.begin()
                await self._run_model()
        except Exception as error:
            if full_disk.is_full_disk(error):
                return await full_disk.verdict(self._store, self.sandbox, self._host.settings.disk)
            verdict = verdict_for(error, task_has_run=bool(self._state.calls))
            if verdict.status == "limit":
                with suppress(OSError):
                    self._store.emit(Flagged(kind="limit", detail=verdict.reason))
            await self.keep_last_changes()
            if verdict.status == "failed" and (step := best_step(self._state)) is not None:
                undo = shlex.join(["hutch", "undo", str(self._store.folder.path), "--to", str(step)])
                advice = f"The repairs made it worse: step {step} did best. To go back to it: {undo}"
                return verdict.model_copy(update={"reason": f"{verdict.reason} {advice}", "best_step": step})
            return verdict
        return conclude(self._state)

    async def _run_model(self) -> None:
        store, spec, host, sandbox = self._store, self._spec, self._host, self.sandbox
        async with AsyncExitStack() as stack:
            script = replay.load_script(store.folder.script) if spec.replay else None
            self.questions.meter = meter = RunMeter(spec, store.state, store.emit)
            models = await stack.enter_async_context(aclosing(ModelPool(host, script, meter, store)))
            tools, docs = [*TOOLS, *([remember] if spec.memory else ())], None
            history = await stack.enter_async_context(aclosing(RunHistory(store.state.events, spec.history)))
            tools.append(history_tool(history, spec.history))  # From the start: a new tool would cost the cache.
            if spec.docs:
                opening = open_docs(spec.docs, host.settings, lambda text: store.emit(Noticed(text=text)), spec.include)
                tools.append(docs_tool(docs := await stack.enter_async_context(opening)))
            if spec.web:
                from agent.tools.web import web_tools

                tools += web_tools(host.settings, store.state, store.emit)
            if store.checkpoint_if_empty():
                await stack.enter_async_context(sandbox.starting())
            else:
                await sandbox.start()
                await sandbox.retry_on_restart(lambda: store.catch_up(sandbox.box))
            if store.state.origin and store.state.origin.repository and not store.state.calls:
                await sandbox.retry_on_restart(self._make_repository)
            background = Background(store, host.settings, docs)
            conversations = Conversations(store, self.context, models, background, self._notices)
            stack.callback(self._checker.release)
            last = ENGINEER if spec.team else MAIN
            supervise = partial(ClientSupervisor, host.client) if host.client else RunSupervisor
            supervisor = supervise(
                store,
                self.context,
                spec,
                self._checker,
                self._notices,
                lambda: models.can_reply(last, store.state.conversations[last]),
            )
            tools += [*supervisor.tools, *[self.questions.tool] * self._asks]
            stack.push_async_callback(supervisor.starting_project.aclose)
            supervisor.starting_project.begin()
            place, drive = Workplace(host, conversations, supervisor, meter, tools), driver_for(spec, host)
            while True:
                async with meter.time_limit():
                    await drive(place)
                if not store.state.requests:
                    return
                await supervisor.end_request()
                self._notices.queue(SENT_MEANWHILE)
                if self._script_is_over():
                    return

    async def _make_repository(self) -> None:
        checkpoints = self._store.checkpoints
        if error := await make_repository(self.sandbox.box, checkpoints.latest, checkpoints.tree(1)):
            self._store.emit(Noticed(text=f"The copy of the project could not be made a repository: {error}"))

    def stopped(self) -> Finished:
        if self._host.client:
            return self._host.client.stopped(self._store)
        return Finished(status="interrupted", reason="Stopped by the user.")

    async def keep_last_changes(self) -> None:
        """If this fails, nothing is lost: the files are in the workspace, and the next start stores them."""
        if self.sandbox.alive:
            with suppress(SandboxError, OSError, sqlite3.OperationalError):
                async with asyncio.timeout(_LAST_CHECKPOINT_SECONDS):
                    await self._store.checkpoint(self.sandbox.box, "step")

    async def _drop_packages(self) -> None:
        sandbox = self.sandbox
        with suppress(SandboxError, OSError):
            if not sandbox.alive:
                await sandbox.start()
                await self.keep_last_changes()
            for job in sandbox.jobs.running():
                await job.process.stop(grace=0)
            await sandbox.box.run(REMOVE_INSTALLED)
            if self._state.origin and self._state.origin.generated:  # These are the project's own, so they come back.
                latest = self._store.checkpoints.latest
                left = {path: entry for path, entry in latest.entries.items() if not in_generated(path)}
                await restore(sandbox.box, replace(latest, entries=left), latest)

    async def finish(self, finished: Finished) -> RunResult:
        try:
            if self._store.checkpoints.latest.ignores_cut_short:
                self._store.emit(Noticed(text=IGNORES_CUT_SHORT))
            self._store.emit(finished)
            jobs = self.sandbox.jobs
            return write_reports(self._store, jobs.previews(), jobs.preview_warnings())
        except OSError as error:
            if not full_disk.is_full_disk(error):
                raise
        return await full_disk.finish(self._store, self.sandbox, finished)
