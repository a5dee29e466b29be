"""A run of 2,000 steps in the service: what it costs other requests, and what its follower gets.

The service has its own process. Each step runs a command that prints 100 lines and adds to one of 200 files. The other
request asks for a short run, and is due every 5 ms. Its wait counts from when it was due, so that a stall weighs by its
length. A row has the 99th percentile of those waits, against the median wait of the idle service.
"""

import asyncio
import itertools
import json
import os
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from http.client import HTTPConnection
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import quantiles
from urllib.parse import urlsplit

from agent import Settings
from agent.service.server import serving
from benchmarks.speed.followers import process
from benchmarks.speed.table import row
from tests.agent.service.calling import Client, connected, stored
from tests.endpoint import Raw, ScriptedEndpoint, chunk, sse

STEPS, INTERVAL = 2000, 0.005


def _service(parent: Connection) -> None:
    async def serve(folder: Path, env: dict[str, str]) -> None:
        os.chdir(folder)
        stored("short")
        settings = Settings(**{name.lower(): value for name, value in env.items()}, tester=False)
        async with serving(settings, Path("runs"), 0) as url:
            parent.send(url)
            await asyncio.to_thread(parent.recv)

    asyncio.run(serve(*parent.recv()))
    parent.send("closed")


def _other_requests(parent: Connection) -> None:
    """Between two messages it asks, and then sends the waits."""
    url = parent.recv()
    headers = {"Authorization": f"Bearer {url.partition('#token=')[2]}"}
    while parent.recv():
        service, waits, due = HTTPConnection(urlsplit(url).netloc), [], time.perf_counter()
        while not parent.poll():
            time.sleep(max(0, due - time.perf_counter()))
            due = time.perf_counter()
            service.request("GET", "/api/runs/short", headers=headers)
            assert json.load(service.getresponse())["status"] == "passed"
            answered = time.perf_counter()
            while due <= answered:
                waits.append(answered - due)
                due += INTERVAL
        parent.recv()
        parent.send(waits)


@contextmanager
def _waits(other: Connection) -> Iterator[list[float]]:
    waits: list[float] = []
    other.send("start")
    yield waits
    other.send("stop")
    waits += other.recv()


def _script(at_end: Callable[[], object]) -> Callable[[dict], object]:
    steps = itertools.count()

    def answer(request: dict) -> object:
        if (n := next(steps)) >= STEPS:
            at_end()
            return "Done."
        command = f"mkdir -p part{n % 10}; echo {n} >> part{n % 10}/{n % 200}.txt; seq {n} {n + 99}"
        function = {"name": "execute_command", "arguments": json.dumps({"command": command})}
        call = {"index": 0, "id": f"call_{n}", "type": "function", "function": function}
        return Raw(body=sse(chunk(content=f"Next is **part {n}**."), chunk("tool_calls", tool_calls=[call]), "[DONE]"))

    return answer


async def _followed_bytes(api: Client, id: str) -> int:
    async with api.open("GET", f"runs/{id}/events?until=idle", timeout=None) as response:
        data = await response.read()
    lines = data.splitlines()
    assert sum(line.startswith(b'{"position"') for line in lines) == json.loads(lines[-1])["run"]["position"]
    return len(data)


@asynccontextmanager
async def _served(folder: Path, env: dict[str, str]) -> AsyncIterator[tuple[Client, Connection]]:
    with process(_service) as service, process(_other_requests) as other:
        service.send((folder, env))
        other.send(url := service.recv())
        try:
            async with connected(url) as api:
                yield api, other
        finally:
            service.send("close")
            service.recv()


async def rows(scratch: Path) -> None:
    last_step, timing = threading.Event(), threading.Event()
    with ScriptedEndpoint(_script(lambda: (last_step.set(), timing.wait()))) as model:
        async with _served(scratch, model.env) as (api, other):
            with _waits(other) as idle:
                await asyncio.sleep(2)
            id = (await api.start("Count.", max_steps=STEPS + 10, memory=False))["id"]
            following = asyncio.create_task(_followed_bytes(api, id))
            while not (last_step.is_set() or following.done()):
                await asyncio.sleep(0.1)
                model.requests.clear()
            with _waits(other) as ending:
                timing.set()
                followed = await following
            journal = (scratch / "runs" / id / "events.jsonl").stat().st_size
            run = await api.post(f"runs/{id}/close")
            assert run["status"] == "unchecked" and run["steps"] > STEPS, run["reason"]
            with _waits(other) as undoing:
                undone = (await api.post(f"runs/{id}/undo"))["undone"]
            assert len(undone["removed"]) == 200
    for title, waits in (("ends", ending), ("is undone", undoing)):
        slow = quantiles(waits, n=100, method="inclusive")[-1]
        row(f"Another request while a run of {STEPS:,} steps {title}", [slow], {"idle:": idle}, 20)
    row("Bytes that its follower gets", [followed], {"the journal:": [journal]}, 1.2, lambda n: f"{n / 1e6:.1f} MB")
