import json
from pathlib import Path

import pytest

from agent.core.errors import UsageError
from sandbox.engine import connect_engine
from tests.agent.driving import hutch, journal, sh, spawn, until, write
from tests.endpoint import Raw, ScriptedEndpoint


async def test_a_command_in_flight_at_a_kill_is_reported_and_not_run_again(drive):
    calls = [sh("echo once >> count; sleep 300"), write("later", "x")]
    with ScriptedEndpoint([calls]) as model, spawn("run", "-p", "Count.", "--out", "run", env=model.env) as process:
        until(Path("run/workspace/count").exists)
        process.kill()
    with open("run/events.jsonl", "ab") as file:
        file.write('{"time": 1, "type": "noticed", "text": "半'.encode()[:-1])
    run = await drive(["done"])
    assert "was interrupted" in run.told[1] and "was not run" in run.told[2] and "new sandbox" in run.told[3]
    assert Path("run/workspace/count").read_text() == "once\n" and not Path("run/workspace/later").exists()
    assert [(one.cause, one.step) for one in run.events("checkpointed")] == [("start", 0), ("interrupted", 1)]


def _moments():
    """Before the demo's first call, at both ends of its calls that write, inside its long commands, and its checks."""
    calls = [(kind, count) for kind in ("call_started", "call_finished") for count in (1, 2, 6, 12, 13, 14)]
    for kind, count in [("started", 1), ("sandbox_started", 1), *calls, ("replied", 5), ("proved", 4), ("replied", 6)]:
        yield kind, count, "."
    yield "call_started", 1, "react-todo-app"
    yield "call_started", 13, "react-todo-app/node_modules"
    yield "call_started", 13, "react-todo-app/dist"


@pytest.mark.exhaustive
@pytest.mark.parametrize(("kind", "count", "written"), list(_moments()))
def test_the_demo_passes_after_a_kill_at_any_step(kind, count, written):
    with spawn("run", "--replay", "demo", "--out", "run") as process:
        until(lambda: len(journal("run", kind)) >= count and Path("run/workspace", written).exists())
        process.kill()
    assert not journal("run", "finished")
    done = hutch("resume", "run", "--json")
    assert json.loads(done.stdout)["status"] == "passed", done.stderr


async def test_a_follow_up_keeps_the_history_the_apps_variables_and_edits_by_hand(drive):
    await drive([[write("a.txt", "one")], "first"], env={"MODE": "app-secret"})
    assert "app-secret" not in Path("run/events.jsonl").read_text() + Path("run/result.json").read_text()
    Path("run/workspace/mine.txt").write_text("by hand")
    run = await drive([[sh("echo $MODE; echo ! >> mine.txt")], "second"], request="现在加上深色模式")
    assert run.told[0] == "Do the task." and "mine.txt" in run.told[2] and run.told[3] == "现在加上深色模式"
    assert "Exit code 0" in run.told[4] and "app-secret" in run.told[4] and run.result.answer == "second"
    assert [one.cause for one in run.events("checkpointed")] == ["start", "step", "outside", "step"]


async def test_a_limit_starts_anew_but_an_outage_does_not_renew_it(drive):
    assert (await drive([[write("a", "1")], [write("b", "2")]], max_steps=2)).result.status == "limit"
    outage = await drive([[write("c", "3")], *[Raw(503)] * 50])
    assert (outage.result.status, outage.result.exit_code) == ("error", 3)
    last = await drive([[write("d", "4")], "done"])
    assert (last.result.status, last.result.steps, len(last.requests)) == ("limit", 4, 1)


async def test_a_dead_sandbox_is_restarted_and_the_model_is_told_until_the_restarts_are_spent(drive):
    def kill_on_sleep(event):
        if getattr(event, "summary", "") == "sleep 300":
            connect_engine().api.kill(journal("run", "sandbox_started")[-1].container)

    replies = [[write("a", "kept"), sh("sleep 300"), sh("cat a")], [sh("sleep 300")], [sh("sleep 300")], "done"]
    run = await drive(replies, host={"on_event": kill_on_sleep})
    assert "sandbox died" in run.told[2] and "kept" in run.told[3] and "new sandbox" in run.told[4]
    assert (run.result.status, len(run.requests)) == ("failed", 3) and "died 3 times" in run.result.reason


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [('"format":3', '"format":99', "Upgrade Hutch"), ('"opened"', '"op', "Line [34] .* is damaged")],
)
async def test_a_journal_that_cannot_be_read_is_refused_and_left_alone(drive, old, new, cause):
    await drive(["done"])
    path = Path("run/events.jsonl")
    path.write_text(damaged := path.read_text().replace(old, new))
    with pytest.raises(UsageError, match=cause):
        await drive([])
    assert path.read_text() == damaged
