"""Runs that the service starts, on real containers."""

import asyncio
import base64
import io
import json
import os
import re
import subprocess
import threading
import zipfile
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from PIL import Image

from agent.service import runs
from agent.store.journal import is_in_use
from tests.agent.driving import ROOT, container_exists, journal, settings_for, sh, spawn, until, write
from tests.agent.service.calling import connected, service
from tests.endpoint import ScriptedEndpoint


def picture():
    Image.new("RGB", (80, 60), "red").save(file := io.BytesIO(), "PNG")
    return {"name": "mock-up.png", "data": base64.b64encode(file.getvalue()).decode()}


@pytest.fixture
def model():
    """It writes one file for a task and stops. A task that starts with "Wait" gets no reply until `go` is set."""

    def answer(request):
        if request["messages"][1]["content"].startswith("Wait"):
            endpoint.go.wait(120)
        return "done" if any(it["role"] == "tool" for it in request["messages"]) else [write("a.txt", "one\n")]

    with ScriptedEndpoint(answer) as endpoint:
        endpoint.go = threading.Event()
        yield endpoint
        endpoint.go.set()


@asynccontextmanager
async def command(env):
    with spawn("ui", "--port", 0, "--no-open", "--jobs", 1, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            async with connected((await asyncio.to_thread(process.stdout.readline)).strip()) as api:
                yield api
        finally:
            process.kill()


async def test_a_run_is_approved_steered_followed_up_read_and_undone():
    page = "<script>alert(1)</script>\n"
    first = [[write("a b/页.txt", page)], [sh("git reset --hard")], "**Made** it."]
    with ScriptedEndpoint([*first, [write("b.txt", "two\n")], "Added."]) as model:
        async with service(settings_for(model)) as api:
            at = "runs/" + (id := (await api.start("Make a file.", risky="ask"))["id"])
            pending = (await api.until(id, lambda run: run["pending"]))["pending"]
            assert (pending["kind"], pending["text"]) == ("approval", "git reset --hard")
            assert (await api.post(f"{at}/messages", text="Keep it short."))["waiting"][0]["text"] == "Keep it short."
            await api.post(f"{at}/undo", 409)
            await api.post(f"{at}/answers", 409, id=pending["id"] + 1, choice="yes")
            await api.post(f"{at}/answers", 400, id=pending["id"], choice="perhaps")
            assert (await api.post(f"{at}/answers", id=pending["id"], choice="no"))["pending"] is None
            await api.idle(id)
            await api.post(f"{at}/messages", text="Add another.", attachments=[picture()])
            run = await api.idle(id)
            assert [(it["text"], it["answer"]) for it in run["requests"]] == [
                *(("Make a file.", ""), ("Keep it short.", "**Made** it."), ("Add another.", "Added."))
            ]
            shown = run["requests"][2]["attachments"][0]["pictures"][0]["path"]
            assert Image.open(io.BytesIO(await api.get(f"{at}/pictures/{shown}"))).size == (80, 60)

            assert [file["path"] for file in (await api.get(f"{at}/files"))["files"]] == ["a b/页.txt", "b.txt"]
            async with api.open("GET", f"{at}/files/a b/页.txt") as file:
                assert (file.content_type, await file.text()) == ("application/octet-stream", page)
            assert [(await api.get(f"{at}/diff{q}")).count(b"diff --git") for q in ("", "?request=3")] == [2, 1]
            await api.get(f"{at}/diff?request=4", 404)
            html = await api.get(f"{at}/parts/diff?request=1&lang=zh")
            assert b"alert(1)" in html and b"<script" not in html
            events = journal(f"runs/{id}", "replied")
            lines = Path(f"runs/{id}/events.jsonl").read_text().splitlines()
            position = next(n for n, line in enumerate(lines) if json.loads(line)["time"] == events[2].time)
            assert b"<strong>Made</strong>" in await api.get(f"{at}/parts/text?position={position}")

            done = await api.post(f"{at}/undo")
            assert done["undone"]["removed"] == ["b.txt"] and done["run"]["requests"][2]["undone"]
            back = await api.post(f"{at}/undo", step=run["versions"][-1]["step"])
            assert back["undone"]["restored"] == ["b.txt"]
            Path(f"runs/{id}/workspace/b.txt").write_text("by hand")
            assert zipfile.ZipFile(io.BytesIO(await api.get(f"{at}/download"))).read(f"{id}/b.txt") == b"by hand"


async def test_runs_wait_their_turn_and_a_killed_service_loses_none(model):
    async with command(model.env) as api:
        first, second, third = [(await api.start(prompt))["id"] for prompt in ("Wait.", "Second.", "Third.")]
        for _ in range(2):
            await api.post(f"runs/{second}/messages", text="And this.", attachments=[picture()], key="once")
        assert "still in the queue" in (await api.post(f"runs/{second}/undo", 409))["error"]["message"]
        rows = {row["id"]: (row["status"], row["queue_position"]) for row in (await api.get("runs"))["runs"]}
        assert rows == {first: ("working", None), second: ("queued", 1), third: ("queued", 2)}
        assert (await api.post(f"runs/{third}/stop"))["status"] == "interrupted"
    model.go.set()
    async with command(model.env) as api:
        assert [it["text"] for it in (await api.idle(second))["requests"]] == ["Second.", "And this."]
        again = await api.post(f"runs/{second}/messages", text="And this.", key="once")
        assert (again["waiting"], len(again["requests"])) == ([], 2)
        for id, prompt in ((first, "Wait."), (third, "Third.")):
            assert (await api.get(f"runs/{id}"))["status"] == "interrupted"
            await api.post(f"runs/{id}/resume", max_steps=5)
            run = await api.idle(id)
            assert (run["status"], [it["text"] for it in run["requests"]]) == ("unchecked", [prompt])


async def test_a_stop_makes_room_and_a_request_that_cannot_start_is_kept(model):
    Path("project").mkdir()
    async with service(settings_for(model), max_working=1) as api:
        first = (await api.start("Wait."))["id"]
        second, third = [(await api.start(prompt, **{"from": "project"}))["id"] for prompt in ("Second.", "Third.")]
        Path("project").rmdir()
        assert (await api.post(f"runs/{first}/stop"))["status"] == "interrupted"
        run = await api.idle(third)
        assert (run["status"], run["waiting"][0]["text"]) == ("error", "Third.") and "project" in run["reason"]
        assert await api.post(f"runs/{third}/discard") == {"discarded": ["Third."]}
        await api.get(f"runs/{third}", 404)
        Path("project").mkdir()
        await api.post(f"runs/{second}/resume")
        assert (await api.until(second, lambda run: not run["owner"]))["status"] == "unchecked"
        assert not is_in_use(Path("runs", second, "events.jsonl"))


async def test_only_the_last_idle_runs_keep_their_preview(monkeypatch):
    monkeypatch.setattr(runs, "MAX_IDLE", 1)
    with ScriptedEndpoint(lambda _: [write("index.html", "<h1>Hello</h1>")]) as model:
        async with service(settings_for(model)) as api:
            ids = [(await api.start("Make a page.", max_steps=1))["id"] for _ in range(2)]
            for id in ids:
                await api.idle(id)
                async with api.session.get((await api.post(f"runs/{id}/serve"))["previews"][0]["url"]) as app:
                    assert "Hello" in await app.text()
            assert (await api.until(ids[0], lambda run: not run["owner"]))["previews"] == []
            assert (await api.get(f"runs/{ids[1]}"))["previews"]
            assert (await api.post(f"runs/{ids[1]}/close"))["owner"] is None
    containers = [event.container for id in ids for event in journal(f"runs/{id}", "sandbox_started")]
    until(lambda: not any(map(container_exists, containers)))


@pytest.mark.parametrize("is_whole", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
async def test_the_curl_examples_of_the_docs_run(is_whole, monkeypatch, tmp_path):
    if not is_whole:  # A short script stands in for the demo.
        calls = [{"name": "write_file", "arguments": {"path": "notes.md", "content": "text"}}]
        (tmp_path / "script.json").write_text(json.dumps({"replies": [{"calls": calls}, {"text": "done"}]}))
        (tmp_path / "task.txt").write_text("Write notes.")
        monkeypatch.setattr("agent.service.controls._DEMO", tmp_path)
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/service.md").read_text(), re.S))
    async with service() as api:
        await asyncio.to_thread(subprocess.run, ["bash", "-ec", script], env=os.environ | {"URL": api.url}, check=True)
    last = json.loads(Path("events.jsonl").read_text().splitlines()[-1])["run"]
    assert (last["status"], last["scripted"]) == ("passed" if is_whole else "unchecked", True)
    assert "diff --git" in Path("changes.patch").read_text() and zipfile.ZipFile("project.zip").namelist()
