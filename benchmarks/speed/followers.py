"""What followers of the service's stream add to a step. The model and the followers have their own processes.

Each follower must get every event. The stalled one reads nothing until the run has ended.
"""

import asyncio
import json
import multiprocessing
import selectors
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from urllib.parse import urlsplit

from agent import Settings
from agent.service.server import serving
from benchmarks.speed.table import row
from tests.agent.driving import journal, sh
from tests.agent.service.calling import connected
from tests.endpoint import ScriptedEndpoint

ROUNDS, STEPS, LAST = 7, 150, 100
KINDS = {"none": (0, False), "20": (20, False), "stalled": (1, True)}


def _model(parent: Connection) -> None:
    def answer(request: dict) -> object:
        n = sum(message["role"] == "tool" for message in request["messages"])
        endpoint.requests.clear()
        return [sh(f"echo {n} > step.txt; seq {n} {n + 100}")] if n < STEPS else "done"

    with ScriptedEndpoint(answer) as endpoint:
        parent.send(endpoint.env)
        parent.recv()


def _followers(parent: Connection) -> None:
    """For each run, it follows to the end and sends how many events each follower got."""
    while order := parent.recv():
        url, id, count, stalls = order
        request = f"GET /api/runs/{id}/events?until=idle HTTP/1.0\r\nHost: {urlsplit(url).netloc}\r\n"
        request += f"Authorization: Bearer {url.partition('#token=')[2]}\r\n\r\n"
        with ExitStack() as stack, selectors.DefaultSelector() as selector:
            received = [bytearray() for _ in range(count)]
            for data in received:
                follower = stack.enter_context(socket.socket())
                if stalls:  # With small buffers, the service soon has nowhere to write.
                    follower.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
                    follower.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
                follower.connect(("127.0.0.1", urlsplit(url).port))
                follower.sendall(request.encode())
                selector.register(follower, selectors.EVENT_READ, data)
            if stalls:
                parent.recv()
            while selector.get_map():
                for key, _ in selector.select():
                    key.data.extend(piece := key.fileobj.recv(1 << 20))
                    if not piece:
                        selector.unregister(key.fileobj)
        bodies = [data.partition(b"\r\n\r\n")[2] for data in received]
        parent.send([sum("event" in json.loads(line) for line in body.splitlines()) for body in bodies])


@contextmanager
def process(target) -> Iterator[Connection]:
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("spawn").Process(target=target, args=(theirs,))
    child.start()
    try:
        yield ours
    finally:
        child.terminate()
        child.join()


async def measure(folder: Path) -> dict[str, list[float]]:
    """The mean seconds of each run's last steps. A median would hide the few steps in which a batch is sent."""
    seconds: dict[str, list[float]] = {kind: [] for kind in KINDS}
    with process(_model) as model, process(_followers) as followers:
        settings = Settings(
            **{name.lower(): value for name, value in model.recv().items()}, context_window=10**6, tester=False
        )
        async with serving(settings, folder, 0) as url, connected(url) as api:
            for kind in [*KINDS] * (ROUNDS + 1):
                id = (await api.start("Count.", max_steps=STEPS + 2, memory=False))["id"]
                followers.send((url, id, *KINDS[kind]))
                while not (folder / id / "result.json").exists():  # Asking the service would be following.
                    await asyncio.sleep(0.2)
                if KINDS[kind][1]:
                    followers.send("read")
                counts, run = await asyncio.to_thread(followers.recv), await api.idle(id)
                assert run["status"] == "unchecked" and set(counts) <= {run["position"]}, (run["reason"], counts)
                marks = [event.time for event in journal(folder / id, "checkpointed") if event.cause == "step"]
                seconds[kind].append((marks[-1] - marks[-1 - LAST]) / LAST)
    return {kind: values[1:] for kind, values in seconds.items()}


async def rows(scratch: Path) -> None:
    seconds = await measure(scratch / "followers")
    row("A step with 20 followers", seconds["20"], {"with none": seconds["none"]}, 1.1)
    row("A step with a stalled follower", seconds["stalled"], {"with none": seconds["none"]}, 1.1)
