"""The steps that go beyond one visitor's page, on a real server in a clean room."""

from contextlib import aclosing, asynccontextmanager

import pytest

from agent.checks.app.running_app import RunningApp
from agent.checks.clean_room import CleanRoom
from agent.runtime.audit import NetworkAudit
from agent.tools.browse import answer
from sandbox import Options
from tests.agent.checks.club import API, GUARDED, LASTING, LATE, PRIVATE, SAVE, club, flow, join
from tests.agent.checks.staging import tree_of

START = flow(*join("alice"), "remember joined")
MAIL = {"compose.yaml": "services:\n  mail:\n    image: axllent/mailpit\n    ports: ['1025:1025', '8025:8025']\n"}
PYTHON = """import http.server, threading, time
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(0.01)
        threading.Event().wait(0.01)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(time.strftime("%Y-%m-%d").encode())
http.server.HTTPServer(("localhost", 8000), Handler).serve_forever()
"""


@asynccontextmanager
async def serving(files, folder):
    async with aclosing(CleanRoom(Options(), 240, folder, NetworkAudit(lambda _: None))) as room:
        await room.open()
        yield await RunningApp.deploy(room, tree_of(files), [])


@pytest.fixture(scope="module")
async def app(tmp_path_factory):
    async with serving(club(), tmp_path_factory.mktemp("run")) as app:
        yield app


async def holds(app, steps):
    seen = await app.play(steps)
    assert seen.is_clean, (seen.failure, seen.failed_action, seen.errors, seen.requests)
    assert seen.discriminates
    return seen


async def fails_at(app, steps):
    seen = await app.play(steps)
    return str(steps.actions[seen.failed_action.index])


@pytest.mark.parametrize(
    "steps",
    [GUARDED, LATE, *(pytest.param(it, marks=pytest.mark.exhaustive) for it in (PRIVATE, API, LASTING))],
    ids=["guarded", "late", "private", "api", "lasting"],
)
async def test_a_flow_holds_on_a_sound_app(app, steps):
    await holds(app, steps)


@pytest.mark.exhaustive
async def test_the_flows_fail_on_the_faults_that_they_are_about(tmp_path):
    async with serving(club("shared notes", "notes in memory"), tmp_path) as app:
        assert await fails_at(app, PRIVATE) == 'expect_gone "milk"'
        assert await fails_at(app, GUARDED) == "request: GET /api/notes/{answer.id} -> 403"
        assert await fails_at(app, LASTING) == 'expect "milk"'


@pytest.mark.exhaustive
async def test_a_page_stays_open_while_another_visitor_acts(app):
    await holds(app, flow("as Ann", "expect 0 members", "as Bob", *join("bob"), "as Ann", "expect 1 members"))


@pytest.mark.exhaustive
async def test_the_clock_comes_before_the_page_ticks_through_an_advance_and_goes_back_for_the_next_flow(app):
    await holds(app, flow("clock 2020-02-29 10:00", "expect It is Feb 29, 2020", "clock +5m", "expect Time is up"))
    await holds(app, flow(*join("alice"), "type Due: {today-2}", *SAVE, "expect milk is late"))


@pytest.mark.exhaustive
async def test_a_python_server_gets_the_clock_and_can_still_wait(tmp_path):
    files = {"package.json": '{"scripts": {"start": "python3 serve.py"}}', "serve.py": PYTHON}
    async with serving(files, tmp_path) as app:
        await holds(app, flow("clock 2040-01-31", "request GET / -> 200 2040-01-31"))


async def test_a_request_fails_on_text_that_its_answer_must_lack(app):
    lacking = "request: GET /api/notes -> 401 without Please join"
    assert await fails_at(app, flow(lacking)) == lacking


async def test_a_request_goes_only_to_the_app(app):
    assert (await app.room.box.start("python3 -m http.server 8123")).running
    seen = await app.play(flow("request GET http://localhost:8123/ -> 200"))
    assert seen.failed_action.problem == "that is not one of the app's own servers"


@pytest.mark.exhaustive
async def test_browsing_goes_on_between_calls_and_shows_answers(app):
    assert (await app.browse("/", flow(*join("alice")).actions)).is_clean
    steps = flow("request GET /api/notes", "as Bob").actions
    text = await answer(await app.browse(None, steps), steps, False)
    assert 'GET /api/notes -> 200 {"user":"alice"' in text and text.startswith("As Bob (also here: me)")
    assert "Please join" in (await app.browse("/", ())).tree
    await app.reset()
    assert (await app.browse(None, ())).no_page


@pytest.mark.exhaustive
@pytest.mark.parametrize("faults", [(), ("sessions in memory",)], ids=["saved", "in memory"])
async def test_a_start_is_restored_only_where_that_gives_the_same_pages(tmp_path, faults):
    files = club(*faults)
    files["server.js"] = files["server.js"].replace("    announce()\n", "    announce(), console.log('joined')\n")
    steps = flow("from joined", *SAVE).resolved([START])
    async with serving(files, tmp_path) as app:
        for _ in range(3):
            assert (await holds(app, steps)).tree.count("milk") == 1
        assert ("joined" in app.started[0].job.process.read().output) == bool(faults)
        assert await fails_at(app, flow("from joined", "click Save", "expect tea").resolved([START])) == 'expect "tea"'
        await holds(app, flow(*join("alice")))


@pytest.mark.exhaustive
async def test_mail_is_expected_and_its_link_followed(tmp_path):
    steps = [*join("ann@example.com"), "expect_mail ann@example.com: Welcome", "follow_mail", "expect Confirmed"]
    async with serving(club() | MAIL, tmp_path) as app:
        await holds(app, flow(*steps))
        assert await fails_at(app, flow(*join("bob@example.com"), steps[3])) == 'expect_mail "ann@example.com": Welcome'
        for _ in range(3):
            await holds(app, flow("from joined", *SAVE).resolved([START]))
