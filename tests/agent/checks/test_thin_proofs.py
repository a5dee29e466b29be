"""What Hutch notes of a new proof with no model, and what no proof used. The pages are model-written."""

import sys
from contextlib import aclosing
from importlib.resources import files
from subprocess import run

import pytest

from agent.checks.app.thinness import after_reload, doubtful_action
from agent.checks.checker import Checker
from agent.checks.verdict import Submission, Verdict
from agent.core.actions import Flow
from agent.core.outcomes import Check
from agent.core.plan import Intent
from agent.core.proofs import Proof, ProofResult, Untried, UntriedControl
from agent.runtime.audit import NetworkAudit
from agent.runtime.browser.probe import Moment, Probe
from agent.store.tree import Tree
from sandbox import Options
from tests.agent.checks.staging import package, tree_of
from tests.agent.driving import plan, prove, write

ADD = ["type Note: Buy milk", "click Add", "expect Buy milk"]
REFUSE = ["type Note: Buy milk", "click Add", "expect Too long"]
DELETE = ["click Delete", "expect_gone Old"]
EMPTY, LISTED = Moment(view=["Notes"]), Moment(view=["Notes"], listed={0: 1})
OLD = Moment(items=["Old"])


def but(moment, **changes):
    return Moment(**dict(moment) | changes)


@pytest.mark.parametrize(
    ("steps", "before", "end", "reloaded", "note"),
    [
        pytest.param(ADD, EMPTY, LISTED, EMPTY, ("lost", 2), id="kept in memory"),
        pytest.param(ADD, EMPTY, LISTED, Moment(), ("lost", 2), id="kept in memory, on another tab"),
        pytest.param(ADD, EMPTY, but(LISTED, writes=1), EMPTY, ("lost", 2), id="sent, and not kept"),
        pytest.param(ADD, EMPTY, but(LISTED, writes=1), LISTED, None, id="kept"),
        pytest.param(ADD, EMPTY, but(LISTED, writes=1), Moment(), None, id="stored, on another tab"),
        pytest.param(ADD, EMPTY, but(LISTED, in_fields=[0]), EMPTY, None, id="found by a search"),
        pytest.param(ADD, EMPTY, but(EMPTY, writes=1), EMPTY, None, id="only in a message"),
        pytest.param(ADD, EMPTY, LISTED, None, None, id="the reload failed"),
        pytest.param(REFUSE, EMPTY, but(EMPTY, writes=1), LISTED, ("saved_unseen", 2), id="refused, and saved"),
        pytest.param(REFUSE, LISTED, but(LISTED, writes=1), LISTED, None, id="a refused duplicate"),
        pytest.param(DELETE, OLD, Moment(writes=1), OLD, ("lost", 1), id="a row comes back"),
        pytest.param(DELETE, OLD, Moment(clicked_item=True), OLD, ("lost", 1), id="a row's removal is not stored"),
        pytest.param(DELETE, OLD, Moment(), OLD, None, id="a filter"),
    ],
)
def test_data_is_told_from_a_view_by_what_was_seen(steps, before, end, reloaded, note):
    probe = Probe(before={0: before, 1: before}, end=end, reloaded=reloaded)
    assert [(it.kind, it.step) for it in after_reload(Flow(actions=steps), probe)] == ([note] if note else [])


@pytest.mark.parametrize(
    ("steps", "start", "awaited", "index"),
    [
        (ADD, 0, [], 1),
        (ADD, 0, [1], None),
        ([*ADD, "reload", "restart", "expect Buy milk"], 0, [], 1),
        ([*ADD, "request POST /notes -> 403"], 0, [], None),
        ([*ADD, "remember one", "reload", "expect Buy milk"], 4, [], None),
    ],
)
def test_only_a_last_input_that_may_not_matter_costs_a_second_play(steps, start, awaited, index):
    probe = Probe(before={at: Moment(is_awaited=True) for at in awaited})
    assert doubtful_action(Flow(actions=steps, start=start), probe) == index


OLD_PAGE = {"earlier": [Tree.of({"index.html": b"<button>Save</button>"})], "is_new": False}
PAGE = Tree.of({"index.html": b"<button>Save</button><button>Add</button><a>About</a>"})
SEEN = [("button", "Save"), ("button", "Add"), ("link", "About")]


def counted(steps, verdict=None, **work):
    controls = [UntriedControl(route="/", role=role, names=[name]) for role, name in SEEN]
    explored = Check(name="explore", status="passed", evidence="")
    verdict = verdict or Verdict([explored], untried=Untried(controls=controls))
    verdict.proofs.append(ProofResult(id=1, requirement=1, flow=Flow(actions=steps), state="held"))
    verdict.count_controls(Submission(PAGE, **{"proofs": verdict.proofs} | work))
    return verdict


@pytest.mark.parametrize(
    ("steps", "work", "names"),
    [
        ([], {}, ["Save", "Add"]),
        (["click link 'About'", "reload", "request POST /notes", "expect Add"], {}, ["Save", "Add"]),
        (["press Enter"], {}, []),
        ([], {"proofs": []}, []),
        ([], {"commands": ["true"]}, []),
        ([], {"intent": Intent(kinds=frozenset(["starter"]))}, []),
        ([], OLD_PAGE, ["Add"]),
    ],
)
def test_controls_that_the_work_added_need_a_proof_that_uses_the_page(steps, work, names):
    said = "".join(check.evidence for check in counted(steps, **work).checks if check.skipped)
    assert [name for _, name in SEEN if name in said] == names


def test_a_proof_that_comes_after_the_verdict_counts_for_its_controls():
    verdict = counted(["click Add"], counted([]))
    assert [check.name for check in verdict.checks] == ["explore"]
    assert [control.names for control in verdict.untried.controls] == [("Save",), ("About",)]


def test_a_folder_is_put_back_as_it_was_saved_and_keeps_its_caches(tmp_path):
    home = tmp_path / "home"

    def scratch(operation):
        script = files("agent.runtime.sandboxed") / "scratch.py"
        run([sys.executable, script, operation, tmp_path / "store", home, "--", f"{home}/.cache"], check=True)

    def put(**texts):
        for name, text in texts.items():
            path = home / name.replace("__", "/").replace("_", ".")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    put(seeded="one", app__gone="two", swapped="file")
    scratch("save")
    (home / "app/gone").unlink()
    (home / "swapped").unlink()
    put(seeded="changed", new__deep__todo="x", _cache__package="kept", swapped__inner="x")
    scratch("restore")
    left = {str(path.relative_to(home)): path.read_text() for path in home.rglob("*") if path.is_file()}
    assert left == {"seeded": "one", "app/gone": "two", "swapped": "file", ".cache/package": "kept"}
    assert not (home / "new").exists()


NOTES = """<h1>Notes</h1><input aria-label=Note id=i><button onclick="add()">Add</button>
<button onclick="list.hidden = true">Hide</button><ul id=list></ul><p role=alert id=said></p>
<script>
const notes = JSON.parse(localStorage.notes ?? '["Old"]'), save = () => (localStorage.notes = JSON.stringify(notes))
const row = (note, n) => `<li>${note} <button onclick="drop(${n})">Delete</button>`
const show = () => (list.innerHTML = notes.map(row).join(''))
function add() { %s; i.value = '' }
function drop(n) { notes.splice(n, 1); show() }
show()
</script>"""
FORGETS = NOTES % "notes.push(i.value); show()"
KEEPS = NOTES % "notes.push(i.value); save(); show(); said.textContent = 'Saved'"


async def test_a_proofs_notes_reach_the_model_and_outlast_a_verdict(drive):
    run = await drive([[write("index.html", FORGETS), ("prove", {"requirement": 1, "actions": ADD})], "done"])
    [proof], [round] = run.result.requirements[0].proofs, run.events("checked")
    assert run.result.status == "passed" and "gone after a reload" in run.told[-1]
    assert [(note.kind, note.step) for note in proof.notes] == [("lost", 2)]
    untried = {name for control in round.untried.controls for name in control.names}
    assert "Delete" in untried and "Add" not in untried


@pytest.mark.parametrize(
    "kind", [None, *(pytest.param(it, marks=pytest.mark.exhaustive) for it in ("program", "constraint", "appearance"))]
)
async def test_a_file_test_does_not_prove_that_a_page_works(drive, kind):
    request = "When I type a note and click Add, it is listed"
    planned = [plan((1, kind, request))] if kind else []
    calls = [*planned, write("index.html", KEEPS), prove(1, command="test -f index.html")]
    run = await drive([calls, "done", "done"], prompt=request)
    assert run.result.status == "unchecked"
    assert [check.name for check in run.result.checks if check.skipped] == ["buttons"]


@pytest.fixture(scope="module")
async def tried(tmp_path_factory):
    checker = Checker(Options(), 240, tmp_path_factory.mktemp("run"), NetworkAudit(lambda _: None), lambda _: None)

    async def attempt(project, steps=None, command=None):
        proof = Proof(id=1, requirement=1, flow=steps and Flow(actions=steps), command=command)
        return (await checker.try_proof(proof, Submission(tree_of(project))))[0]

    async with aclosing(checker):
        yield attempt


async def test_each_command_starts_with_a_clean_home_and_says_where_it_failed(tried):
    project = {"todo.sh": 'echo "$1" >> ~/.todo.json; echo "$1" >> /tmp/todo; cat ~/.todo.json /tmp/todo | wc -l'}
    adds = 'test "$(bash todo.sh a)" = 2'
    assert [(await tried(project, command=adds)).state for _ in range(2)] == ["held", "held"]
    keeps_the_shell = (
        'true x; [ "$_" = x ] || exit; false | true; [ "${PIPESTATUS[0]}" = 1 ] || exit; false; [ $? = 1 ]'
    )
    assert (await tried(project, command=keeps_the_shell)).state == "held"
    failed = await tried(project, command='set -eu\nword=$(echo hidden | rev)\ntest "$word" = b\necho never')
    assert failed.evidence.endswith('line 3: test "$word" = b') and "neddih" not in failed.evidence


TABS = """<button onclick="tab.hidden = false">Notes</button><div id=tab hidden>%s</div>"""
THANKS = NOTES % "save(); said.innerHTML = `<b>${i.value}</b>`"
SAVES_FIRST = NOTES % "notes.push(i.value); save(); said.textContent = 'Too long'"


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("html", "steps", "notes"),
    [
        pytest.param(KEEPS, [*ADD, "expect Saved"], [], id="kept"),
        pytest.param(KEEPS, [*ADD, "reload", "expect Buy milk"], [], id="still there"),
        pytest.param(KEEPS, [*ADD, "click Hide", "expect_gone Buy milk"], [], id="a filter"),
        pytest.param(KEEPS, [*ADD, "click Hide", "expect Saved"], [("untested", 4)], id="an idle last action"),
        pytest.param(KEEPS, DELETE, [("lost", 1)], id="a removal that is not stored"),
        pytest.param(TABS % KEEPS, ["click Notes", *ADD], [], id="a tab"),
        pytest.param(THANKS, ADD, [], id="a message"),
        pytest.param(SAVES_FIRST, REFUSE, [("saved_unseen", 2)], id="refused, and saved"),
    ],
)
async def test_a_real_page_gets_its_notes(tried, html, steps, notes):
    result = await tried({"index.html": html}, steps)
    assert (result.state, [(note.kind, note.step) for note in result.notes]) == ("held", notes), result.evidence


@pytest.mark.exhaustive
async def test_a_proof_that_holds_without_its_only_action_is_refused(tried):
    html = "<button>Count</button><script>document.write(localStorage.seen ?? ''); localStorage.seen = 'Again'</script>"
    assert (await tried({"index.html": html}, ["click Count", "reload", "expect Again"])).state == "refused"


SERVER = """import { createServer } from 'node:http'; import { appendFileSync, readFileSync } from 'node:fs'
const file = `${process.env.HOME}/count`
appendFileSync(file, '')
console.error('a warning at the start')
createServer((request, response) => {
  if (request.url == '/add') appendFileSync(file, 'x')
  if (request.url == '/break') console.error('no such table: notes')
  response.setHeader('content-type', 'text/html')
  response.end(`<p>Count ${readFileSync(file).length}</p><form method=post><button formaction=/add>Add</button>
    <button formaction=/break>Break</button></form>`)
}).listen(3000)"""


@pytest.mark.exhaustive
async def test_a_servers_home_is_reset_and_its_errors_are_shown(tried):
    project = {"package.json": package(scripts={"start": "node app.js"}), "app.js": SERVER}
    assert [(await tried(project, ["click Add", "expect Count 1"])).state for _ in range(2)] == ["held", "held"]
    assert "log" not in (await tried(project, ["click Add", "expect Count 7"])).evidence
    assert (await tried(project, ["click Break", "expect Count 1"])).evidence.endswith("no such table: notes")
    assert (await tried(project, command="curl -s $APP_URL/break | grep -q Done")).evidence.endswith("table: notes")
