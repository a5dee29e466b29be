"""Puts the service together, and listens on loopback."""

import logging
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from agent.core.errors import UsageError
from agent.report.html import STYLESHEET
from agent.service.contents import Contents
from agent.service.controls import Controls
from agent.service.errors import NotFound, as_json
from agent.service.guard import Guard, add_headers
from agent.service.routes import MAX_BODY, with_openapi
from agent.service.runs import MAX_WORKING, Runs
from agent.session.handle import Host
from agent.settings import Settings
from agent.store.folder import enclosing_run
from sandbox import RESERVED_PORTS, OperationError, bind_loopback

PAGE = Path(__file__).with_name("page")
# A preview can set about 740 KB of cookies, which the browser sends to every port of localhost.
_MAX_HEADER = 1 << 20
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


@asynccontextmanager
async def serving(
    settings: Settings, folder: Path, port: int | None = None, max_working: int = MAX_WORKING
) -> AsyncIterator[str]:
    """Serve the runs in `folder`, and give the page's URL with its token. Port 0 is any free one."""
    if run := enclosing_run(folder):
        raise UsageError(f"{folder.absolute()} is inside the workspace of the run {run}. Start from another folder.")
    async with AsyncExitStack() as stack:
        try:
            listeners = [stack.enter_context(it) for it in bind_loopback(RESERVED_PORTS if port is None else [port])]
        except OperationError:
            ports = f"Ports {RESERVED_PORTS[0]} to {RESERVED_PORTS[-1]} are" if port is None else f"Port {port} is"
            raise UsageError(f"{ports} in use, or not allowed. Choose another with --port.") from None
        guard = Guard(listeners[0].getsockname()[1], secrets.token_urlsafe(32))
        runs = Runs(folder.absolute(), Host(settings, page_port=guard.port), max_working)
        stack.push_async_callback(runs.aclose)
        app = web.Application(middlewares=[as_json, guard.middleware(), _require_run(runs)], client_max_size=MAX_BODY)
        app.on_response_prepare.append(add_headers)
        app.add_routes(it.definition() for it in with_openapi([*Controls(runs).routes(), *Contents(runs).routes()]))
        app.add_routes([web.get(path, _page_file) for path in ("/", "/{name}")])
        # aiohttp's own log quotes a malformed header, which may hold the token.
        silent = logging.Logger(__name__, logging.CRITICAL)
        runner = web.AppRunner(
            app, access_log=None, logger=silent, shutdown_timeout=0.1, auto_decompress=False, max_field_size=_MAX_HEADER
        )
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        for listener in listeners:
            await web.SockSite(runner, listener).start()
        yield f"http://localhost:{guard.port}/#token={guard.token}"


def _require_run(runs: Runs) -> Middleware:
    """No call gets an id that does not name a run in the folder."""

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if "id" in request.match_info:
            runs.find(request.match_info["id"])
        return await handler(request)

    return check


async def _page_file(request: web.Request) -> web.Response:
    name = request.match_info.get("name", "index.html")
    files = {path.name: path for path in (STYLESHEET, *PAGE.glob("*")) if path.suffix in _TYPES}
    if not (path := files.get(name)):
        raise NotFound(f"The page has no file {name[:100]!r}.")
    return web.Response(body=path.read_bytes(), content_type=_TYPES[path.suffix], charset="utf-8")
