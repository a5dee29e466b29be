"""The browse tool, with real Chromium in a container."""

import pytest

from agent.core.actions import Action, Flow
from agent.core.events import Browsed
from agent.core.messages import Call
from agent.runtime.browser import Browser
from agent.tools.browse import browse, view_page
from agent.tools.toolbox import Toolbox

PAGE = """<!doctype html><meta charset=utf-8><title>Todos</title><h1>待办</h1>
<form><input placeholder="New todo"><select aria-label=Size><option>S<option>L</select></form>
<button onclick="throw Error('wrong button')">Clear all</button>
<button onclick="if (confirm('Sure?')) localStorage.clear(), show()">Clear</button><ul></ul>
<script>
const [form, input, select, list] = document.querySelectorAll('form, input, select, ul')
const show = () => { list.innerHTML = localStorage.todos ?? '' }
form.onsubmit = (event) => {
  event.preventDefault()
  localStorage.todos = `<li>${input.value} ${select.value}</li>`
  show()
}
show()
</script>"""
FAULTY = "<p>Still here</p><script src=gone.js></script><script>console.error('\\x1b[2Jlogged'); boom()</script>"
LONG = "<body><script>for (let n = 0; n < 3000; n++) { console.error(n); document.write(`<p>row ${n}</p>`) }</script>"


@pytest.fixture(scope="module")
async def call(shared_bench):
    for path, text in {"index.html": PAGE, "faulty.html": FAULTY, "long.html": LONG}.items():
        await shared_bench.box.files.write(path, text.encode())
    # A port below 1024 is mapped to another number on the host.
    assert (await shared_bench.call("start_server", command="python3 -m http.server 808")).ok
    tools = Toolbox([browse, view_page], shared_bench.context)
    return lambda name="browse", **arguments: tools.run(Call(id="call", name=name, arguments=arguments))


async def test_actions_change_the_page_and_storage_lasts_to_the_next_call(call, shared_bench):
    actions = [
        {"action": "select", "role": "combobox", "name": "Size", "value": "L"},
        {"action": "type", "name": "New todo", "value": "milk"},
        {"action": "press", "value": "Enter"},
        {"action": "wait", "name": "milk"},
    ]
    outcome = await call(url="127.0.0.1:808", actions=actions)
    assert outcome.ok, outcome.text
    assert "http://localhost:808/ (HTTP 200) Todos" in outcome.text
    assert 'heading "待办"' in outcome.text
    assert "listitem: milk L" in outcome.text
    event = [one for one in shared_bench.events if isinstance(one, Browsed)][-1]
    assert (shared_bench.context.run_folder / event.screenshot).read_bytes().startswith(b"\x89PNG")
    assert "listitem: milk" in (await call("view_page", url=shared_bench.context.jobs.previews()[0])).text


async def test_an_exact_name_wins_and_a_failed_action_still_shows_the_page(call):
    outcome = await call(url="/", actions=[{"action": "click", "role": "button", "name": n} for n in ("Clear", "Save")])
    assert not outcome.ok
    assert outcome.text.startswith("Action 2 of 2")
    assert "confirm: Sure?" in outcome.text
    assert "wrong button" not in outcome.text
    assert 'button "Clear all"' in outcome.text


async def test_a_call_with_no_url_goes_on_and_view_page_leaves_that_page_alone(call):
    await call(url="/", actions=[{"action": "type", "name": "New todo", "value": "half typed"}])
    await call("view_page", url="/faulty.html")
    outcome = await call(actions=[{"action": "expect", "name": "New todo", "value": "half typed"}])
    assert outcome.ok, outcome.text


async def test_an_uncaught_error_is_recorded_with_the_acting_steps_since_the_load(call, shared_bench):
    typing, click = Action(action="type", name="New todo", value="a"), Action(action="click", name="Clear all")
    await call(url="/", actions=[typing.model_dump(), {"action": "expect", "name": "待办"}])
    await call(actions=[click.model_dump()])
    await call()
    faulty = [event.faulty for event in shared_bench.events if isinstance(event, Browsed)][-3:]
    assert faulty == [None, Flow(url="http://localhost:808/", actions=(typing, click)), None]


async def test_storage_outlives_the_browser_and_its_page_does_not(call, shared_bench):
    await call(
        url="/", actions=[{"action": "type", "name": "New todo", "value": "jam"}, {"action": "press", "value": "Enter"}]
    )
    await shared_bench.context.browser.aclose()
    assert "No page is open" in (await call()).text
    assert "listitem: jam" in (await call(url="/")).text


async def test_errors_and_failed_requests_come_back_inert(call):
    text = (await call(url="/faulty.html")).text
    for expected in ("boom is not defined", "Console errors:\nlogged", "gone.js (script): HTTP 404", "Still here"):
        assert expected in text


@pytest.mark.exhaustive
async def test_a_huge_page_is_cut_short(call):
    text = (await call(url="/long.html")).text
    assert "row 0" in text
    assert len(text) < 15_000


@pytest.mark.exhaustive
async def test_a_closed_port_names_what_is_served(call):
    outcome = await call(url="http://localhost:4999")
    assert not outcome.ok
    assert "CONNECTION_REFUSED" in outcome.text
    assert "Served now: http://localhost:808" in outcome.text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"url": "file:///workspace/index.html"}, "not an http address"),
        ({"url": "localhost:99999"}, "not an address"),
        ({"url": "/", "actions": [{"action": "click"}]}, "needs a role or a name"),
        ({"url": "/", "actions": [{"action": "type", "name": "New todo"}]}, "needs a value"),
        ({"url": "/", "actions": [{"action": "viewport", "value": "90000x9"}]}, "from 200 to 4000"),
        ({"url": "/", "actions": [{"action": "expect_style", "value": "red"}]}, "a property and a value"),
    ],
)
async def test_bad_arguments_are_refused_with_their_cause(call, arguments, cause):
    outcome = await call(**arguments)
    assert not outcome.ok
    assert cause in outcome.text


@pytest.mark.exhaustive
async def test_only_outside_requests_go_to_the_proxy(open_box):
    box = await open_box(env={"HTTP_PROXY": "http://127.0.0.1:3999"})
    asked = []

    async def refuse(stream):
        asked.append((await stream.read()).split(b"\r\n")[0])
        await stream.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")

    await box.network.listen(3999, refuse)
    await box.files.write("index.html", b"<h1>Hi</h1><script src=https://cdn.example.com/a.js></script>")
    await box.start("python3 -m http.server 8000")
    await box.run("curl --noproxy '*' --retry 9 --retry-connrefused localhost:8000")
    seen = await Browser(box).play(Flow(url="http://localhost:8000"))
    assert not seen.blank
    assert set(asked) == {b"CONNECT cdn.example.com:443 HTTP/1.1"}
