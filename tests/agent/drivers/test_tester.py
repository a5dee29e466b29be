"""The tester, with scripted replies for it and for the builder."""

import json
import threading
from pathlib import Path

import pytest

from agent.core.proofs import ProofResult
from agent.core.state import State
from agent.store.journal import read_events
from tests.agent.drivers.agents.test_driver import FAKE, bash, task_of
from tests.agent.driving import hutch, plan, prove, told, write
from tests.endpoint import ScriptedEndpoint

REQUEST = "Write a script that greets a name. It refuses an empty name."
LAX, STRICT = 'echo "Hello $1" # builder-code', 'test -n "$1" && echo "Hello $1"'
GREETS, REFUSES = "sh greet.sh Ann | grep Ann", 'test -f greet.sh && ! sh greet.sh ""'
PLAN = plan((1, "program", "It greets."), (2, "none", ""))  # It hides the second sentence.
BUILT = [[PLAN, write("greet.sh", LAX), prove(1, command=GREETS)], "Built, says the builder."]
TRY = [prove("2", command=REFUSES, claim="An empty name is refused.")]


def report(proof, quote=""):
    return ("report", {"proof": proof, "fault": "It greets nobody.", "quote": quote})


FINDS = [TRY, [report(2, "refuses an empty name")], "One fault."]
DISPUTES = [[("dispute", {"proof": 2, "reason": "Empty is fine."})], "Disputed."]


def is_testers(request):
    return request["messages"][0]["content"].startswith("You are the tester")


@pytest.fixture
def tested(drive):
    return lambda replies, **options: drive(replies, **{"prompt": REQUEST, "tester": True} | options)


async def test_a_stated_fault_goes_to_the_builder_whose_own_proofs_cannot_remove_it(tested):
    evades = [[prove("2b", skip="Not needed.")], [prove("2b", command=GREETS)], "Done."]
    replies = [*BUILT, *FINDS, *evades, [write("greet.sh", STRICT)], "Fixed.", "It is real."]
    run = await tested(replies, settings={"tester_model": "stranger"}, max_steps=7)
    assert (run.result.status, run.result.answer) == ("passed", "Fixed.")
    assert [round.failures for round in run.events("checked")] == [[], ["requirement 2"], ["requirement 2"], []]
    added = run.result.requirements[1].criteria[-1]
    assert (added.text, added.by_tester, added.state) == ("An empty name is refused.", True, "proven")
    assert (run.result.tester.tried, run.result.tester.faults, run.result.tester.summary) == (
        1,
        1,
        "One fault.\n\nIt is real.",
    )
    assert any("It greets nobody." in text and REFUSES in text for text in told(run.requests[-2]))
    testers = [request for request in run.requests if is_testers(request)]
    seen = json.dumps(testers)
    assert REQUEST in seen and not any(words in seen for words in ("builder-code", "says the builder", GREETS))
    assert [request["model"] for request in testers] == ["stranger"] * 4

    again = await tested([], name="again", replay=str(run.folder))
    assert (again.result.status, again.result.tester.faults, again.requests) == ("passed", 1, [])


async def test_a_fix_that_only_makes_the_testers_steps_hold_is_tried_again(tested):
    blank = prove("2", command=REFUSES.replace('""', '" "'), claim="A blank name is refused.")
    finds_again = [[blank], [report(3, "refuses")], "That was no fix."]
    run = await tested([*BUILT, *FINDS, [write("greet.sh", STRICT)], "Fixed.", *finds_again], max_steps=4)
    assert (run.result.status, [test.fixes for test in run.events("tested")]) == ("failed", [[], [2]])


async def test_an_unstated_fault_is_heard_once_and_fails_nothing(tested):
    finds = [TRY, [report(2, "words that nobody wrote"), report(2), report(2), report(1)], "One idea."]
    run = await tested([*BUILT, *finds, "I leave it."])
    assert (run.result.status, [it.state for it in run.result.tester.suggestions]) == ("passed", ["suggested"])
    assert [event.outcome.ok for event in run.events("call_finished")[-4:]] == [False, True, False, False]
    assert "It greets nobody." in run.told[-1] and "It greets nobody." in (run.folder / "report.html").read_text()

    follow_up = [[write("greet.sh", STRICT), prove(3, command=REFUSES)], "Done.", "Nothing more."]
    run = await tested(follow_up, request="Be strict.", prompt=None)
    assert (run.result.status, [it.state for it in run.result.tester.suggestions]) == ("passed", ["held"])
    fresh = json.dumps(run.requests[-1]["messages"])
    assert "3. Be strict." in fresh and "1. Write a script" not in fresh and "One idea." not in fresh


@pytest.mark.parametrize(
    ("settles", "status"),
    [
        (["The request says so.", "I still disagree."], "unchecked"),
        ([[("withdraw", {"proof": 3, "reason": "I misread it."})], "Withdrawn."], "passed"),
        pytest.param([[prove("", command=GREETS, replaces=3)], "Rewritten."], "passed", marks=pytest.mark.exhaustive),
    ],
)
async def test_only_the_tester_settles_a_dispute(tested, settles, status):
    run = await tested([*BUILT, *FINDS, *DISPUTES, *settles])
    shows_both_sides = "Empty is fine." in run.result.reason and "It greets nobody." in run.result.reason
    assert (run.result.status, shows_both_sides) == (status, status == "unchecked")


async def test_a_tester_that_writes_nonsense_until_its_steps_end_changes_no_verdict(tested):
    Path("roles.toml").write_text("[tester]\nmax_steps = 2")
    nonsense = [[("write_file", {"path": "a"}), prove("1a", not_verified="No idea."), *TRY], [report(99)]]
    run = await tested([*BUILT, *nonsense], settings={"roles": "roles.toml"}, max_steps=2)
    assert run.result.status == "passed" and "1 try" in run.result.reason and run.result.tester.cut_short


async def test_a_cost_limit_that_the_tester_reaches_ends_only_its_turn(tested):
    dear = [prove("2", command=REFUSES + " #" + "x" * 19_000, claim="Long.")]
    run = await tested([*BUILT, dear], settings={"price_input": 0, "price_output": 1000}, max_cost=2)
    assert run.result.status == "passed" and "cost limit" in run.result.tester.cut_short and run.result.usage.cost > 2


@pytest.mark.exhaustive
async def test_a_time_limit_that_the_tester_reaches_ends_only_its_turn(tested):
    replies, ended = iter(BUILT), threading.Event()
    run = await tested(lambda it: ended.wait(90) and "Late." if is_testers(it) else next(replies), max_time=30)
    ended.set()
    assert run.result.status == "passed" and "time limit" in run.result.tester.cut_short


async def test_a_provider_that_fails_the_tester_is_an_error_and_a_resume_goes_on_with_its_turn(tested):
    assert (await tested([*BUILT, TRY])).result.status == "error"
    run = await tested([*FINDS[1:], [write("greet.sh", STRICT)], "Fixed.", "It is real."], prompt=None)
    assert (run.result.status, run.result.tester.faults, len(run.events("opened"))) == ("passed", 1, 2)
    assert not State(read_events(run.folder / "events.jsonl")).is_testing


async def test_it_gives_the_proofs_for_another_agents_work(tested):
    def writes(text):
        return bash(f"echo '{text}' > greet.sh")

    finds = [[prove("1", command=GREETS, claim="It greets."), *TRY], *FINDS[1:]]
    run = await tested([writes(LAX), "Built.", *finds, writes(STRICT), "Fixed.", "It is real."], agent=FAKE)
    assert (run.result.status, run.result.answer, run.result.tester.faults) == ("passed", "Fixed.", 1)
    repair = task_of(run.requests[5])
    assert "It greets nobody." in repair and "dispute" not in repair


NOTES = """<input aria-label="Note"><button onclick="add()">Add</button><ul></ul><script>// builder-code
function add() {
  const item = document.querySelector('ul').appendChild(document.createElement('li'))
  item.textContent = document.querySelector('input').value
}</script>"""


def test_any_project_is_tried_against_a_request_and_a_follow_up_can_fix_it():
    Path("app").mkdir()
    Path("app/index.html").write_text(NOTES)
    Path("request.txt").write_text("\ufeffI can add notes.\r\nThey are kept.\r\n", encoding="utf-8")
    adds = ["type Note: Milk", "click Add"]
    replies = [
        [
            ("browse", {"url": "/", "actions": adds}),
            ("execute_command", {"command": "cat index.html"}),
            ("prove", {"requirement": "1", "claim": "A note is listed.", "actions": [*adds, "expect listitem: Milk"]}),
            ("prove", {"requirement": "2", "claim": "It lasts.", "actions": [*adds, "reload", "expect Milk"]}),
            prove("1", command="cat index.html; false", claim="It peeks."),
            prove("1", not_verified="It needs a printer.", claim="A note can be printed."),
        ],
        [("report", {"proof": 2, "fault": "A reload loses it.", "quote": "They are kept"})],
        "Notes are lost.",
    ]
    with ScriptedEndpoint(replies) as model:
        done = hutch("check", "app", "--request", "request.txt", "--out", "run", "--json", env=model.env)
    result, seen = json.loads(done.stdout), json.dumps(model.requests)
    states = [[criterion["state"] for criterion in part["criteria"]] for part in result["requirements"]]
    assert (done.returncode, states) == (1, [["proven", "not_verified"], ["failed"]])
    assert "A reload loses it." in result["reason"] and "Milk" in model.requests[1]["messages"][4]["content"]
    assert "builder-code" not in seen and Path("app/index.html").read_text() == NOTES
    with ScriptedEndpoint([[("give_up", {"reason": "No."})]]) as model:
        hutch("resume", "run", "-p", "Fix it.", env=model.env)
    assert not is_testers(model.requests[0]) and "A reload loses it." in json.dumps(model.requests[0])


@pytest.mark.parametrize(
    ("fields", "has_held", "counted"),
    [
        ({"state": "refused"}, False, "refused"),
        ({"state": "refused"}, True, "failed"),
        ({"state": "refused", "fault": "f", "stated": "s"}, False, "held"),
        ({"state": "failed", "fault": "f", "stated": "s"}, True, "failed"),
        ({"state": "failed", "fault": "f"}, True, "suggested"),
        ({"state": "failed", "dispute": "d"}, True, "disputed"),
        ({"state": "held", "dispute": "d"}, False, "held"),
    ],
)
def test_a_replay_counts_by_what_the_proof_is(fields, has_held, counted):
    assert ProofResult(id=1, requirement=1, **fields).as_counted(has_held=has_held).state == counted
