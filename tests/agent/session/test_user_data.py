"""The user's rows in a real PostgreSQL, through follow-ups, kills, undos and exports. The model is scripted."""

import asyncio
import json
import threading
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from agent import Host, RunHandle, Spec, open_run, run
from tests.agent.driving import hutch, journal, settings_for, sh, spawn, told, until, write
from tests.agent.session.notes_app import MIGRATION, URL, building, enter, psql, server
from tests.agent.session.test_handle import held, reaches
from tests.endpoint import ScriptedEndpoint

pytestmark = pytest.mark.exhaustive
BODIES = "select body from notes order by id"


class App:
    """A served run in which the user has entered two notes."""

    def __init__(self, handle):
        self.handle, self.replies = handle, [building()]

    def __call__(self, request):
        """A function among the replies is what the user does while the model thinks."""
        self.told = "\n".join(told(request))
        while callable(reply := self.replies.pop(0) if self.replies else "Done."):
            reply()
        return reply

    def enter(self, statement):
        return enter(self.handle.previews[0], statement)

    async def bodies(self):
        return await asyncio.to_thread(self.enter, BODIES)

    def follow_up(self, *replies):
        self.replies = list(replies)
        self.handle.send("Change it.")
        return len(self.handle.state.events)


@asynccontextmanager
async def served(*, asks, first=None):
    app = App(handle := RunHandle(asks=asks))
    app.replies = first or app.replies
    with ScriptedEndpoint(app) as endpoint:
        spec = Spec(prompt="Keep notes.", checks=["true"], previews=True)
        async with held(run(spec, "run", Host(settings_for(endpoint), handle=handle)), handle):
            assert (await handle.idle()).previews, handle.result.reason
            await asyncio.to_thread(app.enter, "insert into notes (body, tag) values ('tea', 'a'), ('milk', 'b')")
            yield app


def refusals():
    return [it.detail for it in journal("run", "flagged") if it.kind == "data_loss"]


async def test_every_kind_of_loss_is_taken_back_when_nobody_can_be_asked():
    async with served(asks=False) as app:
        losses = [
            psql("alter table notes drop column tag"),
            psql("truncate notes restart identity; insert into notes (body, tag) values ('x', 'a'), ('y', 'b')"),
            sh("docker compose down -v"),
        ]
        own = psql("insert into notes (body) values ('test')"), psql("delete from notes where body = 'test'")
        app.follow_up([psql("alter table notes add rank int")], [own[0]], [own[1]], *([it] for it in losses))
        await app.handle.idle()
        assert refusals() == [
            "refused: The column tag of app.notes is dropped, with 2 values.",
            "refused: 2 values in the column body of app.notes are overwritten.",
            "refused: The table app.notes is dropped, with 2 rows.",
        ]
        assert app.told.count("nobody is there to ask") == 3
        assert await asyncio.to_thread(app.enter, "select body, tag, rank from notes") == ["tea|a|", "milk|b|"]


async def test_a_loss_waits_for_a_yes_and_the_earlier_data_comes_back():
    async with served(asks=True) as app:
        handle, step = app.handle, app.handle.state.step
        position = app.follow_up([psql("delete from notes")], [psql("delete from notes where body = 'tea'")])
        asked = await reaches(handle, "asked", position)
        assert (asked.subject, asked.reasons) == ("data", ("2 rows of app.notes are deleted.",))
        assert await app.bodies() == ["tea", "milk"]
        handle.answer(asked.id, "no", "I need them.")
        await handle.idle()
        assert "The user said no. I need them." in app.told and len(journal("run", "asked")) == 1

        position = app.follow_up([psql("delete from notes where body = 'tea'")])
        handle.answer((await reaches(handle, "asked", position)).id, "yes")
        await handle.idle()
        assert await app.bodies() == ["milk"]
        assert (await handle.undo()).request == 3 and await app.bodies() == ["milk"]
        undone = await handle.undo(step, data=True)
        assert await app.bodies() == ["tea", "milk"]
        await handle.undo(undone.from_step, data=True)
        assert await app.bodies() == ["milk"]


async def test_what_the_user_enters_and_deletes_during_the_work_is_theirs():
    async with served(asks=False) as app:
        wait = f"until psql -At {URL} -c '{BODIES}' | grep -q during; do sleep 0.1; done"
        position = app.follow_up(
            lambda: app.enter("delete from notes where body = 'tea'"),
            [sh("true")],
            [sh(f"echo waiting; {wait}; read < <(tail -F go 2>/dev/null); psql {URL} -c 'truncate notes'")],
        )
        async for _, event in app.handle.events(position):
            if getattr(event, "kind", None) == "output" and "waiting" in event.text:
                break
        await asyncio.to_thread(app.enter, "insert into notes (body) values ('during')")
        Path("run/workspace/go").write_text("\n")
        await app.handle.idle()
        assert refusals() == ["refused: 2 rows of app.notes are deleted."]
        assert await app.bodies() == ["milk", "during"]


async def test_a_server_that_migrates_when_it_reloads_or_is_served_again_loses_nothing():
    async with served(asks=False, first=[building(command="node --watch server.js")]) as app:
        dropped = threading.Event()

        def reloaded():
            until(lambda: Path("run/workspace/migrated").exists())
            dropped.set()

        app.follow_up([server("alter table notes drop column if exists tag; \\\\! touch migrated")], reloaded)
        await app.handle.idle()
        assert dropped.is_set() and "The column tag of app.notes is dropped" in app.told
    with ScriptedEndpoint([]) as endpoint:
        handle, before = RunHandle(), len(refusals())
        async with held(open_run("run", Host(settings_for(endpoint), handle=handle)), handle):
            [preview] = await handle.serve()
            assert await asyncio.to_thread(enter, preview, "select tag from notes") == ["a", "b"]
            assert len(refusals()) == before + 1


async def test_a_migration_that_the_model_never_ran_is_tried_on_the_users_rows_before_the_verdict():
    scripts = {"start": "node server.js", "migrate": f"psql -v ON_ERROR_STOP=1 {URL} -f schema.sql"}
    project = [write("package.json", json.dumps({"scripts": scripts})), write("schema.sql", MIGRATION)]
    async with served(asks=False, first=[[*project, *building()]]) as app:
        changes = ["add rank int not null", "drop if exists tag", "add if not exists rank int"]
        attempts = [([write("schema.sql", f"{MIGRATION}; alter table notes {it}")], "Done.") for it in changes]
        app.follow_up(*(reply for attempt in attempts for reply in attempt))
        assert (await app.handle.idle()).status == "passed"
        tried = [check for round in journal("run", "checked") for check in round.checks if check.name == "data"]
        assert [check.status for check in tried] == ["failed", "failed", "passed"]
        assert "contains null values" in tried[0].evidence and "The column tag" in tried[1].evidence
        assert await asyncio.to_thread(app.enter, "select body, tag, rank from notes") == ["tea|a|", "milk|b|"]


def test_the_rows_outlive_a_kill_in_the_step_that_lost_them_and_a_move_and_are_exported():
    first = [building(), [psql("truncate notes"), psql("insert into notes (body) values ('茶')")], "Done."]
    with ScriptedEndpoint(first) as endpoint:
        hutch("run", "-p", "Keep notes.", "--out", "run", "--check", "true", env=endpoint.env)
    assert refusals() == []
    losing = [[psql("drop table notes"), write("lost", ""), sh("sleep 600")]]
    with ScriptedEndpoint(losing) as endpoint, spawn("resume", "run", "-p", "Reset.", env=endpoint.env) as process:
        until(Path("run/workspace/lost").exists)
        process.kill()
    Path("run").rename("moved")

    assert "databases was left out" in hutch("export", "moved", "code").stdout
    assert not Path("code/database-dumps").exists()
    assert "< database-dumps/db-app.sql" in hutch("export", "moved", "whole", "--data").stdout
    assert "茶" in Path("whole/database-dumps/db-app.sql").read_text()
    assert hutch("delete", "moved").returncode == 0 and not Path("moved").exists()
