"""Ends a run with a stored status when the host's disk is full."""

import asyncio
import errno
import shutil
import sqlite3
from contextlib import suppress

from agent.core.events import Finished
from agent.core.wording import _
from agent.report.result import RunResult, summarize
from agent.runtime.supervisor import SandboxSupervisor
from agent.session.reports import write_reports
from agent.store.folder import disk_use, replace_file
from agent.store.run_store import RunStore


def is_full_disk(error: Exception) -> bool:
    if isinstance(error, sqlite3.OperationalError):
        return error.sqlite_errorcode in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


async def verdict(store: RunStore, sandbox: SandboxSupervisor, allowance: int) -> Finished:
    """A task that took half of its allowance, or of the disk, is at fault. Other tasks on that disk are not."""
    folder = store.folder.path
    before = shutil.disk_usage(folder)
    await _free_space(store, sandbox)
    taken = shutil.disk_usage(folder).free - before.free + await asyncio.to_thread(disk_use, folder)
    reason = _("The disk that holds the run's folder is full. Free some space, then run `hutch resume RUN`.")
    return Finished(status="limit" if taken > min(allowance, before.total) / 2 else "error", reason=reason, fatal=True)


async def finish(store: RunStore, sandbox: SandboxSupervisor, finished: Finished) -> RunResult:
    """Store the verdict, after a first try found no space."""
    await _free_space(store, sandbox)
    if store.state.events[-1] is not finished:
        store.emit(finished)
    with suppress(OSError):
        return write_reports(store)
    for derived in (store.folder.report, store.folder.trajectory):  # The result matters more.
        derived.unlink(missing_ok=True)
    result = summarize(store.state, store.folder)
    replace_file(store.folder.result, result.as_json() + "\n")
    return result


async def _free_space(store: RunStore, sandbox: SandboxSupervisor) -> None:
    await sandbox.aclose()  # First, or a process of the task would take the space.
    store.release_reserve()
