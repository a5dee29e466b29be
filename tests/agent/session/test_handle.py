"""Steering, questions and the rest of a run's handle. The model is scripted."""

import asyncio
import json
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from agent import Host, Live, RunHandle, Settings, Spec, UsageError, open_run, run, store_attachment
from tests.agent.drivers.test_team import APPROVAL, BUILD, CRITERIA, PLAN, turns
from tests.agent.driving import journal, prove, settings_for, sh, write
from tests.agent.tools.visiting import fetch
from tests.endpoint import ScriptedEndpoint

ASK = ("ask_user", {"question": "Which colour?", "choices": ["Red", "Green"]})


def acting(*cues):
    """A host whose user acts once at each cue, in turn. A cue is an event's type and a function of the handle."""
    handle, left = RunHandle(), list(cues)
    handle.close()

    def on_event(event):
        if left and (event.kind if isinstance(event, Live) else event.type) == left[0][0]:
            left.pop(0)[1](handle)

    return {"handle": handle, "on_event": on_event}


def says(text):
    return lambda handle: handle.send(text)


def answers(*answer):
    return lambda handle: handle.answer(handle.pending.id, *answer)


@asynccontextmanager
async def held(call, handle):
    running = asyncio.create_task(call)
    try:
        assert await handle.opened()
        yield
    finally:
        handle.stop()
        handle.close()
        await running


async def reaches(handle, kind, position=0):
    async for _, event in handle.events(position):
        if getattr(event, "type", None) == kind:
            return event
    raise AssertionError(f"The run was closed before any {kind} event.")


async def test_a_message_at_any_moment_is_given_once_before_the_next_request(drive):
    moments = ["call_started", "text", "checked", "finished"]
    messages = ["Add b.", "Add c.", "Add d.", "Add e."]
    host = acting(*zip(moments, map(says, messages), strict=True))
    run = await drive([[sh("echo whole > a")], "1", "2", "3", "4"], host=host, max_steps=1, checks=["true"])
    assert [request["messages"][-2]["content"] for request in run.requests[1:]] == messages
    assert [text for text in run.told if text in messages] == messages
    assert [part.text for part in run.result.requirements] == ["Do the task.", *messages]
    assert run.result.status == "passed" and (run.folder / "workspace/a").read_text() == "whole\n"


async def test_a_message_survives_a_crash_with_its_file(drive):
    def send_and_crash(handle):
        handle.send("Add b.", [store_attachment(handle.folder, "b.csv", b"1,2")])
        shutil.copytree(handle.folder.path, "crashed")
        handle.stop()

    await drive([[write("a", "a")]], host=acting(("checkpointed", lambda _: None), ("checkpointed", send_and_crash)))
    run = await drive(["done"], name=Path("crashed").absolute())
    [_, message] = [event for event in run.events("prompted") if event.by == "user"]
    assert (message.text, message.attachments[0].name) == ("Add b.", "b.csv")
    assert json.dumps(run.requests[0]).count('"Add b.') == 1


async def test_one_question_for_a_request_and_approvals_use_the_same_handle(drive):
    cues = [("asked", answers("Green")), ("asked", answers("no", "I need it.")), ("replied", says("Add b."))]
    host = acting(*cues, ("asked", says("Skip the colour.")))
    run = await drive([[write("src/a", "a"), ASK, ASK, sh("rm -rf src")], "1", [ASK], "2"], host=host)
    results = [event.outcome for event in run.events("call_finished")]
    assert [result.ok for result in results] == [True, True, False, False, True]
    assert "Green" in results[1].text and "I need it." in results[3].text and "Skip the colour." in run.told
    assert [event.kind for event in run.events("asked")] == ["question", "approval", "question"]
    assert len(run.events("waited")) == 3


async def test_a_stop_keeps_the_preview_and_the_question_can_be_asked_again(drive):
    server = ("start_server", {"command": "python3 -m http.server 24690"})
    handle, slot = RunHandle(), asyncio.Lock()
    replies = [[write("a.txt", "a"), server, ASK], [ASK], [write("b.txt", "b"), ASK]]
    await slot.acquire()
    async with held(drive(replies, host={"handle": handle, "slot": lambda: slot}), handle):
        await asyncio.sleep(0)
        assert handle.queued and not handle.state.replies
        slot.release()
        first = await reaches(handle, "asked")
        with pytest.raises(UsageError, match="still working"):
            await handle.undo()
        handle.stop()
        assert (await handle.idle()).status == "interrupted" and not (handle.pending or slot.locked())
        assert (await reaches(handle, "previewed")).urls == handle.previews
        handle.resume()
        await reaches(handle, "asked", first.id + 1)
        with pytest.raises(UsageError, match="no longer waits"):
            handle.answer(first.id, "Red")
        handle.send("Add b.")
        await reaches(handle, "asked", len(handle.state.events))
        handle.stop()
        await handle.idle()
        undone = await handle.undo()
        assert (undone.request, undone.removed) == (2, ("b.txt",))
        assert (await fetch(f"{handle.previews[0]}/a.txt"))[1] == "a"
    with pytest.raises(UsageError, match="closed"):
        handle.send("More.")


@pytest.mark.exhaustive
async def test_a_steered_script_plays_on_and_then_needs_a_model():
    calls = [[write("index.html", "<h1>Hi</h1>")], [prove(1, command="grep Hi index.html")]]
    replies = [{"calls": [{"name": name, "arguments": given} for name, given in step]} for step in calls]
    Path("script.json").write_text(json.dumps({"replies": [*replies, {"text": "done"}]}))
    host = Host(Settings(), **acting(("call_started", says("Make it blue."))))
    result = await run(Spec(prompt="Say hi.", replay="script.json", previews=False), "run", host)
    assert (result.status, [part.state for part in result.requirements]) == ("unchecked", ["proven", "unproven"])

    handle = RunHandle()
    async with held(open_run("run", Host(Settings(), handle=handle)), handle):
        assert (await handle.idle()).status == "unchecked"
        with pytest.raises(UsageError, match="no reply left"):
            handle.send("Make it red.")
        assert "Hi" in (await fetch((await handle.serve())[0]))[1]
    assert (len(journal("run", "sent")), len(journal("run", "started"))) == (1, 1)

    handle = RunHandle()
    with ScriptedEndpoint([[("give_up", {"reason": "No."})]]) as model:
        async with held(open_run("run", Host(settings_for(model), handle=handle)), handle):
            handle.send("Make it red.")
            await handle.idle()
    assert "Make it red." in json.dumps(model.requests[0])


@pytest.mark.exhaustive
async def test_a_message_to_a_team_goes_through_every_role(drive):
    host = acting(
        ("handed_over", lambda _: None), ("handed_over", lambda _: None), ("checkpointed", says("Be polite."))
    )
    story = [CRITERIA, PLAN, BUILD[0], CRITERIA, PLAN, "Built.", APPROVAL]
    run = await drive(story, team=True, host=host, checks=["true"])
    assert turns(run) == ["product-manager", "architect"] * 2 + ["engineer", "reviewer"]
    assert all("Be polite." in json.dumps(request) for request in run.requests[3:])


async def test_without_a_user_the_model_cannot_ask(drive):
    run = await drive(["done"])
    assert "ask_user" not in json.dumps(run.requests[0])


async def test_a_run_that_cannot_begin_leaves_nobody_waiting():
    handle = RunHandle()
    running = asyncio.create_task(open_run("missing", Host(Settings(), handle=handle)))
    assert not await handle.opened() and [event async for event in handle.events()] == []
    with pytest.raises(UsageError, match="not a run"):
        await running
