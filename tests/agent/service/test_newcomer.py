"""Someone who never opens a terminal, in real Chromium. The model's replies are model-written and scripted."""

import json
import os
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from agent.core.events import Finished, Noticed, Opened, Prompted
from tests.agent.driving import journal, plan, prove, sh, write
from tests.agent.service.calling import begun, stored
from tests.agent.service.paging import service, use
from tests.endpoint import KEY, Raw, ScriptedEndpoint

BAD_KEY = Raw(401, body={"error": {"message": "Incorrect API key provided"}})
PING = [("ping", {"word": "hello"})]


def backdate(folder, days):
    then = time.time() - days * 86_400
    events = [json.loads(line) | {"time": then} for line in folder.journal.read_text().splitlines()]
    folder.journal.write_text("".join(json.dumps(event) + "\n" for event in events))
    os.utime(folder.journal, (then, then))


def test_runs_are_found_renamed_and_deleted_and_no_tab_or_restart_loses_a_draft():
    for days, thing in ((0, "tracks my plants"), (1, "lists my recipes"), (40, "times my runs")):
        backdate(stored(f"app{days}", f"Build a small web app for me that {thing}"), days)
    with begun("killed", "A run that was killed") as store:
        store.emit(Opened(conversation="main", system=""))
        store.emit(Prompted(conversation="main", text="A run that was killed", by="user"))
        store.emit(Prompted(conversation="main", text="[Hutch: a note]", by="hutch"))
        for attempt in range(11):
            store.emit(Noticed(text=f"Attempt {attempt} failed.", kind="retry"))
    with begun("limited", "A run at its limit") as store:
        store.emit(Finished(status="limit", reason="The limit was reached.", limit="steps"))
    steps = """
    await soon(rows).toHaveCount(5)
    await soon(page.locator('.run-list h2')).toHaveText(['Today', 'Yesterday', /[0-9]/])
    await soon(rows.locator('.title').filter({ hasText: '…' })).toHaveText(
      ['…tracks my plants', '…lists my recipes', '…times my runs'])
    await field('Search the runs').fill('RECIPES web')
    await soon(rows).toHaveCount(1)
    await press('Rename', rows)
    await field('Title').fill('x'.repeat(101))
    await press('Rename', dialog)
    await soon(dialog.getByRole('alert')).toContainText('at most 100 characters')
    await field('Title').fill('菜谱 <b>')
    await press('Rename', dialog)
    await soon(rows.locator('.title')).toHaveText('菜谱 <b>')
    await field('Search the runs').fill('plants')
    await rows.filter({ hasText: 'plants' }).getByRole('link').click()
    await press('Delete', rows.filter({ hasText: 'plants' }))
    await press('Delete', dialog)
    await soon(page.getByText('What shall we build?')).toBeVisible()
    await field('Search the runs').fill('')

    await rows.filter({ hasText: 'at its limit' }).getByRole('link').click()
    await soon(field('New limit in steps')).toHaveValue('30')
    await rows.filter({ hasText: 'killed' }).getByRole('link').click()
    await soon(page.locator('.ending-card')).toContainText('Its process was killed')
    await soon(page.locator('.next button')).toHaveText('Resume')
    await soon(log.locator('.aside')).toHaveText(/11 times/)
    await soon(log).not.toContainText('a note')

    // Windows that a page opens share its connections, as tabs do.
    const address = page.url()
    for (let count = 0; count < 7; count++) {
      const [tab] = await Promise.all([page.waitForEvent('popup'), page.evaluate((it) => void open(it), address)])
      await soon(tab.locator('.top [role=status]')).toHaveText('Stopped')
    }
    await box.fill('Half a thought')
    await attach('sketch.png')
    const ten = Array.from({ length: 10 }, (_, at) => ({ name: `${at}.txt`, mimeType: '', buffer: Buffer.from('x') }))
    await page.locator('input[type=file]').setInputFiles(ten)
    await soon(page.locator('.toast')).toHaveText('A message can have at most 10 files. These were not added.')

    await page.goto(`${await onHost('restart')}&run=killed`)
    await soon(box).toHaveValue('Half a thought')
    await soon(page.locator('.composer .chip img')).toHaveJSProperty('naturalWidth', 64)
    """
    with ExitStack() as running:

        def restart():
            running.close()
            return running.enter_context(service())

        use(running.enter_context(service()), steps, on_host=[restart])
    assert sorted(path.name for path in Path("runs").glob("[a-z]*")) == ["app1", "app40", "killed", "limited"]


def test_on_a_phone_a_run_that_needs_the_user_holds_no_slot_and_nothing_is_lost_or_doubled():
    command = "git push --force\n" + "\n".join(f"echo {'a long line ' * 6}{number}" for number in range(14))

    def model(body):
        step = sum(message["role"] == "assistant" for message in body["messages"])
        if "Ask me" not in json.dumps(body["messages"][1]):
            over.wait()
        return [[sh(command)], [("ask_user", {"question": "Which colour?"})], [sh("echo more")]][min(step, 2)]

    steps = """
    const home = async () => {
      await page.evaluate(() => (location.hash = ''))
      await page.getByText(t('What shall we build?')).waitFor()
    }
    let lost = 0
    await page.route('**/api/runs', async (route) => {
      const response = await route.fetch()
      await (lost++ ? route.fulfill({ response }) : route.abort())
    })
    await say('Ask me')
    await soon(state).toHaveText(t('Needs you'))
    const asking = page.url()
    await soon(page.getByRole('button', { name: t('Refuse'), exact: true })).toBeInViewport({ ratio: 1 })
    await soon(page.locator('.asking .more')).toBeVisible()
    await fits()

    await home()
    await say('Hold the slot')
    await soon(state).toHaveText(t('Working'))
    await home()
    await attach('mock-up.png')
    await press('Send')
    await soon(state).toHaveText(t('Queued'))
    await press('Take out of the queue')
    await soon(page.locator('.start .chip')).toHaveText('mock-up.png')
    await press('Show the runs')
    await soon(rows.locator('.state')).toHaveText([t('Needs you'), t('Working')])

    await page.goto(asking)
    await page.locator('.asking').waitFor()
    await box.fill('Half a')
    await press('Refuse')
    await soon(page.locator('.asking')).toContainText('Which colour?')
    await box.pressSequentially(' thought')
    await press('Send')
    await soon(log.locator('.bubble')).toHaveText(['Ask me', 'Half a thought'])
    """
    over = threading.Event()
    with ScriptedEndpoint(model) as endpoint, service(endpoint.env, "--jobs", 1) as url:
        try:
            use(url, steps, "zh")
        finally:
            over.set()
    asked, held = sorted(Path("runs").glob("2*"), key=lambda run: journal(run, "started")[0].time)
    assert [(it.choice, it.text) for it in journal(asked, "answered")] == [("no", ""), (None, "")]
    assert [it.text for it in journal(asked, "sent")] == ["Half a thought"]
    assert journal(held, "started")[0].spec.language == "zh"
    assert journal(held, "finished")[-1].status == "interrupted" and "hutch ui" in journal(held, "finished")[-1].reason


_PAGE = """<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>Tea</title>
<h1>Tea</h1><button onclick="cups.textContent = '1 cup'">Add</button><p id="cups">None yet</p>"""
_ADDS = prove("1", ("click", "Add"), {"action": "expect", "text": "1 cup"})
_JOURNEY = """
const phone = page.viewportSize().width < 800
const side = (name) => phone && press(name)
const ends = (status) => soon(state).toHaveText(t(status))
await box.fill(words.first)
await field('Show me the plan first').check()
await press('Send')
await soon(dialog.getByRole('combobox').locator('option')).toContainText([/Qwen|千问/, 'DeepSeek'])
await dialog.getByRole('combobox').selectOption('')
await field('Address').fill(address)
await field('Model').fill('scripted-model')
await field('API key').fill('sk-wrong')
await press('Test and save')
await soon(dialog.getByRole('alert')).toContainText('Incorrect API key')
await fits()
await field('API key').fill(key)
await press('Test and save')

await soon(page.locator('.asking')).toContainText(words.draft)
await field('What should be different?').fill(words.change)
await soon(page.getByRole('button', { name: t('Go ahead') })).toBeDisabled()
await press('Change the plan')
await soon(page.locator('.asking')).toContainText(words.adds)
await press('Go ahead')
await ends('Unchecked')
await soon(page.locator('h1')).toHaveText(words.title)
await press('Prove the rest')
await ends('Passed')
await say(words.second)
await press('Go ahead')
await soon(page.locator('.ending-card[data-tone=passed]')).toHaveCount(2)
if (phone) await press('Try the app')
await soon(app.getByRole('link')).toHaveText('About')

await press('Undo')
await soon(dialog.locator('blockquote')).toHaveText(words.second)
await soon(dialog.getByRole('listitem')).toContainText(['index.html', 'about.html'])
await press('Undo', dialog)
await soon(app.getByRole('link')).toHaveCount(0)
await ends('Passed')
await openTab('Versions')
const second = page.locator('.version', { hasText: words.second }).last()
await soon(second.locator('.pill')).toHaveText([t('Passed'), t('undone')])
await fits()
await second.getByRole('button').click()
await press('Go back', dialog)
await soon(second.locator('.pill')).toHaveText([t('Passed')])
await side('Conversation')

await onHost('break_by_hand')
await page.reload()
await ends('Changed since the check')
await soon(page.locator('.run-list .state')).toHaveText(t('Changed since the check'))
await press('Check again')
await ends('Failed')
await soon(page.locator('.next button')).toHaveText([t('Try to fix it'), t('Check again')])

const names = async () => {
  const [zip] = await Promise.all([page.waitForEvent('download'), press('Download', dialog)])
  return (await import('node:fs')).readFileSync(await zip.path(), 'latin1').match(/(?<=[/])(HOW-TO-RUN|[.]env(?![.]))/g)
}
await press('Download')
await soon(dialog.getByRole('list', { name: t('Files with keys or passwords') })).toHaveText('.env')
await fits()
expect(new Set(await names())).toEqual(new Set(['HOW-TO-RUN']))
await press('Download')
await field('Include the secrets. Anyone who gets the file can use them.').check()
expect(new Set(await names())).toEqual(new Set(['HOW-TO-RUN', '.env']))
"""
_WORDS = {
    "en": ("Build a page that counts my cups of tea.", "It shows a list", "I want a button", "Add counts a cup"),
    "zh": ("做一个记录喝茶杯数的页面。", "页面显示一个列表", "我想要一个按钮", "点击 Add 记一杯"),
}
_MORE_WORDS = {"en": ("Tea counter", "Add an About page."), "zh": ("喝茶计数器", "再加一个关于页面。")}


@pytest.mark.exhaustive
@pytest.mark.timeout(600)
@pytest.mark.parametrize("language", ["en", "zh"])
def test_a_newcomer_goes_from_no_key_to_a_second_version(language):
    names = ("first", "draft", "change", "adds", "title", "second")
    words = dict(zip(names, (*_WORDS[language], *_MORE_WORDS[language]), strict=True))
    linked = [write("index.html", f'{_PAGE}<a href="about.html">About</a>'), write("about.html", "<h1>About</h1>")]
    replies = [
        *(BAD_KEY, PING, [plan((1, "appearance", words["draft"]))]),
        [plan((1, "interaction", words["adds"]), title=words["title"])],
        *([write("index.html", _PAGE), write(".env", "TEA_API_KEY=3f9a1c7e5b2d4086\n")], "OK", "OK", [_ADDS], "OK"),
        *([plan((2, "appearance", words["second"]))], linked),
        *([prove("2", {"action": "expect", "text": "About"})], "OK"),
    ]

    def break_by_hand():
        [page] = Path("runs").glob("*/workspace/index.html")
        page.write_text(page.read_text().replace("1 cup", "2 cups"))

    with ScriptedEndpoint(replies, proves=True) as endpoint, service() as url:
        use(url, _JOURNEY, language, [break_by_hand], words=words, address=endpoint.url, key=KEY)
    assert words["change"] in json.dumps(endpoint.requests[3], ensure_ascii=False)


@pytest.mark.exhaustive
def test_a_key_is_corrected_and_a_limit_is_raised_and_going_back_keeps_the_data():
    def model(body):
        if endpoint.headers[-1]["authorization"] != f"Bearer {KEY}":
            return BAD_KEY
        step = len(body["messages"])
        database = f"python3 -c \"import sqlite3; sqlite3.connect('app.db').execute('create table t{step} (a)')\""
        return PING if step == 2 and "ping" in str(body) else [write(f"{step}.txt", "text"), sh(database)]

    steps = """
    const token = await page.evaluate(() => sessionStorage.getItem('token'))
    const headers = { Authorization: `Bearer ${token}` }
    await page.request.post(new URL('/api/runs', page.url()).href, { headers, data: { prompt: 'Go', max_steps: 1 } })
    await rows.getByRole('link').click()
    await soon(page.locator('.ending-card')).toContainText('Incorrect API key')
    await press('Change the model or key')
    await field('API key').fill(key)
    await press('Test and save')
    await soon(dialog).toContainText('the environment')
    await press('Close', dialog)
    await field('New limit in steps').fill('2')
    await press('Go on')
    await soon(page.locator('.ending-card[data-tone=limit]')).toHaveCount(2)
    await soon(page.locator('.tool-step')).toHaveCount(6)

    await openTab('Versions')
    for (const withData of [false, true]) {
      await press('Go back to step 0')
      await soon(dialog.getByRole('list', { name: "The app's data stays as it is now" })).toHaveText('app.db')
      await dialog.getByRole('checkbox').setChecked(withData)
      await press('Go back', dialog)
      await soon(dialog).toBeHidden()
      expect(await onHost('files')).toEqual(withData ? [] : ['app.db'])
    }
    """

    def files():
        return [path.name for path in Path("runs").glob("*/workspace/*")]

    with ScriptedEndpoint(model) as endpoint, service(endpoint.env | {"OPENAI_API_KEY": "sk-wrong"}) as url:
        use(url, steps, on_host=[files], key=KEY)
