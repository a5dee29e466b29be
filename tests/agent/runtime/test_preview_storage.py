"""Two runs use one port in turn, in one real browser, in a tab and in a frame."""

import asyncio
import json
from contextlib import AsyncExitStack
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from agent.runtime.preview.ports import PortLedger
from tests.agent.runtime.previewing import free_port, served
from tests.browser import visit

FOREVER = {"Cache-Control": "max-age=31536000, immutable"}
CACHE_FIRST = """addEventListener('install', (event) => {
  event.waitUntil(caches.open('app').then((cache) => cache.addAll(['/', '/app.js'])))
})
addEventListener('activate', (event) => event.waitUntil(clients.claim()))
addEventListener('fetch', (event) => {
  if (event.request.url.endsWith('/mocked')) event.respondWith(new Response('by the worker'))
  else event.respondWith(caches.match(event.request).then((cached) => cached ?? fetch(event.request)))
})"""


def apps(version, page_port, api_port):
    """A page that caches all that it can, and an API that has a login and accepts only that page's origin."""
    origin = f"http://localhost:{page_port}"

    async def page(request):
        text, kind = {
            "/app.js": (f"window.version = {version!r}", "text/javascript"),
            "/worker.js": (CACHE_FIRST, "text/javascript"),
            "/self": (f"{version} {request.headers.get('Origin') == origin == f'http://{request.host}'}", "text/plain"),
        }.get(request.path, ("<!doctype html><script src=/app.js></script>", "text/html"))
        return web.Response(text=text, content_type=kind, headers=FOREVER)

    async def api(request):
        if request.headers.get("Origin") != origin:
            return web.Response(status=403)
        if request.path == "/socket":
            await (socket := web.WebSocketResponse()).prepare(request)
            await socket.send_str(request.cookies.get("session", ""))
            await socket.close()
            return socket
        allowed = {"Access-Control-Allow-Origin": origin, "Access-Control-Allow-Credentials": "true"}
        response = web.json_response({"version": version, **request.cookies}, headers=allowed | FOREVER)
        if request.method == "POST":
            response.set_cookie("session", await request.text(), httponly=True, samesite="Strict")
        return response

    return {page_port: page, api_port: api}


@pytest.fixture(scope="module")
async def seen(tmp_path_factory):
    """What preview_storage.mjs found at each step. It asks for each run through `/serve`."""
    folder, ports = tmp_path_factory.mktemp("ports"), (free_port(), free_port())
    async with AsyncExitStack() as running:

        async def control(request):
            if request.path != "/serve":
                return web.Response(text="<!doctype html><iframe></iframe>", content_type="text/html")
            if "beside" not in request.query:
                await running.aclose()
            version = request.query["version"]
            ledger = PortLedger(folder, f"{folder} {version[0]}")
            urls = await running.enter_async_context(served(apps(version, *ports), ledger, request.url.port))
            return web.Response(text=urls[0])

        (app := web.Application()).router.add_get("/{path:.*}", control)
        async with TestServer(app) as server:
            steps = Path(__file__).with_name("preview_storage.mjs").read_text(encoding="utf-8")
            given = f"Object.assign(globalThis, {{ page, page_port: {ports[0]}, api_port: {ports[1]} }})"
            return json.loads(await asyncio.to_thread(visit, f"http://localhost:{server.port}", f"{given}\n{steps}"))


def holding(name, version):
    return {
        "script": version,
        "local": name,
        "databases": [name],
        "cookie": f"theme={name}",
        "api": {"version": version, "theme": name, "session": name},
        "socket": name,
        "self": f"{version} True",
        "worker": "by the worker",
    }


def test_a_run_finds_nothing_of_the_run_before_it(seen):
    nothing = {"local": None, "databases": [], "cookie": "", "api": {"version": "b1"}, "socket": "", "worker": None}
    assert seen["second"] == holding("b", "b1") | nothing


def test_a_run_that_is_served_again_has_its_storage_and_its_present_files(seen):
    assert seen["again"] == holding("a", "a2")


def test_a_frame_has_the_storage_of_a_tab(seen):
    assert seen["framed"] == holding("a", "a2")


def test_the_apps_own_port_number_leads_to_the_same_storage(seen):
    assert seen["byNumber"] == holding("a", "a2")


def test_a_run_reaches_its_own_api_while_another_run_has_that_port(seen):
    assert seen["beside"] == holding("b", "b2")
