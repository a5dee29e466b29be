"""Work on a run's files that needs no model: reading them, and undoing.

The host opens nothing in a workspace, so edits by hand are seen through containers: one that can only read finds the
workspaces that were touched, and then each of those gets its own. An edit does not replace `interrupted`, `limit` or
`error`, which say that the work was cut short. A served app is paused while an export or a diff reads its files.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, ExitStack, aclosing, asynccontextmanager, closing, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from agent.control.data_guard import DataGuard, start_services
from agent.core.errors import HutchError, RunInUse, UsageError
from agent.core.events import DataFound, Emit, Finished, Live, Noticed, SandboxStarted, Withdrawn
from agent.core.state import State, Undo, killed
from agent.core.threads import in_thread
from agent.core.wording import _, using_language
from agent.report import read_result
from agent.report.result import RunResult
from agent.runtime.supervisor import SandboxSupervisor
from agent.runtime.tool_context import ToolContext
from agent.session.attempts import changeable_run, is_attempt, passing_copy
from agent.session.reports import replace_old_reports, update_reports
from agent.session.wrap_up import drop_packages, leave_served
from agent.settings import Settings
from agent.store.backups import backup_for
from agent.store.checkpoints import Checkpoints
from agent.store.code import CodeHistory
from agent.store.data import new_data
from agent.store.folder import RunFolder, find_run
from agent.store.journal import is_in_use, read_state
from agent.store.run_store import RunStore, Undone, never_began
from agent.store.tree import IGNORES_CUT_SHORT, Tree
from agent.store.undo import last_request
from agent.transfer.apply import Applied, apply_code, project_folder, revert_apply
from agent.transfer.dumps import DumpFile, dump_all
from agent.transfer.secrets import preload_rules
from sandbox import EngineError, SandboxDied, SandboxError, last_changes, visit

_AT_ONCE = 4


async def undo_open_run(
    store: RunStore,
    context: ToolContext,
    step: int | None = None,
    *,
    data: bool = False,
    guard: DataGuard | None = None,
) -> Undone:
    """Take back the last request, or go to the code as it was after `step`, and with `data` to the data too.

    An app that is being served stays served. Raises UsageError if there is nothing to undo, or the model is at work.
    The caller updates the reports.
    """
    state, was_served = store.state, bool(context.jobs.previews())
    if not state.finished:
        raise UsageError(_("The run is still working. Stop it, or wait for its end."))
    guard, backup = guard or DataGuard(store, context.sandbox), None if step is None else backup_for(state, step)
    # An undo that was cut short is finished here. The same call again asks for no more than that.
    if not ((done := await store.catch_up(context.box)) and step in (None, done.to_step)):
        if step is None and state.waiting and not data:
            done = _withdrawal(state)
            store.emit(Withdrawn(text=done.text))
        else:
            undo = await _chosen(store, step, data)
            if data:  # A server would go on with the files that it has open.
                for job in context.jobs.running():
                    await context.jobs.stop(job)
                await store.catch_up(context.box)
            if data and backup:
                await guard.keep_for_undo()
            elif was_served and not data:  # A server may reload the earlier code, and migrate.
                await guard.begin()
            await _begin_undo(store, replace(undo, from_step=state.step), backup.label if data and backup else None)
            done = await store.catch_up(context.box)
            await guard.recover()
    if was_served:
        async with guard.watching():
            await leave_served(store, context)
    assert done and state.finished
    return replace(
        done, backup_step=backup.step if backup else None, status=state.finished.status, reason=state.finished.reason
    )


async def preview_undo(store: RunStore, context: ToolContext, step: int | None = None, *, data: bool = False) -> Undone:
    """What `undo_open_run` would do now."""
    await store.catch_up(context.box)
    if step is None and store.state.waiting and not data:
        return _withdrawal(store.state)
    backup = None if step is None else backup_for(store.state, step)
    undone = await store.preview_undo(await _chosen(store, step, data))
    return replace(undone, backup_step=backup.step if backup else None)


def _withdrawal(state: State) -> Undone:
    return Undone(state.step, None, len(state.requests) + len(state.waiting), state.waiting[-1].text)


async def _chosen(store: RunStore, step: int | None, data: bool) -> Undo:
    state = store.state
    if step is None:
        if data:
            raise UsageError(_("The data goes back only to a step. Name one with --to N."))
        return Undo(state.step, None, await store.read_code(last_request))
    if not 0 <= step <= state.step:
        raise UsageError(_("There is no step {step}: this run has steps 0 to {last}.", step=step, last=state.step))
    return Undo(state.step, step, None, data)


async def _begin_undo(store: RunStore, undo: Undo, backup: str | None) -> None:
    for request in store.state.waiting[::-1]:
        store.emit(Withdrawn(text=request.text))
    with using_language(store.state.language):
        if undo.request:
            reason = _("Request {number} was undone, and the files have not been checked since.", number=undo.request)
        else:
            reason = _("Undone to step {step}, and not checked since.", step=undo.to_step)
    begun = Finished(
        status="unchecked",
        reason=reason,
        undo_to=undo.to_step,
        undo_request=undo.request,
        undo_data=undo.data,
        undo_backup=backup,
    )
    await replace_old_reports(store, begun)


async def refresh(runs: Sequence[RunFolder], settings: Settings) -> str | None:
    """Store what was edited by hand in runs that no process has open, so that their status is of the present files.

    Returns why that could not be done, if so. A status is then of the files as Hutch last saw them.
    """
    places, problems = asyncio.Semaphore(_AT_ONCE), list[str]()

    async def store_edits(run: RunFolder) -> None:
        try:
            async with places:
                finished = (await read_state(run)).finished
                if finished and finished.judges_files:
                    async with _opened(run, settings, on_record=False) as (store, context):
                        await _store_edits(store, context)
        except RunInUse:
            pass
        except (HutchError, SandboxError, OSError) as error:
            problems.append(str(error))

    try:
        await asyncio.gather(*map(store_edits, await asyncio.to_thread(touched, runs, settings)))
    except (SandboxError, OSError) as error:
        problems.append(str(error))
    return next(iter(problems), None)


def touched(runs: Sequence[RunFolder], settings: Settings) -> list[RunFolder]:
    """Those in whose workspace anything may have changed since it was last stored."""
    idle = [run for run in runs if run.exists and not is_in_use(run.journal) and not is_attempt(run)]
    times = last_changes([run.workspace for run in idle], settings.sandbox()) if idle else []
    return [
        run
        for run, changed in zip(idle, times, strict=True)
        if changed is None or not run.scanned.exists() or changed >= run.scanned.stat().st_mtime_ns
    ]


async def get_result(run: Path | str, settings: Settings | None = None) -> RunResult:
    """A stored run's result, for its files as they are now. If no sandbox can read them, its reason says so."""
    folder = find_run(run)
    problem = await refresh([folder], settings or Settings.load())
    if not (state := await read_state(folder)).events:
        raise never_began(folder)
    if not state.finished and not is_in_use(folder.journal):
        state.finished = killed()
    result = await asyncio.to_thread(read_result, state, folder)
    if problem and state.finished and state.finished.judges_files:
        return result.model_copy(update={"reason": f"{result.reason} {not_refreshed(problem)}"})
    return result


def not_refreshed(problem: str) -> str:
    return _(
        "Hutch could not look for edits by hand, so this is of the files as it last saw them. {problem}",
        problem=problem,
    )


@asynccontextmanager
async def revisit(
    folder: RunFolder, settings: Settings, listener: Emit | None = None
) -> AsyncIterator[tuple[RunStore, ToolContext]]:
    """Lock a run and open a sandbox on it. What the user edited by hand is checkpointed first.

    For an attempt of a batch, all of that happens to a copy.
    """
    with passing_copy(folder, settings.cache_dir) if is_attempt(folder) else nullcontext(folder) as run:
        if listener and run is not folder:
            listener(Noticed(text=_("This is an attempt of a batch, so it opens as a copy. No change is kept.")))
        async with _opened(run, settings, listener) as (store, context):
            await _store_edits(store, context)
            last = store.checkpoints.last
            try:
                yield store, context
            finally:
                with suppress(SandboxError, OSError):
                    if context.jobs.previews():  # Only this sandbox knows which files the app wrote.
                        await store.catch_up(context.box)
                    if store.checkpoints.last != last:
                        await replace_old_reports(store)


async def remove_packages(folder: RunFolder, settings: Settings) -> None:
    with suppress(SandboxError, OSError):  # They only take up space.
        async with _opened(folder, settings, on_record=False) as (store, context):
            await drop_packages(store, context)


async def _store_edits(store: RunStore, context: ToolContext) -> None:
    last = store.checkpoints.last
    await store.catch_up(context.box)
    if store.checkpoints.last != last:
        await replace_old_reports(store)


@asynccontextmanager
async def _opened(
    folder: RunFolder, settings: Settings, listener: Emit | None = None, *, on_record: bool = True
) -> AsyncIterator[tuple[RunStore, ToolContext]]:
    """A sandbox that is not `on_record` is only for a look, which leaves the journal alone if it finds nothing."""
    async with RunStore.opened(folder, listener) as store:
        state = store.state
        await finish_if_killed(store)
        options = settings.sandbox(state.started.spec.model_copy(update={"env": store.load_env()}))
        emit = store.emit if on_record else lambda __: None
        sandbox = SandboxSupervisor(folder.workspace, options, state, emit, previews=True)
        async with aclosing(sandbox):
            await sandbox.start()
            if on_record:
                await DataGuard(store, sandbox).recover()
            yield store, ToolContext(sandbox, settings.command_timeout)


async def finish_if_killed(store: RunStore) -> None:
    if not store.state.finished:
        with using_language(store.state.language):
            await update_reports(store, killed().model_copy(update={"time": store.state.events[-1].time}))


@asynccontextmanager
async def read_code(folder: RunFolder, settings: Settings, warn: Callable[[str], None]) -> AsyncIterator[CodeHistory]:
    """A run's files from its start until now, also if another process is working on it."""
    preload_rules()  # What the run delivers is searched for secrets.
    with ExitStack() as stack:
        current, scratch = None, stack.enter_context(closing(Checkpoints(None, 0)))
        try:
            try:
                if is_in_use(folder.journal) or not is_attempt(folder):
                    async with revisit(folder, settings, lambda it: warn(it.text) if isinstance(it, Live) else None):
                        pass
            except RunInUse:
                current = await _read_in_use(folder, settings, scratch)
        except (EngineError, SandboxDied) as error:
            warn(
                _(
                    "This is the last checkpoint, without later changes, as no sandbox could read them. {error}",
                    error=error,
                )
            )
        if not (state := await read_state(folder)).checkpoints:
            raise UsageError(_("{run} has no checkpoint yet.", run=folder.path))
        checkpoints = stack.enter_context(closing(Checkpoints(folder.checkpoints, state.checkpoints[-1].id)))
        if paths := new_data(state.events, scratch.app_wrote):
            state.apply(DataFound(paths=paths, how="seen"))
        code = await in_thread(lambda: CodeHistory(state, checkpoints, current))
        if await in_thread(lambda: code.workspace.ignores_cut_short):
            warn(_(IGNORES_CUT_SHORT))
        yield code


async def _read_in_use(folder: RunFolder, settings: Settings, scratch: Checkpoints) -> Tree:
    """The files of a run that another process owns. Only that process may add to the run's own checkpoints."""
    state = await read_state(folder)
    containers = [event.container for event in state.events if isinstance(event, SandboxStarted)]
    if not containers:
        raise EngineError(_("The run's sandbox has not started yet."))
    async with visit(containers[-1], settings.sandbox()) as visitor:
        await scratch.take(visitor, folders=state.scanned_folders)
    return scratch.latest


async def dump_services(
    folder: RunFolder, settings: Settings, files: AsyncExitStack, listener: Emit | None = None
) -> list[DumpFile]:
    """The dumps last as long as `files`."""
    try:
        opened = _opened if is_attempt(folder) else revisit  # The copy of an attempt would have no data.
        async with opened(folder, settings, listener) as (__, context):
            await start_services(context.sandbox)
            return await dump_all(context.box, files)
    except RunInUse:
        raise RunInUse(
            _("Another Hutch process runs this run's databases. End it first, or export without their data.")
        ) from None


async def undo(folder: RunFolder, settings: Settings, step: int | None, *, data: bool = False) -> Undone:
    async with _opened(changeable_run(folder.path), settings) as (store, context):
        undone = await undo_open_run(store, context, step, data=data)
        await update_reports(store)
        return undone


async def apply(
    run: Path | str,
    folder: Path | str | None = None,
    *,
    branch: str | None = None,
    revert: bool = False,
    settings: Settings | None = None,
) -> Applied:
    """Merge what is new in a run into its --from project, or into `folder`. With `branch`, commit it there instead.

    With `revert`, take back the last apply to that folder. Bad input raises UsageError.
    """
    if revert and branch is not None:
        raise UsageError(_("--revert is for files. To take back what --branch committed, use git."))
    stored = find_run(run)
    state = await read_state(stored)
    result = Applied(project_folder(state, folder), branch)

    async def carry_out(work: Callable[[RunFolder, Applied], None]) -> Applied:
        try:
            await asyncio.to_thread(work, stored, result)  # A cancel can't stop a thread half-way.
        except OSError as error:
            path = error.filename or result.folder
            raise UsageError(_("Nothing was changed. {path}: {cause}.", path=path, cause=error.strerror)) from None
        return result

    if revert:
        return await carry_out(partial(revert_apply, state))
    async with read_code(stored, settings or Settings.load(), result.warnings.append) as code:
        return await carry_out(partial(apply_code, code))
