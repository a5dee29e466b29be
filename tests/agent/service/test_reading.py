"""Lists, streams and archives. No container is needed."""

import asyncio
import io
import json
import shutil
import stat
import zipfile
from contextlib import aclosing
from pathlib import Path

import aiohttp
import pytest

from agent.core.events import CallFinished, Finished, Live, Noticed, Opened, Replied, Sent
from agent.core.messages import Call, Reply, ToolResult
from agent.service import contents, summary
from agent.service.contents import zipped
from agent.service.queue import Order, Queue
from agent.service.stream import MAX_LIVE, RunStream
from agent.service.summary import Activity
from agent.session.reports import write_reports
from agent.store.attachments import Upload
from agent.store.tree import Tree, TreeEntry
from tests.agent.driving import ROOT
from tests.agent.service.calling import begun, service, stored


def parsed(data):
    return [json.loads(line) for line in data.splitlines()]


def positions(lines):
    return [line["position"] for line in lines if "event" in line]


async def test_a_stream_goes_on_from_a_position_and_ends_with_the_run():
    journal = parsed(stored("one").journal.read_bytes())
    async with service() as api:
        *events, last = parsed(await api.get("runs/one/events?from=1&until=idle"))
        assert events == [{"position": at, "event": journal[at]} for at in (1, 2)]
        assert last == {"run": await api.get("runs/one")}
        for query in ("from=4", "from=-1", "from=x", "until=never"):
            await api.get(f"runs/one/events?{query}", 400)


async def test_the_run_of_another_process_is_watched_and_not_changed():
    async with service() as api:
        with begun("one") as store:
            assert [(await api.get("runs/one"))[name] for name in ("status", "owner")] == ["working", "other"]
            calls = {"messages": {"text": "x"}, "answers": {"id": 1}}
            for call in (*calls, "stop", "resume", "serve", "undo", "close", "check", "preview_undo"):
                assert (await api.post(f"runs/one/{call}", 409, **calls.get(call, {})))["error"]["code"] == "in_use"
            await api.call("DELETE", "runs/one", 409)
            async with api.open("GET", "runs/one/events?from=2") as stream:
                assert "run" in json.loads(await stream.content.readline())
                store.emit(Noticed(text="Later."))
                assert json.loads(await stream.content.readline())["event"]["text"] == "Later."
        assert [(await api.get("runs/one"))[name] for name in ("status", "owner")] == ["interrupted", None]


async def test_live_output_keeps_its_place_and_a_new_follower_gets_what_is_current():
    with begun("one") as store:
        feed = RunStream(store.folder, lambda: Activity("service", working=True))
        async with aclosing(feed.follow(2)) as first, aclosing(feed.follow(3)) as second:
            await anext(first)
            feed.add_live(Live("text", "old"))
            store.emit(Noticed(text="Between."))
            feed.add_live(Live("output", "new"))
            batch = parsed(await anext(first))
            assert [line.get("live", {}).get("text", line.get("position")) for line in batch] == ["old", 2, "new", None]
            assert parsed(await anext(second)) == batch[2:]


async def test_steps_come_without_the_run_and_without_the_output_that_they_hold(monkeypatch):
    monkeypatch.setattr("agent.service.stream.PROGRESS_SECONDS", float("inf"))
    with begun("one") as store:
        store.emit(Opened(conversation="main", system=""))
        feed = RunStream(store.folder, lambda: Activity("service", working=True))
        async with aclosing(feed.follow(3)) as follower:
            await anext(follower)
            store.emit(Replied(conversation="main", step=1, reply=Reply(calls=(Call(id="a", name="execute_command"),))))
            feed.add_live(Live("output", "done"))
            store.emit(CallFinished(conversation="main", outcome=ToolResult(call_id="a", text="done")))
            feed.add_live(Live("output", "next"))
            batch = parsed(await anext(follower))
            assert [line.get("position") or line["live"]["text"] for line in batch] == [3, 4, "next"]
            store.emit(Sent(text="More."))
            assert parsed(await anext(follower))[-1]["run"]["steps"] == 1


async def test_a_stalled_follower_holds_up_nobody_keeps_little_and_misses_no_event():
    with begun("one") as store:
        feed = RunStream(store.folder, lambda: Activity("other"))
        async with aclosing(feed.follow(0, until_idle=True)) as stalled, aclosing(feed.follow(2)) as quick:
            lines = parsed(await anext(stalled))
            for round in range(3):
                for _ in range(8):
                    store.emit(Noticed(text="x" * 50_000))
                for _ in range(100):
                    feed.add_live(Live("output", "y" * 10_000))
                while 9 + 8 * round not in positions(parsed(await anext(quick))):
                    pass
            store.emit(Finished(status="passed", reason=""))
            lines += [line async for data in stalled for line in parsed(data)]
    assert positions(lines) == list(range(27))
    assert sum(len(line["live"]["text"]) for line in lines if "live" in line) <= MAX_LIVE
    assert lines[-1]["run"]["status"] == "passed"


async def test_a_follower_that_reads_nothing_is_cut_off(monkeypatch):
    ended = asyncio.Event()

    async def endless(*_, **__):
        try:
            while True:
                yield bytes(1 << 20)
        finally:
            ended.set()

    monkeypatch.setattr(RunStream, "follow", endless)
    monkeypatch.setattr(contents, "STALL_SECONDS", 0.05)
    stored("one")
    async with service() as api, api.open("GET", "runs/one/events") as stream:
        await ended.wait()
        with pytest.raises(aiohttp.ClientPayloadError):
            await stream.read()


async def test_a_list_of_2000_runs_reads_only_the_rows_that_it_shows(monkeypatch):
    journal, read = stored("first").journal.read_bytes(), []
    for number in range(1999):
        Path(f"runs/{number}").mkdir()
        Path(f"runs/{number}/events.jsonl").write_bytes(journal)
    monkeypatch.setattr(summary, "read_events", lambda path, real=summary.read_events: read.append(path) or real(path))
    async with service() as api:
        page = await api.get("runs")
        assert (page["total"], len(page["runs"]), len(read)) == (2000, 100, 100)
        assert await api.get("runs") == page and len(read) == 100
        assert len((await api.get("runs?offset=1990"))["runs"]) == 10


async def test_a_row_agrees_with_its_run_and_a_damaged_run_hides_no_other():
    stored("damaged").journal.write_text("nonsense\n")
    with begun("reported", "做一个\n待办清单") as store:
        store.emit(Finished(status="failed", reason="A check failed."))
        write_reports(store)
    async with service() as api:
        rows = {row["id"]: row for row in (await api.get("runs"))["runs"]}
        run = await api.get("runs/reported")
    assert rows["damaged"]["status"] == "error" and "damaged" in rows["damaged"]["reason"]
    assert {name for name, value in rows["reported"].items() if run[name] != value} <= {"updated"}
    assert run["title"] == "做一个 待办清单"


async def test_a_run_of_the_first_release_opens():
    for old in (ROOT / "tests/formats/1/runs").glob("*/checkpoints.db"):
        shutil.copytree(old.parent, f"runs/{old.parent.name}")
        Path("runs", old.parent.name, "workspace").mkdir(exist_ok=True)
    async with service() as api:
        rows = (await api.get("runs"))["runs"]
        assert {row["id"] for row in rows} == {"solo", "team"}
        for row in rows:
            assert (await api.get(f"runs/{row['id']}"))["requests"]
            assert (await api.get(f"runs/{row['id']}/files"))["files"]


def test_the_queue_gives_each_order_once_after_a_kill():
    with begun("one") as store:
        queue = Queue(Path("runs"))
        queue.add(Order(run="one", text="Taken."))
        kept = queue.add(Order(run="one", text="Do the task."), [Upload.of("a.txt", b"data")])
        store.emit(Sent(text="Taken."))
        queue.close()
    queue = Queue(Path("runs"))
    queue.close()
    assert queue.of("one") == [kept] and queue.uploads(kept)[0].data == b"data"


def test_an_archive_keeps_modes_and_links_and_no_name_leads_out():
    files = Tree.of({"文件": b"text", "..\\up": b"", "bad\udcff": b""})
    more = {"a": TreeEntry("link", 0o777, 2, b".."), "d": TreeEntry("folder", 0o755), "d/x": TreeEntry("file", 0o4755)}
    archive = zipfile.ZipFile(io.BytesIO(b"".join(zipped(Tree(files.entries | more, files.chunks), "top"))))
    assert archive.namelist() == ["top/..%5Cup", "top/bad%FF", "top/d/", "top/d/x", "top/文件", "top/a"]
    assert [stat.filemode(archive.getinfo(f"top/{name}").external_attr >> 16) for name in ("d/x", "a")] == [
        *("-rwxr-xr-x", "lrwxrwxrwx")
    ]
    assert archive.read("top/文件") == b"text"
