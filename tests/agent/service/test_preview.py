"""What a frame gets from a mapped port, and what every other visitor gets."""

import asyncio
import gzip
from contextlib import aclosing
from urllib.parse import urlsplit

import pytest
from aiohttp import ClientSession, web

from agent.service.preview import MAX_PROLOGUE, PICKER_TAG, framed_headers, with_picker
from sandbox import RESERVED_PORTS
from sandbox.egress.tls import Authority
from tests.agent.service.framing import HostNetwork, previewed

PAGE = b"<!doctype html><title>App</title>"
WITH_PICKER = b"<!doctype html>" + PICKER_TAG + b"<title>App</title>"
FRAME = {"Sec-Fetch-Dest": "iframe"}
PICKER = "http://localhost:3000/__hutch__/picker.js"


async def app(request):
    match request.path:
        case "/socket":
            await (socket := web.WebSocketResponse()).prepare(request)
            async for message in socket:
                await socket.send_str(message.data.upper())
            return socket
        case "/echo":
            return web.Response(body=await request.content.read(), headers={"Seen": request.headers.get("Origin", "")})
        case "/zipped":
            return web.Response(
                body=gzip.compress(PAGE), content_type="text/html", headers={"Content-Encoding": "gzip"}
            )
    return web.Response(body=PAGE, content_type="text/html", headers={"X-Frame-Options": "DENY"})


@pytest.fixture(params=["http", "https"])
async def client(request):
    tls = Authority()._context("localhost") if request.param == "https" else None
    async with previewed(app, 7420, tls) as url, ClientSession(url.replace("https:", "http:")) as session:
        yield session


async def pieces(*parts):
    for part in parts:
        yield part


@pytest.mark.parametrize("path", ["/", "/zipped"])
async def test_a_frames_page_gets_the_picker(client, path):
    assert await (await client.get(path, headers=FRAME)).read() == WITH_PICKER


@pytest.mark.parametrize("headers", [{}, {"Sec-Fetch-Dest": "document"}, {"Sec-Fetch-Dest": "empty"}])
async def test_any_other_visitor_gets_the_page_unchanged(client, headers):
    response = await client.get("/", headers=headers)
    assert (await response.read(), response.headers["X-Frame-Options"]) == (PAGE, "DENY")


async def test_a_frame_gets_the_picker_after_other_requests_of_its_browser(client):
    await (await client.get("/", headers={"Sec-Fetch-Dest": "script"})).read()
    assert await (await client.get("/", headers=FRAME)).read() == WITH_PICKER


async def test_a_frames_upload_and_an_answer_that_is_no_page_pass_whole(client):
    data = PAGE * 20_000
    assert await (await client.post("/echo", data=data, headers=FRAME)).read() == data


async def test_a_websocket_passes(client):
    async with client.ws_connect("/socket") as socket:
        await socket.send_str("update")
        assert await socket.receive_str() == "UPDATE"


async def test_an_https_app_still_speaks_https_and_sees_its_own_origin_from_a_frame():
    async with previewed(app, 7420, Authority()._context("localhost")) as url, ClientSession() as session:
        assert await (await session.get(url, ssl=False)).read() == PAGE
        plain = url.replace("https:", "http:")
        assert (await session.post(f"{plain}/echo", headers=FRAME | {"Origin": plain})).headers["Seen"] == url


async def test_a_page_that_is_streamed_arrives_before_its_end():
    arrived = asyncio.Event()

    async def slow(request):
        await (response := web.StreamResponse(headers={"Content-Type": "text/html"})).prepare(request)
        await response.write(PAGE)
        await arrived.wait()
        await response.write(b"end")
        return response

    async with previewed(slow, 7420) as url, ClientSession() as session:
        body = (await session.get(url, headers=FRAME)).content
        assert await body.readexactly(len(WITH_PICKER)) == WITH_PICKER
        arrived.set()
        assert await body.read() == b"end"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"\xef\xbb\xbf\n<!-- <head> --><!DOCTYPE html>", b"<html>"),
        (b'<?xml version="1.0"?><!doctype html>', b""),
        (b"", b"<h1>No doctype</h1>"),
        (b"", b""),
    ],
)
async def test_the_picker_follows_the_doctype_however_the_page_is_split(before, after):
    body = pieces(*(bytes([byte]) for byte in before + after))
    assert b"".join([part async for part in with_picker(body, [])]) == before + PICKER_TAG + after


async def test_a_compressed_page_is_never_held_whole():
    body = with_picker(pieces(gzip.compress(b" " * (20 << 20), 1)), [(b"content-encoding", b"gzip")])
    sizes = [len(part) async for part in body]
    assert sum(sizes) == (20 << 20) + len(PICKER_TAG) and max(sizes) <= 2 * MAX_PROLOGUE


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("default-src 'none'", f"default-src {PICKER}"),
        ("default-src 'self'; script-src 'unsafe-inline'", f"default-src 'self'; script-src 'unsafe-inline' {PICKER}"),
        ("img-src 'self', frame-ancestors 'none'", "img-src 'self',frame-ancestors http://localhost:7420"),
    ],
)
def test_an_apps_policy_gains_only_the_picker_and_the_page(policy, expected):
    headers = framed_headers(
        [(b"content-security-policy", policy.encode())], b"localhost:3000", ["http://localhost:7420"]
    )
    assert dict(headers)[b"content-security-policy"].decode() == expected


async def test_no_preview_gets_a_port_that_is_kept_for_the_service():
    async with aclosing(HostNetwork(None)) as network:
        mapped = {urlsplit(await network.expose(port)).port for port in RESERVED_PORTS}
    assert not mapped & set(RESERVED_PORTS)
