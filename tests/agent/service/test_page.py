"""The page, used in real Chromium against the real service. The model's replies are scripted."""

import base64
import io
import json
import re
import threading
from pathlib import Path

import pytest
from PIL import Image

from agent.service.server import PAGE
from tests.agent.driving import journal, sh, write
from tests.agent.service.paging import service, use
from tests.endpoint import ScriptedEndpoint


@pytest.mark.timeout(600)
def test_the_demo_is_watched_steered_reloaded_changed_and_undone():
    over = threading.Event()

    def model(body):
        messages = json.dumps(body["messages"])
        if "Match this colour" not in messages:
            return "The filters are kept."  # Only if the script ended before the steering came.
        if "rgb(255, 0, 255)" not in messages:
            return [sh("echo 'h1 { color: rgb(255, 0, 255) !important }' >> react-todo-app/src/index.css")]
        over.wait()  # The user stops the run here, which spares the test a second round of checks.
        return "Done."

    steps = """
    await press('Run the scripted demo')
    await soon(page.locator('.top')).toContainText('Scripted')
    await soon(page.locator('iframe')).toBeVisible()
    await say('Keep the filters.')
    await box.fill('Match this colour')
    await attach('mock-up.png')

    const stepsSoFar = await log.locator('.tool-step code').allTextContents()
    await page.reload()
    await soon(state).not.toBeEmpty()
    expect(await state.textContent()).toBe('Working')
    expect((await log.locator('.tool-step code').allTextContents()).slice(0, stepsSoFar.length)).toEqual(stepsSoFar)
    await soon(page.locator('.bubble')).toHaveText([/^Build a todo list/, 'Keep the filters.'])
    await soon(box).toHaveValue('Match this colour')
    await soon(page.locator('.composer .chip')).toHaveText('mock-up.png')
    expect(page.url()).not.toContain('token')
    expect(await page.context().cookies()).toEqual([])

    await soon(state).not.toHaveText('Working')
    await openTab('Requirements')
    await soon(page.locator('.requirement[data-state=proven]')).toHaveCount(8)
    await soon(page.locator('.requirement').last()).toContainText('Keep the filters.')
    await openTab('Preview')

    const heading = app.getByRole('heading', { level: 1 })
    await soon(heading).toBeVisible()
    await press('Point at an element')
    await heading.click()
    await soon(page.locator('.chip.picked')).toBeVisible()
    await expect(page.locator('.bubble')).toHaveCount(2)
    await press('Send')
    await soon(log.getByRole('img', { name: 'mock-up.png' })).toHaveJSProperty('naturalWidth', 64)
    await soon(heading).toHaveCSS('color', 'rgb(255, 0, 255)')
    await expect(log.locator('.chip.picked')).toBeVisible()
    await expect(page.getByRole('tab', { name: 'Requirements' })).toContainText('/10') // The element adds none.
    await press('Stop')

    await press('Undo')
    await press('Undo', page.getByRole('dialog'))
    await soon(log).toContainText('Request 3 was undone.')
    await soon(heading).not.toHaveCSS('color', 'rgb(255, 0, 255)')
    await soon(heading).toBeVisible()
    """
    with ScriptedEndpoint(model) as endpoint, service(endpoint.env) as url:
        try:
            use(url, steps)
        finally:
            over.set()

    told = [message["content"] for message in endpoint.requests[-1]["messages"] if message["role"] == "user"]
    assert any("Keep the filters." in str(content) for content in told)
    [follow_up] = [content for content in told if isinstance(content, list)]
    words = "".join(part.get("text", "") for part in follow_up)
    assert "Match this colour" in words and '"role":"heading"' in words
    [address] = [part["image_url"]["url"] for part in follow_up if part["type"] == "image_url"]
    picture = Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2])))
    assert picture.convert("RGB").getpixel((9, 9)) == pytest.approx((255, 0, 255), abs=8)
    [style] = Path("runs").glob("*/workspace/react-todo-app/src/index.css")
    assert "255, 0, 255" not in style.read_text()


@pytest.mark.exhaustive
def test_a_run_is_answered_and_read_on_a_phone_in_chinese_across_a_lost_connection():
    markup = "<img src=x id=injected>"
    replies = [
        [("ask_user", {"question": f"Which title? {markup}", "choices": ["Tea", "Coffee"]})],
        [write("index.html", f"<!doctype html><title>Tea</title><h1>Tea</h1><!-- {'x' * 300} -->")],
        [sh("git push --force # \u202e\x1b[2K")],
        f"It is **ready**. {markup}",
    ]
    steps = """
    await box.fill('做一个')
    await box.dispatchEvent('keydown', { key: 'Enter', isComposing: true })
    await expect(page.getByRole('button', { name: t('Send') })).toBeEnabled()
    await fits()
    await say('做一个茶馆页面')
    await soon(page.locator('.asking')).toContainText('Which title? <img')
    await press('Tea')
    await soon(page.locator('.asking pre')).toHaveText('git push --force # U+202EU+001B[2K')
    await fits()

    const lost = t('The connection to Hutch is lost. Trying again… Your draft is kept.')
    await page.route('**/api/**', (route) => route.abort())
    await page.reload()
    await soon(page.getByText(lost)).toBeVisible()
    await page.unroute('**/api/**')
    await field('If you refuse, say why (optional)').fill('先不要推送')
    await expect(page.getByText(lost)).toBeHidden()
    await press('Refuse')
    await soon(log.locator('.from-model strong').first()).toHaveText('ready')
    await soon(page.locator('.ending-card')).toBeVisible()
    await expect(page.locator('#injected')).toHaveCount(0)

    await press('Project')
    await openTab('Checks')
    await page.keyboard.press('ArrowRight')
    await press('index.html')
    await soon(page.locator('.source')).toContainText('<h1>Tea</h1>')
    await fits()
    await openTab('Changes')
    await page.getByRole('combobox').selectOption('1')
    await soon(page.getByRole('tabpanel')).toContainText('<h1>Tea</h1>')
    await fits()
    await openTab('Versions')
    await page.locator('.version button').last().click()
    await press('Go back', dialog)
    await soon(log).toContainText(t('The files are back at step {step}.').replace('{step}', 0))
    """
    with ScriptedEndpoint(replies) as endpoint, service(endpoint.env) as url:
        use(url, steps, "zh")
    [run] = Path("runs").glob("2*")
    assert [(it.choice, it.text) for it in journal(run, "answered")] == [(None, "Tea"), ("no", "先不要推送")]
    assert not (run / "workspace/index.html").exists()


@pytest.mark.exhaustive
def test_with_no_key_the_page_offers_the_demo_and_keeps_a_refused_prompt_with_its_files():
    steps = """
    await soon(page.getByRole('button', { name: 'Run the scripted demo' })).toBeVisible()
    await press('Focus timer')
    await box.evaluate((box) => {
      const holding = (name, size) => {
        const data = new DataTransfer()
        data.items.add(new File([new Uint8Array(size)], name))
        return data
      }
      box.dispatchEvent(new ClipboardEvent('paste', { clipboardData: holding('pasted.csv', 9) }))
      dispatchEvent(new DragEvent('drop', { dataTransfer: holding('dropped.csv', 9) }))
      dispatchEvent(new DragEvent('drop', { dataTransfer: holding('large.zip', 30 << 20) }))
    })
    await soon(page.locator('.toast')).toContainText('at most 23 MB')
    await soon(page.locator('.chip')).toHaveCount(2)
    await press('Remove dropped.csv')
    await press('Send')
    await press('Cancel', dialog)
    await soon(page.locator('.toast')).toContainText('Connect a model first')
    await expect(box).toHaveValue(/^Build a focus timer/)
    await expect(page.locator('.chip')).toHaveText('pasted.csv')
    """
    with service() as url:
        use(url, steps)


def test_only_the_shared_parts_are_inserted_as_html():
    inserts = re.compile(r"innerHTML|outerHTML|insertAdjacentHTML|setHTML|document\.write|srcdoc")
    assert [path.name for path in PAGE.glob("*.js") if inserts.search(path.read_text())] == ["parts.js"]
