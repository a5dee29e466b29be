"""The `browse` tool against plain Playwright with a warm browser and page, in the same sandbox.

Each loads the page, clicks a button, reads the accessibility tree and takes a screenshot. They take turns, and two
rounds warm up. Only Hutch waits until the page is at rest, collects its errors, and saves its cookies and storage.
"""

import asyncio
import shlex
import time
from contextlib import aclosing
from pathlib import Path

from agent.core.messages import Call
from agent.core.state import State
from agent.runtime.supervisor import SandboxSupervisor
from agent.runtime.tool_context import ToolContext
from agent.tools.builtin import TOOLS
from agent.tools.toolbox import Toolbox
from benchmarks.speed.table import row
from sandbox import Options

ROUNDS = 21
URL = "http://localhost:5173/"
PLAIN = "<!doctype html><h1>Counter</h1><button onclick=\"textContent = 'Count is 1'\">Count is 0</button>"
# The commands that make each page, and that serve it.
PAGES = {
    "a plain page": (f"echo {shlex.quote(PLAIN)} > index.html", "python3 -m http.server 5173"),
    "Vite's React starter": (
        "pnpm create vite@9.4.1 . --template react-ts --no-interactive --overwrite && pnpm install",
        "pnpm dev",
    ),
}
# For each line of its input: load, click, tree and screenshot. It prints the seconds that they took.
PEER = f"""
import {{ createInterface }} from 'node:readline'
import {{ chromium }} from '/opt/hutch/node_modules/playwright-core/index.mjs'
const browser = await chromium.launch({{ executablePath: '/usr/bin/chromium-headless-shell' }})
const page = await browser.newPage({{ viewport: {{ width: 1280, height: 800 }} }})
for await (const _ of createInterface({{ input: process.stdin }})) {{
  const began = performance.now()
  await page.goto('{URL}')
  await page.getByRole('button', {{ name: 'Count is 0' }}).click()
  await page.locator(':root').ariaSnapshot()
  await page.screenshot()
  process.stdout.write(String((performance.now() - began) / 1000))
}}
"""


async def measure(scratch: Path, setup: str, serve: str) -> tuple[list[float], list[float]]:
    sandbox = SandboxSupervisor(scratch / "workspace", Options(), State(), lambda _: None, previews=False)
    tools = Toolbox(TOOLS, ToolContext(sandbox, command_timeout=300))

    async def call(name: str, **arguments: object) -> str:
        result = await tools.run(Call(id="call", name=name, arguments=arguments))
        assert result.ok, result.text
        return result.text

    async with aclosing(sandbox):
        await sandbox.start()
        await call("execute_command", command=setup)
        await call("start_server", command=serve)
        printed: asyncio.Queue[str] = asyncio.Queue()
        command = f"node --input-type=module -e {shlex.quote(PEER)}"
        peer = await sandbox.box.start(command, on_output=lambda _, text: printed.put_nowait(text))
        ours, theirs = [], []
        for _ in range(ROUNDS + 2):
            began = time.perf_counter()
            tree = await call("browse", url=URL, actions=[{"action": "click", "role": "button", "name": "Count is 0"}])
            ours.append(time.perf_counter() - began)
            assert "Count is 1" in tree, tree
            await peer.write(b"\n")
            theirs.append(float(await asyncio.wait_for(printed.get(), 120)))
    return ours[2:], theirs[2:]


async def rows(scratch: Path) -> None:
    for at, (page, commands) in enumerate(PAGES.items()):
        browsing, playwright = await measure(scratch / str(at), *commands)
        row(f"`browse` of {page}: load, click, tree, screenshot", browsing, {"a warm Playwright": playwright}, 1.3)
