"""One process's work on a run: its sandbox, from the start to the verdict and through any follow-ups."""

import asyncio
import errno
import shutil
import sqlite3
import traceback
from contextlib import aclosing, suppress
from pathlib import Path

from agent.context.prompts import prompt
from agent.errors import AccessError, ContextOverflow, LimitReached, ModelFailed, ProviderError, UsageError
from agent.events import MAIN, Finished, Flagged, Started, Status
from agent.models import replay
from agent.report import write_reports
from agent.report.result import RunResult, summarize
from agent.runtime.approval import Approval
from agent.runtime.workbench import Workbench
from agent.session.conversation import Conversations
from agent.session.host import Host
from agent.session.supervisor import RunSupervisor
from agent.session.team.roles import load_roles
from agent.session.team.turns import work_as_team
from agent.spec import Spec
from agent.store.folder import disk_use, escape_controls, replace_file
from agent.store.run_store import RunStore
from sandbox import DiskLimitExceeded, EngineError, OperationError, RegistryError, SandboxError

_LAST_CHECKPOINT_SECONDS = 10
_DROP_PACKAGES = r"find . -type d \( -name node_modules -o -name .next \) -prune -exec rm -rf {} +"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_BAD_DISK = (errno.EIO, errno.EROFS, errno.EACCES)


class Session:
    def __init__(self, store: RunStore, spec: Spec, host: Host, request: str | None) -> None:
        self._store, self._state, self._spec, self._host = store, store.state, spec, host
        self._model = replay.NAME if spec.replay else host.settings.endpoint().model
        store.save_env(spec.env)
        self._begin(request)
        self._bench = Workbench(
            store.folder.workspace,
            host.settings.sandbox(spec),
            store.state,
            store.emit,
            previews=spec.previews,
            command_timeout=host.settings.command_timeout,
            approve=Approval(
                spec.risky,
                host.user.ask if host.user else None,
                lambda: store.checkpoint(self._bench.box, "guard"),
                store.emit,
            ),
        )

    async def work(self) -> RunResult:
        async with aclosing(self._bench):
            while True:
                try:
                    verdict = await self._verdict()
                    if not self._spec.keep_packages and verdict.status != "error":
                        await self._drop_packages()
                    result = await self._finish(verdict)
                except asyncio.CancelledError:
                    await self._keep_last_changes()
                    await self._finish(Finished(status="interrupted", reason="Stopped by the user."))
                    raise
                if not (self._host.user and (request := await self._host.user.next_request(result))):
                    return result
                self._begin(request)

    def _begin(self, request: str | None) -> None:
        stored = self._spec.model_copy(update={"env": {}})
        settings = self._host.settings.public()
        self._store.emit(Started(spec=stored, model=self._model, settings=settings, request=request))

    async def _verdict(self) -> Finished:
        status: Status
        try:
            self._store.keep_reserve()
            await self._converse()
            if checks := self._state.checks:
                names = ", ".join(dict.fromkeys(check.name for check in checks))
                return Finished(status="passed", reason=f"Hutch's checks hold: {names}.")
            return Finished(status="unchecked", reason="The model finished, and there was nothing to check.")
        except (ModelFailed, ContextOverflow, OperationError) as error:
            status, reason = "failed", str(error)
        except (LimitReached, DiskLimitExceeded) as error:
            status, reason = "limit", str(error)
            with suppress(OSError):
                self._store.emit(Flagged(kind="limit", detail=reason))
        except (AccessError, UsageError) as error:
            return Finished(status="error", reason=str(error), fatal=True)
        except (ProviderError, EngineError, RegistryError) as error:
            status, reason = "error", str(error)
        except Exception as error:
            if _is_full_disk(error):
                return await self._full_disk()
            if isinstance(error, sqlite3.OperationalError) or getattr(error, "errno", None) in _BAD_DISK:
                status, reason = "error", f"The run's folder can't be written: {error}. Mend that, and resume."
            else:
                # Once a task has run, what it did may be the cause, and a model must not earn itself a retry.
                status = "failed" if self._state.calls else "error"
                where = traceback.extract_tb(error.__traceback__)[-1]
                reason = f"Hutch could not go on: {error!r:.300} at {Path(where.filename).name}:{where.lineno}."
        await self._keep_last_changes()
        return Finished(status=status, reason=reason)

    async def _converse(self) -> None:
        bench, most = self._bench, self._spec.max_time
        async with aclosing(Conversations(self._store, bench, self._spec, self._host)) as conversations:
            await conversations.open_docs()
            if not bench.alive:
                await bench.aclose()
                await bench.start()
            await bench.retry_on_restart(lambda: self._store.catch_up(bench.box))
            try:
                async with asyncio.timeout(most and most - self._state.spent.seconds) as limit:
                    await self._hold(conversations)
            except TimeoutError:
                if not limit.expired():
                    raise
                raise LimitReached(f"The time limit of {most:g} s was reached.") from None

    async def _hold(self, talks: Conversations) -> None:
        supervisor = RunSupervisor(self._store, self._bench, self._spec)
        if self._spec.team:
            await work_as_team(load_roles(self._host.settings.roles), talks, self._store, supervisor)
        else:
            system = [prompt(part) for part in ("solo", "machine", "working", "answering")]
            await talks.hold(MAIN, system, [*talks.tools, *talks.own_tools], supervisor)

    async def _keep_last_changes(self) -> None:
        """If this fails, nothing is lost: the files are in the workspace, and the next start stores them."""
        if self._bench.alive:
            with suppress(SandboxError, OSError, sqlite3.OperationalError):
                async with asyncio.timeout(_LAST_CHECKPOINT_SECONDS):
                    await self._store.checkpoint(self._bench.box, "step")

    async def _drop_packages(self) -> None:
        bench = self._bench
        with suppress(SandboxError, OSError):
            if not bench.alive:
                await bench.aclose()
                await bench.start()
                await self._keep_last_changes()
            for job in bench.running():
                await job.process.stop(grace=0)
            await bench.box.run(_DROP_PACKAGES)

    async def _full_disk(self) -> Finished:
        """A task that took half of its allowance, or of the disk, is at fault. Its neighbours are not."""
        folder = self._store.folder.path
        before = shutil.disk_usage(folder)
        await self._make_room()
        taken = shutil.disk_usage(folder).free - before.free + await asyncio.to_thread(disk_use, folder)
        at_fault = taken > min(self._host.settings.disk, before.total) / 2
        reason = "The disk that holds the run's folder is full. Make room, and resume."
        return Finished(status="limit" if at_fault else "error", reason=reason, fatal=True)

    async def _make_room(self) -> None:
        await self._bench.aclose()  # First, or a process of the task would take the room.
        self._store.release_reserve()

    async def _finish(self, finished: Finished) -> RunResult:
        store = self._store
        try:
            store.emit(finished)
            return write_reports(store, self._bench.previews())
        except OSError as error:
            if not _is_full_disk(error):
                raise
        await self._make_room()
        if store.state.events[-1] is not finished:
            store.emit(finished)
        with suppress(OSError):
            return write_reports(store)
        for derived in (store.folder.report, store.folder.trajectory):  # The result matters more.
            derived.unlink(missing_ok=True)
        result = summarize(store.state, store.folder, (), [])
        replace_file(store.folder.result, escape_controls(result.model_dump_json(indent=2)) + "\n")
        return result


def _is_full_disk(error: Exception) -> bool:
    if isinstance(error, sqlite3.OperationalError):
        return error.sqlite_errorcode in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)
    return isinstance(error, OSError) and error.errno in _NO_ROOM
