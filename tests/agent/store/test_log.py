import json
from contextlib import closing

import structlog

from agent.core import events
from agent.store.log import Log


def test_the_log_names_each_event_and_quotes_no_conversation(tmp_path):
    with closing(Log(tmp_path / "log", "run")) as log:
        log.record(events.CallStarted(conversation="main", call_id="1", name="execute_command", summary="echo walrus"))
        log.record(events.Flagged(kind="risky_command", detail="rm -r walrus"))
        log.record(events.Noticed(text="walrus"))
        log.record(events.Proposed(note="walrus"))
        log.record(events.Browsed(url="http://localhost/?q=walrus", screenshot=None))
        log.record(events.Finished(status="failed", reason="The model gave up: walrus"))
    text = (tmp_path / "log").read_text()
    lines = list(map(json.loads, text.splitlines()))
    assert "walrus" not in text
    assert (lines[0]["name"], lines[1]["kind"], lines[-1]["status"]) == ("execute_command", "risky_command", "failed")


def test_the_log_and_a_programs_own_structlog_leave_each_other_alone(tmp_path):
    with structlog.testing.capture_logs() as theirs, closing(Log(tmp_path / "log", "run")) as log:
        log.write("listener_failed", {"traceback": "x"})
        line = json.loads((tmp_path / "log").read_text())
    assert line.pop("timestamp").endswith("Z")
    assert (line, theirs) == ({"run": "run", "traceback": "x", "event": "listener_failed", "level": "error"}, [])


def test_the_log_configures_nothing_global(tmp_path):
    structlog.reset_defaults()
    Log(tmp_path / "log", "run").close()
    assert not structlog.is_configured()
