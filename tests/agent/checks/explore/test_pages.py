"""Exploring small model-written pages, with real Chromium in a container."""

from collections import Counter
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest

from agent.checks.app.explore import explore
from agent.core.actions import Action, Flow
from agent.runtime.browser import Browser

ORIGIN = "http://localhost:3000"
_FOLDERS = count()
slow = pytest.mark.exhaustive


@dataclass
class Site:
    url: str
    browser: Browser
    run_folder: Path
    events: list
    ports = ()

    @property
    def refused_hosts(self):
        return Counter(event.host for event in self.events if event.type == "egress")

    async def reset(self):
        if self.browser.wrote:
            self.browser.wrote = False
            await self.browser.box.run(f"curl -s {ORIGIN}/reset")

    async def play(self, flow):
        return await self.browser.play(flow.model_copy(update={"url": self.url}))

    async def explore(self, **options):
        defaults = {"proofs": [], "suspects": [], "links_only": False, "kinds": {"interaction"}}
        return await explore(self, project=".", **defaults | options)


@pytest.fixture(scope="module")
async def site(shared_bench, tmp_path_factory):
    await shared_bench.box.files.write("server.mjs", (Path(__file__).parent / "server.mjs").read_bytes())
    assert (await shared_bench.call("start_server", command="node server.mjs")).ok

    async def make(html="", path=None):
        folder = f"site{next(_FOLDERS)}"
        await shared_bench.box.files.write(f"{folder}/index.html", f"<!doctype html>{html}".encode())
        url = ORIGIN + (path or f"/{folder}/")
        return Site(url, shared_bench.context.browser, tmp_path_factory.mktemp("run"), shared_bench.events)

    return make


def button(code, name="Go"):
    return f'<button onclick="{code}">{name}</button>'


def steps_in(check):
    return [line.split(". ", 1)[1] for line in check.evidence.splitlines() if line[:4].strip(" .").isdigit()][1:]


TODO = """<style>li button { display: none } li:hover button { display: inline }</style>
<input id=field placeholder="New todo"><button id=theme>Theme</button><ul id=list></ul>
<script>
theme.onclick = () => document.body.classList.toggle('dark')
field.onkeydown = (event) => {
  if (event.key == 'Enter' && field.value) list.innerHTML += `<li><span>${field.value}</span><button>×</button>`
}
list.addEventListener('%s', (event) => { if (event.target.matches('%s')) boom() })
</script>"""
ADD = ['type textbox "New todo": Sample note', 'press textbox "New todo": Enter']
DIALOG = "<dialog id=box><form method=dialog><button>Cancel</button></form>%s</dialog>" + button(
    "box.showModal()", "New"
)
ROUTER = """<a href=#/about>About</a><main id=view></main><script>
onhashchange = () => { %s }</script>"""
FORM = """<form onsubmit="event.preventDefault(); %s"><input type=email required><input type=date required>
<input type=number name=children min=10 max=20 required><select required><option value="">Choose<option>A</select>
<input minlength=30 required><input type=radio name=r required><button>Send</button></form>"""
POSTS = "<form method=post action=%s><input name=code required><button>Send</button></form>"
FILTERS = "".join(
    "<div>" * depth + "".join(button(f"this.title = '{name}'", name) for name in "ABCDEFGH") + "</div>" * depth
    for depth in range(1, 31)
)
QUIZ = """<h2 id=title>Question 1</h2><div id=answers></div><p><button id=next disabled>Next</button><script>
let step = 0
const ask = () => {
  answers.innerHTML = [...'xyz'].map((one) =>
    `<button onclick="next.disabled = false">${'abcdef'[step]}${one}</button>`).join('')
  next.disabled = true
}
next.onclick = () => ++step == 6 ? boom() : ask()
ask()</script>"""
PICKER = """<form onsubmit="event.preventDefault(); size.value && boom()"><input name=guest required>
<button type=button id=size role=combobox onclick="sizes.hidden = false">Size</button><button>Book</button></form>
<ul id=sizes role=listbox hidden><li role=option onclick="size.value = 2; sizes.hidden = true">Two</ul>"""

BROKEN = {
    "a form with no route": (POSTS % "/notes", "no such route"),
    "a fetch with no route": (FORM % "fetch('/api/v1/notes', { method: 'POST' })", "no such route"),
    "a form whose route takes only GET": (POSTS % "/prices", "no such route"),
    "a server that hangs up": (POSTS % "/hang-up", "no answer"),
    "a page behind 240 filters": (FILTERS + ROUTER % "boom()", "About"),
    "the end of a quiz": (QUIZ, "boom"),
    "a form with a select of its own": (PICKER, 'click button "Book"'),
    "a form that needs a rating first": (
        """<form onsubmit="event.preventDefault(); window.stars && boom()"><input name=review required>
        <button type=button onclick="stars = 5">★</button><button>Send</button></form>""",
        "★",
    ),
    "a handler that throws": (button("addTodo()"), "addTodo is not defined"),
    "a 500 on submit": (FORM % "fetch('/status/500', { method: 'POST' })", "HTTP 500"),
    "a dead link": ("<a href=gone.html target=_blank>Prices</a>", "answers 404"),
    "a div with a handler": (
        "<div id=cell>.</div><script>cell.addEventListener('click', () => boom())</script>",
        "boom",
    ),
    "a double click": (TODO % ("dblclick", "span"), "double_click"),
    "a button in a dialog": (DIALOG % button("boom()"), 'click button "New"'),
    "the last step of a wizard": (
        """<form onsubmit="a.placeholder == 'City' && boom(); a.placeholder = 'City'; reset(); return false">
        <input id=a placeholder=Street required><button>Next</button></form>""",
        "City",
    ),
    "a button that throws until there is data": (
        FORM % "window.items = [1]" + button("document.title = items[0]"),
        "items is not defined",
    ),
    "a late error": (button("setTimeout(() => boom(), 700)"), "boom"),
    "a debounce that reads the clock": (
        "<script>const at = (due) => Date.now() < due ? setTimeout(at, due - Date.now() + 5, due) : late.hidden = false"
        + "</script>"
        + button("at(Date.now() + 600)")
        + "<p id=late hidden>"
        + button("boom()", "Late"),
        "Late",
    ),
    "a button that shows once a dialog has slid out": (
        "<style>@keyframes out { to { opacity: 0 } }</style><div aria-modal=true onanimationend='this.remove()'>"
        + button("parentNode.style.animation = 'out 1s'", "Close")
        + "</div>"
        + button("boom()", "Behind"),
        "Behind",
    ),
    "a button that a script slides in, and that ignores earlier events": (
        """<button onclick="began = performance.now(); slide(began)">Open</button>
        <button id=late style="position: fixed; left: -1300px" onclick="event.timeStamp >= ended && boom()">In</button>
        <script>function slide(time) {
          late.style.left = `${Math.min(200, time - began - 1000)}px`
          time < began + 1200 ? requestAnimationFrame(slide) : ended = performance.now()
        }</script>""",
        '"In"',
    ),
    "a tick that throws": (button("setInterval(() => boom(), 1000)"), "boom"),
    "a key": ("<canvas></canvas><script>onkeydown = (event) => event.key == 'ArrowUp' && boom()</script>", "ArrowUp"),
    "a select": ("<select onchange=boom()><option>A<option>B</select>", "boom"),
    "an upload": ("<input type=file accept=image/* onchange=boom()>", "sample.png"),
    "data that breaks a reload": (
        button("localStorage.a = '{'") + "<script>JSON.parse(localStorage.a ?? '1')</script>",
        "reload",
    ),
    "a route that is blank": (ROUTER % "document.body.innerHTML = ''", "is blank"),
    "a route that is not found": (ROUTER % "view.innerHTML = '<h1>404 - Page not found</h1>'", "Page not found"),
    "an own error beside a remote picture": (
        "<img src=https://cdn.example.com/a.png>" + button("null.addTodo()"),
        "addTodo",
    ),
    "Tailwind that made no styles": (
        "<style>@tailwind utilities; .flex { display: flex }</style><h1 class='flex p-4 text-xl'>Hi</h1>",
        "unstyled",
    ),
    "the app's own denial": (button("throw Error('Permission denied: admin role required')"), "admin role"),
    "the app's own DOMException": (button("throw new DOMException('Admins only', 'NotAllowedError')"), "Admins only"),
    "a 500 that blames a key": (button("fetch('/chat')"), "answer with 503"),
    "an untouched starter": ("<h1>Express</h1><p>Welcome to Express</p>", "untouched starter"),
}
WORKING = {
    "a 404 that says what is missing": POSTS % "/coupons",
    "a standard 404 from a route that exists": POSTS % "/orders",
    "a 404 for a made-up address": "<input id=code>" + button("fetch(`/codes/${code.value}/use`, { method: 'POST' })"),
    "a 404 for a lookup by GET": "<form action=/find><input name=code><button>Find</button></form>",
    "links that leave or do nothing": "<a href=#>Top</a> <a href=#none>Part</a> <a href=mailto:a@example.com>Mail</a> "
    "<a href=https://example.com/>Out</a> <a href=javascript:void(0)>Menu</a> <a href=/server.mjs download>Get</a>",
    "a 4xx for bad input": FORM % "fetch('/status/422', { method: 'POST' })",
    "a page for members only": "<a href=/status/403>Admin</a>",
    "a link that shows off the 404 page": "<a href=nowhere>See our 404 page</a>",
    "a refused outside host": button("fetch('https://api.example.com/').then((answer) => answer.json())"),
    "a server whose outside host is refused": button("fetch('/weather')") + button("fetch('/status/503')", "Pay"),
    "a window that closes itself": button("open('index.html')", "Pop") + button("close()", "Done"),
    "an overlay for a refused host": "<script>onunhandledrejection = () => document.body.appendChild("
    "document.createElement('vite-error-overlay')).attachShadow({ mode: 'open' }).innerHTML = '<p class=message>No'"
    "</script>" + button("fetch('https://api.example.com/')"),
    "a route that is empty while it loads": ROUTER
    % "document.body.innerHTML = ''; setTimeout(() => document.body.append('About'), 2500)",
    "a redirect to a sign-in elsewhere": "<a href=/away>Sign in</a> <a href=index.html>Home</a>",
    "a timer that relies on an interval's ticks": button(
        "let data; setInterval(() => data = [], 1100); setTimeout(() => setTimeout(() => data.length, 400), 900)"
    ),
    "a sign-in elsewhere": button("location = 'https://login.example.com/'") + button("this.append('!')", "More"),
    "devices and permissions": button("navigator.clipboard.writeText('a')", "Copy")
    + button("navigator.mediaDevices.getUserMedia({ video: true })", "Camera")
    + button("navigator.mediaDevices.getDisplayMedia().catch(() => null.report())", "Share")
    + button("document.body.requestFullscreen()", "Full")
    + button("new Audio('https://example.com/a.mp3').play()", "Play")
    + button("new Promise((yes, no) => navigator.geolocation.getCurrentPosition(yes, no))", "Locate"),
    "a link to a deleted item": button("link.href = 'gone.html'", "Delete") + "<a id=link href=index.html>Item</a>",
    "own styles with Tailwind's names": "<style>.card { color: red }</style><p class='card mt-2 text-sm'>Hi</p>",
    "a starter's words in a real app": "<h1>Express</h1><p>Welcome to Express</p><p>Parcels in one day</p>",
}


def table(cases, quick):
    return [pytest.param(case, id=name, marks=[] if name in quick else [slow]) for name, case in cases.items()]


@pytest.mark.parametrize(
    "case", table(BROKEN, ["a 500 on submit", "a dead link", "a form with no route", "Tailwind that made no styles"])
)
async def test_a_fault_is_found(site, case):
    html, says = case
    check = (await (await site(html)).explore()).check
    assert not check.ok
    assert says in check.evidence


@pytest.mark.parametrize("html", table(WORKING, ["links that leave or do nothing", "a refused outside host"]))
async def test_what_is_no_fault_of_the_app_does_not_fail_it(site, html):
    check = (await (await site(html)).explore()).check
    assert check.status == "passed", check.evidence


@slow
@pytest.mark.parametrize("name", ["Chart", "addTodo"])
async def test_an_error_that_a_refused_script_may_explain_neither_fails_nor_passes(site, name):
    html = "<script src=https://cdn.example.com/chart.js></script>" + button(f"{name}()")
    check = (await (await site(html)).explore()).check
    assert (check.status, f"{name} is not defined" in check.evidence) == ("skipped", True)


@slow
async def test_a_page_whose_styles_were_refused_neither_fails_nor_passes(site):
    url = "https://cdn.example.com/tailwind.js"
    html = f"<script src={url}></script><p class='p-4 m-2 text-xl font-bold bg-white text-gray-700'>Hi</p>"
    check = (await (await site(html)).explore()).check
    assert (check.status, url in check.evidence) == ("skipped", True)


async def test_a_fault_comes_with_its_shortest_steps_and_a_picture(site):
    app = await site(TODO % ("click", "button"))
    check = (await app.explore()).check
    assert steps_in(check) == [*ADD, 'click button "×" within "Sample note"']
    assert (app.run_folder / check.screenshot).stat().st_size > 1000


@slow
async def test_it_signs_up_and_in_by_itself(site):
    check = (await (await site(path="/club/")).explore()).check
    assert "save is not defined" in check.evidence
    assert steps_in(check)[-2:] == ['click link "Profile"', 'click button "Save"']


LOCKED = """<input aria-label=Code oninput="if (value == 'sesame') inside.hidden = false">
<div id=inside hidden><button onclick=boom()>Treasure</button></div>"""
UNLOCK = Action(action="type", name="Code", value="sesame")


async def test_it_goes_on_from_where_a_proof_ended(site):
    app = await site(LOCKED)
    assert (await app.explore()).check.ok
    flow = Flow(url=app.url, actions=(UNLOCK,))
    check = (await app.explore(proofs=[(flow, await app.play(flow))])).check
    assert steps_in(check) == [str(UNLOCK), 'click button "Treasure"']


@slow
async def test_an_error_that_the_model_saw_fails_if_it_still_happens(site):
    app = await site(LOCKED)
    flow = Flow(url=app.url, actions=(UNLOCK, Action(action="click", name="Treasure")))
    assert "boom" in (await app.explore(suspects=[flow])).check.evidence


@slow
@pytest.mark.parametrize(("attribute", "is_reported"), [("", True), ("translate=no", False)])
async def test_a_crash_that_needs_the_page_to_be_translated_is_only_reported(site, attribute, is_reported):
    html = f"<p id=state {attribute}>Unsaved</p><script>const text = state.firstChild</script>"
    check = (await (await site(html + button("state.removeChild(text); this.remove()", "Save"))).explore()).check
    assert check.ok
    assert any('click button "Save"' in note and "translate" in note for note in check.notes) == is_reported


async def test_a_fault_that_does_not_reproduce_is_only_reported(site):
    check = (await (await site(button("fetch('/once')"))).explore()).check
    assert check.ok
    assert "Seen once" in check.notes[0]


async def test_with_outside_hosts_allowed_no_button_is_pressed(site, shared_bench):
    async def posts():
        return (await shared_bench.box.run(f"curl -s {ORIGIN}/posts")).stdout

    before = await posts()
    app = await site(button("fetch('/posts', { method: 'POST' })") + "<a href=gone.html>More</a>")
    check = (await app.explore(links_only=True)).check
    assert await posts() == before
    assert "answers 404" in check.evidence
    assert "Only links" in check.notes[0]


async def test_buttons_with_no_effect_are_counted_and_reported(site):
    dead = "<form><input name=todo><button>Add</button></form><button>Plus</button><p style='width:600px'>Wide</p>"
    found = await (await site(dead + button("console.error('oh'); this.after('1')"))).explore()
    assert (found.check.ok, found.buttons, found.buttons_with_effect) == (True, 3, 1)
    assert [note.split(":")[0] for note in found.check.notes] == [
        "No visible effect",
        "Scrolls sideways at 390 px",
        "console.error",
    ]


@slow
async def test_an_endless_app_is_left_at_the_budget_and_the_rest_is_named(site):
    more = "for (const _ of 'ab') document.body.innerHTML += `<button>${Math.random().toString(36)}z</button>`"
    app = await site(f"<button>Go</button><script>onclick = () => {{ {more} }}</script>")
    first, second = (await app.explore()).check, (await app.explore()).check
    assert first.notes[-1].startswith("Not tried")
    assert first == second
