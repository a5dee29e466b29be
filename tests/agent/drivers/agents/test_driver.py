"""Runs whose work is done by a tiny program, against a scripted model."""

import asyncio
import json
from pathlib import Path

import pytest

from agent.core.program import Program
from agent.drivers.agents.launch import load_program
from agent.session.handle import RunHandle
from tests.agent.driving import hutch
from tests.agent.transfer.test_source import lay_out
from tests.endpoint import KEY, ScriptedEndpoint

FILE = Path(__file__).with_name("fake.toml")
FAKE = load_program(FILE)


def bash(command):
    return [("bash", {"command": command})]


def task_of(request):
    return request["messages"][0]["content"]


async def test_a_program_gets_the_task_as_text_and_no_key_and_a_failed_check_goes_back_to_it(drive):
    task = "Write `touch a` $(touch b) 'c\" {key} 你好"
    look = "echo no > answer.txt; cat /proc/[0-9]*/environ"
    replies = [bash(look), "First.", bash("echo 42 > answer.txt"), "Second."]
    run = await drive(replies, prompt=task, agent=FAKE, checks=["grep -x 42 answer.txt"])
    assert (run.result.status, run.result.agent, run.result.answer) == ("passed", "fake", "Second."), run.result.reason
    assert [path.name for path in (run.folder / "workspace").iterdir()] == ["answer.txt"]
    assert [event.step for event in run.events("checkpointed")] == [0, 1, 3]
    first, repair = task_of(run.requests[0]), task_of(run.requests[2])
    assert task in first and task in repair and "grep -x 42" in repair and "proof" not in repair
    environments = run.requests[1]["messages"][-1]["content"]
    assert "no-key-needed" in environments and KEY not in environments


@pytest.mark.exhaustive
def test_a_run_stops_at_its_limit_and_can_be_resumed_followed_up_undone_and_applied(tmp_path):
    lay_out(tmp_path / "project", {"notes.txt": "old\n"})
    (tmp_path / "mine.toml").write_text(FILE.read_text())
    replies = [bash("echo 1 > one.txt"), "One.", bash("echo 2 > two.txt"), "Two.", bash("echo 3 > three.txt"), "Three."]
    with ScriptedEndpoint(replies) as model:

        def result(*arguments):
            return json.loads(hutch(*arguments, "--json", env=model.env).stdout)

        first = result("run", "-p", "Add one.", "--from=project", "--agent=mine.toml", "--max-steps=1", "--out=run")
        assert first["status"] == "limit"
        (tmp_path / "mine.toml").unlink()
        resumed = result("resume", "run", "--max-steps=5")
        assert resumed["status"] == "unchecked" and "mine gives no proofs" in resumed["reason"]
        assert result("resume", "run", "-p", "Add two.")["answer"] == "Two."
        assert hutch("undo", "run").returncode == 0
        assert result("resume", "run", "-p", "Add three.")["answer"] == "Three."
    last = task_of(model.requests[-1])
    assert "Add one." in last and "Add three." in last and "Add two." not in last
    assert "+3" in hutch("diff", "run").stdout
    assert hutch("apply", "run").returncode == 0
    assert {path.name for path in (tmp_path / "project").iterdir()} == {"notes.txt", "one.txt", "three.txt"}


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("program", "replies", "spec", "status", "words"),
    [
        (FAKE, [bash("crash")], {}, "failed", "fake ended with exit code 1. Its last output:\nIt broke."),
        (Program(name="lost", command=["no-such-program"]), [], {}, "error", "no-such-program: not found"),
        (Program(name="mute", command=["true"]), [], {}, "error", "mute got no reply from the model"),
        (
            Program(name="absent", npm=["left-pad@99.0.0"], command=["true"]),
            [],
            {"offline": True},
            "error",
            "absent could not be installed",
        ),
        (FAKE, [bash("sleep 600")], {"max_time": 5}, "limit", "time limit"),
    ],
)
async def test_a_program_that_does_not_finish_gives_a_status_and_a_cause(drive, program, replies, spec, status, words):
    result = (await drive(replies, agent=program, **spec)).result
    assert (result.status, result.fatal) == (status, False)
    assert words in result.reason


@pytest.mark.exhaustive
async def test_a_message_ends_the_program_and_the_next_launch_gets_both_requests(drive):
    handle, sent = RunHandle(asks=False), []

    def on_event(event):
        if getattr(event, "type", "") == "call_started" and not sent:
            sent.append(asyncio.get_running_loop().call_soon(handle.send, "And this."))

    host = {"handle": handle, "on_event": on_event}
    running = asyncio.create_task(drive([bash("touch a"), "Both."], agent=FAKE, host=host))
    await handle.idle()
    handle.close()
    run = await running
    assert run.result.answer == "Both."
    assert "Do the task." in task_of(run.requests[1]) and "And this." in task_of(run.requests[1])


@pytest.mark.exhaustive
async def test_a_python_package_is_installed_outside_the_workspace(drive):
    program = Program(name="python", pypi=["six==1.17.0"], command=["{folder}/venv/bin/python", "-c", "import six"])
    run = await drive([], agent=program)
    assert "exit code 0" in run.result.reason
    assert not list((run.folder / "workspace").iterdir())
