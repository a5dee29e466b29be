"""The prompt, through a real pseudo-terminal."""

import json
import signal
import sqlite3
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

from agent.cli.commands import is_command
from agent.cli.terminal import read_answer
from agent.core.events import UserAsked
from tests.agent.cli.screen import BACKSPACE, CTRL_C, CTRL_D, LEFT, UP, Screen
from tests.agent.driving import HUTCH, hutch, journal, plan, sh, write
from tests.endpoint import ScriptedEndpoint

RUN = ("run", "-p", "task", "--out", "run")
FOLLOW_UP = "Type a follow-up request"
APPROVAL = UserAsked(id=1, kind="approval", text="rm -r src")
QUESTION = UserAsked(id=1, kind="question", text="Which?", choices=("red", "blue"))
PLAN = UserAsked(id=1, kind="plan", text="1. Greet")


class Gated:
    """Replies in order. An Event among them holds the next one back until it is set."""

    def __init__(self, *replies):
        self._replies = iter(replies)

    def __call__(self, _):
        while isinstance(reply := next(self._replies, "done"), threading.Event):
            reply.wait(100)
        return reply


def sent():
    return [event.text for event in journal("run", "sent")]


def rest(screen, times):
    screen.until(lambda: screen.count(FOLLOW_UP) == times and screen.line == ">")


@pytest.mark.parametrize("line", ["/undo", "/undo 3", "/apply --branch a/b", "/nosuch word"])
def test_a_slash_and_letters_make_a_command(line):
    assert is_command(line)


@pytest.mark.parametrize("line", ["/api/users returns 500", "/app.js is empty", "/登录 打不开", "// todo", "see /undo"])
def test_a_path_is_a_message(line):
    assert not is_command(line)


@pytest.mark.parametrize(
    ("asked", "line", "answer"),
    [
        (APPROVAL, "Y", ("yes", "")),
        (APPROVAL, "a", ("always", "")),
        (APPROVAL, "no，我还要用, really", ("no", "我还要用, really")),
        (APPROVAL, None, ("no", "")),
        (APPROVAL, "a darker header", (None, "")),
        (APPROVAL, "yes but keep src", (None, "")),
        (APPROVAL, "", (None, "")),
        (QUESTION, "2", (None, "blue")),
        (QUESTION, "3", (None, "3")),
        (PLAN, "Y", ("yes", "")),
        (PLAN, "yes, but in Chinese", (None, "yes, but in Chinese")),
    ],
)
def test_only_a_whole_line_gives_consent(asked, line, answer):
    assert read_answer(asked, line) == answer


def test_a_paste_is_one_request_and_lines_can_be_edited_recalled_and_be_commands(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "my notes.txt").write_text("notes")
    replies = Gated([write("a.txt", "one\x1b]0;title\x07\n")], "first", [write("b.txt", "two\n")])
    with ScriptedEndpoint(replies) as model, Screen(*RUN, env=model.env) as screen:
        rest(screen, 1)
        screen.send("/attach my notes.txt")
        screen.paste("TypeError\r  at a.js:1\r  at b.js:2")
        screen.until(lambda: screen.line.endswith("at b.js:2"))
        screen.type("\r")
        rest(screen, 2)
        assert sent() == ["TypeError\n  at a.js:1\n  at b.js:2"]
        assert [file.name for file in journal("run", "sent")[0].attachments] == ["my notes.txt"]

        for line, reply in [("/nosuch", "is not a command"), ("/undo", "Took back request 2"), ("/diff", "+one")]:
            screen.send(line)
            screen.expect(reply)
        assert not Path("run/workspace/b.txt").exists() and b"]0;title" not in screen.raw
        screen.type("/app\t")
        screen.until(lambda: screen.line == "> /apply")
        screen.send(" project")
        screen.expect("Applied 1 file")

        screen.type(f"/api/users 返回错了{BACKSPACE}误{LEFT * 2}五百")
        screen.until(lambda: screen.line == "> /api/users 返回五百错误")
        screen.type("\r")
        rest(screen, 3)
        screen.type(UP * 2)
        screen.until(lambda: screen.line == "> /apply project")
        screen.type("\x15" + CTRL_D)
        assert screen.exit_code() == 0 and screen.is_sane
    assert sent()[1:] == ["/api/users 返回五百错误"] and Path("project/a.txt").exists()
    assert (tmp_path / "data/history").stat().st_mode & 0o777 == 0o600


@pytest.mark.exhaustive
def test_an_edit_is_checked_an_apply_reverted_and_the_data_put_back_from_the_prompt(tmp_path):
    (project := tmp_path / "project").mkdir()
    create = "import sqlite3; sqlite3.connect('app.db').executescript('create table t(n); insert into t values (1)')"
    replies = Gated([write("a.txt", "one\n"), sh(f'python3 -c "{create}"')])
    workspace = Path("run/workspace")

    def rows(change="select 1"):
        with closing(sqlite3.connect(workspace / "app.db", isolation_level=None)) as database:
            database.execute(change)
            return database.execute("select n from t").fetchall()

    with ScriptedEndpoint(replies) as model, Screen(*RUN, "--check", "grep one a.txt", env=model.env) as screen:
        rest(screen, 1)
        asked = len(model.requests)
        screen.send("/apply project")
        screen.expect("Applied 1 file")
        screen.send("/apply project --revert")
        screen.expect("Reverted 1 file")
        assert not (project / "a.txt").exists()

        (workspace / "a.txt").write_text("two\n")
        assert rows("insert into t values (2)") == [(1,), (2,)]
        screen.send("/check")
        rest(screen, 2)
        assert [it.status for it in journal("run", "finished")] == ["passed", "failed"]

        screen.send("/undo 1 --data")
        way_back = screen.expect("To take this back: /undo").partition(": ")[2]
        assert rows() == [(1,)] and (workspace / "a.txt").read_text() == "one\n"
        screen.send(way_back)
        screen.until(lambda: screen.count("To take this back: /undo") == 2)
        assert rows() == [(1,), (2,)] and len(model.requests) == asked
        screen.type(CTRL_D)
        assert screen.exit_code() == 1


def test_a_plan_is_changed_and_accepted_and_a_removal_is_refused_at_the_prompt():
    removal = plan(may_remove=[{"check": "lint", "quote": "task"}])
    replies = Gated([plan((1, "program", "In English"))], [plan((1, "program", "用中文"))], [removal, write("a", "x")])
    with ScriptedEndpoint(replies) as model, Screen(*RUN, "--plan", env=model.env) as screen:
        for shown, prompt, line in [
            ("In English", "Go ahead?", "In Chinese, please"),
            ("用中文", "Go ahead?", "y"),
            ("Remove or weaken the project's lint?", "Allow it?", "n"),
        ]:
            screen.expect(shown)
            screen.until(lambda prompt=prompt: screen.line.startswith(prompt))
            screen.send(line)
        rest(screen, 1)
        screen.type(CTRL_D)
        assert screen.exit_code() == 0
    first, second = (event.plan for event in journal("run", "planned"))
    assert ([it.text for it in first.criteria], [it.agreed for it in second.may_remove]) == (["用中文"], [False])


def test_what_is_typed_during_the_work_steers_it_and_never_approves():
    gate, last = threading.Event(), threading.Event()
    ask = ("ask_user", {"question": "Which colour?", "choices": ["red", "blue"]})
    replies = Gated([write("src/a", "x")], gate, [sh("seq 50"), sh("rm -rf src")], [ask], last)
    with ScriptedEndpoint(replies) as model, Screen(*RUN, env=model.env) as screen:
        screen.until(lambda: len(model.requests) == 2)
        screen.type("make it gre")
        screen.until(lambda: screen.line == "> make it gre")
        gate.set()
        screen.expect("A question waits")
        screen.until(lambda: screen.line == "> make it gre")
        assert screen.count("make it gre") == 1
        screen.type("y\r")
        screen.until(lambda: screen.line.startswith("Run it?"))
        assert sent() == ["make it grey"] and not journal("run", "answered")
        screen.send("n keep it")
        screen.until(lambda: screen.line == "Your answer:")
        screen.type("2\r")
        screen.until(lambda: len(model.requests) == 4)
        screen.send("/stop")
        rest(screen, 1)
        screen.type(CTRL_C)
        assert screen.exit_code() == 130 and screen.is_sane
        last.set()
    assert [(it.choice, it.text) for it in journal("run", "answered")] == [("no", "keep it"), (None, "blue")]
    assert "make it grey" in json.dumps(model.requests[2]) and Path("run/workspace/src/a").exists()


def test_the_spinner_names_the_check_and_its_project():
    manifest = json.dumps({"name": "web", "scripts": {"build": "sleep 100"}})
    with ScriptedEndpoint(Gated([write("web/package.json", manifest)])) as model, Screen(*RUN, env=model.env) as screen:
        assert screen.expect("Checking: build (web)").endswith(" s")
        screen.type(CTRL_C)
        assert screen.exit_code() == 130 and screen.is_sane
    assert screen.count("interrupted: ") == 1 and not screen.count("Checking: ")


@pytest.mark.exhaustive
@pytest.mark.parametrize("signals", [[signal.SIGTERM], [signal.SIGTERM, signal.SIGINT]])
def test_a_signal_leaves_the_terminal_sane_and_the_draft_in_the_history(signals):
    gate = threading.Event()
    with ScriptedEndpoint(Gated(gate)) as model:
        with Screen(*RUN, env=model.env) as screen:
            screen.expect("Type to steer")
            screen.type("not sent")
            screen.until(lambda: screen.line == "> not sent")
            for number in signals:
                screen.process.send_signal(number)
            assert screen.exit_code() == 130 and screen.is_sane
        with Screen("resume", "run", env=model.env) as screen:
            screen.expect("Type to steer")
            screen.type(UP)
            screen.until(lambda: screen.line == "> not sent")
            screen.type(CTRL_C)
            assert screen.exit_code() == 130
        gate.set()


@pytest.mark.exhaustive
@pytest.mark.parametrize("term", ["dumb", "xterm"])
def test_a_paste_that_the_terminal_does_not_mark_is_one_request(term):
    with ScriptedEndpoint(Gated([write("a", "x")])) as model, Screen(*RUN, env=model.env | {"TERM": term}) as screen:
        rest(screen, 1)
        screen.type("one\r\ttwo\rthree\r")
        rest(screen, 2)
        screen.type(CTRL_D)
        assert screen.exit_code() == 0 and screen.is_sane
    assert sent() == ["one\n\ttwo\nthree"] and (b"\x1b" in screen.raw) == (term != "dumb")


@pytest.mark.exhaustive
def test_a_background_job_works_without_the_prompt():
    job = [sys.executable, "-c", "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:], process_group=0))"]
    replies = Gated([write("a", "x")])
    with ScriptedEndpoint(replies) as model, Screen(*RUN, "--no-serve", env=model.env, program=job + HUTCH) as screen:
        assert screen.exit_code() == 0 and b"Type to steer" not in screen.raw


def test_a_file_that_cannot_be_attached_is_refused_before_a_run_is_made(tmp_path):
    done = hutch(*RUN, "--replay", "demo", "--attach", "missing.png", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 2 and "missing.png can't be attached" in done.stderr
    assert not Path("run").exists() and "prompt_toolkit" not in done.stderr
