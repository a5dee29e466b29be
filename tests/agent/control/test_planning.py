"""What `plan` records, and the verdicts that follow. All calls are model-written and scripted."""

import asyncio
from types import SimpleNamespace

import pytest

from agent.context.requirements import split_request
from agent.control.conclusion import conclude
from agent.control.planning import Planner
from agent.control.proving import Prover
from agent.core import events
from agent.core.errors import ToolError, UsageError
from agent.core.outcomes import Check
from agent.core.proofs import ProofResult, Requirement
from agent.core.spec import Spec
from agent.core.state import State
from agent.session.handle import RunHandle
from tests.agent.checks.staging import package
from tests.agent.driving import hutch, plan, prove, sh, write


class Story:
    """A run with no sandbox. A proof holds or fails as it is told to."""

    def __init__(self, request, user=None, **spec):
        self.state = State([events.Started(spec=Spec(prompt=request, **spec), model="m", settings={}, request=None)])
        self.emit = self.state.apply
        self.emit(events.Opened(conversation="main", system=""))
        self.checkpoint("start")
        self.tools = {"plan": Planner(self, user).tool, "prove": Prover(self, None, user).tool}
        self.ask(request)

    def checkpoint(self, cause="step", **undo):
        id = len(self.state.checkpoints) + 1
        self.emit(events.Checkpointed(id=id, step=id - 1, cause=cause, changed=1, paths=["a"], **undo))

    def ask(self, text):
        first = sum(len(request.requirements) for request in self.state.requests) + 1
        self.emit(events.Sent(text=text))
        self.emit(events.Prompted(conversation="main", text=text, by="user"))
        number, texts = self.state.request.number, enumerate(split_request(text), first)
        self.emit(
            events.RequirementsListed(requirements=[Requirement(number=n, text=it, request=number) for n, it in texts])
        )

    async def call(self, call):
        tool = self.tools[call[0]]
        return await tool.function(None, **tool.bind(call[1]))

    def proof(self, requirement, criterion=1, state="held"):
        id = len(self.state.proofs) + 1
        self.emit(events.Proved(proof=ProofResult(id=id, requirement=requirement, criterion=criterion, state=state)))

    def verdict(self, *checks):
        passed = [Check(name=name, status="passed", evidence="") for name in ("page", *checks)]
        self.emit(events.Checked(checkpoint=len(self.state.checkpoints), checks=passed))
        return conclude(self.state)

    @property
    def states(self):
        return {criterion.label: criterion.state for criterion in self.state.criteria}


def proven_app():
    story = Story("A counter.")
    story.checkpoint()
    story.proof(1)
    return story


async def test_each_of_seven_features_in_one_sentence_needs_its_proof():
    features = ["add", "edit", "delete", "search", "sort", "tag", "export"]
    story = Story(f"I can {', '.join(features)} notes.")
    await story.call(plan(*[(1, "interaction", feature) for feature in features]))
    story.checkpoint()
    for criterion in range(1, 7):
        story.proof(1, criterion)
    assert story.verdict().status == "unchecked" and "no proof of requirement 1g" in story.verdict().reason
    story.proof(1, 7)
    assert story.verdict().status == "passed"


@pytest.mark.parametrize("follow_up", ["Thanks!", "Please prove requirement 1", "为什么用 Vite？"])
async def test_a_follow_up_that_asks_for_nothing_has_no_requirement(follow_up):
    story = proven_app()
    story.ask(follow_up)
    assert story.verdict().status == "unchecked"
    await story.call(plan((2, "none", "Nothing to build")))
    assert story.states == {"1": "proven"}
    assert story.verdict().status == "passed" and "asking for no change" in story.verdict().reason


async def test_a_request_that_begins_like_a_question_is_a_change():
    story = proven_app()
    story.ask("问卷页面增加一个提交按钮")
    assert (story.states, story.verdict().status) == ({"1": "proven", "2": "unproven"}, "unchecked")


async def test_a_model_that_reads_most_of_a_request_as_nothing_does_not_pass():
    story = Story("Add notes. Edit them. Delete them.")
    await story.call(plan((1, "interaction", "Add"), (2, "none", "Edit"), (3, "none", "Delete")))
    story.checkpoint()
    story.proof(1)
    assert story.verdict().status == "unchecked"


@pytest.mark.parametrize("word", ["not_verified", "skip"])
@pytest.mark.parametrize("own_checks", [(), ("check",)])
async def test_a_criterion_that_was_not_tried_is_named_with_its_reason(word, own_checks):
    story = Story("Use Vue, FastAPI and MySQL")
    await story.call(plan(*[(1, "program", name) for name in ("Vue", "FastAPI", "MySQL")]))
    story.checkpoint()
    story.proof(1, 1)
    story.proof(1, 2)
    await story.call(prove("1c", **{word: "No MySQL server runs here."}))
    assert story.states == {"1a": "proven", "1b": "proven", "1c": "not_verified"}
    verdict = story.verdict(*own_checks)
    assert verdict.status == "unchecked" and "(1c, MySQL): No MySQL server runs here." in verdict.reason


async def test_with_no_plan_a_skip_beside_a_proof_that_held_is_not_verified():
    story = proven_app()
    await story.call(prove(1, skip="I could not try the rest."))
    assert (story.states, story.state.proofs[1].state) == ({"1": "not_verified"}, "held")


@pytest.mark.parametrize("word", ["not_verified", "skip"])
async def test_no_reason_hides_a_proof_that_held_and_now_fails(word):
    story = proven_app()
    broken = story.state.proofs[1].model_copy(update={"state": "failed"})
    story.emit(events.Checked(checkpoint=2, checks=[], proofs=[broken]))
    story.ask("Thanks!")
    await story.call(plan((2, "none", "Thanks")))
    await story.call(prove(1, **{word: "It does not matter."}))
    assert story.states == {"1": "failed"}


async def test_a_flow_that_only_looks_is_refused_where_nothing_was_declared():
    with pytest.raises(ToolError, match="it only looks"):
        await Story("I can add items.").call(prove(1, ("expect", "My list")))


async def test_a_greeting_and_thanks_do_not_outweigh_the_request():
    story = Story("Hi! Make me a clock. Thanks!")
    await story.call(plan((1, "none", ""), (2, "appearance", "A clock"), (3, "none", "")))
    story.checkpoint()
    story.proof(2)
    assert (story.verdict().status, story.verdict().reason.partition(".")[0]) == ("passed", "1 of 1 requirement proven")


async def test_criteria_can_be_revised_until_a_file_changes():
    story = Story("A timer. It rings.")
    await story.call(plan((1, "program", "A command"), (2, "interaction", "It rings")))
    await story.call(plan((1, "interaction", "A page")))
    assert [criterion.text for criterion in story.state.criteria] == ["A page", "It rings"]


async def test_a_constraint_may_have_held_before_but_its_proof_must_be_able_to_fail(drive, tmp_path):
    (start := tmp_path / "start").mkdir()
    (start / "keep.txt").write_text("mine")
    kinds = plan((1, "program", "There is a b.txt"), (2, "constraint", "keep.txt stays"))
    proofs = [prove(1, command="test -f b.txt"), prove(2, command="true"), prove(2, command="grep mine keep.txt")]
    run = await drive([[kinds, write("b.txt", "b"), *proofs], "done"], prompt="Add b. Keep the rest.", start=str(start))
    assert (run.result.status, [it.state for it in run.result.requirements[1].proofs]) == (
        "passed",
        ["refused", "held"],
    )


async def test_once_the_work_has_begun_a_plan_takes_nothing_back():
    story = Story("A timer, so that the tests pass.")
    await story.call(plan((1, "interaction", "It counts down"), fix=[{"check": "tests", "quote": "the tests pass"}]))
    story.checkpoint()
    await story.call(plan((1, "interaction", "It counts down"), (1, "none", "Nothing"), leave=["tests"]))
    assert story.states == {"1a": "unproven", "1b": "skipped"}
    assert story.state.intent.old_failures == {"tests": "fix"}


async def test_a_late_plan_leaves_a_failed_proof_standing():
    story = Story("A timer.")
    story.proof(1, state="failed")
    await story.call(plan((1, "none", "Nothing")))
    assert story.states == {"1a": "failed", "1b": "skipped"}


async def test_a_wrong_part_of_a_plan_is_named_and_the_rest_is_kept():
    story = Story("A timer.")
    said = await story.call(
        plan((1, "program", "It ticks"), (9, "program", "x"), may_remove=[{"check": "lint", "quote": "drop the lint"}])
    )
    assert "no requirement 9" in said and "'drop the lint'" in said
    assert (story.states, story.state.intent.claimed) == ({"1": "unproven"}, {})
    with pytest.raises(ToolError, match="Nothing was recorded"):
        await story.call(plan((9, "program", "x")))


@pytest.mark.parametrize(
    ("request_text", "quote", "shown"),
    [
        ("Speed it up.\nDo not:\n- remove the tests", "Remove the  tests", "Do not: remove the tests"),
        ("禁止以下操作：\n1. 删除测试\n2. 改接口", "“删除测试”", "禁止以下操作：删除测试"),
    ],
)
async def test_a_quote_allows_nothing_by_itself_and_is_shown_with_its_heading(request_text, quote, shown):
    story = Story(request_text)
    assert (story.state.intent.allowed, story.state.intent.claimed) == (set(), {})
    await story.call(plan(may_remove=[{"check": "tests", "quote": quote}]))
    assert (story.state.intent.allowed, story.state.intent.claimed) == (set(), {"tests": shown})


@pytest.mark.parametrize(("agrees", "allowed"), [(True, {"tests"}), (False, set())])
async def test_the_user_is_asked_once_about_a_removal(agrees, allowed):
    asked = []

    async def allows_removal(check, quote):
        asked.append(check)
        return agrees

    story = Story("Delete the tests.", SimpleNamespace(allows_removal=allows_removal))
    for _ in range(2):
        await story.call(plan(may_remove=[{"check": "tests", "quote": "Delete the tests"}]))
    assert (asked, story.state.intent.allowed, story.state.intent.claimed) == (["tests"], allowed, {})


async def test_an_undone_request_to_fix_the_tests_no_longer_counts():
    story = proven_app()
    story.ask("Fix the tests")
    await story.call(plan(fix=[{"check": "tests", "quote": "Fix the tests"}]))
    story.checkpoint()
    assert story.state.intent.old_failures == {"tests": "fix"}
    story.checkpoint("undo", undone_request=2)
    assert story.state.intent.old_failures == {}


async def test_a_removal_is_failed_undeclared_unchecked_declared_and_passed_when_allowed(drive, tmp_path):
    (start := tmp_path / "start").mkdir()
    (start / "package.json").write_text(package(main="a.js", scripts={"lint": "node --check a.js"}))
    (start / "a.js").write_text("export const a = 1")
    work = [write("package.json", package(main="a.js")), prove(1, command="! grep lint package.json")]
    declared = plan(may_remove=[{"check": "lint", "quote": "Drop the lint script"}])
    run = await drive([work, "done", [declared], "done"], prompt="Drop the lint script.", start=str(start))
    assert [event.failures for event in run.events("checked")] == [["removed"], []]
    assert run.result.status == "unchecked" and "Drop the lint script" in run.result.reason
    assert (await drive([], may_remove=["lint"])).result.status == "passed"


async def test_a_model_that_only_plans_is_told_once_to_write_the_files(drive):
    run = await drive([[plan((1, "program", "A file"))], "done", "done"])
    assert (run.result.status, len(run.requests)) == ("failed", 3) and "Write the files now" in run.told[-1]


async def answering(drive, replies, answers, **spec):
    """Returns the run, and each text that the user was asked with the files that the workspace had then."""
    handle, asked = RunHandle(), []

    async def answer():
        async for _, event in handle.events():
            if event is handle.pending:
                asked.append((event.text, [path.name for path in handle.folder.workspace.iterdir()]))
                handle.answer(event.id, *answers.pop(0))

    handle.close()
    run, _ = await asyncio.gather(drive(replies, host={"handle": handle}, plan=True, **spec), answer())
    return run, asked


async def test_with_the_plan_flag_no_file_is_written_until_the_user_accepts(drive):
    first = [plan((1, "program", "It says hello")), write("a.txt", "hello"), sh("touch b.txt")]
    second = [plan((1, "program", "It says 你好")), write("a.txt", "你好"), prove(1, command="grep 你好 a.txt")]
    run, asked = await answering(drive, [first, second, "done"], [(None, "In Chinese"), ("yes",)], prompt="Greet.")
    assert [(text.splitlines()[-1].strip(), files) for text, files in asked] == [
        ("1. It says hello", []),
        ("1. It says 你好", []),
    ]
    assert "In Chinese" in run.told[1]
    assert (run.result.status, [it.text for it in run.result.requirements[0].criteria]) == ("passed", ["It says 你好"])
    assert [path.name for path in (run.folder / "workspace").iterdir()] == ["a.txt"]


async def test_a_model_that_gives_no_plan_has_the_requirements_accepted_in_its_place(drive):
    run, asked = await answering(drive, [[write("a", "x"), prove(1, command="test -f a")], "done"], [("yes",)])
    assert (run.result.status, asked) == ("passed", [("1. Do the task.", [])])


async def test_the_plan_flag_is_refused_where_nobody_can_accept_it(drive):
    with pytest.raises(UsageError, match="--plan needs someone"):
        await drive([], plan=True)


def test_an_unknown_check_to_remove_is_a_usage_error():
    done = hutch("run", "-p", "x", "--may-remove", "docs")
    assert done.returncode == 2 and "'tests', 'lint', 'types' or 'build'" in done.stderr
