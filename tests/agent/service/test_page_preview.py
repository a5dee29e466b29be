"""A preview on the page and in a tab, through a crash and a restart of Hutch. The replies are scripted."""

import signal
import subprocess
from pathlib import Path

import pytest

from tests.agent.driving import spawn, write
from tests.agent.service.paging import service, use
from tests.browser import visit
from tests.endpoint import ScriptedEndpoint

APP = """require('http').createServer((request, response) => {
  if (request.url === '/crash') throw new Error('Out of <b>tea</b>')
  response.setHeader('content-type', 'text/html')
  response.end('<!doctype html><html lang=en><title>Tea</title><h1>Teas</h1>')
}).listen(14690)"""


@pytest.mark.exhaustive
def test_a_crash_is_shown_and_the_app_comes_back_at_its_address_with_its_storage():
    steps = """
    await say('Show a heading')
    await soon(app.getByRole('heading')).toHaveText('Teas')
    await soon(page.locator('.address').first()).toContainText('localhost')
    await soon(page.getByRole('button', { name: /^Shut the app down/ })).toBeEnabled()
    const address = await page.locator('iframe').getAttribute('src')
    await app.locator('h1').evaluate(() => localStorage.setItem('tea', 'green'))

    await press('Point at an element')
    await app.locator('hutch-outline').waitFor({ state: 'attached' })
    await app.locator('h1').click()
    await page.locator('.picked summary', { hasText: 'heading · Teas' }).click()
    await expect(page.locator('.picked dd')).toHaveText(['heading', 'Teas', '/', 'h1', '<h1>Teas</h1>'])

    await fetch(`${address}crash`).catch(() => {})
    await soon(page.locator('.crash')).toContainText('The server ended with exit code 1')
    await expect(page.locator('.crash pre')).toContainText('Error: Out of <b>tea</b>')
    await fits()
    await press('Start it again')
    await soon(app.getByRole('heading')).toHaveText('Teas')
    await expect(page.locator('.crash')).toBeHidden()
    await page.goto(address)
    expect(await page.evaluate(() => localStorage.getItem('tea'))).toBe('green')
    console.log(address)
    """
    replies = [[write("server.js", APP), ("start_server", {"command": "node server.js"})], "Done.", "Done."]
    with ScriptedEndpoint(replies) as endpoint, service(endpoint.env) as url:
        address = use(url, steps).strip()

    [run] = Path("runs").glob("2*")
    with spawn("serve", run, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as serving:
        try:
            assert next(line for line in serving.stdout if "preview:" in line).split()[1] + "/" == address
            visit(address, "await page.evaluate(() => fetch('/crash').catch(() => {}))")
            assert "Error: Out of <b>tea</b>" in serving.stdout.read()
        finally:
            serving.send_signal(signal.SIGINT)
