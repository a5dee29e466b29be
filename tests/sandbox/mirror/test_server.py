import asyncio
import errno
import json
import socket
import subprocess
import sys
import threading

import pytest

from sandbox.mirror import CacheFailed, MirrorEvent, Registry, server
from tests.registry import ABBREVIATED


@pytest.mark.parametrize("path", ["/@s/pkg", "/@s%2fpkg", "/%40s%2Fpkg", "/@s%2fpkg/latest", "/@s/pkg/1.0.0-rc.1"])
async def test_metadata_leads_to_the_tarball_through_the_mirror(start, registry, path):
    tarball = registry.publish("@s/pkg", "1.0.0-rc.1")
    client = start()
    document = json.loads((await client.ask(path)).body)
    manifest = document["versions"]["1.0.0-rc.1"] if "versions" in document else document
    assert manifest["dist"]["tarball"] == client.address + "/@s/pkg/-/pkg-1.0.0-rc.1.tgz"
    assert (await client.ask("/@s/pkg/-/pkg-1.0.0-rc.1.tgz")).body == tarball


async def test_accept_selects_the_form_and_nothing_else_is_forwarded(start, registry):
    client = start()
    headers = {"Accept": f"{ABBREVIATED}; x=leak", "Authorization": "leak", "User-Agent": "leak", "Cookie": "leak=1"}
    assert "time" not in json.loads((await client.ask("/left?leak", headers=headers, data="leak")).body)
    assert "time" in json.loads((await client.ask("/left")).body)
    assert "leak" not in repr(registry.requests)


async def test_metadata_is_gzipped_only_for_clients_that_accept_it(start):
    client = start()
    packed, plain = await client.ask("/left"), await client.ask("/left", headers={"Accept-Encoding": "identity"})
    assert (packed.headers["Content-Encoding"], plain.headers.get("Content-Encoding")) == ("gzip", None)
    assert packed.body == plain.body


async def test_head_and_conditional_requests_get_no_body(start):
    client = start()
    head = await client.ask("/left", "HEAD")
    assert (head.status, head.body) == (200, b"")
    assert (await client.ask("/left", headers={"If-None-Match": head.headers["ETag"]})).status == 304


@pytest.mark.parametrize(
    ("method", "path", "kinds"),
    [
        ("PUT", "/left", ["write"]),
        ("DELETE", "/left/-rev/1", ["write"]),
        ("POST", "/-/v1/login", ["write"]),
        ("OPTIONS", "/left", ["refused"]),
        *(
            ("GET", path, ["refused"])
            for path in (
                *("/../x", "/left/..", "/left/%2e%2e", "/@s/..", "//left", "/left%3fq", "/left%0a", "/left%252f"),
                *("/a/b/c", "/-/all", "/left/-/other-1.0.0.tgz", "/left/-/left-x.tgz", "/" + "a" * 215),
            )
        ),
        ("POST", "/-/npm/v1/security/advisories/bulk", []),
        ("GET", "/-/npm/v1/attestations/left@1.0.0", []),
        ("GET", "/-/ping", []),
    ],
)
async def test_other_requests_never_reach_the_registry(start, registry, method, path, kinds):
    client = start()
    assert (await client.ask(path, method)).status in (404, 405)
    assert [event.kind for event in client.events] == kinds
    assert registry.requests == []


async def connect(mirror):
    ours, theirs = socket.socketpair()
    return asyncio.create_task(mirror.serve(theirs)), *await asyncio.open_connection(sock=ours)


async def test_one_socket_carries_many_requests_until_it_closes(start):
    serving, reader, writer = await connect(start().mirror)
    for _ in range(2):
        writer.write(b"HEAD /left HTTP/1.1\r\nHost: x\r\n\r\n")
        assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200")
    writer.close()
    await asyncio.wait_for(serving, 10)


async def test_malformed_http_is_refused_and_ends_the_connection(start):
    serving, reader, writer = await connect(start().mirror)
    writer.write(b"\x1b[2J nonsense\r\n\r\n")
    assert b" 400 " in await reader.read()
    await asyncio.wait_for(serving, 10)
    writer.close()


async def test_closing_the_mirror_ends_a_download_and_leaves_no_draft(start, registry, tmp_path):
    registry.fail("hang")
    mirror = start().mirror
    serving, _, writer = await connect(mirror)
    writer.write(b"GET /left HTTP/1.1\r\nHost: x\r\n\r\n")
    while not registry.requests:
        await asyncio.sleep(0.01)
    await mirror.aclose()
    await asyncio.wait_for(serving, 10)
    writer.close()
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_events_are_short_and_printable():
    assert MirrorEvent("refused", "GET", "\x1b" + "a" * 9000, "").path == "?" + "a" * 299


def test_a_registry_prints_without_its_credentials():
    printed = repr(Registry("https://me:secret@npm.test/x", "secret"))
    assert "secret" not in printed
    assert "https://npm.test/x" in printed


def test_the_settings_import_without_aiohttp():
    subprocess.run([sys.executable, "-c", "import sys, sandbox.mirror; sys.exit('aiohttp' in sys.modules)"], check=True)


async def test_a_download_outlives_a_client_that_gives_up(start, registry):
    arrived, finish = threading.Event(), threading.Event()
    registry.before_reply = lambda _: (arrived.set(), finish.wait(60))
    client, path = start(), "/left/-/left-1.0.0.tgz"
    serving, _, writer = await connect(client.mirror)
    writer.write(f"GET {path} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
    await asyncio.to_thread(arrived.wait, 60)
    writer.close()
    await serving
    finish.set()
    assert (await client.ask(path)).body == registry.routes[path].body
    assert len(registry.requests) == 1


async def test_a_request_is_slow_once_its_client_has_given_up_on_it_twice(start, registry):
    registry.before_reply = lambda _: finish.wait(60)
    client, finish, seen = start(), threading.Event(), []
    for path in ("/left", "/other", "/left"):
        serving, _, writer = await connect(client.mirror)
        writer.write(f"GET {path} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
        while not client.mirror._requests:
            await asyncio.sleep(0)
        writer.close()
        await serving
        await asyncio.gather(*client.mirror._requests, return_exceptions=True)
        seen.append(client.delays.slow)
    finish.set()
    assert seen == [None, None, "/left"]


async def test_clients_that_give_up_leave_only_so_much_work(start, registry, monkeypatch):
    monkeypatch.setattr(server, "MAX_ABANDONED", 2)
    registry.fail("hang")
    mirror = start().mirror
    for number in range(5):
        serving, _, writer = await connect(mirror)
        writer.write(f"GET /p{number} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
        while len(registry.requests) <= number:
            await asyncio.sleep(0.01)
        writer.close()
        await serving
    await asyncio.gather(*mirror._requests, return_exceptions=True)
    assert len(mirror._abandoned) == 2


def test_running_out_of_open_files_is_not_blamed_on_the_disk():
    said = str(CacheFailed(OSError(errno.EMFILE, "Too many open files")))
    assert "ulimit" in said and "space" not in said
