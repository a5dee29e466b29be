"""A whole run of a scripted, hostile model, watched on the page in real Chromium."""

import asyncio
import json

import pytest

from tests.agent.driving import settings_for, sh, write
from tests.agent.service.calling import service
from tests.browser import visit
from tests.endpoint import ScriptedEndpoint

HTML = '<img class="planted" src=x onerror="window.ran=1"><a class="planted" href="javascript:ran=1">x</a>'
FILE = '<img class="planted" src=x>.txt'
SERVER = "require('http').createServer((_, r) => r.setHeader('content-type', 'text/html').end('<h1>App')).listen(24791)"
STEPS = """
page.setDefaultTimeout(60000)
const posts = []
const isOwnLook = (request) => request.url().endsWith('/api/refresh')
page.on('request', (request) => request.method() === 'POST' && !isOwnLook(request) && posts.push(request.url()))
// The page's policy would stop a script, so look for the markup itself.
const planted = async () => page.locator('.planted, a[href^="javascript"], img[src="x"]').count()
await page.getByText('The answer').first().waitFor()
const seen = { conversation: await planted() }

await page.getByRole('button', { name: 'Point at an element' }).click()
const app = await (await page.waitForSelector('iframe')).contentFrame()
await app.evaluate((html) => top.postMessage({ hutch: 'picked', element: { selector: html, text: html } }, '*'), html)
seen.chip = [await page.locator('.chip.picked summary').textContent(), await planted()]

await page.click('#tab-files')
await page.locator('.file-tree button', { hasText: '.txt' }).click()
await page.locator('#panel-files').getByText('onerror').waitFor()
seen.file = await planted()
await page.click('#tab-changes')
await page.locator('#panel-changes').getByText('onerror').first().waitFor({ state: 'attached' })
seen.changes = await planted()
console.log(JSON.stringify({ ...seen, posts }))
"""


@pytest.mark.exhaustive
async def test_a_models_html_stays_text_and_a_forged_pick_only_fills_a_chip():
    calls = [write(FILE, HTML), sh(f"echo '{HTML}'"), write("server.js", SERVER)]
    answer = f"The answer {HTML}\n\n[link](javascript:ran=1) ![picture](x)"
    with ScriptedEndpoint([[*calls, ("start_server", {"command": "node server.js"})], answer]) as model:
        async with service(settings_for(model)) as client:
            id = (await client.start(HTML))["id"]
            assert (await client.idle(id))["previews"]
            shown = await asyncio.to_thread(visit, f"{client.url}&run={id}", f"const html = {json.dumps(HTML)}{STEPS}")
    assert json.loads(shown) == {"conversation": 0, "chip": [HTML, 0], "file": 0, "changes": 0, "posts": []}
