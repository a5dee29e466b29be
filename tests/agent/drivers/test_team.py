from pathlib import Path

import pytest

from agent.core.errors import UsageError
from agent.drivers.roles import load_roles
from tests.agent.driving import prove, sh, write

FINDING = {"kind": "security", "path": "app.txt", "problem": "It holds a password.", "fix": "Remove it."}
CRITERIA = [("hand_over", {"criteria": ["app.txt greets"]})]
PLAN = [("hand_over", {"approach": "One file.", "files": [{"path": "app.txt", "purpose": "the greeting"}]})]
BUILD = [[write("app.txt", "hello password")], "Built."]
TESTS = [[prove("1", command="grep hello app.txt", claim="It greets.")], "One test."]
OBJECTION, APPROVAL = [("hand_over", {"findings": [FINDING]})], [("hand_over", {"findings": []})]
STORY = [CRITERIA, PLAN, *BUILD, *TESTS, OBJECTION, [write("app.txt", "hello")], "Mended.", APPROVAL]
TURNS = ["product-manager", "architect", "engineer", "reviewer", "engineer", "reviewer"]


def turns(run):
    return [event.conversation for event in run.events("handed_over")]


async def test_a_reviewers_finding_goes_back_to_the_engineer(drive):
    Path("roles.toml").write_text('[reviewer]\nmodel = "stricter"')
    run = await drive(STORY, team=True, tester=True, checks=["grep hello app.txt"], settings={"roles": "roles.toml"})
    assert turns(run) == TURNS and (run.result.status, run.result.answer) == ("passed", "Built.\n\nMended.")
    assert [part.state for part in run.result.requirements] == ["proven"]
    assert "app.txt greets" in run.requests[2]["messages"][-1]["content"]
    assert "It holds a password." in run.requests[7]["messages"][-1]["content"]
    assert [at for at, request in enumerate(run.requests) if request["model"] == "stricter"] == [6, 9]
    assert "Who did what" in (run.folder / "report.html").read_text()


async def test_a_team_that_shares_a_small_limit_resumes_part_way(drive):
    run, replies = await drive(STORY, team=True, tester=True, max_steps=3), STORY[3:]
    while run.result.status == "limit":
        run = await drive(replies)
        replies = replies[len(run.requests) :]
    assert turns(run) == TURNS and not replies and len(run.events("started")) == 3


async def test_planners_cannot_write_and_a_hand_over_must_have_its_type(drive):
    mistakes = [write("a", "x"), sh("touch a"), ("hand_over", {"criteria": [""]})]
    run = await drive([mistakes, "The criteria are clear.", CRITERIA + CRITERIA], team=True, max_steps=3)
    assert ["no tool" in run.told[1], "no tool" in run.told[2], "Bad arguments" in run.told[3]] == [True] * 3
    assert "hand_over" in run.told[4] and not list((run.folder / "workspace").iterdir())
    assert run.events("prompted")[-1].conversation == "architect"


async def test_rounds_are_bounded_and_the_checks_decide_the_status(drive):
    story = [CRITERIA, PLAN, *BUILD, OBJECTION, "Disagree.", OBJECTION, "Disagree.", OBJECTION]
    assert "1 finding still open" in (await drive(story, team=True)).events("noticed")[-1].text
    story = [CRITERIA, PLAN, *BUILD, OBJECTION, [sh("touch broken")], *["It is fine."] * 4]
    assert (await drive(story, team=True, checks=["test ! -e broken"], name="other")).result.status == "failed"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[reviewer]\ntools = ["execute_command"]', "can't have execute_command"),
        ("[designer]", "designer is not a role"),
        ("[tester]\nsteps = 3", "tester.steps"),
        ("[tester", "not TOML"),
    ],
)
def test_a_bad_file_of_roles_is_named(text, cause):
    Path("roles.toml").write_text(text)
    with pytest.raises(UsageError, match=cause):
        load_roles(Path("roles.toml"))
