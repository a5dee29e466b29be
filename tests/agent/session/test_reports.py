"""Reports are rendered in a thread, while the run can still change."""

import asyncio
import json

import pytest

from agent.core.events import Finished, Proposed
from agent.session.reports import update_reports
from tests.agent.service.calling import begun

VERDICT = Finished(status="passed", reason="All checks passed.")


async def test_a_verdict_is_emitted_with_reports_that_hold_all_before_it():
    with begun("one") as store:
        updating = asyncio.create_task(update_reports(store, VERDICT))
        await asyncio.sleep(0)
        assert not store.state.finished
        store.emit(Proposed(note="Meanwhile."))
        await updating
        assert store.state.events[-1] is VERDICT
    result = json.loads(store.folder.result.read_bytes())
    assert (result["status"], result["proposed_notes"]) == ("passed", ["Meanwhile."])


async def test_a_cancel_leaves_neither_the_event_nor_its_reports():
    with begun("one") as store:
        updating = asyncio.create_task(update_reports(store, VERDICT))
        await asyncio.sleep(0)
        updating.cancel()
        with pytest.raises(asyncio.CancelledError):
            await updating
        assert not store.state.finished and not store.folder.result.exists()
