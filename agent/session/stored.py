"""Work on a run's files that needs no model: reading them, and undoing."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, aclosing, asynccontextmanager, closing
from pathlib import Path

from agent.core.errors import RunInUse, UsageError
from agent.core.events import Emit, Finished, Live, SandboxStarted
from agent.core.state import State
from agent.runtime.supervisor import SandboxSupervisor
from agent.runtime.tool_context import ToolContext
from agent.session.reports import replace_old_reports, write_reports
from agent.session.wrap_up import leave_served
from agent.settings import Settings
from agent.store.checkpoints import Checkpoints
from agent.store.code import CodeHistory
from agent.store.folder import RunFolder, find_run
from agent.store.journal import read_events
from agent.store.run_store import RunStore, Undone
from agent.store.tree import IGNORES_CUT_SHORT, Tree
from agent.store.undo import last_request
from agent.transfer.apply import Applied, apply_code, project_folder
from sandbox import EngineError, SandboxDied, visit


async def undo_open_run(store: RunStore, context: ToolContext, step: int | None = None) -> Undone:
    """Take back the last request's changes to the code, or put every file back as it was after `step`.

    An app that is being served stays served. Raises UsageError if there is nothing to undo, or the model is at work.
    """
    state = store.state
    if not state.finished:
        raise UsageError("The run is still working. Stop it, or wait for its end, and then undo.")
    # An undo that was cut short is finished here. The same call again asks for no more than that.
    if not ((done := await store.catch_up(context.box)) and step in (None, done.to_step)):
        if step is None:
            request = last_request(CodeHistory(state, store.checkpoints))
            reason = f"Request {request} was undone, and the files have not been checked since."
            store.emit(Finished(status="unchecked", reason=reason, undo_request=request))
        elif 0 <= step <= state.step:
            reason = f"Undone to step {step}, and not checked since."
            store.emit(Finished(status="unchecked", reason=reason, undo_to=step))
        else:
            raise UsageError(f"There is no step {step}: this run has steps 0 to {state.step}.")
        replace_old_reports(store)
        done = await store.catch_up(context.box)
    assert done
    if context.jobs.previews():
        await leave_served(store, context)
    write_reports(store, context.jobs.previews(), context.jobs.preview_warnings())
    return done


@asynccontextmanager
async def revisit(
    folder: RunFolder, settings: Settings, listener: Emit | None = None
) -> AsyncIterator[tuple[RunStore, ToolContext]]:
    """Lock a run and open a sandbox on it. What the user edited by hand is checkpointed first."""
    async with _opened(folder, settings, listener) as (store, context):
        last = store.checkpoints.last
        await store.catch_up(context.box)
        if store.checkpoints.last != last:
            replace_old_reports(store)
        yield store, context


@asynccontextmanager
async def _opened(
    folder: RunFolder, settings: Settings, listener: Emit | None = None
) -> AsyncIterator[tuple[RunStore, ToolContext]]:
    with RunStore.existing(folder, listener) as store:
        state = store.state
        finish_if_killed(store)
        options = settings.sandbox(state.started.spec.model_copy(update={"env": store.load_env()}))
        sandbox = SandboxSupervisor(folder.workspace, options, state, store.emit, previews=True)
        async with aclosing(sandbox):
            await sandbox.start()
            yield store, ToolContext(sandbox, settings.command_timeout)


def finish_if_killed(store: RunStore) -> None:
    if not store.state.finished:
        store.emit(Finished(time=store.state.events[-1].time, status="interrupted", reason="Its process was killed."))
        write_reports(store)


@asynccontextmanager
async def read_code(folder: RunFolder, settings: Settings, warn: Callable[[str], None]) -> AsyncIterator[CodeHistory]:
    """A run's files from its start until now, also if another process is working on it."""
    with ExitStack() as stack:
        current = None
        try:
            try:
                async with revisit(folder, settings, lambda it: warn(it.text) if isinstance(it, Live) else None):
                    pass
            except RunInUse:
                current = await _read_in_use(folder, settings, stack.enter_context(closing(Checkpoints(None, 0))))
        except (EngineError, SandboxDied) as error:
            warn(f"This is the last checkpoint, without later changes, as no sandbox could read them. {error}")
        if not (state := State(read_events(folder.journal))).checkpoints:
            raise UsageError(f"{folder.path} has no checkpoint yet.")
        checkpoints = stack.enter_context(closing(Checkpoints(folder.checkpoints, state.checkpoints[-1].id)))
        code = CodeHistory(state, checkpoints, current)
        if code.workspace.ignores_cut_short:
            warn(IGNORES_CUT_SHORT)
        yield code


async def _read_in_use(folder: RunFolder, settings: Settings, scratch: Checkpoints) -> Tree:
    """The files of a run that another process owns. Only that process may add to the run's own checkpoints."""
    state = State(read_events(folder.journal))
    containers = [event.container for event in state.events if isinstance(event, SandboxStarted)]
    if not containers:
        raise EngineError("The run's sandbox has not started yet.")
    async with visit(containers[-1], settings.sandbox()) as visitor:
        await scratch.take(visitor, folders=state.scanned_folders)
    return scratch.latest


async def undo(folder: RunFolder, settings: Settings, step: int | None) -> Undone:
    async with _opened(folder, settings) as (store, context):
        return await undo_open_run(store, context, step)


async def apply(
    run: Path | str, folder: Path | str | None = None, *, branch: str | None = None, settings: Settings | None = None
) -> Applied:
    """Merge what is new in a run into its --from project, or into `folder`. With `branch`, commit it there instead.

    Bad input raises UsageError.
    """
    stored = find_run(run)
    result = Applied(project_folder(State(read_events(stored.journal)), folder), branch)
    async with read_code(stored, settings or Settings.load(), result.warnings.append) as code:
        try:
            await asyncio.to_thread(apply_code, code, stored, result)  # A cancel can't stop a thread half-way.
        except OSError as error:
            raise UsageError(f"Nothing was applied. {error.filename or result.folder}: {error.strerror}.") from None
    return result
