"""Finds out where a process serves, by asking the kernel and then the server."""

import asyncio
import re
import ssl
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from sandbox.errors import OperationError
from sandbox.network import Network
from sandbox.process import Process
from sandbox.protocols import TlsClient

_POLL = 0.1
_MAX_PORTS = 8
_HANDSHAKE = 5.0
_SILENCE = 3.0
_TLS_ALERT = b"\x15\x03"

Scheme = Literal["http", "https"]


@dataclass(frozen=True)
class Service:
    """A port that answers. `status` is that of `GET /`, or None if the answer was not HTTP.

    `is_silent` says that it kept the connection open without an answer, as a server does that is still compiling.
    """

    port: int
    status: int | None
    html: bool
    scheme: Scheme = "http"
    is_silent: bool = False

    @property
    def url(self) -> str:
        return f"{self.scheme}://localhost:{self.port}"

    @property
    def is_page(self) -> bool:
        return self.html and self.status is not None and self.status < 400


async def probe(network: Network, port: int, seconds: float) -> Service | None:
    """Ask a port for its home page, by HTTP or HTTPS. None means that it refused, or said nothing in time."""
    plain = None
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            # HTTP goes first, since its servers log a TLS greeting as an error.
            plain = await _ask(network, port, "http")
            # A server on HTTPS then hangs up, or sends a TLS alert or a 400.
            if plain is None or plain.status == 400:
                return await _ask(network, port, "https") or plain
    return plain


async def _ask(network: Network, port: int, scheme: Scheme) -> Service | None:
    head = b""
    with suppress(OperationError, ssl.SSLError, TimeoutError), await network.connect(port) as stream:
        server = TlsClient(stream) if scheme == "https" else stream
        request = f"GET / HTTP/1.1\r\nHost: localhost:{port}\r\nAccept: text/html,*/*\r\nConnection: close\r\n\r\n"
        async with asyncio.timeout(_HANDSHAKE):  # An HTTP server may wait for a line's end in the TLS greeting.
            await server.write(request.encode())
        while len(head) < 16384 and b"\r\n\r\n" not in head and (data := await server.read()):
            head += data
            if not b"HTTP/".startswith(head[:5]):
                break
    if not head or head.startswith(_TLS_ALERT):
        return None
    status = re.match(rb"HTTP/1\.\d (\d{3})", head)
    html = re.search(rb"(?im)^content-type:\s*text/html", head.partition(b"\r\n\r\n")[0])
    return Service(port, status and int(status[1]), bool(html), scheme)


async def await_services(
    network: Network, process: Process, seconds: float, known: Collection[int] = (), *, any_protocol: bool = False
) -> list[Service]:
    """Wait until the process answers on a port. Returns its services, the likeliest home page first.

    The list is empty if the process ended first or time ran out. Once all `known` ports answer, it waits no more.
    With `any_protocol`, a port that hangs up or stays silent counts too, and is asked only once.
    """
    clock = asyncio.get_running_loop().time
    began = clock()
    deadline = began + seconds
    probes: dict[int, asyncio.Task[Service | None]] = {}
    found: dict[int, Service] = {}
    try:
        while process.running and clock() < deadline:
            listening = await process.served_ports()
            for port in list(listening)[:_MAX_PORTS]:
                if port not in probes:
                    probes[port] = asyncio.create_task(probe(network, port, seconds))
            if pending := [task for task in probes.values() if not task.done()]:
                await asyncio.wait(pending, timeout=_POLL)
            for port, task in list(probes.items()):
                if task.done() and (service := task.result()):
                    found[port] = service
                    # When one command starts an API and a page, the API is often up first.
                    is_complete = service.is_page or (known and found.keys() >= set(known))
                    deadline = min(deadline, clock() + (0 if is_complete else 2))
                elif any_protocol and port in listening:
                    if task.done() or listening[port] >= _SILENCE:
                        found[port] = Service(port, None, False, is_silent=not task.done())
                        deadline = min(deadline, clock() + 2)
                elif task.done():
                    del probes[port]
                    found.pop(port, None)
            if clock() < deadline:
                await asyncio.sleep(min(_POLL, 0.01 + (clock() - began) / 20))  # Most are up in a moment.
    finally:
        for task in probes.values():
            task.cancel()
    await process.wait(0)
    ranked = sorted(found.values(), key=lambda service: (not service.is_page, service.status is None, service.port))
    return ranked if process.running else []
