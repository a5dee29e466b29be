"""Who may call the service, and what bad input gets."""

import io
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import pytest
from yarl import URL

from agent.core.errors import RunInUse, UsageError
from agent.service.errors import Forbidden
from agent.service.guard import Guard
from agent.service.routes import MAX_BODY
from agent.service.server import serving
from agent.service.ticket import socket_owners
from agent.settings import Settings
from tests.agent.driving import spawn, until
from tests.agent.service.calling import service, stored


@pytest.fixture
async def api():
    stored("one")
    async with service() as client:
        yield client


@pytest.mark.parametrize(
    ("host", "origin"),
    [
        (None, None),
        ("example.test:7420", None),
        ("localhost", None),
        ("localhost:5173", None),
        ("localhost:7420", "null"),
        ("localhost:7420", ""),
        ("localhost:7420", "http://localhost:5173"),
        ("localhost:7420", "http://localhost:74200"),
        ("localhost:7420", "https://localhost:7420"),
    ],
)
def test_another_host_or_origin_is_refused(host, origin):
    with pytest.raises(Forbidden):
        Guard(7420, "token").require_local(host, origin)


async def test_every_call_needs_the_token(api):
    calls = (await api.get("openapi.json"))["paths"]
    for method, template in ((method, path) for path in calls for method in calls[path]):
        path = re.sub(r"\{\w+\}", "one", template.removeprefix("/api/"))
        for token in ("", api.token[:-1], "口令"):
            headers = {"Authorization": f"Bearer {token}", "Cookie": f"token={api.token}"}
            answer = await api.call(method, f"{path}?token={api.token}", 401, headers=headers)
            assert answer["error"]["code"] == "unauthorized"


async def test_a_websocket_needs_the_token_and_the_pages_origin(api):
    address = f"{api.origin}/api/runs/one/events?until=idle"
    for token, origin, status in (("wrong", api.origin, 401), (api.token, "http://localhost:1", 403)):
        with pytest.raises(aiohttp.WSServerHandshakeError) as refusal:
            await api.session.ws_connect(address, protocols=["hutch", token], origin=origin)
        assert refusal.value.status == status
    async with api.session.ws_connect(address, protocols=["hutch", api.token], origin=api.origin) as socket:
        lines = "".join([message.data async for message in socket])
    assert lines.encode() == await api.get("runs/one/events?until=idle")


async def test_the_token_does_not_excuse_another_host_or_origin(api):
    assert await api.get("runs", headers={"Origin": api.origin})
    for headers in ({"Origin": "http://localhost:1"}, {"Origin": "null"}, {"Host": "example.test"}):
        assert (await api.get("runs", 403, headers=headers))["error"]["code"] == "forbidden"


@pytest.mark.parametrize("path", ["/", "/main.js", "/parts.css", "/missing", "/api/runs", "/api/runs/one/parts/checks"])
async def test_every_answer_is_kept_from_other_pages(api, path):
    async with api.session.get(api.origin + path, headers={"Authorization": f"Bearer {api.token}"}) as response:
        headers, policy = response.headers, response.headers["Content-Security-Policy"]
        assert response.status == (404 if path == "/missing" else 200)
    assert "frame-ancestors 'none'" in policy and "default-src 'none'" in policy and "unsafe" not in policy
    assert ("sandbox" in policy) == path.startswith("/api")
    assert (headers["X-Content-Type-Options"], headers["Referrer-Policy"]) == ("nosniff", "no-referrer")
    assert [name for name in headers if name.lower().startswith(("access-control", "set-cookie"))] == []


async def test_ids_and_paths_stay_inside_the_runs_folder(api):
    stored("../outside")
    Path("runs/link").symlink_to("../outside")
    paths = ["..%2Foutside", "link", ".queue", "%00", "x" * 300, "one/pictures/..%2Fevents.jsonl"]
    paths = [f"/api/runs/{path}" for path in (*paths, "one/pictures/events.jsonl", "one/files/..%2Fevents.jsonl")]
    for path in (*paths, "/..%2Fserver.py"):
        url, headers = URL(api.origin + path, encoded=True), {"Authorization": f"Bearer {api.token}"}
        async with api.session.get(url, headers=headers) as response:
            assert (await response.json())["error"]["code"] == "not_found", path
    assert [run["id"] for run in (await api.get("runs"))["runs"]] == ["one"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{", "Bad body"),
        (b"[]", "Bad body"),
        (b'{"prompt": " "}', "Bad prompt"),
        (b'{"prompt": "\\ud800"}', "Bad body"),
        pytest.param(b'{"prompt": "%b"}' % ("字" * 70_000).encode(), "200,000 bytes", id="long"),
        (b'{"prompt": "x", "max_step": 1}', "Bad max_step"),
        (b'{"prompt": "x", "max_steps": 0}', "Bad max-steps"),
        (b'{"prompt": "x", "from": "missing"}', "missing"),
        (b'{"prompt": "x", "from": "~nobody-at-all/x"}', "nobody-at-all"),
        (b'{"prompt": "x", "attachments": [{"name": "a", "data": "?"}]}', "Bad attachments.0.data"),
        (b'{"attachments": [%b]}' % b",".join([b'{"name": "a", "data": ""}'] * 11), "can have at most 10 files"),
        (b'{"prompt": "x"}', "No model is configured"),
    ],
)
async def test_a_bad_run_is_refused_with_its_cause_and_leaves_nothing(api, body, cause):
    assert cause in (await api.call("POST", "runs", 400, data=body))["error"]["message"]
    assert (await api.get("runs"))["total"] == 1


async def test_a_message_that_no_model_can_take_is_refused_and_leaves_nothing(api):
    before = await api.get("runs/one")
    assert "No model" in (await api.post("runs/one/messages", 400, text="More."))["error"]["message"]
    assert await api.get("runs/one") == before


async def test_a_large_body_is_refused_whether_or_not_it_names_its_size(api):
    async def pieces():
        for _ in range(MAX_BODY // (1 << 20) + 1):
            yield bytes(1 << 20)

    for data in (io.BytesIO(bytes(MAX_BODY + 1)), pieces()):
        assert (await api.call("POST", "runs", 413, data=data))["error"]["code"] == "too_large"


async def test_with_no_key_it_offers_the_demo_and_with_no_engine_it_says_so(api, monkeypatch, tmp_path):
    status = await api.get("status")
    assert (status["model"], status["docker_problem"]) == (None, None)
    assert "OPENAI_API_KEY" in status["model_problem"] and status["demo_prompt"]
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    assert "No Docker engine" in (await api.get("status"))["docker_problem"]
    assert "No Docker engine" in (await api.post("runs", 503, demo=True))["error"]["message"]


async def test_a_second_service_gets_neither_the_folder_nor_the_port(api):
    with pytest.raises(RunInUse, match="Another `hutch ui`"):
        await serving(Settings(), Path("runs"), 0).__aenter__()
    with pytest.raises(UsageError, match="in use"):
        await serving(Settings(), Path("others"), urlsplit(api.url).port).__aenter__()


async def test_the_browser_gets_neither_a_file_nor_the_token_but_a_ticket_that_works_once(tmp_path):
    browser = tmp_path / "browser"
    browser.write_text(f"#!{sys.executable}\nimport sys\nprint(*sys.argv[1:], file=open('opened', 'w'))")
    browser.chmod(0o700)
    with spawn("ui", "--port", 0, env={"BROWSER": str(browser)}, stdout=subprocess.PIPE, text=True) as ui:
        try:
            url = ui.stdout.readline().strip()
            opened = until(lambda: os.path.exists("opened") and Path("opened").read_text().strip())
            assert url.startswith("http://localhost:") and url.partition("#token=")[2] not in opened
            async with aiohttp.ClientSession() as session:
                answers = [await session.get(it, allow_redirects=False) for it in (opened[:-1], opened, opened)]
            assert [it.headers["Location"] for it in answers] == ["/", f"/#{urlsplit(url).fragment}", "/"]
        finally:
            ui.terminate()
        assert (ui.stdout.read(), ui.wait()) == ("", 0)


def test_a_tickets_user_is_the_owner_of_the_calling_socket():
    row = "0: 0100007F:{:04X} 0100007F:{:04X} {} 00000000:00000000 00:00000000 00000000 {} 0 1".format
    rows = [row(7420, 50000, "01", 1000), row(50000, 7420, "01", 1001), row(50000, 7420, "06", 0)]
    assert (socket_owners(rows, 50000, 7420), socket_owners(rows, 50001, 7420)) == ({1001}, set())
