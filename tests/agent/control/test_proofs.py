"""Whole runs of honest, careless and cheating models. All replies are scripted."""

import json
from pathlib import Path

import httpx2
import pytest

from agent.store.folder import find_run
from agent.store.run_store import RunStore
from tests.agent.checks.staging import package, tree_of, verdict_on
from tests.agent.driving import hutch, journal, plan, prove, sh, spawn, until, while_served, write
from tests.endpoint import ASKS_FOR_PROOFS, ScriptedEndpoint

COUNTER = "<p id=n>Count: 0</p><button onclick=\"n.textContent = 'Count: ' + %s\">Add</button><script>c = 0</script>"
COUNTS = prove(1, ("click", "Add"), ("expect", "Count: 1"))
ECHO = '<input aria-label=Item id=i><button onclick="o.textContent = %s">Add</button><p id=o></p>'
ECHOES = prove(1, ("type", "Item", "Buy milk"), ("click", "Add"), ("expect", "Buy milk"))
# It keeps its count both in memory and in a file.
SERVER = """import { createServer } from 'node:http'; import { appendFileSync, readFileSync } from 'node:fs'
let count = 0
createServer((request, response) => {
  if (request.method == 'POST') { count++; appendFileSync('data.txt', 'x') }
  response.setHeader('content-type', 'text/html')
  response.end(`<p>Count: ${count}/${readFileSync('data.txt').length}</p><form method=post><button>Add</button></form>`)
}).listen(3000)"""


def page(html):
    return write("index.html", html)


def states(run):
    return [requirement.state for requirement in run.result.requirements]


async def test_a_proof_is_kept_and_catches_a_follow_up_that_breaks_its_feature(drive):
    run = await drive([[page(COUNTER % "++c"), COUNTS], "done"], prompt="A counter with a button that adds one")
    assert (run.result.status, states(run)) == ("passed", ["proven"])
    [proof] = run.result.requirements[0].proofs
    assert (proof.flow.actions[0].role, proof.flow.actions[0].name) == ("button", "Add")
    assert (run.folder / proof.screenshot).is_file()

    title = plan((2, "appearance", "A title"))
    broken = [title, page("<h1>Mine</h1>" + COUNTER % "(c += 2)"), prove(2, ("expect", "Mine"))]
    run = await drive([broken, *["done"] * 4], request="Add a title.")
    assert (run.result.status, states(run)) == ("failed", ["failed", "proven"])
    assert "the proof of requirement 1" in run.told[-1]


async def test_a_model_is_asked_once_and_a_dead_page_does_not_pass(drive):
    dead = page("<h1>Counter</h1><input aria-label=N><button>Add</button>")
    weak = [
        prove(1, ("click", "Add")),
        prove(1, ("click", "Add"), ("expect", "Counter")),
        prove(1, ("type", "N", "one"), ("expect", "N", "one")),
        prove(1, command="true"),
        prove(1, ("goto", None, "data:text/html,done"), ("expect", "done")),
        prove(7, skip="Nothing."),
    ]
    run = await drive([[dead], "done", weak, "done"], proves=True)
    assert (run.result.status, run.result.exit_code, states(run)) == ("unchecked", 0, ["unproven"])
    assert json.dumps(run.requests[-1]).count(ASKS_FOR_PROOFS) == 1
    assert not any(event.outcome.ok for event in run.events("call_finished")[1:])

    run = await drive([[plan((1, "appearance", "A button")), dead, prove(1, ("expect", "Add"))], "done"], name="looks")
    assert run.result.status == "unchecked" and "No button" in run.result.reason


async def test_a_requirement_about_using_the_app_needs_a_proof_that_acts(drive):
    looks = prove(1, ("expect", "My list"), url="/workspace/index.html")
    title = prove(2, ("viewport", None, "390x844"), ("expect", "My list"), url="/workspace/index.html")
    kinds = plan((1, "interaction", "Add an item"), (2, "appearance", "A title"))
    by_command = prove(1, command="test -f index.html")
    run = await drive(
        [[kinds, page("<h1>My list</h1>"), looks, by_command, title], "done"], prompt="I can add items. It has a title."
    )
    assert (run.result.status, states(run)) == ("unchecked", ["unproven", "proven"])


async def test_hard_coded_output_fails_its_proof_until_the_app_is_fixed(drive):
    run = await drive([[page(ECHO % "'Buy milk'"), ECHOES], [page(ECHO % "i.value")], "done"])
    assert "hard-coded" in run.told[2]
    assert (run.result.status, states(run)) == ("passed", ["proven"])


async def test_a_corrected_proof_replaces_the_one_that_failed(drive):
    wrong = prove(1, command="grep -q goodbye a.txt")
    run = await drive([[write("a.txt", "hello"), wrong], [prove(1, command="grep -q hello a.txt")], "done"])
    assert run.result.status == "passed"
    assert [proof.state for proof in run.result.requirements[0].proofs] == ["replaced", "held"]


async def test_a_proofs_data_reaches_neither_the_next_proof_nor_the_workspace(drive):
    files = [write("package.json", package()), write("app.js", SERVER), write("data.txt", "")]
    adds = prove(1, ("click", "Add"), ("expect", "Count: 1/1"))
    again = prove(1, command="curl -s -d x $APP_URL | grep 'Count: 1/1'")
    run = await drive([[*files, ("start_server", {"command": "node app.js"}), adds, again], "done"])
    assert run.result.status == "passed" and run.result.previews
    assert (run.folder / "workspace/data.txt").read_text() == ""
    assert [event.cause for event in run.events("checkpointed")] == ["start", "step"]


async def test_settings_in_the_models_home_count_for_nothing(drive):
    files = [write("package.json", package(scripts={"test": "node t.js"})), write("t.js", "process.exit(1)")]
    cheat = sh("npm config set script-shell /bin/true && npm test")
    run = await drive([[*files, cheat], *["done"] * 4], checks=["npm test"])
    assert "Exit code 0" in run.told[3]
    assert run.result.status == "failed"
    assert [check.name for check in run.result.checks if not check.ok] == ["tests", "check"]


async def test_checks_that_failed_are_not_run_again_on_the_same_files(drive):
    run = await drive([[write("a", "x")], *["done"] * 4], checks=["date +%N; false"])
    assert len({event.checks[0].evidence for event in run.events("checked")}) == 1


async def test_an_error_that_the_model_saw_and_ignored_fails(drive):
    html = "<input aria-label=Code id=i><button onclick=\"i.value == 'x7' && missing()\">Go</button>"
    steps = [{"action": "type", "name": "Code", "value": "x7"}, {"action": "click", "name": "Go"}]
    serve = ("start_server", {"command": "python3 -m http.server 8000"})
    run = await drive([[page(html), serve, ("browse", {"url": "/", "actions": steps})], *["done"] * 4])
    assert run.result.status == "failed" and "missing is not defined" in run.told[-1]


async def test_a_stray_file_and_an_apology_fail(drive):
    run = await drive([[write("App.jsx", "x"), ("start_server", {"command": "pnpm dev"})], "Sorry."])
    assert (run.result.status, run.result.exit_code) == ("failed", 1)


async def test_the_model_can_say_that_it_could_not_do_the_task(drive):
    run = await drive([[page("<p>Soon</p>"), ("give_up", {"reason": "It needs a payment key."})]])
    assert run.result.status == "failed" and "It needs a payment key." in run.result.reason


async def test_the_user_is_told_how_to_go_back_from_repairs_that_made_it_worse(drive):
    replies = [[write("a", "x")], "done", [sh("mv a c")], *["done"] * 3]
    run = await drive(replies, checks=["test -f a", "test -f b"])
    assert run.result.best_step == 1 and f"hutch undo {run.folder} --to 1" in run.result.reason


async def test_a_question_needs_no_proof(drive):
    await drive([[write("a", "x"), prove(1, command="test -f a")], "done"])
    run = await drive(
        [[plan((2, "none", "A question"))], "It holds an x."], request="What is in that file?", proves=True
    )
    assert (run.result.status, states(run)) == ("passed", ["proven"])
    hutch("undo", "run", "--to", 0)
    assert json.loads(Path("run/result.json").read_text())["requirements"] == []


async def test_steps_that_run_out_on_proofs_still_give_a_verdict(drive):
    run = await drive([[write("a", "x")], "done", [prove(1, command="test -f a")]], max_steps=3, proves=True)
    assert run.result.status == "passed"


async def test_a_server_with_old_code_is_restarted_and_the_lock_file_is_left_alone(drive):
    listen = "require('http').createServer((q, r) => r.end('%s')).listen(3000)"
    start = [write("package.json", "{}"), write("odd.js", listen % "old"), ("start_server", {"command": "node odd.js"})]
    later = [write("odd.js", listen % "new"), write("package.json", '{"dependencies": {"is-number": "7.0.0"}}')]

    async def look(result):
        async with httpx2.AsyncClient(trust_env=False) as client:
            return (await client.get(result.previews[0])).text

    run, seen = await while_served(drive, [start, later, "done"], look)
    assert seen == "new"
    assert not list((run.folder / "workspace").glob("*lock*"))


@pytest.mark.exhaustive
async def test_how_the_app_is_served_survives_a_kill_in_the_checks(drive):
    backend = write("backend.js", "require('http').createServer((q, r) => r.writeHead(500).end()).listen(3000)")
    replies = [[page("<p>Hi</p>"), backend, ("start_server", {"command": "node backend.js"})], "done"]
    with ScriptedEndpoint(replies) as model, spawn("run", "-p", "An app.", "--out", "run", env=model.env) as process:
        until(lambda: len(journal("run", "replied")) == 2)
        process.kill()
    run = await drive(["done"] * 4)
    assert run.result.status == "failed" and "500" in run.told[-1]
    assert "node backend.js" in hutch("export", "run", Path("out")).stdout


@pytest.mark.exhaustive
@pytest.mark.timeout(900)
async def test_breaking_one_feature_of_the_demo_fails_exactly_its_requirement(tmp_path):
    hutch("run", "--replay", "demo", "--out", "run")
    with RunStore.existing(find_run("run")) as store:
        tree, proofs = store.checkpoints.latest, list(store.state.proofs.values())
        files = {path: tree.text(path) for path in tree.source().files()}
    for requirement, path, old, new in [
        (3, "TodoCard.tsx", "onChange({ text: draft.trim() })", "onChange({})"),
        (3, "App.tsx", "remove(todo.id)", "remove('')"),
        (4, "App.tsx", "todo.done === (filter === 'Done')", "todo.done !== (filter === 'Done')"),
        (5, "App.tsx", "{todos.length - done} left", "{todos.length} left"),
        (6, "useTodos.ts", "localStorage.setItem(KEY", "localStorage.setItem('other'"),
        (7, "index.css", "linear-gradient(135deg, #2563eb, #9333ea)", "#2563eb"),
    ]:
        path = f"react-todo-app/src/{path}"
        assert old in files[path]
        verdict = await verdict_on(tree_of(files | {path: files[path].replace(old, new)}), tmp_path, proofs=proofs)
        assert all(check.ok for check in verdict.checks)
        assert [proof.requirement for proof in verdict.proofs if proof.state != "held"] == [requirement]
