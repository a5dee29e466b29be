"""Turns every failure of a call into JSON that names its cause."""

import logging
import sqlite3

from aiohttp import web
from aiohttp.typedefs import Handler

from agent.core.errors import HutchError, RunInUse, ToolError, UsageError
from agent.core.wording import _
from agent.service.schema import ErrorAnswer, Problem
from sandbox import SandboxError, SettingError


class Unauthorized(HutchError):
    """The token is missing or wrong."""


class Forbidden(HutchError):
    """The call names another host, or comes from another origin."""


class NotFound(UsageError):
    """There is no such run, file or part."""


class Conflict(UsageError):
    """The run's state does not allow the call."""


class TooLarge(UsageError):
    """The body is over the limit."""


# The first match counts.
_KINDS: list[tuple[tuple[type[Exception], ...], int, str]] = [
    ((Unauthorized,), 401, "unauthorized"),
    ((Forbidden,), 403, "forbidden"),
    ((NotFound, web.HTTPNotFound), 404, "not_found"),
    ((web.HTTPMethodNotAllowed,), 405, "method_not_allowed"),
    ((RunInUse,), 409, "in_use"),
    ((Conflict, ToolError), 409, "conflict"),
    ((TooLarge,), 413, "too_large"),
    ((UsageError, SettingError, web.HTTPClientError), 400, "bad_request"),
    ((SandboxError, OSError, sqlite3.DatabaseError), 503, "unavailable"),
    ((Exception,), 500, "internal"),
]
ERROR_CODES = {code: status for __, status, code in _KINDS}


@web.middleware
async def as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Exception as error:
        status, code = next((status, code) for kinds, status, code in _KINDS if isinstance(error, kinds))
        message = str(error)
        if isinstance(error, web.HTTPException):
            message = f"{error.reason}: {request.method} {request.path[:200]}"
        elif status == 500:
            logging.getLogger(__name__).exception("A call to the service failed.")
            message = _(
                "Hutch failed with {error}. The traceback is in the service's terminal.", error=repr(error)[:300]
            )
        if request.writer.output_size and request.transport:
            request.transport.abort()  # Part of the body is sent. Only a cut tells the client that it is not whole.
        return web.json_response(ErrorAnswer(error=Problem(code=code, message=message)).model_dump(), status=status)
