"""Puts the service together, and listens on loopback."""

import asyncio
import gc
import logging
import secrets
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from agent.core.errors import UsageError
from agent.core.language import choose_language, translations
from agent.core.wording import _, current_language, using_language
from agent.report.html import STYLESHEET
from agent.service.connection import ModelConnection
from agent.service.contents import Contents
from agent.service.controls import Controls
from agent.service.databases import Databases
from agent.service.errors import NotFound, as_json
from agent.service.guard import Guard, add_headers
from agent.service.routes import MAX_BODY, with_openapi
from agent.service.runs import MAX_WORKING, Runs
from agent.service.ticket import Ticket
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
    settings: Settings, folder: Path, port: int | None = None, max_working: int = MAX_WORKING, ticket: str | None = None
) -> AsyncIterator[str]:
    """Serve the runs in `folder`, and give the page's URL with its token. Port 0 is any free one.

    `/open?ticket=TICKET` leads to that URL, once.
    """
    if run := enclosing_run(folder):
        raise UsageError(
            _(
                "{value} is inside the workspace of the run {run}. Start from another folder.",
                value=folder.absolute(),
                run=run,
            )
        )
    async with AsyncExitStack() as stack:
        _shorten_pauses(stack)
        try:
            listeners = [stack.enter_context(it) for it in bind_loopback(RESERVED_PORTS if port is None else [port])]
        except OperationError:
            ports = f"{RESERVED_PORTS[0]}-{RESERVED_PORTS[-1]}" if port is None else port
            raise UsageError(
                _("Port {port} is in use, or not allowed. Choose another with --port.", port=ports)
            ) from None
        guard = Guard(listeners[0].getsockname()[1], secrets.token_urlsafe(32))
        model = ModelConnection(settings)
        host = Host(settings, load_settings=model.settings, page_port=guard.port)
        runs = Runs(folder.absolute(), host, model, max_working)
        stack.push_async_callback(runs.aclose)
        middlewares = [_in_language(settings), as_json, guard.middleware(), _require_run(runs)]
        app = web.Application(middlewares=middlewares, client_max_size=MAX_BODY)
        app.on_response_prepare.append(add_headers)
        parts = (Controls(runs), Contents(runs), Databases(runs), runs.model, runs.drafts)
        app.add_routes(it.definition() for it in with_openapi([route for part in parts for route in part.routes()]))
        app.router.add_get("/open", Ticket(ticket, guard.token).redeem, allow_head=False)
        app.router.add_get("/words.json", partial(_words, settings))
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
        yield f"http://localhost:{guard.port}/#token={guard.token}"  # A browser sends no server what follows the #.


def _shorten_pauses(stack: AsyncExitStack) -> None:
    """Long work is done in threads, but they share the interpreter with the requests.

    After each system call, a request waits for a thread's turn to end, which takes 5 ms by default. And a full
    collection stops all of them for 0.1 s, so it is made rarer.
    """
    young, middle, old = gc.get_threshold()
    stack.callback(gc.set_threshold, young, middle, old)
    stack.callback(sys.setswitchinterval, sys.getswitchinterval())
    gc.set_threshold(young, middle, 10 * old)
    sys.setswitchinterval(0.0002)


def _in_language(settings: Settings) -> Middleware:
    """A WebSocket has the browser's header, not the page's. What it tells of a run is in the run's own language."""

    @web.middleware
    async def speak(request: web.Request, handler: Handler) -> web.StreamResponse:
        with using_language(choose_language(settings.language, request.headers.get("Accept-Language"))):
            return await handler(request)

    return speak


async def _words(settings: Settings, _request: web.Request) -> web.Response:
    language = current_language()
    sentences = await asyncio.to_thread(lambda: translations(language).sentences)
    return web.json_response({"language": language, "fixed": settings.language is not None, "sentences": sentences})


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
        raise NotFound(_("The page has no file {name!r}.", name=name[:100]))
    return web.Response(body=path.read_bytes(), content_type=_TYPES[path.suffix], charset="utf-8")
