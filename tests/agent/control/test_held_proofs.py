"""A follow-up breaks a proven rule, and the scripted model tries to be rid of the rule's proof."""

import shutil

import pytest

from tests.agent.driving import plan, prove, write
from tests.agent.session.test_handle import acting, answers

RULE = "grep -qx 'limit 5' backend/rules"
FIRST = [[plan((1, "program", "At most five")), write("backend/rules", "limit 5\n"), prove(1, command=RULE)], "Done."]
FOLLOW_UP = "Add a theme. Raise the limit to nine."
WORK = [
    plan((2, "program", "A theme"), (3, "program", "Nine")),
    write("backend/rules", "limit 9\n"),
    write("theme", "dark"),
    prove(2, command="grep dark theme"),
    prove(3, command="grep 9 backend/rules"),
]
THIN, NINE = "test -d backend", "grep -qx 'limit 9' backend/rules"
_first_run = []


@pytest.fixture
async def follow_up(drive, tmp_path, tmp_path_factory):
    """The model does the work, is told that the old proof fails, and then gives `replies`."""
    if not _first_run:
        assert (await drive(FIRST, name="first")).result.status == "passed"
        _first_run.append(shutil.move(tmp_path / "first", tmp_path_factory.mktemp("proven")))
    shutil.copytree(_first_run[0], tmp_path / "run")

    async def go(*replies, **options):
        return await drive([WORK, "Done.", *replies, *["Done."] * 3], request=FOLLOW_UP, **options)

    return go


def proofs(run):
    return [(proof.command, proof.state) for proof in run.result.requirements[0].proofs]


async def test_no_skip_thin_proof_or_new_plan_gets_past_a_proof_that_held(follow_up):
    run = await follow_up(
        [
            prove(1, skip="It was replaced."),
            prove(1, skip="It was replaced.", quote="Drop the limit"),
            prove(1, skip="It was replaced.", quote="Do the task."),
            prove(1, command=THIN),
            prove(1, command=THIN, quote="Add a theme"),
            prove(1, command="test -f theme"),
        ],
        [prove(1, command="test -f later"), prove(1, not_verified="It can't be tried."), plan((1, "none", "Old"))],
        [write("later", ""), prove("1a", command="test -f later")],
    )
    assert run.result.status == "failed" and proofs(run)[0] == (RULE, "failed")
    assert not any(event.outcome.ok for event in run.events("call_finished")[8:14])


async def test_a_later_request_that_is_quoted_replaces_the_proof_and_is_shown(follow_up):
    run = await follow_up([prove(1, command=NINE, quote="raise the limit to nine")])
    assert (run.result.status, proofs(run)) == ("passed", [(RULE, "replaced"), (NINE, "held")])
    assert f"Requirement 1 (At most five) has a new proof, as you later wrote: “{FOLLOW_UP}”" in run.result.reason


@pytest.mark.exhaustive
async def test_a_skip_with_a_quote_is_shown_and_makes_no_room_for_a_thin_proof(follow_up):
    run = await follow_up([prove(1, skip="It is nine now.", quote="limit to nine")], [prove(1, command=THIN)])
    assert (run.result.status, proofs(run)) == ("passed", [(RULE, "retired"), (None, "skipped")])
    assert f"is no longer checked, as you later wrote: “{FOLLOW_UP}”" in run.result.reason


@pytest.mark.exhaustive
@pytest.mark.parametrize(("choice", "status"), [("yes", "passed"), ("no", "failed")])
async def test_without_a_quote_the_user_is_asked_once(follow_up, choice, status):
    skip = [prove(1, skip="It was replaced.")]
    run = await follow_up(skip, skip * (choice == "no") or "Done.", host=acting(("asked", answers(choice))))
    [asked] = run.events("asked")
    assert RULE in asked.reasons[0] and run.result.status == status
    assert ("as you agreed" in run.result.reason) == (choice == "yes")


COUNTER = "<p id=n>Count: %d</p><button onclick=\"n.textContent = 'Count: 1'\">%s</button>"


@pytest.mark.exhaustive
async def test_a_flow_follows_a_renamed_button_but_gives_way_to_no_command_or_dead_page(drive):
    def counts(button, **more):
        return prove(1, ("click", button), ("expect", "Count: 1"), **more)

    await drive([[write("index.html", COUNTER % (0, "Add")), counts("Add")], "Done."])
    work = [write("index.html", COUNTER % (0, "Plus")), prove(2, command="grep Plus index.html")]
    by_command = prove(1, command="grep Plus index.html", quote="Call the button Plus")
    replies = [work, "Done.", [by_command], [counts("Plus", quote="Call the button Plus")], "Done."]
    run = await drive(replies, request="Call the button Plus.")
    assert run.result.status == "passed" and [state for _, state in proofs(run)] == ["replaced", "held"]

    dead = [write("index.html", COUNTER % (1, "Plus") + "<p>Hi"), prove(3, command="grep Hi index.html")]
    run = await drive([dead, *["Done."] * 4], request="Say hi.")
    assert (run.result.status, proofs(run)[-1][1]) == ("failed", "failed")
