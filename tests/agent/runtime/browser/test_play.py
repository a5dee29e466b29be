"""Flows played in real Chromium."""

import asyncio

import pytest

from agent.core.actions import Flow
from agent.runtime.browser import connection
from tests.agent.runtime.browser.shop import ADD, APP, DEAD, FLOWS, do

URL = "http://localhost:8000"
exhaustive = pytest.mark.exhaustive


def table(rows, quick):
    """The rows of a dict as test cases. Those after the first `quick` are exhaustive."""
    return [
        pytest.param(row, id=name, marks=[exhaustive] * (index >= quick))
        for index, (name, row) in enumerate(rows.items())
    ]


@pytest.fixture(scope="module")
async def browser(shared_bench):
    for path, text in {"app.html": APP, "dead.html": DEAD, "data/own.txt": "my own words"}.items():
        await shared_bench.box.files.write(path, text.encode())
    assert (await shared_bench.call("start_server", command="python3 -m http.server 8000")).ok
    return shared_bench.context.browser


@pytest.fixture
def play(browser):
    return lambda *actions, page="app.html", **options: browser.play(
        Flow(url=f"{URL}/{page}", actions=actions), **{"screenshot": False} | options
    )


@pytest.mark.parametrize("actions", table(FLOWS, 4))
async def test_a_flow_holds_and_shows_that_the_app_did_something(play, actions):
    seen = await play(*actions)
    assert (seen.failure, seen.failed_action, seen.errors) == ("", None, [])
    assert seen.discriminates


BY_THE_BROWSER = {
    "typed text": [do("type", "Note", "hi"), do("expect", "Note", "hi")],
    "a form with no handler": [do("type", "Note", "hi"), do("click", "Send"), do("expect", "Note", "")],
    "true before": [do("click", "Dark"), do("expect", "Shop")],
    "pressed keys": [do("click", "Note"), do("press", value="a"), do("expect", "Note", "a")],
    "a ticked box": [do("check", "Gift"), do("expect", "Gift", "checked", role="checkbox")],
    "a clicked label": [do("click", "Gift"), do("expect", "Gift", "checked")],
    "the other radio button": [do("check", "Fast"), do("expect", "Slow", "unchecked")],
    "an option": [do("select", "Size", "L"), do("expect", "Size", "L")],
    "text in an editable": [do("type", "Story", "upon"), do("expect", "upon")],
    "text typed over": [do("type", "Story", "upon"), do("expect_gone", "Once")],
    "a value typed over": [do("type", "Note", "a"), do("type", "Note", "b"), do("expect_gone", "Note", "a")],
    "a reload that empties": [do("type", "Note", "hi"), do("reload"), do("expect", "Note", "")],
    "a reset button": [do("type", "Note", "hi"), do("click", "Reset"), do("expect", "Note", "")],
    "a chosen file": [do("upload", "Photo", "a.txt"), do("expect", "Photo", "a.txt")],
    "another page": [do("goto", value="/"), do("expect_gone", "Shop")],
    "the focus ring": [do("click", "Note"), do("expect_style", "Note", "outline-style: auto")],
}


@pytest.mark.parametrize("actions", table(BY_THE_BROWSER, 3))
async def test_what_the_browser_does_by_itself_shows_nothing(play, actions):
    seen = await play(*actions, page="dead.html")
    assert (seen.failure, seen.failed_action) == ("", None)
    assert not seen.discriminates


@exhaustive
async def test_what_a_slow_page_was_going_to_show_anyway_shows_nothing(play):
    seen = await play(do("click", "Dark"), do("expect", "green tea"), page="app.html?slow")
    assert (seen.failed_action, seen.discriminates) == (None, False)


FAILURES = {
    "part of a number": (do("expect", "1 in stock"), "11 in stock"),
    "part of a fraction": (do("expect", "at 1"), "at 1.5"),
    "part of a word": (do("expect", "valid coupons"), "Invalid coupons"),
    "another value": (do("expect", "Size", "L"), 'found "S" instead'),
    "another style": (do("expect_style", "Shop", "color: red"), "color: rgb(0, 0, 0)"),
    "not rendered yet": (do("expect_gone", "green tea"), "still there"),
    "another column": (do("expect", "Paint", within="Closed"), "nothing visible matches"),
    "no such row": (do("click", "Delete", within="coffee"), 'the text "coffee"'),
    "a disabled button": (do("click", "Pay"), "not enabled"),
    "no such option": (do("select", "Size", "XL"), 'only "S", "L"'),
    "another download": (do("download", "Export", "coffee"), "items.csv"),
    "a file outside": (do("upload", "Photo", "../tmp/a.txt"), "outside the project"),
    "no such file": (do("upload", "Photo", "data/b.txt"), "has no file"),
    "not http": (do("goto", value="file:///workspace/app.html"), "not a path or an http address"),
}


@pytest.mark.parametrize("row", table(FAILURES, 1))
async def test_a_failed_step_says_what_was_there(play, row):
    action, said = row
    seen = await play(action, page="app.html?slow" if action.action == "expect_gone" else "app.html")
    assert said in seen.failed_action.problem


SELECT = "<label>Category <select><option>Food</option> <option>Rent</option></select></label>"
# Each is some markup, a step, and whether it holds. Playwright's getByText and getByLabel read `textContent`.
AS_A_VISITOR_SEES = {
    "a hidden word": ("<p>Order <span hidden>saved</span></p>", do("expect", "Order saved"), False),
    "a hidden word between": ("<p>Count: <b hidden>0</b><b>1</b></p>", do("expect", "Count: 1"), True),
    "a faded message": ("<p style='opacity: 0'>Saved</p>", do("expect", "Saved"), False),
    "a folded message": ("<div style='height: 0; overflow: hidden'><p>Saved</p></div>", do("expect", "Saved"), False),
    "two cells": ("<table><tr><td>Milk<td>2<td>3</table>", do("expect", "Milk 2"), True),
    "two cells as one number": ("<table><tr><td>Milk<td>2<td>3</table>", do("expect", "23"), False),
    "an option that is not chosen": (SELECT, do("expect", "Rent"), False),
    "a label around its list": (SELECT, do("expect", "Category", "Food"), True),
    "a label's hidden error": ("<label>Mail <input> <b hidden>Required</b></label>", do("expect", "Required"), False),
    "two labels": ("<label>Age <input aria-label=Years value=7></label>", do("expect", "Age", "7"), True),
    "a row's hidden text": ("<ul><li>Tea <b hidden>done</b></ul>", do("expect", "done", role="listitem"), False),
}


@exhaustive
async def test_a_name_means_the_text_that_a_visitor_sees(browser, play):
    async def holds(number, markup, action):
        await browser.box.files.write(f"text-{number}.html", f"<!doctype html><h1>Page</h1>{markup}".encode())
        seen = await play(action, page=f"text-{number}.html")
        assert seen.failure == ""
        return seen.failed_action is None

    rows = AS_A_VISITOR_SEES
    held = await asyncio.gather(*(holds(number, *row[:2]) for number, row in enumerate(rows.values())))
    assert dict(zip(rows, held, strict=True)) == {name: row[2] for name, row in rows.items()}


async def test_steps_get_the_role_and_name_that_identify_their_targets(play):
    seen = await play(*ADD, do("hover", "Info"), do("expect", "milk"))
    named = [do("type", "New item", "milk", role="textbox"), do("click", "Add", role="button")]
    assert list(seen.steps) == [*named, do("hover", "Info"), do("expect", "milk")]


async def test_each_flow_starts_empty(play):
    await play(*ADD)
    assert "milk" not in (await play()).tree


async def test_errors_are_gathered_across_reloads(play):
    assert "missing is not defined" in (await play(do("click", "Boom"), do("reload"))).errors[0]


async def test_only_a_request_that_may_change_data_is_a_write(browser, play):
    browser.wrote = False
    await play(*ADD)
    assert not browser.wrote
    await play(do("click", "Order"))
    assert browser.wrote


SOCKETS = """const { createHash } = require('crypto')
const page = `<script>s = new WebSocket('ws://localhost:8001/?token=a'); s.onopen = () => document.body.append('Open')
</script><button onclick='s.send(JSON.stringify({type: "ping"}))'>Ping</button><button onclick='s.send(1)'>Say</button>`
const server = require('http').createServer((_, out) => out.setHeader('content-type', 'text/html').end(page))
server.on('upgrade', (ask, s) => {
  const key = createHash('sha1').update(ask.headers['sec-websocket-key'] + '258EAFA5-E914-47DA-95CA-C5AB0DC85B11')
  const head = ['HTTP/1.1 101 OK', 'Upgrade: websocket', 'Connection: Upgrade']
  head.push('Sec-WebSocket-Accept: ' + key.digest('base64'))
  s.on('error', () => {}).write([...head, '', ''].join('\\r\\n'))
}).listen(8001)"""


@exhaustive
async def test_a_socket_message_is_a_write_unless_it_is_hot_reloading(browser, shared_bench):
    await browser.box.files.write("sockets.cjs", SOCKETS.encode())
    assert (await shared_bench.call("start_server", command="node sockets.cjs")).ok
    browser.wrote = False
    for button, writes in (("Ping", False), ("Say", True)):
        seen = await browser.play(Flow(url="http://localhost:8001/", actions=(do("wait", "Open"), do("click", button))))
        assert (seen.failed_action, browser.wrote) == (None, writes)


@exhaustive
async def test_targets_are_found_in_a_frame_and_in_a_list_that_is_not_a_select(browser, play):
    page = """<button role=combobox aria-label=Colour onclick="o.hidden = false">None</button>
    <p id=o role=option hidden onclick="this.previousElementSibling.textContent = 'Teal'">Teal</p>
    <iframe src=app.html width=900 height=600></iframe>"""
    await browser.box.files.write("outer.html", page.encode())
    actions = do("select", "Colour", "Teal"), do("expect", "Colour", "Teal"), *ADD, do("expect", "milk")
    seen = await play(*actions, page="outer.html")
    assert (seen.failure, seen.failed_action) == ("", None)


@exhaustive
async def test_an_endless_loop_fails_its_own_flow_only(play):
    stuck, other = await asyncio.gather(play(do("click", "Loop"), do("reload"), seconds=5), play(*ADD))
    assert "endless loop" in stuck.failure
    assert "milk" in other.tree


@pytest.mark.parametrize("name", ["node", pytest.param("chromium", marks=exhaustive)])
async def test_a_killed_browser_starts_again(browser, play, name):
    await browser.start()
    kill = f"pkill -9 -f {name} && while pgrep -f {name}; do sleep 0.05; done"
    assert (await browser.box.run(kill, timeout=30)).exit_code == 0
    assert (await play()).title == "Shop"


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("console.log('{}'); setInterval(() => {}, 99)", "malformed"),
        (f"process.stdout.write('x'.repeat({connection.MAX_FRAME + 1})); setInterval(() => {{}}, 99)", "too long"),
        ("""console.log('{"id":1,"kind":"result","result":{"url":5}}'); setInterval(() => {}, 99)""", "malformed"),
        ("throw new Error('no start')", "no start"),
    ],
    ids=["not a frame", "too long", "not a visit", "dies"],
)
async def test_a_broken_driver_gives_a_failure(browser, monkeypatch, script, cause):
    monkeypatch.setattr(connection, "modules", lambda: {"boot.mjs": script})
    other = type(browser)(browser.box)
    seen = await other.play(Flow(url=URL))
    await other.aclose()
    assert cause in seen.failure


SLOW_SERVER = """
const page = `<button onclick="fetch('/', { method: 'POST' }).then(() => (this.textContent = 'Saved'))">Save</button>`
const answer = (r) => r.setHeader('content-type', 'text/html').end(page)
require('http').createServer((q, r) => setTimeout(answer, q.method == 'POST' ? 14_000 : 0, r)).listen(8014)
"""


@exhaustive
async def test_an_expectation_waits_for_the_apps_own_slow_server(shared_bench, browser):
    await shared_bench.box.files.write("slow.cjs", SLOW_SERVER.encode())
    assert (await shared_bench.call("start_server", command="node slow.cjs")).ok
    seen = await browser.play(Flow(url="http://localhost:8014", actions=[do("click", "Save"), do("expect", "Saved")]))
    assert (seen.failure, seen.failed_action) == ("", None)
