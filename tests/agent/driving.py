"""Ways to drive the agent: one tool at a time, a whole run in this process, or the command line."""

import asyncio
import os
import subprocess
import sys
import time
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from agent.core.messages import Call
from agent.core.spec import Spec
from agent.core.state import State
from agent.report.result import RunResult
from agent.runtime.supervisor import SandboxSupervisor
from agent.runtime.tool_context import ToolContext
from agent.session.api import resume, run
from agent.session.handle import Host, RunHandle
from agent.settings import Settings
from agent.store.journal import read_events
from agent.tools.builtin import TOOLS
from agent.tools.toolbox import Toolbox
from sandbox import Options
from sandbox.engine import connect_engine
from tests.endpoint import ASKS_FOR_PROOFS, ScriptedEndpoint

ROOT = Path(__file__).parents[2]
HUTCH = [str(Path(sys.executable).with_name("hutch"))]


class Bench:
    """A sandbox whose tools are called as a model would: `await bench.call("read_file", path="a")`."""

    def __init__(self, workspace, options):
        self.events = []
        self.workspace = workspace
        sandbox = SandboxSupervisor(workspace, options, State(), lambda event: self.emit(event), previews=True)
        self.context = ToolContext(sandbox, command_timeout=240)
        self._tools = Toolbox(TOOLS, self.context)

    def emit(self, event):
        self.events.append(event)

    @property
    def box(self):
        return self.context.box

    async def call(self, tool, /, **arguments):
        return await self._tools.run(Call(id="call", name=tool, arguments=arguments))

    async def sh(self, command, **arguments):
        """The text of a command that must succeed."""
        outcome = await self.call("execute_command", command=command, **arguments)
        assert outcome.ok, outcome.text
        return outcome.text


@asynccontextmanager
async def started(workspace, **options):
    bench = Bench(workspace, Options(**options))
    try:
        await bench.context.sandbox.start()
        yield bench
    finally:
        await bench.context.sandbox.aclose()


@pytest.fixture
async def open_bench(tmp_path):
    async with AsyncExitStack() as benches:

        async def start(workspace=None, **options):
            workspace = workspace or tmp_path / f"workspace-{os.urandom(3).hex()}"
            return await benches.enter_async_context(started(workspace, **options))

        yield start


@pytest.fixture
async def bench(open_bench):
    return await open_bench()


@pytest.fixture(scope="module")
async def shared_bench(tmp_path_factory):
    """One container for a module's tests that don't disturb each other."""
    async with started(tmp_path_factory.mktemp("workspace")) as bench:
        yield bench


def told(request):
    texts = [message["content"] for message in request["messages"] if message["role"] in ("tool", "user")]
    return [text for text in texts if not text.startswith(("[Hutch: the request as numbered", ASKS_FOR_PROOFS))]


@dataclass
class Driven:
    result: RunResult
    folder: Path
    requests: list

    @property
    def told(self):
        """All that the model had been told by its last request, less the system prompt and what is said of proofs."""
        return told(self.requests[-1])

    def events(self, kind):
        return [event for event in read_events(self.folder / "events.jsonl") if event.type == kind]


def settings_for(endpoint, **settings):
    return Settings(**{name.lower(): value for name, value in endpoint.env.items()}, **{"retry_for": 1} | settings)


@pytest.fixture
def drive(tmp_path):
    """`await drive(replies, max_steps=2)` does a whole run against a scripted model over HTTP, or resumes it."""

    async def start(replies, *, settings=None, name="run", host=None, request=None, proves=False, **spec):
        folder = tmp_path / name
        with ScriptedEndpoint(replies, proves=proves) as endpoint:
            host = Host(settings_for(endpoint, **settings or {}), **host or {})
            if folder.exists():
                result = await resume(folder, request, host, **spec)
            else:
                result = await run(Spec(**{"prompt": "Do the task."} | spec), folder, host)
            return Driven(result, folder, endpoint.requests)

    return start


async def while_served(drive, replies, look, **options):
    """Do a run, and return it with what `look(result)` gives while the app is still served."""
    handle = RunHandle(asks=False)
    running = asyncio.create_task(drive(replies, host={"handle": handle}, **options))
    try:
        seen = await look(await handle.idle())
    finally:
        handle.close()
        run = await running
    return run, seen


def sh(command, **arguments):
    return ("execute_command", {"command": command, **arguments})


def write(path, content):
    return ("write_file", {"path": path, "content": content})


def prove(requirement, *actions, **arguments):
    """Each action is a dict, or a tuple of its name, its target's name and its value."""
    steps = [a if isinstance(a, dict) else dict(zip(("action", "name", "value"), a, strict=False)) for a in actions]
    return ("prove", {"requirement": requirement, **({"actions": steps} if steps else {}), **arguments})


def plan(*criteria, **declared):
    """Each criterion is a tuple of its requirement's number, its kind and its text."""
    listed = [dict(zip(("requirement", "kind", "text"), criterion, strict=True)) for criterion in criteria]
    return ("plan", {"criteria": listed, **declared})


def hutch(*arguments, env=None, stdin=b"", **options):
    command = [*HUTCH, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | (env or {}), input=stdin, capture_output=True, **options)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    return done


def spawn(*arguments, env=None, **options):
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL} | options
    return subprocess.Popen([*HUTCH, *map(str, arguments)], env=os.environ | (env or {}), **options)


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def journal(folder, kind):
    path = Path(folder) / "events.jsonl"
    return [event for event in read_events(path) if event.type == kind] if path.exists() else []


def container_exists(id):
    return bool(connect_engine().api.containers(all=True, filters={"id": id}))
