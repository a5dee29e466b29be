"""After a kill or a fault of the host's, nothing is lost, and the status says who is at fault."""

import json
from pathlib import Path

import pytest

from agent.control.supervisor import RunSupervisor
from agent.session import stored
from agent.settings import Settings
from agent.store import run_store
from agent.store.checkpoints import restore
from agent.store.folder import find_run
from agent.store.tree import Tree
from tests.agent.driving import hutch, sh, spawn, until, write
from tests.agent.store.test_folders import killed_at
from tests.endpoint import ScriptedEndpoint


def files():
    return {path.name: path.read_text() for path in Path("run/workspace").iterdir()}


def result():
    return json.loads(Path("run/result.json").read_text())


def tracebacks():
    lines = map(json.loads, Path("run/log.jsonl").read_text().splitlines())
    return [line["traceback"] for line in lines if line["level"] == "error"]


@pytest.mark.parametrize("then", ["undo", pytest.param("resume", marks=pytest.mark.exhaustive)])
async def test_an_undo_that_was_stopped_half_way_is_finished(drive, monkeypatch, then):
    async def restore_half(box, current, target):
        await restore(box, current, Tree({**current.entries, "a": target.entries["a"]}, target.chunks))
        raise InterruptedError

    await drive([[write("a", "old"), write("b", "old")]], max_steps=1)
    await drive([[write("a", "new"), write("b", "new")]], request="Change both.")
    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(run_store, "restore", restore_half)
        await stored.undo(find_run("run"), Settings.load(), None)
    assert files() == {"a": "old", "b": "new"}
    Path("run/workspace/mine").write_text("by hand")
    if then == "undo":
        done = await stored.undo(find_run("run"), Settings.load(), None)
        assert (done.from_step, done.request, done.restored) == (2, 2, ("a", "b"))
    else:
        await drive([[sh("true")]], max_steps=1)
    assert files() == {"a": "old", "b": "old", "mine": "by hand"}


@pytest.mark.exhaustive
def test_a_run_that_was_killed_while_it_copied_can_be_started_again():
    Path("project").mkdir()
    for name in "abc":
        Path("project", name).write_text(name)
    Path("script.json").write_text('{"format": 1, "replies": [{"text": "Done."}]}')
    words = ["run", "-p", "Look.", "--from", "project", "--replay", "script.json", "--out", "run"]
    start = f"sys.argv[1:] = {words}; from agent.cli import main; main()"
    killed_at("name == 'open' and '/run/workspace/' in str(arguments[0])", 2, start)
    assert files() == {"a": "a"}
    Path("project/a").unlink()
    done = hutch(*words)
    assert done.returncode == 0 and files() == {"b": "b", "c": "c"}, done.stderr


async def test_after_a_kill_in_a_command_the_status_is_current_and_the_model_hears_of_an_edit(drive):
    await drive([[write("a", "1")]], max_steps=1)
    with (
        ScriptedEndpoint([[sh("touch begun; sleep 300")]]) as model,
        spawn("resume", "run", "-p", "Wait.", env=model.env) as process,
    ):
        until(Path("run/workspace/begun").exists)
        process.kill()
    assert result()["status"] == "interrupted"
    Path("run/workspace/mine.txt").write_text("by hand")
    run = await drive([[sh("true")]], max_steps=2)
    assert any("the user's work" in text and "mine.txt" in text for text in run.told)


@pytest.mark.parametrize("raises_on", ["output", pytest.param("call_started", marks=pytest.mark.exhaustive)])
async def test_a_listener_that_raises_is_an_error_with_its_traceback_in_the_log(drive, raises_on):
    def faulty_listener(event):
        if raises_on in (getattr(event, "type", None), getattr(event, "kind", None)):
            raise KeyError("oops")

    run = await drive([[sh("echo hello")], "done"], host={"on_event": faulty_listener})
    assert (run.result.status, len(run.requests), len(run.events("sandbox_started"))) == ("error", 1, 1)
    assert "in faulty_listener" in tracebacks()[0]


async def test_an_unexpected_error_leaves_its_traceback_in_the_log_alone(drive, monkeypatch):
    def faulty_step(_):
        raise KeyError("oops")

    monkeypatch.setattr(RunSupervisor, "next_step", faulty_step)
    run = await drive([])
    assert run.result.status == "error" and "in faulty_step" in tracebacks()[0]
    assert "faulty_step" not in Path("run/events.jsonl").read_text()


@pytest.mark.parametrize(("query", "token"), [("?key=1", None), ("", "令牌")])
async def test_unusable_registry_settings_are_an_error_and_not_the_tasks_failure(drive, query, token):
    ask = sh("curl -s $pnpm_config_registry/left-pad")
    run = await drive(
        [[ask], "done"], settings={"hutch_npm_registry": f"http://127.0.0.1:9/{query}", "npm_token": token}
    )
    assert run.result.status == "error" and "HUTCH_NPM_" in run.result.reason
