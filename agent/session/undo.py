"""Takes back a request, or goes back to a step, in a run that this process has open."""

from agent.core.errors import UsageError
from agent.core.events import Finished
from agent.runtime.tool_context import ToolContext
from agent.session.reports import replace_old_reports, write_reports
from agent.session.wrap_up import leave_served
from agent.store.code import CodeHistory
from agent.store.run_store import RunStore, Undone
from agent.store.undo import last_request


async def undo(store: RunStore, context: ToolContext, step: int | None = None) -> Undone:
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
