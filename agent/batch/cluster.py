"""Runs attempts on a Dask cluster. Each worker has its own engine and key; no disk is shared."""

import asyncio
import io
import tarfile
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from distributed import Client, get_worker

from agent.batch.attempt import Attempt, Row, run_attempt
from agent.batch.task import Task
from agent.core.errors import UsageError
from agent.core.events import Emit
from agent.core.state import State
from agent.core.wording import _
from agent.models import SharedRateLimit
from agent.session.handle import Host
from agent.settings import Settings
from agent.store.checkpoints import Checkpoints
from agent.store.folder import RunFolder
from agent.store.journal import read_events
from agent.transfer.export import write_tree
from agent.transfer.source import source_files
from sandbox import EngineError, remove_tree

_MAX_BYTES = 256 << 20
_rate_limit = SharedRateLimit()  # Shared by the attempts on one worker, since they use the same key.


class Cluster:
    def __init__(self, address: str) -> None:
        self._address = address
        self._client: Any = None

    async def open(self) -> int:
        try:
            self._client = await Client(self._address, asynchronous=True, timeout=20, set_as_default=False)
            await self._client.wait_for_workers(1, timeout=120)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise EngineError(
                _("No Dask scheduler with a worker answers at {address}: {error}", address=self._address, error=error)
            ) from error
        return int(sum((await self._client.nthreads()).values()))

    async def validate_tests(self, tasks: Sequence[Task]) -> None:
        """This machine may have no engine, so specs are first loaded when an attempt is graded."""

    async def run_attempt(self, attempt: Attempt, folder: RunFolder, settings: Settings, on_event: Emit) -> Row:
        task = await asyncio.to_thread(_pack_task, attempt)
        # Dask runs the attempt again if its worker is lost, and yields one result.
        future = self._client.submit(_on_worker, attempt.model_dump_json(), settings.shared(), task, pure=False)
        try:
            row, run = await future
        finally:
            future.release()
        await asyncio.to_thread(_unpack_run, run, folder)
        return Row.model_validate_json(row)

    async def aclose(self) -> None:
        if self._client:
            await self._client.close()


def _pack_task(attempt: Attempt) -> bytes:
    task = attempt.task
    paths = [part for name in ("start", "tests", "solution") if (part := task.part(name))]
    for part in list(paths):
        paths += part.rglob("*") if part.name == "tests" else source_files(part, include=attempt.spec.include)
    if sum(path.lstat().st_size for path in paths) > _MAX_BYTES:
        raise UsageError(
            _(
                "The task {id} is too large to send to a worker: the limit is {max_bytes} MB.",
                id=task.id,
                max_bytes=_MAX_BYTES >> 20,
            )
        )
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=1) as tar:
        for path in paths:
            tar.add(path, path.relative_to(task.folder or ""), recursive=False)
    return archive.getvalue()


def _run_files(folder: RunFolder) -> list[Path]:
    """All but the workspace, which the checkpoints hold, and in which the host opens no path."""
    parts = [path for path in folder.path.iterdir() if path != folder.workspace]
    return [path for part in parts for path in (part, *part.rglob("*")) if path.is_file()]


def _pack_run(folder: RunFolder, paths: Iterable[Path]) -> bytes:
    """Zip, because unpacking it makes no links and stays in the target. tarfile can do that only from 3.11.4."""
    archive = io.BytesIO()
    with ZipFile(archive, "w", ZIP_DEFLATED, compresslevel=1) as files:
        for path in paths:
            files.write(path, path.relative_to(folder.path))
    return archive.getvalue()


def _unpack_run(archive: bytes, folder: RunFolder) -> None:
    """Store a run that a worker returned. Its workspace is restored from its last checkpoint."""
    draft = RunFolder(folder.path.with_name(f".{folder.path.name}"))
    remove_tree(draft.path)
    draft.path.mkdir(mode=0o700)
    with ZipFile(io.BytesIO(archive)) as files:
        files.extractall(draft.path)
    draft.workspace.mkdir()
    if draft.checkpoints.exists() and (checkpoints := State(read_events(draft.journal)).checkpoints):
        with closing(Checkpoints(draft.checkpoints, checkpoints[-1].id)) as store:
            write_tree(store.latest, draft.workspace)
    remove_tree(folder.path)  # An earlier try at this attempt may have ended in an error.
    draft.path.rename(folder.path)


def _on_worker(attempt_json: str, shared: dict[str, Any], task: bytes) -> tuple[str, bytes]:
    attempt = Attempt.model_validate_json(attempt_json)
    settings = Settings.load().with_shared(shared)
    (settings.cache_dir / "attempts").mkdir(parents=True, exist_ok=True)
    home = Path(tempfile.mkdtemp(dir=settings.cache_dir / "attempts"))
    folder, keep_files = RunFolder(home / attempt.name), False
    try:
        with tarfile.open(fileobj=io.BytesIO(task)) as tar:
            # start/ may contain any link. The sender is trusted, as it can already run any code on a worker.
            tar.extraction_filter = lambda member, _path: member
            tar.extractall(home / "task")
        attempt = attempt.model_copy(update={"task": attempt.task.model_copy(update={"folder": home / "task"})})
        try:
            row = asyncio.run(_run_until_cancelled(attempt, folder, Host(settings, rate_limit=_rate_limit)))
        except UsageError as error:  # For example, this worker has no API key.
            row = Row.of(attempt, "error", str(error)).model_copy(update={"fatal": True})
            return row.model_dump_json(), _pack_run(folder, ())
        paths = _run_files(folder)
        if keep_files := folder.checkpoints.stat().st_size > _MAX_BYTES:
            paths = [path for path in paths if path not in (folder.checkpoints, folder.journal)]
            where = _(
                "Its files are too large to send, and stay on {address} in {path}.",
                address=get_worker().address,
                path=folder.path,
            )
            row = row.model_copy(update={"reason": f"{row.reason} {where}"})
        return row.model_dump_json(), _pack_run(folder, paths)
    finally:
        if not keep_files:
            remove_tree(home)


async def _run_until_cancelled(attempt: Attempt, folder: RunFolder, host: Host) -> Row:
    """Dask can't stop a task that has begun. It marks it as cancelled when the batch stops or dies."""
    worker: Any = get_worker()
    state = worker.state.tasks[worker.get_current_task()]
    work = asyncio.create_task(run_attempt(attempt, folder, host))
    while not (await asyncio.wait([work], timeout=0.5))[0]:
        if state.state == "cancelled" and not work.cancelling():
            work.cancel()
    if work.cancelled():
        raise UsageError(_("The batch was stopped."))
    return work.result()
