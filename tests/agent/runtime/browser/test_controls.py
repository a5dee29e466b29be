"""What one step does to one element, in real Chromium."""

import io
import json
from pathlib import Path

import pytest
from PIL import Image

from agent.core.actions import Flow
from tests.agent.runtime.browser.test_play import exhaustive, table

HERE = Path(__file__).parent
URL = "http://localhost:8000"
SERVER = """
import http.server, threading
class Handler(http.server.SimpleHTTPRequestHandler):
    def do_POST(self):
        threading.Event().wait()
http.server.ThreadingHTTPServer(("", 8000), Handler).serve_forever()
"""


@pytest.fixture(scope="module")
async def browser(shared_bench):
    await shared_bench.box.files.write("index.html", (HERE / "controls.html").read_bytes())
    await shared_bench.box.files.write("server.py", SERVER.encode())
    assert (await shared_bench.call("start_server", command="python3 server.py")).ok
    return shared_bench.context.browser


@pytest.fixture
def play(browser):
    """Plays steps with ` ; ` between them, on the page of controls or on the given markup."""

    async def play(steps="", markup=None, path="/", screenshot=False):
        if markup:
            path = f"/{abs(hash(markup))}.html"
            await browser.box.files.write(path[1:], f"<!doctype html><meta charset=utf-8>{markup}".encode())
        flow = Flow(url=URL + path, actions=steps.split(" ; ") if steps else ())
        seen = await browser.play(flow, screenshot=screenshot)
        assert (seen.failure, seen.errors) == ("", [])
        return seen

    return play


HOLDS = {
    "a count, and Cancel": "dismiss button 'trash icon' within Pear ; expect Kept ; expect_count listitem: 3",
    "an order": "click Sort ; expect_order Apple | Green apple | Pear",
    "a list behind a modal": "click Sort ; click Open ; expect_count listitem: 3 ; expect_order list: Apple | Pear",
    "a slider": "type Volume: 37 ; expect Volume 37 ; expect slider 'Volume': 37",
    "a count of none": "click button 'trash icon [1]' ; expect_count Pear: 0 ; expect_count listitem: 2",
    "an order that a style makes": "click Flip ; expect_order Apple | Green apple | Pear",
    "enabled and disabled": "expect_disabled Pay ; check Agree ; expect_enabled button 'Pay'",
    "the address": "click Details ; expect_url /items/* ; expect_url /items/42/?tab=notes ; expect_url tab=notes",
    "the clipboard": "click button 'Copy' ; expect Copied ; expect_clipboard code 1234",
    "the clipboard, by execCommand": "click Copy the old way ; expect_clipboard code 5678",
    "a library's long list": "expect 'Town': '' ; select Town: Town 21 ; expect combobox 'Town': Town 21",
    "a library's list, by clicks": "click combobox 'Town' ; click option 'Town 1' ; expect 'Town': Town 1",
    "a native slider": "type Speed: 8 ; expect Speed 8",
    "a toast that has gone": "click Save ; expect Saved ; expect_gone Saved ; expect Saved",
    "a validation message": "click Send ; expect Please fill out this field",
    "canvases": "expect_gone img 'Sales' ; expect_gone Globe ; click Draw ; expect img 'Sales' ; expect Globe",
    "a frame": "click button 'Count' ; expect Counted",
    "a button that never rests": "click Restless ; expect Caught",
    "a button that only says it is disabled": "click Soft ; expect Not yet",
    "scrolling": "scroll bottom ; expect Our story",
    "a formatted text": "type Phone: 555-1234 ; click Sort ; expect 'Phone': (555) 1234 ; expect_order Apple | Pear",
    "a limit that is expected": "type Code: 123456 ; expect 'Code': 1234",
}


@pytest.mark.parametrize("steps", table(HOLDS, 4))
async def test_a_flow_holds_and_shows_that_the_app_did_something(play, steps):
    seen = await play(steps)
    assert seen.failed_action is None
    # What `maxlength` leaves in a field is the browser's doing.
    assert seen.discriminates or "Code" in steps


@exhaustive
@pytest.mark.parametrize(
    "steps",
    [
        "hover Sort ; expect Our story",
        "click Open ; click Close ; expect button 'Sort'",
        "goto /?a=1 ; expect_url /?a=1",
        "type Code: 12 ; press Control+a ; press Control+c ; expect_clipboard 12",
    ],
)
async def test_what_was_there_or_what_the_visitor_did_shows_nothing(play, steps):
    seen = await play(steps)
    assert (seen.failed_action, seen.discriminates) == (None, False)


FAILS = {
    "a wrong date": ("type date field: 31.01.2030", "takes YYYY-MM-DD"),
    "a wrong count": ("expect_count listitem: 2", 'found 3: "Pear", "Green apple", "Apple"'),
    "a count on its way up": ("click Book ; expect_count Slot: 1", "found 2"),
    "a count of a word's start": ("expect_count listitem 'App': 1", "found 0"),
    "a wrong order": ("expect_order Apple | Green apple | Pear", "the order is Pear | Green apple | Apple"),
    "an order with a missing text": ("expect_order Pear | Plum", 'not shown there: "Plum"'),
    "disabled": ("expect_enabled Pay", 'found "disabled"'),
    "a part of the path": ("click Details ; expect_url /items", "the address is http://localhost:8000/items/42"),
    "nothing copied": ("expect_clipboard code", "nothing was copied"),
    "nothing to cancel": ("dismiss Sort", "opened no confirm()"),
    "hidden by a modal only": ("click Open ; expect_gone button 'Sort'", "still there"),
    "a click behind a modal": ("click Open ; click button 'Sort'", "behind an open dialog"),
    "a click on text behind a modal": ("click Open ; click Sort", "intercepts pointer events"),
    "a toast that was shown": ("click Save ; expect_gone Saved", 'it was shown: "Saved"'),
    "a validation message": ("click Send ; expect_gone Please fill", "Mail: Please fill out"),
    "not scrolled to": ("expect_gone Our story", "still there"),
    "a blank canvas": ("expect img 'Sales'", "a blank canvas"),
    "a blank WebGL canvas": ("expect Globe", "a blank canvas"),
    "an icon's name is no text": ("expect trash", "nothing visible matches"),
    "too long": ("type Code: 123456", 'holds "1234" in place of the text: it takes at most 4 characters'),
    "letters for a number": ("type Age: ten", "it takes a number"),
    "letters that the app drops": ("type Phone: call me", 'holds "" in place of the text'),
    "past a slider's end": ("type Volume: 120", "from 0 up to 100"),
    "between a slider's steps": ("type Speed: 3", "in steps of 2"),
}


@pytest.mark.parametrize("row", table(FAILS, 1))
async def test_a_failed_step_says_what_was_there(play, row):
    steps, said = row
    failed = (await play(steps)).failed_action
    assert failed.index == steps.count(" ; ")
    assert said in failed.problem


@exhaustive
async def test_a_near_match_behind_a_dialog_gives_way_to_the_control_that_comes_late(play):
    page = """<button>A card about 66 years</button>
    <div id=layer style="position: fixed; inset: 0; background: white">Quiz</div><script>
    setTimeout(() => layer.innerHTML = `<button onclick="layer.append('Right')">66 years</button>`, 2500)</script>"""
    assert not (await play("click button '66 years' ; expect Right", page)).failed_action


@exhaustive
@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
async def test_a_page_that_is_not_drawn_takes_clicks_in_any_frame_and_gives_a_whole_picture(play, browser, host):
    await browser.box.files.write("inner.html", b"<button onclick=\"this.after('Hit')\">Far</button>")
    frame = f"<iframe sandbox=allow-scripts src=//{host}:8000/inner.html style='margin: 500px 800px 0'></iframe>"
    seen = await play("click button 'Far' ; expect Hit", f"<body bgcolor=red>{frame}", screenshot=True)
    picture = Image.open(io.BytesIO(seen.screenshot)).convert("RGB")
    assert (seen.failed_action, picture.size, picture.getpixel((1200, 700))) == (None, (1280, 800), (255, 0, 0))


@exhaustive
@pytest.mark.parametrize(
    "work",
    [
        "crypto.subtle.digest('SHA-512', new Uint8Array(2e8)).then(show)",
        "Object.assign(new FileReader(), { onload: show }).readAsDataURL(new Blob([new Uint8Array(5e7)]))",
        "requestIdleCallback(show)",
        "requestAnimationFrame(show)",
    ],
)
async def test_work_that_the_page_has_put_off_is_waited_for(play, work):
    page = f"""<button onclick="{work}">Go</button><script>const show = () => document.body.append('Done')</script>"""
    assert "Done" in (await play("click Go", page)).tree


@exhaustive
async def test_a_space_between_words_is_not_found_in_one_word(play):
    assert (await play("expect Sam Lee", "<p>@samlee")).failed_action


@exhaustive
async def test_what_fades_in_by_the_moved_clock_is_shown(play):
    fade = "note.animate({ opacity: [0, 1] }, { duration: 200, fill: 'both' }).startTime = performance.now()"
    page = f'<button onclick="{fade}">Send</button><p id=note style="opacity: 0">Sent'
    assert not (await play("expect Send ; clock +3h ; click Send ; expect Sent", page)).failed_action


async def test_the_tree_has_what_a_visitor_sees(play):
    tree = (await play("click Send")).tree
    lines = ['button "trash icon"', 'combobox "Town"', 'textbox "date field"', 'button "Count"', '"Volume" is at 10']
    lines += ['"Sales" is blank', "A validation message was shown"]
    assert [line for line in lines if line not in tree] == []
    assert "Folded away" not in tree


@exhaustive
async def test_the_names_in_the_tree_do_not_stay_in_the_page(browser):
    page = b"<button><svg width=9 height=9></svg></button><p onclick='this.append(document.body.firstChild.attributes.length)'>N"  # noqa: E501
    await browser.box.files.write("names.html", page)
    assert "unnamed icon" in (await browser.browse(f"{URL}/names.html")).tree
    assert "N0" in (await browser.browse(None, Flow(actions=["click paragraph"]).actions)).tree


@exhaustive
async def test_a_page_that_asks_until_it_has_an_answer_gets_one(play):
    page = (
        "<h1></h1><script>let name; while (!name) name = prompt('Name?'); document.body.append(`Hi ${name}`)</script>"
    )
    assert (await play("expect Hi Sample", f"<p>Page{page}")).failed_action is None


@exhaustive
async def test_a_click_reaches_the_link_that_covers_a_card(play):
    page = "<div style='position: relative'><h2>Tea</h2><a href=#tea style='position: absolute; inset: 0'></a></div>"
    assert (await play("click heading 'Tea' ; expect_url #tea", page)).failed_action is None


@exhaustive
async def test_a_click_waits_for_a_toast_that_stays_while_the_pointer_is_on_it(play):
    page = """<button style="margin: 90px" onclick="t.hidden = false; this.append('!')">Go</button>
    <p id=t hidden role=status style="position: fixed; inset: 50px" onmouseleave="this.hidden = true">Done"""
    assert (await play("click Go ; click Go ; expect Go!!", page)).failed_action is None


@exhaustive
async def test_a_message_of_progress_may_be_expected_to_go(play):
    page = """<button onclick="t.append('Saving…'); setTimeout(() => t.replaceChildren(), 800)">Go</button>
    <p id=t role=status style="position: fixed">"""
    assert (await play("click Go ; expect_gone Saving…", page)).failed_action is None


@exhaustive
async def test_within_stays_in_a_card_that_has_a_wrapper(play):
    card = "<div class=card><div><div class=row><div><h3>{}</h3><p>Job</p></div><div class=end><button>{}</button>"
    page = "".join(card.format(*job) + "</div>" * 4 for job in (("Cook", 1), ("Baker", 0)))
    seen = await play("expect button '1' within 'Cook' ; expect button '0' within 'Cook'", page)
    assert seen.failed_action.index == 1


@exhaustive
async def test_controls_with_no_name_are_told_apart_by_their_place_or_text(play):
    page = """<button role=combobox onclick="o.hidden = false; f = this"><span>{}</span></button>"""
    page = "".join(map(page.format, ("Town", "Trade", "Hours")))
    page += """<p id=o role=option hidden onclick="f.append(' set'); this.hidden = true">Any</p>"""
    steps = "click combobox[2] ; click option 'Any' ; expect Trade set ; select Hours: Any ; expect Hours set ; "
    steps += "select combobox [1]: Any ; expect Town set ; click combobox 'Town' ; expect option"
    assert (await play(steps, page)).failed_action is None


@exhaustive
async def test_a_button_that_pretends_to_wait_is_waited_for(play):
    page = """<button onclick="this.disabled = true; setTimeout(() => this.replaceWith('Posted'), 2000)">Post"""
    assert "Posted" in (await play("click Post", page)).tree
    assert (await play("click Post ; expect_gone Posted", page)).failed_action.index == 1


@exhaustive
async def test_a_toast_from_before_a_reload_is_told_apart(play):
    seen = await play("click Save ; expect Saved ; reload ; expect Saved")
    assert seen.failed_action.index == 3
    assert "before the page was loaded again" in seen.tree


@exhaustive
async def test_a_time_of_day_may_be_shown_with_its_seconds(play):
    page = "<p>结束：2030-01-03 10:10:00<p>2030-01-04 00:30:12<p>Lap 00:00:05"
    steps = "expect 结束：2030-01-03 10:10 ; expect 10:10 ; expect 2030-01-04 00:30 ; expect_gone 00:00"
    assert (await play(steps, page)).failed_action is None


@exhaustive
async def test_a_pointer_drags_inside_a_frame(play):
    inner = "<b onpointerdown='g.onpointerup = () => g.append(` Scored`); return false'>Ball</b><p><b id=g>Goal</b>"
    page = f'<iframe style="margin: 200px" srcdoc="{inner}"></iframe>'
    assert (await play("drag Ball: Goal ; expect Scored", page)).failed_action is None


@exhaustive
async def test_a_failed_step_names_the_request_that_was_not_answered(play):
    seen = await play("click Save ; expect Saved", "<button onclick=\"fetch('/notes', { method: 'POST' })\">Save")
    assert "still waiting for POST /notes" in seen.failed_action.problem


LIBRARIES = {
    "react": "19",
    "react-dom": "19",
    "vue": "3",
    "esbuild": "0.28",
    "@emotion/react": "11",
    "@emotion/styled": "11",
    "antd": "6",
    "@mui/material": "9",
    "radix-ui": "1",
    "element-plus": "2",
}


@exhaustive
async def test_selects_and_sliders_work_in_the_real_libraries(shared_bench, play):
    await shared_bench.box.files.write("package.json", json.dumps({"dependencies": LIBRARIES}).encode())
    await shared_bench.box.files.write("form.jsx", (HERE / "libraries.jsx").read_bytes())
    page = b"<!doctype html><link rel=stylesheet href=form.css><div id=root></div><script src=form.js></script>"
    await shared_bench.box.files.write("built/index.html", page)
    await shared_bench.sh("npm install && npx esbuild form.jsx --bundle --minify --jsx=automatic --outdir=built")
    steps = (
        "select Fruit: Pear ; expect 'Fruit': Pear ; select combobox 'Fruit': Fruit 44 ; type Volume: 37 ; "
        "expect Got Fruit 44 at 37 ; expect_gone 'Fruit': Pear ; reload ; "
        "click combobox 'Fruit' ; click option 'Plum' ; expect combobox 'Fruit': Plum ; expect Got Plum"
    )
    names = ("ant", "mui", "radix", "element")
    assert {name: (await play(steps, path=f"/built/?{name}")).failed_action for name in names} == dict.fromkeys(names)
