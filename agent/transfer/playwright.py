"""The Playwright project that a run's proofs are exported as."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import count
from pathlib import Path

from pydantic.alias_generators import to_camel

from agent.core.actions import Action, Flow
from agent.runtime.browser.connection import modules

_PLAYWRIGHT = "^1.66.1"
_ON_THE_PAGE = ("goto", "reload", "viewport")
_CONFIG = """\
import {{ defineConfig }} from '@playwright/test'

// APP_URL tests an app that is running already. CHROMIUM_PATH names a Chromium to use in place of Playwright's.
const {{ APP_URL, CHROMIUM_PATH }} = process.env
// Dev servers on HTTPS sign their own certificates.
const launchOptions = {{ executablePath: CHROMIUM_PATH, args: ['--allow-insecure-localhost'] }}
const servers = [
{servers}
]

export default defineConfig({{
  // The project's own test runner would pick up a name that ends in .spec or .test.
  testMatch: '*.proof.mjs',
  // Some of these functions are sent to the page as text, so they must not be compiled.
  build: {{ external: ['**/support/*.mjs'] }},
  // The tests share the app's servers and their data.
  workers: 1,
  timeout: 120_000,
  use: {{ baseURL: APP_URL ?? {url}, launchOptions }},
  webServer: APP_URL ? [] : servers.map((server) => ({{ cwd: '..', timeout: 600_000, ...server }})),
}})
"""


@dataclass(frozen=True)
class WebServer:
    """A command to run in the project's folder, and the ports that it opens."""

    command: str
    ports: tuple[int, ...]


def project_files(flows: dict[str, Flow], servers: Sequence[WebServer], url: str) -> dict[str, str]:
    scripts = {"test": "playwright test"}
    manifest = {"private": True, "scripts": scripts, "devDependencies": {"@playwright/test": _PLAYWRIGHT}}
    tests = ["import { test } from './support/visitor.mjs'\n", *(_test(title, flow) for title, flow in flows.items())]
    entries = "\n".join(f"  {entry}," for server in servers for entry in _web_servers(server))
    return {
        "package.json": json.dumps(manifest, indent=2) + "\n",
        ".gitignore": "node_modules\ntest-results\n",
        "playwright.config.mjs": _CONFIG.format(servers=entries, url=_literal(url)),
        "requirements.proof.mjs": "\n".join(tests),
        **{f"support/{name}": source for name, source in _support().items()},
    }


def _literal(text: str) -> str:
    """A JavaScript string. Chinese stays readable, and what can't be seen is escaped."""
    return "".join(it if it.isprintable() else json.dumps(it)[1:-1] for it in json.dumps(text, ensure_ascii=False))


def _test(title: str, flow: Flow) -> str:
    calls = [f"open({_literal(flow.url)})", *map(_call, flow.actions)]
    body = "".join(f"  await visitor.{call}\n" for call in calls)
    return f"test({_literal(title)}, async ({{ visitor }}) => {{\n{body}}})\n"


def _call(action: Action) -> str:
    target = {"role": action.role, "name": action.name, "within": action.within}
    fields = ", ".join(f"{key}: {_literal(text)}" for key, text in target.items() if text)
    arguments = [] if action.action in _ON_THE_PAGE else [f"{{ {fields} }}" if fields else "{}"]
    arguments += [] if action.value is None else [_literal(action.value)]
    return f"{to_camel(action.action)}({', '.join(arguments)})"


def _web_servers(server: WebServer) -> list[str]:
    first, *others = server.ports
    # Playwright waits for one port for each command, so an idle command stands for each further port.
    idle = _literal('node -e "setInterval(() => {}, 1e6)"')
    waits = [f"{{ command: {idle}, port: {port}, reuseExistingServer: true }}" for port in others]
    return [f"{{ command: {_literal(server.command)}, port: {first} }}", *waits]


def _support() -> dict[str, str]:
    """visitor.mjs, and the browser's modules that it needs."""
    sources = modules() | {"visitor.mjs": (files("agent.transfer") / "visitor.mjs").read_text("utf-8")}
    needed = ["visitor.mjs"]
    for name in needed:
        needed += [it for it in re.findall(r"from '\./(.+)'", sources[name]) if it not in needed]
    return {name: sources[name] for name in needed}


def write_proofs(files: dict[str, str], project: Path) -> Path:
    """Write them to a folder that the project does not have, and return it."""
    names = (project / ("proofs" if number == 1 else f"proofs-{number}") for number in count(1))
    folder = next(name for name in names if not os.path.lexists(name))
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, encoding="utf-8")
    return folder
