"""A version's code, requirements and verdict move together. The model is scripted."""

import asyncio
import json
import signal
from pathlib import Path

import pytest
from pydantic import SecretStr

from agent import Host, RunHandle, Settings, Spec, UsageError, check, get_result, open_run, run, store_attachment
from agent.core.errors import RunInUse
from agent.session import stored
from agent.store.folder import find_run, given_title, rename_run
from agent.store.run_store import delete_run
from tests.agent.driving import hutch, journal, plan, prove, settings_for, sh, spawn, until, write
from tests.agent.session.test_handle import ASK, held, reaches
from tests.agent.session.test_sequences import add_row, rows_in
from tests.endpoint import KEY, Raw, ScriptedEndpoint


def feature(number, name, **declared):
    calls = [plan((number, "program", name), **declared), write(name, "works")]
    return [[*calls, prove(number, command=f"grep works {name}")], "Done."]


def rows(handle):
    return [(it.kind, it.text, it.status) for it in handle.versions]


async def test_going_back_and_forward_moves_code_requirements_and_verdict_and_leaves_the_data():
    handle, workspace = RunHandle(), Path("run/workspace")
    with ScriptedEndpoint([*feature(1, "a", title="A list"), *feature(2, "b")]) as model:
        async with held(run(Spec(prompt="Add a."), "run", Host(settings_for(model), handle=handle)), handle):
            await handle.idle()
            handle.send("Add b.", id="1")
            handle.send("Add b.", id="1")
            await handle.idle()
            add_row(workspace, "mine")
            await handle.refresh()
            assert (handle.result.status, handle.result.title) == ("passed", "A list")
            (workspace / "b").write_text("broken")
            await handle.refresh()
            assert (handle.result.status, handle.result.changed_since) == ("unchecked", True)
            assert rows(handle) == [
                ("start", "", None),
                ("request", "Add a.", "passed"),
                ("request", "Add b.", "passed"),
                ("data", "", "passed"),
                ("edit", "", None),
            ]
            _, first, second, _, edited = (version.step for version in handle.versions)

            done = await handle.undo(first)
            assert (done.status, done.removed, done.edits, done.data) == ("passed", ("b",), ("b",), ("shop.db",))
            assert [(it.text, it.state) for it in handle.result.requirements] == [("Add a.", "proven")]
            assert (await handle.undo(second)).status == "passed" and len(handle.result.requirements) == 2
            assert rows_in(workspace) == {"mine"}

            await handle.undo(edited)
            assert handle.result.changed_since and (workspace / "b").read_text() == "broken"
            await handle.undo(second, data=True)
            assert (handle.result.status, rows_in(workspace)) == ("passed", set())

            handle.send("Add c.")
            handle.stop("The service was shut down.")
            assert (await handle.idle()).reason == "The service was shut down."
            assert ((undo := await handle.preview_undo()).text, undo.removed) == ("Add c.", ())
            assert (await handle.undo()).status == "passed" and (workspace / "b").exists()


async def test_a_stored_run_says_changed_since_and_is_checked_again_with_no_model(drive):
    await drive(feature(1, "a"), name="runs/one")
    Path("runs/one/workspace/a").write_text("broken")
    assert "unchecked" in (listed := hutch("ls").stdout) and "(changed since)" in listed
    assert json.loads(Path("runs/one/result.json").read_text())["changed_since"]
    stored_at = Path("runs/one/.scanned").stat().st_mtime_ns
    assert "a. Check it again" in (await get_result("one")).reason
    assert Path("runs/one/.scanned").stat().st_mtime_ns == stored_at

    result = await check("one")
    assert (result.status, result.changed_since, result.model) == ("failed", False, "scripted-model")
    Path("runs/one/workspace/a").write_text("works")
    assert (await get_result("one")).status == "passed"

    folder = find_run("one")
    rename_run(folder, " 我的\n清单 ")
    assert given_title(folder) == "我的 清单"
    handle = RunHandle()
    async with held(open_run("one", Host(Settings(), handle=handle)), handle):
        with pytest.raises(RunInUse):
            delete_run(folder)
    delete_run(folder)
    assert not list(Path("runs").iterdir())


@pytest.mark.exhaustive
async def test_the_commands_check_undo_rename_and_delete_a_run(drive):
    await drive([[sh("mkdir -p closed/in && chmod 0 closed")], *feature(1, "a")], name="runs/one")
    Path("runs/one/workspace/a").write_text("it works")
    assert json.loads(hutch("show", "one", "--json").stdout)["changed_since"]
    done = hutch("check", "one", "--json")
    assert (done.returncode, json.loads(done.stdout)["status"]) == (0, "passed")
    assert hutch("undo", "one", "--data").returncode == hutch("rename", "one", "x" * 101).returncode == 2
    hutch("rename", "one", "My list")
    assert "My list" in hutch("ls").stdout
    assert hutch("delete", "one").returncode == 0 and not Path("runs/one").exists()


@pytest.mark.exhaustive
async def test_without_an_engine_a_status_says_what_it_is_of(drive):
    await drive(feature(1, "a"), name="runs/one")
    nowhere = {"DOCKER_HOST": f"unix://{Path('none.sock').absolute()}"}
    assert "as it last saw them" in hutch("ls", env=nowhere).stderr
    assert "as it last saw them" in json.loads(hutch("show", "one", "--json", env=nowhere).stdout)["reason"]


@pytest.mark.exhaustive
async def test_serving_a_stored_run_voids_no_verdict(drive):
    manifest = {"scripts": {"start": "node server.js"}, "dependencies": {"is-number": "7.0.0"}}
    server = "require('http').createServer((q, r) => r.end('hello')).listen(3000)"
    files = [write("package.json", json.dumps(manifest)), write("server.js", server)]
    await drive([[*files, prove(1, command="curl -s $APP_URL | grep hello")], "Done."], previews=False)
    handle = RunHandle()
    async with held(open_run("run", Host(Settings(), handle=handle)), handle):
        assert await handle.serve()
    assert await stored.refresh([find_run("run")], Settings()) is None
    assert (await get_result("run")).status == "passed"


async def test_a_run_goes_on_with_a_new_key_a_new_limit_and_the_missing_proofs():
    refusal = Raw(401, body={"error": {"message": "Incorrect API key provided"}})
    replies = [refusal, [write("a", "works")], "Done.", "Done.", [prove(1, command="test -f a")], "Done."]
    handle, keys = RunHandle(), [KEY, "sk-wrong"]
    with ScriptedEndpoint(replies, proves=True) as model:

        def settings():
            return settings_for(model).model_copy(update={"openai_api_key": SecretStr(keys[-1])})

        host = Host(settings(), handle=handle, load_settings=settings)
        async with held(run(Spec(prompt="Add a.", max_steps=1), "run", host), handle):
            assert (await handle.idle()).status == "error"
            keys.pop()
            handle.resume()
            assert ((await handle.idle()).status, handle.state.finished.limit) == ("limit", "steps")
            with pytest.raises(UsageError, match="max-steps"):
                handle.resume(max_steps=0)
            handle.resume(max_steps=5)
            assert (await handle.idle()).status == "unchecked"
            handle.resume()
            assert ((result := await handle.idle()).status, len(result.requirements)) == ("passed", 1)
    assert [headers["authorization"] for headers in model.headers[:2]] == ["Bearer sk-wrong", f"Bearer {KEY}"]


async def test_a_run_that_waits_for_the_user_gives_up_its_slot_and_a_file_needs_no_text():
    handle, slot = RunHandle(), asyncio.Semaphore(1)
    with ScriptedEndpoint([[ASK], [("give_up", {"reason": "No."})]]) as model:
        host = Host(settings_for(model), handle=handle, slot=lambda: slot)
        async with held(run(Spec(prompt="做一个页面"), "run", host), handle):
            asked = await reaches(handle, "asked")
            async with slot:
                handle.answer(asked.id, "Red")
                while not handle.queued:
                    await asyncio.sleep(0)
                assert len(model.requests) == 1
            assert (await handle.idle()).status == "failed" and not slot.locked()
            assert handle.state.started.spec.language == "zh"
            handle.send("", [store_attachment(handle.folder, "sketch.txt", b"a box")])
            assert "sketch.txt" in handle.state.waiting[0].text


@pytest.mark.parametrize(
    ("number", "reason"),
    [
        (signal.SIGTERM, "shut down (SIGTERM)"),
        pytest.param(signal.SIGINT, "Stopped by the user", marks=pytest.mark.exhaustive),
        pytest.param(signal.SIGKILL, "was killed", marks=pytest.mark.exhaustive),
    ],
)
def test_a_stopped_run_has_the_true_reason(number, reason):
    with (
        ScriptedEndpoint([[sh("sleep 100")]]) as model,
        spawn("run", "-p", "Wait.", "--out", "run", env=model.env) as process,
    ):
        until(lambda: journal("run", "call_started"))
        process.send_signal(number)
    assert reason in json.loads(hutch("show", "run", "--json").stdout)["reason"]
