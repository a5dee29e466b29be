"""The product as its README describes it. The model's replies are scripted; everything else is real."""

import json
import os
import re
import signal
import subprocess
from contextlib import contextmanager

import pytest

from agent.cli.runs import DEMO
from agent.models.replay import load_script
from tests.agent.driving import ROOT, container_exists, journal, sh, spawn, write
from tests.browser import visit
from tests.endpoint import ScriptedEndpoint

USE_THE_TODO_LIST = """
const items = page.getByRole('listitem')
for (const text of ['Buy milk', '遛狗', 'Write tests']) {
  await page.getByLabel('New item').fill(text)
  await page.getByRole('button', { name: 'Add' }).click()
}
await page.getByRole('checkbox', { name: '遛狗' }).check()
await page.getByRole('button', { name: 'Active' }).click()
await expect(items).toHaveText([/Buy milk/, /Write tests/])
await page.getByRole('button', { name: 'Done' }).click()
await expect(items).toHaveText([/遛狗/])
await page.reload()
await expect(items).toHaveCount(3)
console.log(await page.getByRole('status').innerText())
"""


@contextmanager
def served(process):
    """The preview URL that a run prints. Ctrl-C follows the block."""
    with process:
        try:
            seen = ""
            for line in process.stdout:
                seen += line
                if found := re.match(r"preview: (\S+)", line):
                    break
            assert found, seen
            yield found[1], seen
        finally:
            os.killpg(process.pid, signal.SIGINT)
            process.stdout.read()


def make(*arguments, env=None):
    command = ["make", "-s", "-C", ROOT, *arguments]
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    return subprocess.Popen(command, env=os.environ | (env or {}), **options)


def test_make_demo_serves_a_todo_list_that_works(tmp_path):
    with served(make("demo", f"ARGS=--serve --out {tmp_path}/run")) as (url, seen):
        assert "a scripted run" in seen
        assert "3 in all · 2 left · 1 done" in visit(url, USE_THE_TODO_LIST)
    assert not container_exists(journal(tmp_path / "run", "sandbox_started")[0].container)
    assert json.loads((tmp_path / "run/result.json").read_text())["status"] == "passed"


def test_make_task_does_the_same_with_a_model_over_http(tmp_path):
    replies = [[(c.name, c.arguments) for c in line.calls] or line.text for line in load_script(DEMO).replies]
    with ScriptedEndpoint(replies) as model:
        process = make("task", "TASK=todo.txt", f"ARGS=--serve --out {tmp_path}/run", env=model.env)
        with served(process) as (url, _):
            assert "3 in all · 2 left · 1 done" in visit(url, USE_THE_TODO_LIST)
    assert model.requests[0]["messages"][1]["content"] == DEMO.with_name("task.txt").read_text().strip()
    assert model.requests[0]["temperature"] == 0
    assert json.loads((tmp_path / "run/result.json").read_text())["status"] == "passed"


COUNTER = """'use client'
import { useState } from 'react'
export default function Page() {
  const [clicks, setClicks] = useState(0)
  return <button onClick={() => setClicks(clicks + 1)}>Clicked {clicks}</button>
}
"""


@pytest.mark.timeout(600)
@pytest.mark.exhaustive
def test_the_preview_of_a_default_next_app_responds_to_clicks(tmp_path):
    replies = [
        [sh("pnpm create next-app app --yes --use-pnpm"), write("app/app/counter/page.tsx", COUNTER)],
        [("start_server", {"command": "pnpm dev", "working_directory": "app"})],
    ]
    with ScriptedEndpoint(replies) as model:
        options = {"stdout": subprocess.PIPE, "text": True, "start_new_session": True}
        process = spawn("run", "-p", "A Next app", "--serve", "--max-steps", 2, env=model.env, **options)
        with served(process) as (url, _):
            steps = """
            const button = page.getByRole('button', { name: /Clicked/ })
            await expect(async () => {
              await button.click()
              await expect(button).not.toHaveText('Clicked 0', { timeout: 500 })
            }).toPass({ timeout: 60000 })
            console.log(await button.innerText())
            """
            assert re.search(r"Clicked [1-9]", visit(f"{url}/counter", steps))
