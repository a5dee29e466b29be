"""A new run asks the model while its sandbox starts."""

import asyncio
import threading

import pytest

from agent.store.journal import read_events
from sandbox import EngineError, Sandbox
from tests.agent.driving import write


@pytest.fixture
def asked(monkeypatch):
    """Holds every sandbox's start until this event is set."""
    event, enter = threading.Event(), Sandbox.__aenter__

    async def enter_late(box):
        assert await asyncio.to_thread(event.wait, 60)
        return await enter(box)

    monkeypatch.setattr(Sandbox, "__aenter__", enter_late)
    return event


async def test_the_first_request_does_not_wait_for_the_sandbox_but_the_first_call_does(drive, asked):
    def model(_):
        asked.set()
        return [write("a.txt", "a")]

    run = await drive(model, max_steps=1)
    kinds = [event.type for event in read_events(run.folder / "events.jsonl")]
    assert kinds.index("checkpointed") < kinds.index("sandbox_started") < kinds.index("call_started")
    assert [(event.cause, event.paths) for event in run.events("checkpointed")] == [("start", []), ("step", ["a.txt"])]


async def test_a_sandbox_that_fails_to_start_is_an_error_and_the_reply_is_kept(drive, monkeypatch):
    async def fail(_):
        raise EngineError("No room.")

    with monkeypatch.context() as patch:
        patch.setattr(Sandbox, "__aenter__", fail)
        run = await drive([[write("a.txt", "a")]])
    assert (run.result.status, run.result.reason) == ("error", "No room.")
    assert len(run.events("replied")) == 1 and not run.events("call_started")
