"""Work on a stored run that needs no model."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, closing

from agent.errors import RunInUse, UsageError
from agent.events import Checkpointed, Emit, Finished, Live
from agent.report import write_reports
from agent.runtime.supervisor import SandboxSupervisor
from agent.runtime.tool_context import ToolContext
from agent.settings import Settings
from agent.state import State
from agent.store.checkpoints import Checkpoints, restore
from agent.store.folder import RunFolder
from agent.store.journal import read_events
from agent.store.run_store import RunStore
from agent.store.tree import Tree
from sandbox import EngineError


@asynccontextmanager
async def revisit(
    folder: RunFolder, settings: Settings, listener: Emit | None = None
) -> AsyncIterator[tuple[RunStore, ToolContext]]:
    """Lock a run and open a sandbox on it. What the user edited by hand is checkpointed first."""
    with RunStore.existing(folder, listener) as store:
        state = store.state
        if not state.finished:  # Its process was killed.
            store.emit(Finished(time=state.events[-1].time, status="interrupted", reason="Its process was killed."))
            write_reports(store)
        options = settings.sandbox(state.started.spec.model_copy(update={"env": store.load_env()}))
        sandbox = SandboxSupervisor(folder.workspace, options, state, store.emit, previews=True)
        async with aclosing(sandbox):
            await sandbox.start()
            await store.catch_up(sandbox.box)
            yield store, ToolContext(sandbox, settings.command_timeout)


@asynccontextmanager
async def first_and_last(
    folder: RunFolder, settings: Settings, warn: Callable[[str], None]
) -> AsyncIterator[tuple[Tree, Tree]]:
    """The project as the run got it, and as it is now."""
    try:
        async with revisit(folder, settings, lambda event: warn(event.text) if isinstance(event, Live) else None):
            pass
    except (RunInUse, EngineError) as error:
        cause = "the run is in use" if isinstance(error, RunInUse) else "no sandbox could be started"
        warn(f"This is the last checkpoint, without later changes by hand: {cause}.")
    if not (taken := State(read_events(folder.journal)).checkpoints):
        raise UsageError(f"{folder.path} has no checkpoint yet.")
    with closing(Checkpoints(folder.checkpoints, taken[-1].id)) as checkpoints:
        yield checkpoints.tree(1), checkpoints.latest


async def undo(store: RunStore, context: ToolContext, step: int | None) -> int:
    """Put the files back as they were after a step. Returns the step that holds what they were until now."""
    state, checkpoints = store.state, store.checkpoints
    before = state.step
    step = step_before_last_change(state.checkpoints) if step is None else step
    if not 0 <= step <= state.step:
        raise UsageError(f"There is no step {step}: this run has steps 0 to {state.step}.")
    target = [checkpoint for checkpoint in state.checkpoints if checkpoint.step <= step][-1]
    store.emit(Finished(status="unchecked", reason=f"Undone to step {step}, and not checked since."))
    await restore(context.box, checkpoints.latest, checkpoints.tree(target.id))
    await store.checkpoint(context.box, "undo", undone_to=step)
    write_reports(store)
    return before


def step_before_last_change(checkpoints: Sequence[Checkpointed]) -> int:
    """Earlier undos are skipped, so that each undo goes further back. So are the files that the checks built."""
    upto = float("inf")
    for checkpoint in reversed(checkpoints):
        if checkpoint.step <= upto:
            if checkpoint.undone_to is not None:
                upto = checkpoint.undone_to
            elif checkpoint.cause not in ("start", "checks"):
                return checkpoint.step - 1
    raise UsageError("There is no earlier change to undo. `hutch show` lists the steps, and --to N goes to any.")
