import json
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from agent import Host, Settings, Spec, UsageError, run, tool
from agent.core.actions import Action
from agent.core.errors import ToolError
from agent.core.messages import Call
from agent.tools.builtin import TOOLS, require_free_names
from agent.tools.commands import start_server
from agent.tools.tool import Tool
from agent.tools.toolbox import summary

BUILT_IN = {tool.name: tool for tool in TOOLS}
CLICK = {"action": "click", "name": "Add"}


@pytest.mark.parametrize(
    ("name", "sent", "meant"),
    [
        ("read_file", {"file_path": "a", "start_line": "3"}, {"path": "a", "offset": 3}),
        ("read_file", {"path": "a", "filePath": "a", "other": None}, {"path": "a"}),
        ("edit_file", {"path": "a", "old_string": "x", "newText": ""}, {"old_text": "x", "new_text": ""}),
        ("write_file", {"path": "a.json", "content": {"名": None}}, {"content": '{\n  "名": null\n}\n'}),
        ("write_file", {"path": "a.json", "contents": []}, {"content": "[]\n"}),
        ("list_directory", {}, {"path": "."}),
        ("execute_command", {"cmd": "ls", "cwd": "a", "description": "x"}, {"command": "ls", "working_directory": "a"}),
        ("execute_command", {"command": ["bash", "-lc", "ls | wc"]}, {"command": "ls | wc"}),
        ("execute_command", {"command": "ls", "timeout": 5000}, {"timeout": 5}),
        ("execute_command", {"command": "ls", "timeout": 3000}, {"timeout": 3000}),
        ("execute_command", {"command": "ls", "timeout": 7200}, {"timeout": 3600}),
        ("read_process", {"process_id": 2, "wait": 10_000}, {"id": 2, "wait": 10}),
        ("browse", {"actions": json.dumps([CLICK])}, {"actions": (Action(**CLICK),)}),
        ("browse", {"steps": [json.dumps(CLICK)]}, {"actions": (Action(**CLICK),)}),
        ("browse", {"actions": CLICK | {"description": "x"}}, {"actions": (Action(**CLICK),)}),
    ],
)
def test_a_slip_with_one_meaning_is_taken_as_meant(name, sent, meant):
    kept = json.dumps(sent)
    bound = BUILT_IN[name].bind(sent)
    assert {key: bound[key] for key in meant} == meant
    assert json.dumps(sent) == kept  # The history keeps what the model said.


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        ({"action": "fill", "label": "Item", "text": "milk"}, 'type "Item": milk'),
        ({"type": "click", "role": "button", "text": "Save"}, 'click button "Save"'),
        ({"action": "expect", "text": "Saved"}, 'expect "Saved"'),
        ({"action": "expect", "value": "Saved"}, 'expect "Saved"'),
        ({"action": "expectText", "name": "Total", "text": "3"}, 'expect "Total": 3'),
        ({"action": "click", "name": "Rename", "value": "x"}, 'click "Rename": x'),
        ({"action": "click", "name": "x", "value": "x"}, 'click "x": x'),
        ({"action": "doubleClick", "name": "Row"}, 'double_click "Row"'),
        ({"action": "press", "key": "Enter"}, "press: Enter"),
        ({"action": "navigate", "url": "/cart"}, "goto: /cart"),
        ({"action": "resize", "width": 390, "height": 844}, "viewport: 390x844"),
    ],
)
def test_an_action_in_other_words_is_taken_as_meant(sent, meant):
    assert str(BUILT_IN["browse"].bind({"actions": [sent]})["actions"][0]) == meant


@pytest.mark.parametrize(
    ("name", "sent", "cause"),
    [
        ("read_file", {"path": "a", "file_path": "b"}, "file_path"),
        ("write_file", {"path": "a.js", "content": {"a": 1}}, "content"),
        ("write_file", {"path": "a.json", "content": ["{", "}"]}, "content"),
        ("edit_file", {"path": "a", "old_text": "x", "new_text": None}, "new_text"),
        ("execute_command", {"command": ["ls", "pwd"]}, "command"),
        ("execute_command", {"command": "ls", "dry_run": True}, "dry_run"),
        ("browse", {"actions": [{"action": "click", "selector": "#a"}]}, "no 'selector', only action, role, name"),
        ("browse", {"actions": [{"action": "type", "text": "a", "value": "b"}]}, "no 'text'"),
        ("browse", {"actions": [{"action": "wait", "value": 1000}]}, "needs a role or a name"),
        ("browse", {"actions": [CLICK] * 31}, "at most 30"),
    ],
)
def test_a_slip_with_two_meanings_is_refused(name, sent, cause):
    with pytest.raises(ToolError, match=cause):
        BUILT_IN[name].bind(sent)


def test_the_user_sees_a_command_under_any_of_its_names():
    assert summary(Call(id="1", name="execute_command", arguments={"reason": "To look", "cmd": "ls"})) == "ls"


class Node(BaseModel):
    kind: Literal["node"]
    children: list["Node"] = []


class Leaf(BaseModel):
    kind: Literal["leaf"]


@tool(writes=False)
async def draw(
    box,
    tree: Node,
    mode: Literal["fast"] = "fast",
    part: Annotated[Node | Leaf, Field(discriminator="kind")] | None = None,
    size: Annotated[tuple[int, int], Field(description="In pixels.")] = (1, 1),
    description: str = "",
) -> str:
    """Draw a tree."""


def test_a_recursive_model_has_a_schema_that_ends_and_takes_any_depth():
    children = draw.schema.parameters["properties"]["tree"]["properties"]["children"]
    assert children["items"]["type"] == "object" and "Node" in children["items"]["description"]
    tree = {"kind": "node", "children": [{"kind": "node", "children": [{"kind": "node"}]}]}
    assert draw.bind({"tree": tree})["tree"] == Node(**tree)


def test_a_schema_keeps_literals_unions_tuples_and_descriptions():
    fields = draw.schema.parameters["properties"]
    assert fields["mode"] == {"type": "string", "enum": ["fast"]}
    assert [option["properties"]["kind"]["enum"] for option in fields["part"]["anyOf"]] == [["node"], ["leaf"]]
    assert fields["size"]["description"] == "In pixels." and "integer" in json.dumps(fields["size"]["items"])


def test_a_tools_own_parameter_is_never_taken_for_a_slip():
    assert draw.bind({"tree": {"kind": "node"}, "description": "mine"})["description"] == "mine"


@pytest.mark.parametrize("names", [["read_file"], ["prove"], ["mine", "mine"]])
async def test_a_tool_whose_name_is_taken_is_a_usage_error(names, tmp_path):
    host = Host(Settings(), tools=[Tool(draw.function, False, name) for name in names])
    with pytest.raises(UsageError, match=f"already has a tool named {names[0]}"):
        await run(Spec(prompt="Draw."), tmp_path / "run", host)
    assert not (tmp_path / "run").exists()


def test_a_name_is_taken_only_in_a_run_that_has_that_tool():
    own = [Tool(draw.function, False, "search_docs")]
    require_free_names(own, Spec(prompt="Draw."))
    with pytest.raises(UsageError):
        require_free_names(own, Spec(prompt="Draw.", docs="docs"))


@pytest.mark.parametrize("path", [".", "../etc", "/tmp/notes.json", "src/app.js", "package.json"])
def test_only_a_path_in_the_workspace_that_is_no_source_can_be_declared_as_data(path):
    with pytest.raises(ToolError, match=r"data\.0: .*(inside /workspace|is source)"):
        start_server.bind({"command": "npm start", "data": [path]})
