"""An app in the page's frame, in real Chromium: ordinary features work, and hostile attempts fail."""

import asyncio
import json
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from aiohttp import web

from agent.service.server import serving
from agent.settings import Settings
from tests.agent.runtime.previewing import previewed
from tests.browser import visit

APP = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Shop</title>
<ul><li>Tea</li><li>茶 <button class="buy">Buy</button></li></ul>
<form method="post" action="/login"><button id="login" disabled>Log in</button></form>
<a href="/file" download>Save</a><input>"""
POLICY = "script-src 'nonce-app' 'strict-dynamic' 'unsafe-eval'; style-src 'none'; frame-ancestors 'none'"


async def app(request):
    if request.path == "/login":
        return web.Response(status=303, headers={"Location": "/", "Set-Cookie": "user=ann; SameSite=Strict; HttpOnly"})
    page = f"{APP}<p id=user>{request.cookies.get('user', '')}</p>"
    return web.Response(text=page, content_type="text/html", headers={"Content-Security-Policy": POLICY})


@pytest.fixture(scope="module")
async def seen(tmp_path_factory):
    """What happened at each step of hostile_frame.mjs."""
    steps = Path(__file__).with_name("hostile_frame.mjs").read_text(encoding="utf-8")
    runs = tmp_path_factory.mktemp("runs")
    async with serving(Settings(), runs, port=0) as url, previewed(app, page_port=urlsplit(url).port) as preview:
        given = f"const [address, preview] = {json.dumps([url, preview])}\n"
        return json.loads(await asyncio.to_thread(visit, "about:blank", given + steps))


def test_an_ordinary_app_works_in_the_frame(seen):
    assert seen["ordinary"] == {
        "stored": "kept",
        "confirmed": True,
        "user": "ann",
        "downloaded": True,
        "mode": "CSS1Compat",
        "scripts": 0,
    }


def test_a_click_picks_an_element_and_the_app_does_not_get_it(seen):
    assert seen["clicked"] == {
        "selector": "button.buy",
        "role": "button",
        "text": "Buy",
        "html": '<button class="buy">Buy</button>',
        "path": "/",
        "source": "src/Cart.vue",
    }
    assert seen["appClicks"] == [0, 1]


def test_a_disabled_control_can_be_picked(seen):
    assert seen["disabled"] == "#login"


def test_the_keyboard_picks_and_escape_cancels(seen):
    assert (seen["typed"], seen["escaped"]) == ("li:nth-child(1)", None)


def test_the_app_cannot_call_the_api_even_with_the_token(seen):
    assert seen["api"] == {"page": 200, "app": "TypeError", "form": 403}


def test_the_app_cannot_read_the_token(seen):
    assert seen["reads"] == {"storage": "SecurityError", "address": "SecurityError", "name": "SecurityError"}
    assert seen["leaks"] == []


def test_the_app_cannot_navigate_the_page(seen):
    assert seen["navigation"] == {"top": "SecurityError", "opener": None, "stayed": True}


def test_the_app_cannot_frame_the_page_or_pass_for_it(seen):
    assert seen["framed"] == [False, False]
    assert seen["addresses"] == [None, None, None]


def test_a_forged_pick_counts_only_from_the_frame_while_picking_and_is_cut_to_size(seen):
    forged = {"selector": "x" * 300, "role": "", "text": "a b", "html": "", "path": "", "source": ""}
    assert seen["forged"] == [forged]


def test_an_app_that_takes_the_keyboard_is_closed(seen):
    assert seen["focus"] == {"blocked": "focus", "frames": 0, "typingIn": "TEXTAREA"}


def test_reloading_the_tab_gets_the_user_out_of_an_apps_dialogs(seen):
    assert seen["dialogs"] == {"blocked": "dialogs", "confirmed": False}


def test_an_apps_cookies_cannot_lock_the_user_out(seen):
    assert seen["afterCookies"] == 200
