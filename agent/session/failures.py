"""Maps the error that ended a run to its status, which says who is at fault."""

import errno
import sqlite3
import traceback
from pathlib import Path

from agent.core.errors import (
    AccessError,
    AgentError,
    ContextOverflow,
    LimitReached,
    ModelFailed,
    ProviderError,
    UsageError,
)
from agent.core.events import Finished
from agent.store.run_store import ListenerFailed
from sandbox import DiskLimitExceeded, EngineError, OperationError, RegistryError

_BAD_DISK = (errno.EIO, errno.EROFS, errno.EACCES)


def verdict_for(error: Exception, *, task_has_run: bool) -> Finished:
    if isinstance(error, ModelFailed | ContextOverflow | OperationError):
        return Finished(status="failed", reason=str(error))
    if isinstance(error, LimitReached | DiskLimitExceeded):
        return Finished(status="limit", reason=str(error))
    if isinstance(error, UsageError | AgentError | ProviderError | EngineError | RegistryError | ListenerFailed):
        return Finished(status="error", reason=str(error), fatal=isinstance(error, AccessError | UsageError))
    trace = "".join(traceback.format_exception(error))
    if isinstance(error, sqlite3.OperationalError) or getattr(error, "errno", None) in _BAD_DISK:
        reason = f"The run's folder can't be written: {error}. Fix that, then run `hutch resume RUN`."
        return Finished(status="error", reason=reason, traceback=trace)
    where = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{Path(where.filename).name}:{where.lineno}"
    reason = f"Hutch could not go on: {error!r:.300} at {place}. The traceback is in log.jsonl."
    # The task may be the cause, and a model must not be able to earn itself a retry.
    return Finished(status="failed" if task_has_run else "error", reason=reason, traceback=trace)
