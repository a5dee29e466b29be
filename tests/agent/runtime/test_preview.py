"""What a browser gets from a mapped port, and what every other visitor gets."""

import asyncio
import gzip
import os
import socket
from contextlib import aclosing
from urllib.parse import urlsplit

import pytest
from aiohttp import ClientSession, web

from agent.runtime.preview import Previews
from agent.runtime.preview.inject import MAX_PROLOGUE, SCRIPT_TAG, decoded, page_headers, with_script
from agent.runtime.preview.ports import OWN_PORTS, PortLedger
from agent.runtime.preview.site import MOST_OTHER_COOKIES, Port, Site, Translation
from sandbox import RESERVED_PORTS, Service
from sandbox.egress.tls import Authority
from tests.agent.runtime.previewing import HostNetwork, free_port, previewed

PAGE = b"<!doctype html><title>App</title>"
WITH_SCRIPT = b"<!doctype html>" + SCRIPT_TAG + b"<title>App</title>"
FRAME = {"Sec-Fetch-Dest": "iframe"}
SCRIPT = "http://localhost:3000/__hutch__/preview.js"


async def app(request):
    match request.path:
        case "/socket":
            await (connection := web.WebSocketResponse()).prepare(request)
            async for message in connection:
                await connection.send_str(message.data.upper())
            return connection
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
    async with previewed(app, tls=tls) as url, ClientSession(url) as session:
        yield session


async def pieces(*parts):
    for part in parts:
        yield part


@pytest.mark.parametrize("path", ["/", "/zipped"])
async def test_a_frames_page_gets_the_script(client, path):
    assert await (await client.get(path, headers=FRAME)).read() == WITH_SCRIPT


@pytest.mark.parametrize("headers", [{}, {"Sec-Fetch-Dest": "empty"}])
async def test_a_program_or_a_fetch_gets_the_page_unchanged(client, headers):
    response = await client.get("/", headers=headers)
    assert (await response.read(), response.headers["X-Frame-Options"]) == (PAGE, "DENY")


async def test_a_frame_gets_the_script_after_other_requests_of_its_browser(client):
    await (await client.get("/", headers={"Sec-Fetch-Dest": "script"})).read()
    assert await (await client.get("/", headers=FRAME)).read() == WITH_SCRIPT


async def test_a_frames_upload_and_an_answer_that_is_no_page_pass_whole(client):
    data = PAGE * 20_000
    assert await (await client.post("/echo", data=data, headers=FRAME)).read() == data


async def test_a_websocket_passes(client):
    async with client.ws_connect("/socket", origin="http://localhost") as connection:
        await connection.send_str("update")
        assert await connection.receive_str() == "UPDATE"


async def test_an_https_app_still_speaks_https_and_sees_its_own_origin():
    number, tls = free_port(), Authority()._context("localhost")
    async with previewed(app, number, tls=tls) as url, ClientSession() as session:
        assert await (await session.get(f"https://localhost:{number}", ssl=False)).read() == PAGE
        answer = await session.post(f"{url}/echo", headers=FRAME | {"Origin": url})
    assert answer.headers["Seen"] == f"https://localhost:{number}"


async def test_a_page_that_is_streamed_arrives_before_its_end():
    arrived = asyncio.Event()

    async def slow(request):
        await (response := web.StreamResponse(headers={"Content-Type": "text/html"})).prepare(request)
        await response.write(PAGE)
        await arrived.wait()
        await response.write(b"end")
        return response

    async with previewed(slow) as url, ClientSession() as session:
        body = (await session.get(url, headers=FRAME)).content
        assert await body.readexactly(len(WITH_SCRIPT)) == WITH_SCRIPT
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
async def test_the_script_follows_the_doctype_however_the_page_is_split(before, after):
    body = pieces(*(bytes([byte]) for byte in before + after))
    assert b"".join([part async for part in with_script(body)]) == before + SCRIPT_TAG + after


async def test_a_compressed_page_is_never_held_whole():
    body = with_script(decoded(pieces(gzip.compress(b" " * (20 << 20), 1)), [(b"content-encoding", b"gzip")]))
    sizes = [len(part) async for part in body]
    assert sum(sizes) == (20 << 20) + len(SCRIPT_TAG) and max(sizes) <= 2 * MAX_PROLOGUE


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("default-src 'none'", f"default-src {SCRIPT}"),
        ("default-src 'self'; script-src 'unsafe-inline'", f"default-src 'self'; script-src 'unsafe-inline' {SCRIPT}"),
        ("img-src 'self', frame-ancestors 'none'", "img-src 'self',frame-ancestors http://localhost:7420"),
    ],
)
def test_an_apps_policy_gains_only_the_script_and_the_page(policy, expected):
    headers = page_headers(
        [(b"content-security-policy", policy.encode())], b"localhost:3000", ["http://localhost:7420"]
    )
    assert dict(headers)[b"content-security-policy"].decode() == expected


async def test_no_preview_gets_a_port_that_is_kept_for_the_service():
    async with aclosing(HostNetwork()) as network:
        mapped = {urlsplit(await network.expose(port)).port for port in RESERVED_PORTS}
    assert not (mapped | set(OWN_PORTS)) & set(RESERVED_PORTS)


async def test_the_apps_own_number_serves_programs_and_sends_a_browser_to_the_runs_port():
    number = free_port()
    async with previewed(app, number) as url, ClientSession(f"http://localhost:{number}") as session:
        moved = await session.get("/a?b", headers={"Sec-Fetch-Dest": "document"}, allow_redirects=False)
        assert await (await session.get("/")).read() == PAGE
    assert (moved.status, moved.headers["Location"]) == (307, f"{url}/a?b")


@pytest.mark.parametrize(("greeting", "sent"), [(b"hello\n", b""), (b"", b"GET key\r\n"), (b"", b"\0\1")])
async def test_another_protocol_passes_whoever_speaks_first(tmp_path, greeting, sent):
    async def echo(reader, writer):
        writer.write(greeting)
        writer.write(await reader.read(100))
        writer.close()

    async with await asyncio.start_server(echo, "127.0.0.1", 0) as server, aclosing(HostNetwork()) as network:
        network.really_at[number := free_port()] = server.sockets[0].getsockname()[1]
        await Previews(network, PortLedger(tmp_path, str(tmp_path))).map(Service(number, None, False))
        reader, writer = await asyncio.open_connection("127.0.0.1", number)
        writer.write(sent)
        assert await reader.readexactly(len(greeting + sent)) == greeting + sent
        writer.close()


def translated(**headers):
    ports = {5173: Port(5173, 21000, has_number=True), 8000: Port(8000, 21255, has_number=True)}
    fields = [(name.encode(), value.encode()) for name, value in ({"host": "localhost:21000"} | headers).items()]
    return Translation(Site("0123456789", [], ports), ports[5173], fields)


@pytest.mark.parametrize(
    ("host", "origin", "seen"),
    [
        ("localhost:21000", "http://localhost:21000", "http://localhost:5173"),
        ("localhost:9999", "http://localhost:9999", "http://localhost:5173"),  # Through a tunnel.
        ("localhost:21000", "http://localhost:21255", "http://localhost:8000"),
        ("localhost:21000", "http://localhost:21001", "http://localhost:21001"),
        ("localhost:21000", "http://localhost:21000.example.com", "http://localhost:21000.example.com"),
        ("localhost:21000", "null", "null"),
    ],
)
def test_only_the_runs_own_origins_become_the_apps(host, origin, seen):
    headers = dict(translated(host=host, origin=origin).request(whole=False))
    assert (headers[b"host"], headers[b"origin"]) == (b"localhost:5173", seen.encode())


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (b"http://localhost:5173/a", b"http://localhost:21000/a"),
        (b"http://127.0.0.1:8000?a", b"http://localhost:21255?a"),
        (b"http://localhost:3000/", b"http://localhost:3000/"),
        (b"/a", b"/a"),
    ],
)
def test_a_redirect_stays_in_the_run(sent, expected):
    assert dict(translated().response([(b"location", sent)]))[b"location"] == expected


def test_the_oldest_cookies_of_other_runs_go_before_they_lock_the_user_out_of_localhost():
    big = "x" * (MOST_OTHER_COOKIES // 2)
    names = ["mine.hutch-0123456789", "users", "old.hutch-aaaaaaaaaa", "new.hutch-bbbbbbbbbb"]
    translation = translated(cookie="; ".join(f"{name}={big}" for name in names))
    assert dict(translation.request(whole=False))[b"cookie"] == f"mine={big}".encode()
    expired = [value for name, value in translation.response([]) if name == b"set-cookie"]
    assert expired == [b"old.hutch-aaaaaaaaaa=; Path=/; Max-Age=0"]


def ports_of(ledger, *services):
    """Binds them all at once, and lets them go."""
    bound = [ledger.bind(number, is_page) for number, is_page in services]
    found = [(sockets[0].getsockname()[1], is_usual) for sockets, is_usual in bound]
    for sockets, _ in bound:
        for each in sockets:
            each.close()
    return found


def test_a_run_keeps_its_ports_in_any_order_and_when_its_page_moves(tmp_path):
    page, api = ports_of(PortLedger(tmp_path, str(tmp_path)), (5173, True), (8000, False))
    assert ports_of(PortLedger(tmp_path, str(tmp_path)), (8000, False), (5173, True)) == [api, page]
    assert ports_of(PortLedger(tmp_path, str(tmp_path)), (4173, True)) == [page]
    assert ports_of(PortLedger(tmp_path, str(tmp_path)), (4173, False)) == [page]  # Its page fails for now.


def test_two_runs_whose_hashes_meet_get_different_ports(tmp_path):
    first, second = PortLedger(tmp_path, str(tmp_path)), PortLedger(tmp_path, "")
    second.run = f"{int(first.run, 16) + len(OWN_PORTS):x}"
    ports = [ports_of(ledger, (5173, True)) for ledger in (first, second, first, second)]
    assert ports[0] != ports[1] and ports[:2] == ports[2:]


def test_a_run_whose_port_is_taken_says_so_and_gets_it_back(tmp_path):
    ledger = PortLedger(tmp_path, str(tmp_path))
    [(usual, _)] = ports_of(ledger, (5173, True))
    with socket.create_server(("127.0.0.1", usual)):
        [(spare, is_usual)] = ports_of(ledger, (5173, True))
        assert spare != usual and not is_usual and ports_of(ledger, (5173, True)) == [(spare, False)]
    assert ports_of(ledger, (5173, True)) == [(usual, True)]


def test_when_every_port_has_been_a_runs_the_one_unused_for_longest_is_given_again(tmp_path, monkeypatch):
    monkeypatch.setattr("agent.runtime.preview.ports.OWN_PORTS", range(19000, 19003))
    first, second, third = (ports_of(PortLedger(tmp_path, name), (5173, True)) for name in "abc")
    os.utime(tmp_path / str(second[0][0]), (0, 0))
    assert ports_of(PortLedger(tmp_path, "d"), (5173, True)) == second not in (first, third)


def test_a_run_keeps_its_port_when_the_ledger_cannot_be_written(tmp_path):
    (file := tmp_path / "file").touch()
    assert ports_of(PortLedger(file, str(file)), (5173, True)) == ports_of(PortLedger(file, str(file)), (5173, True))
