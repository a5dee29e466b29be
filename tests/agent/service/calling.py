"""A client of the service, and stored runs to serve without a container."""

import json
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp

from agent.core.events import Finished, Started
from agent.core.spec import Spec
from agent.service.server import serving
from agent.settings import Settings
from agent.store.folder import RunFolder
from agent.store.run_store import RunStore


class Client:
    def __init__(self, session, url):
        self.session, self.url = session, url
        self.origin, _, self.token = url.partition("/#token=")

    def open(self, method, path, headers=None, **options):
        headers = {"Authorization": f"Bearer {self.token}"} | (headers or {})
        return self.session.request(method, f"{self.origin}/api/{path}", headers=headers, **options)

    async def call(self, method, path, status=200, **options):
        async with self.open(method, path, **options) as response:
            assert response.status == status, await response.text()
            return await (response.json() if response.content_type == "application/json" else response.read())

    async def get(self, path, status=200, **options):
        return await self.call("GET", path, status, **options)

    async def post(self, path, status=200, **body):
        return await self.call("POST", path, status, json=body)

    async def start(self, prompt, **body):
        return await self.post("runs", 201, prompt=prompt, **body)

    async def until(self, id, condition):
        """The first summary in the run's stream that meets the condition."""
        async with self.open("GET", f"runs/{id}/events") as response:
            async for line in response.content:
                if (run := json.loads(line).get("run")) and condition(run):
                    return run
        raise AssertionError("the stream ended")

    async def idle(self, id):
        return await self.until(id, lambda run: run["status"] not in ("queued", "working"))


@asynccontextmanager
async def connected(url):
    async with aiohttp.ClientSession(read_bufsize=4 << 20) as session:
        yield Client(session, url)


@asynccontextmanager
async def service(settings=None, **options):
    async with serving(settings or Settings(), Path("runs"), 0, **options) as url, connected(url) as client:
        yield client


def begun(name, prompt="Do the task."):
    """The store of a new run in runs/. Until it is closed, the run is in use."""
    folder = RunFolder(Path("runs", name).absolute())
    folder.workspace.mkdir(parents=True)
    store = RunStore(folder)
    store.emit(Started(spec=Spec(prompt=prompt), model="a-model", settings={}, request=prompt))
    store.checkpoint_if_empty()
    return store


def stored(name, prompt="Do the task."):
    with begun(name, prompt) as store:
        store.emit(Finished(status="passed", reason="All checks passed."))
    return store.folder
