"""Uses the page in real Chromium, as a person would. Names are given in English, and looked up in the catalogue."""

import base64
import io
import json
import subprocess
from contextlib import contextmanager

from PIL import Image

from agent.core.language import translations
from tests.agent.driving import spawn
from tests.browser import visit
from tests.endpoint import Raw, ScriptedEndpoint

_START = """
const faults = []
page.on('pageerror', (error) => faults.push(error.message))
page.on('console', (line) => line.text().includes('Content Security Policy') && faults.push(line.text()))
page.setDefaultTimeout(60_000)
const soon = expect.configure({ timeout: 240_000 })
const t = (sentence) => sentences[sentence] ?? sentence
const box = page.locator('textarea')
const state = page.locator('.top [role=status]')
const log = page.locator('[role=log]')
const dialog = page.getByRole('dialog')
const rows = page.locator('.run-list li')
const app = page.frameLocator('iframe')
const press = (name, within = page) => within.getByRole('button', { name: t(name), exact: true }).click()
const field = (name) => page.getByLabel(t(name), { exact: true })
const openTab = (name) => page.getByRole('tab', { name: t(name) }).click()
const say = async (text) => {
  await box.fill(text)
  await box.press('Enter')
  await soon(box).toHaveValue('')
}
const attach = async (name) => {
  const file = { name, mimeType: 'image/png', buffer: Buffer.from(png, 'base64') }
  await page.locator('input[type=file]').setInputFiles(file)
  await soon(page.locator('.composer .chip').last()).toHaveText(name)
}
const fits = async () => expect(await page.evaluate(() => [document.documentElement, ...document.querySelectorAll(
  '.scroller, .sheet, .start, dialog')].every((it) => it.scrollWidth <= it.clientWidth))).toBe(true)
const onHost = async (name) => {
  const reply = await fetch(`${host}/chat/completions`, { method: 'POST', body: JSON.stringify({ name }) })
  return (await reply.json()).result
}
"""
_PHONE_IN_CHINESE = """
await page.getByRole('button', { name: '中文' }).click()
await page.getByRole('button', { name: 'English' }).waitFor()
await page.setViewportSize({ width: 390, height: 844 })
"""


@contextmanager
def service(env=None, *arguments):
    with spawn("ui", "--no-open", "--port", "0", *arguments, env=env, stdout=subprocess.PIPE) as process:
        try:
            yield process.stdout.readline().decode().strip()
        finally:
            process.terminate()


def use(url, steps, language="en", on_host=(), **values):
    """`values` are constants of the steps, which can call the functions `on_host` by name. Chinese is on a phone."""
    functions = {function.__name__: function for function in on_host}
    with ScriptedEndpoint(lambda body: Raw(body={"result": functions[body["name"]]()})) as host:
        values |= {"host": host.url, "png": magenta_picture(), "sentences": _sentences(language, steps)}
        constants = "".join(f"const {name} = {json.dumps(value)}\n" for name, value in values.items())
        screen = _PHONE_IN_CHINESE if language == "zh" else "await page.setViewportSize({ width: 1440, height: 900 })\n"
        return visit(url, f"{constants}{_START}{screen}{steps}\nexpect(faults).toEqual([])")


def _sentences(language, steps):
    return {english: it for english, it in translations(language).sentences.items() if english in steps}


def magenta_picture():
    Image.new("RGB", (64, 48), "magenta").save(data := io.BytesIO(), "PNG")
    return base64.b64encode(data.getvalue()).decode()
