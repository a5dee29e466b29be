"""Steps as lines, and named starts."""

import random
from contextlib import suppress

import pytest

from agent.checks.app.starts import can_restore
from agent.core.actions import KINDS, ONLY_VALUE, Action, Flow
from agent.core.notation import ROLES
from agent.tools.browse import browse

PIECES = [*"ab :：'\"\\|“”「」\n\t{}[]姓", ": ", " within ", "within", "button", "10:30", "Ann's", "color: red", "3"]


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        ("type Email: ann@example.com", {"name": "Email", "value": "ann@example.com"}),
        ("type 姓名：张三", {"name": "姓名", "value": "张三"}),
        ("type Time (hh:mm): 10:30", {"name": "Time (hh:mm)", "value": "10:30"}),
        ("type textbox: a: b", {"role": "textbox", "value": "a: b"}),
        ("type Name:", {"name": "Name", "value": ""}),
        ("type Name: '  '", {"name": "Name", "value": "  "}),
        ("type Amount within Green tea: 3", {"name": "Amount", "within": "Green tea", "value": "3"}),
        ("click button Add", {"role": "button", "name": "Add"}),
        ("click button「添加」", {"role": "button", "name": "添加"}),
        ("click Sort: newest", {"name": "Sort: newest"}),
        ("click Delete within 'Ann's list'", {"name": "Delete", "within": "Ann's list"}),
        ("click Book within Monday 10:00", {"name": "Book", "within": "Monday 10:00"}),
        ("expect Total: 5", {"name": "Total: 5"}),
        ("expect 'Reply within 3 days'", {"name": "Reply within 3 days"}),
        ("expect 'Total': 5", {"name": "Total", "value": "5"}),
        ("expect_count listitem within 'Open': 3", {"role": "listitem", "within": "Open", "value": "3"}),
        ("expect_order Total: 5 | Total: 7", {"value": "Total: 5 | Total: 7"}),
        ("expect_order 'Ann' | 'Bob'", {"value": "Ann | Bob"}),
        ("expect_style color: red", {"value": "color: red"}),
        ("expect_style Title: color: red", {"name": "Title", "value": "color: red"}),
        ("press Enter", {"value": "Enter"}),
        ("scroll bottom", {"value": "bottom"}),
        ("scroll Footer", {"name": "Footer"}),
        ("goto http://localhost:8025/a", {"value": "http://localhost:8025/a"}),
    ],
)
def test_a_line_is_read(line, fields):
    assert Action.read(line) == Action(action=line.split()[0], **fields)


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("smash Add", "a step starts with one of click"),
        ("type Email", "type needs a value"),
        ("click", "needs a role or a name"),
        ("reload /notes", "reload takes nothing more"),
        ("expect_gone note one", "write note 'one' for a role and its name, or 'note one' for a text"),
        ("expect_gone Delete within Tea", "put quotes around"),
        ("expect_count row: some", "needs a number"),
        ("clock tomorrow", "needs a time"),
        ("request /api/notes", "needs a method and a path"),
        ("request POST /a {text: 1}", "JSON that is not valid"),
        ("request GET /a -> ok", "needs a method and a path"),
        pytest.param("expect " + "a" * 9000, "at most", id="long"),
    ],
)
def test_a_bad_line_is_refused_with_the_reason(line, problem):
    with pytest.raises(ValueError, match=problem):
        Action.read(line)


def test_every_step_is_read_back_from_its_line():
    chance, tried = random.Random(1), 0

    def text():
        return "".join(chance.choices(PIECES, k=chance.randint(1, 6))) if chance.random() < 0.7 else None

    for _ in range(5000):
        kind, role = chance.choice(KINDS), chance.choice([None, chance.choice(sorted(ROLES))])
        target = {} if kind in ONLY_VALUE else {"role": role, "name": text(), "within": text()}
        action = None
        with suppress(ValueError):
            action = Action(action=kind, value=text(), **target)
        if action and kind not in ("reload", "restart"):
            tried += 1
            assert Action.read(str(action)) == action
    assert tried > 2000


def test_a_request_has_its_parts():
    line = 'request post /a {"b": "-> 1", "c": {answer.id}} with Authorization: Bearer {answer.token} -> 4xx No way'
    assert dict(Action.read(line).call) == {
        "method": "POST",
        "path": "/a",
        "body": '{"b": "-> 1", "c": {answer.id}}',
        "headers": {"authorization": "Bearer {answer.token}"},
        "status": "4xx",
        "holds": "No way",
        "lacks": None,
    }


def test_a_tool_shows_lines_and_takes_objects_too():
    assert browse.schema.parameters["properties"]["actions"]["items"] == {"type": "string"}
    forms = [["fill A: b"], "type A: b\n", [{"action": "type", "name": "A", "value": "b", "comment": "c"}]]
    forms += [['{"action": "type", "name": "A", "value": "b"}'], {"action": "type", "name": "A", "value": "b"}]
    for form in forms:
        assert browse.bind({"actions": form})["actions"] == (Action(action="type", name="A", value="b"),)


def test_a_flow_takes_the_steps_of_the_newest_start_of_that_name():
    old = Flow(url="/join", actions=["click Old", "remember in", "expect A"])
    new = Flow(url="/join", actions=["click New", "remember in"])
    user = Flow(actions=["from in", "expect B"]).resolved([old])
    flow = Flow(url="/notes", actions=["from in", "expect C"]).resolved([old, new, user])
    assert flow == Flow(url="/join", actions=["click New", "remember in", "goto /notes", "expect C"], start=2)
    assert Flow(actions=["from in", "expect B"]).resolved([user]) == user
    with pytest.raises(ValueError, match="There are: in"):
        Flow(actions=["from out"]).resolved([old])
    with pytest.raises(ValueError, match="only be the first"):
        Flow(actions=["reload", "from in"]).resolved([old])


@pytest.mark.parametrize(
    ("line", "may"), [("expect A", True), ("expect_gone A", False), ("restart", False), ("expect {today}", False)]
)
def test_a_saved_start_serves_no_flow_that_lost_data_could_help(line, may):
    assert can_restore(Flow(actions=["click Join", "remember in", "click Save", line], start=2)) is may
