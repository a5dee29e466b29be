"""An agent's description, and the launch that is made from it."""

import json

import pytest

from agent.core.errors import AgentError, UsageError
from agent.core.program import Program
from agent.core.spec import Spec
from agent.drivers.agents.launch import Launch, load_program


@pytest.mark.parametrize("name", ["qwen-code", "opencode", "codex"])
def test_a_built_in_agent_is_told_the_gateway_and_the_model(name):
    launch = Launch.of(load_program(name), "The task.", "org/the-model", "http://gateway/v1")
    told = json.dumps([launch.arguments, launch.env, launch.files])
    assert "http://gateway/v1" in told and "org/the-model" in told
    assert launch.files[launch.stdin] == "The task."


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(UsageError, match="hutch, codex, opencode, qwen-code"):
        load_program("qwen")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("command = [", "not valid TOML"),
        ("", "Bad command"),
        ('command = "a b"', "Bad command"),
        ('command = ["a"]\nnpm = ["a@latest"]', "pinned"),
        ('command = ["a"]\nnpm = ["--registry=a@1.0.0"]', "pinned"),
        ('command = ["a"]\npypi = ["a>=1"]', "pinned"),
        ('command = ["a"]\nname = "hutch"', "Bad name"),
        ('command = ["a"]\nfiles."../../workspace/a" = ""', "inside the agent's folder"),
        ('command = ["a"]\ninstall = "a"', "Bad install"),
    ],
)
def test_a_bad_description_is_refused_with_its_cause(tmp_path, text, words):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(UsageError, match=words):
        load_program("mine.toml")


@pytest.mark.parametrize("field", [{"team": True}, {"replay": "demo"}, {"docs": "docs"}, {"risky": "deny"}])
def test_what_needs_the_own_loop_is_refused(field):
    with pytest.raises(UsageError, match=f"--{next(iter(field))}.* can't be used with codex"):
        Spec.of(prompt="Any.", agent=load_program("codex"), **field)


def test_values_stay_text_in_arguments_and_in_json():
    program = Program(name="a", command=["a", "--say={task}"], env={"A": {"{model}": ["{unknown}", 1]}})
    launch = Launch.of(program, "{model}", 'a"b', "")
    assert (launch.arguments, launch.stdin) == (["a", "--say={model}"], "/dev/null")
    assert json.loads(launch.env["A"]) == {'a"b': ["{unknown}", 1]}


def test_a_task_that_no_argument_can_hold_names_the_way_out():
    with pytest.raises(AgentError, match="task_file"):
        Launch.of(Program(name="a", command=["a", "{task}"]), "x" * 150_000, "m", "")
