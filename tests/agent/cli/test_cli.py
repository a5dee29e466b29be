import json

import pytest
from typer.testing import CliRunner

from agent.cli import COMMANDS, _build_app
from tests.agent.driving import hutch, sh, write
from tests.endpoint import Raw, ScriptedEndpoint

MODEL = {"OPENAI_API_KEY": "key", "OPENAI_BASE_URL": "http://127.0.0.1:9/v1", "MODEL_NAME": "model"}


@pytest.mark.parametrize(
    ("arguments", "env", "cause"),
    [
        (["missing.txt"], MODEL, "missing.txt can't be read"),
        (["empty.txt"], MODEL, "empty.txt is empty"),
        (["gbk.txt"], MODEL, "gbk.txt is not UTF-8 text (line 2)"),
        (["huge.txt"], MODEL, "over the limit of 200,000 bytes"),
        (["-"], MODEL, "standard input is empty"),
        ([], MODEL, "either as FILE or with -p"),
        (["-p", "x"], {}, "OPENAI_API_KEY, OPENAI_BASE_URL and MODEL_NAME"),
        (["-p", "x"], MODEL | {"HUTCH_MEMORY": "lots"}, "Bad setting HUTCH_MEMORY"),
        (["-p", "x", "--max-steps", "0"], MODEL, "Bad max-steps"),
        (["-p", "x", "--env", "NAME"], MODEL, "--env needs NAME=VALUE"),
        (["-p", "x", "--from", "nowhere"], MODEL, "--from needs a folder"),
        (["-p", "x", "--out", "\udcb5\udcc4"], MODEL, "is not UTF-8"),
        (["-p", "x", "--docs", "pictures"], MODEL, "holds nothing to index"),
        (["-p", "x", "--allow-host", "https://a.test/"], MODEL, "Bad allow-hosts"),
        (["-p", "x", "--replay", "empty.txt"], {}, "not a script of replies"),
        (["-p", "x", "--out", "old"], MODEL, "already holds a run"),
        (["-p", "x", "--out", "."], MODEL, "not an empty folder"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(tmp_path, arguments, env, cause):
    (tmp_path / "empty.txt").write_bytes(b"\xef\xbb\xbf \r\n")
    (tmp_path / "gbk.txt").write_bytes("a\n待办事项".encode("gbk"))
    (tmp_path / "huge.txt").write_text("x" * 200_001)
    (tmp_path / "pictures").mkdir()
    (tmp_path / "old").mkdir()
    (tmp_path / "old/events.jsonl").write_text("kept")
    before = sorted(tmp_path.rglob("*"))
    done = hutch("run", *arguments, env=env)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr
    assert sorted(tmp_path.rglob("*")) == before and (tmp_path / "old/events.jsonl").read_text() == "kept"


def test_a_wrong_key_is_an_error_that_names_the_setting():
    with ScriptedEndpoint([Raw(401, body={"error": {"message": "Invalid API Key"}})]) as model:
        done = hutch("run", "-p", "x", env=model.env)
    assert done.returncode == 3 and "OPENAI_API_KEY" in done.stdout and len(model.requests) == 1


def test_json_prints_the_result_alone_and_a_replay_does_the_same_work(tmp_path):
    with ScriptedEndpoint([[write("a.txt", "一"), sh("cp a.txt b.txt")], "完成"]) as model:
        done = hutch("run", "-", "--json", "--out", "first", env=model.env, stdin="\ufeff任务\r\n二\r\n".encode())
    result = json.loads(done.stdout)
    assert result == json.loads((tmp_path / "first/result.json").read_text())
    assert (done.returncode, result["status"], result["answer"], result["scripted"]) == (0, "unchecked", "完成", False)
    assert model.requests[0]["messages"][1]["content"] == "任务\n二"
    assert all(json.loads(line)["run"] == "first" for line in (tmp_path / "first/log.jsonl").read_text().splitlines())

    again = json.loads(hutch("run", "-p", "x", "--json", "--replay", "first", "--out", "second").stdout)
    assert again["scripted"] and (tmp_path / "second/workspace/b.txt").read_text() == "一"


@pytest.mark.parametrize("name", COMMANDS)
def test_each_listed_command_loads_and_has_help(name):
    done = CliRunner().invoke(_build_app([name]), [name, "--help"])
    assert done.exit_code == 0 and COMMANDS[name][1] in " ".join(done.output.split())


def test_the_list_of_commands_imports_none_of_them():
    imported = hutch("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr.split()
    assert "typer" in imported and not {"pydantic", "sandbox", "asyncio"} & set(imported)
