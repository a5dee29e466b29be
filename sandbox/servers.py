"""Finds out where a process serves, by asking the kernel and then the server."""

import asyncio
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from sandbox.errors import OperationError
from sandbox.network import Network
from sandbox.process import Process

_POLL = 0.1
_MAX_PORTS = 8


@dataclass(frozen=True)
class Service:
    """A port that answers. `status` is that of `GET /`, or None if the answer was not HTTP."""

    port: int
    status: int | None
    html: bool

    @property
    def url(self) -> str:
        return f"http://localhost:{self.port}"

    @property
    def is_page(self) -> bool:
        return self.html and self.status is not None and self.status < 400


async def probe(network: Network, port: int, seconds: float) -> Service | None:
    """Ask a port for its home page. None means that it refused, or said nothing in time."""
    with suppress(OperationError, TimeoutError), await network.connect(port) as stream:
        async with asyncio.timeout(seconds):
            request = f"GET / HTTP/1.1\r\nHost: localhost:{port}\r\nAccept: text/html,*/*\r\nConnection: close\r\n\r\n"
            await stream.write(request.encode())
            head = b""
            while len(head) < 16384 and b"\r\n\r\n" not in head and (data := await stream.read()):
                head += data
                if not b"HTTP/".startswith(head[:5]):
                    break
        if head:
            status = re.match(rb"HTTP/1\.\d (\d{3})", head)
            html = re.search(rb"(?im)^content-type:\s*text/html", head.partition(b"\r\n\r\n")[0])
            return Service(port, status and int(status[1]), bool(html))
    return None


async def await_services(
    network: Network, process: Process, seconds: float, known: Collection[int] = ()
) -> list[Service]:
    """Wait until the process answers on a port. Returns its services, the likeliest home page first.

    The list is empty if the process ended first or time ran out. Once all `known` ports answer, it waits no more.
    """
    clock = asyncio.get_running_loop().time
    deadline = clock() + seconds
    probes: dict[int, asyncio.Task[Service | None]] = {}
    found: dict[int, Service] = {}
    try:
        while process.running and clock() < deadline:
            for port in list(await process.served_ports())[:_MAX_PORTS]:
                if port not in probes:
                    probes[port] = asyncio.create_task(probe(network, port, seconds))
            if probes.keys() - found.keys():
                await asyncio.wait([probes[port] for port in probes.keys() - found.keys()], timeout=_POLL)
            for port, task in list(probes.items()):
                if task.done() and port not in found:
                    if service := task.result():
                        found[port] = service
                        # When one command starts an API and a page, the API is often up first.
                        is_complete = service.is_page or (known and found.keys() >= set(known))
                        deadline = min(deadline, clock() + (0 if is_complete else 2))
                    else:
                        del probes[port]
            if clock() < deadline:
                await asyncio.sleep(_POLL)
    finally:
        for task in probes.values():
            task.cancel()
    await process.wait(0)
    ranked = sorted(found.values(), key=lambda service: (not service.is_page, service.status is None, service.port))
    return ranked if process.running else []
