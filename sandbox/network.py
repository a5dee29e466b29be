"""A sandbox's only ways in and out: connections carried over the channel."""

import asyncio
import socket
import ssl
import sys
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from typing import Any, Protocol

from sandbox.channel import DEADLINE, Channel, Message, Stream
from sandbox.errors import OperationError, SandboxError
from sandbox.worker import frames

FIRST_UNPRIVILEGED = 1024
# No preview gets one of these. A browser keeps what a page left on its port, such as a service worker, so only a
# port that has never been a preview's is safe for a trusted page.
RESERVED_PORTS = range(7420, 7440)
MAX_PREVIEWS = 32
MAX_PREVIEW_CONNECTIONS = 256


class Connection(Protocol):
    async def read(self) -> bytes: ...
    async def write(self, data: bytes) -> None: ...
    def write_eof(self) -> None: ...


class HostConnection:
    """A host socket with the interface of a `Stream`."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    def __enter__(self) -> "HostConnection":
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.close()

    async def read(self) -> bytes:
        return await self._reader.read(frames.BLOCK)

    async def write(self, data: bytes) -> None:
        self._writer.write(data)
        await self._writer.drain()

    async def start_tls(self, context: ssl.SSLContext, host: str) -> None:
        await self._writer.start_tls(context, server_hostname=host)

    def write_eof(self) -> None:
        if self._writer.can_write_eof():  # TLS, as to an HTTPS proxy, can't close one direction alone.
            self._writer.write_eof()


async def splice(left: Connection, right: Connection) -> None:
    """Copy bytes in both directions until both have ended, or either side fails."""

    async def copy(source: Connection, target: Connection) -> None:
        while data := await source.read():
            await target.write(data)
        target.write_eof()

    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(copy(left, right))
            group.create_task(copy(right, left))
        for side in (left, right):
            if isinstance(side, Stream):  # Closing it now would drop what the worker has yet to pass on.
                await asyncio.wait_for(side.result(), DEADLINE)
    except* (OSError, SandboxError):
        pass  # The client sees the connection close and reports the error itself.


Relay = Callable[[Connection, Connection], Awaitable[None]]
"""Carries one connection to a mapped port. It gets the visitor and the server."""


class Network:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._listeners: list[asyncio.Server] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._previews: dict[int, int] = {}
        self._preview_slots = asyncio.Semaphore(MAX_PREVIEW_CONNECTIONS)

    async def connect(self, port: int) -> Stream:
        """Connect to a port on the container's loopback, IPv4 or IPv6."""
        stream = self._channel.open("connect", port=port)
        try:
            await stream.started()
        except BaseException:
            stream.close()
            raise
        return stream

    async def listen(self, port: int, handler: Callable[[Stream], Awaitable[None]]) -> Stream:
        """Listen on the container's 127.0.0.1, and hand each connection to `handler`. Close the result to stop."""
        slots = asyncio.Semaphore(frames.MAX_CONNECTIONS)
        announced = 0

        async def handle(number: object) -> None:
            nonlocal announced
            async with slots:
                announced -= 1
                with suppress(SandboxError), self._channel.open("accept", number=number) as stream:
                    await handler(stream)

        def announce(message: Message) -> None:
            nonlocal announced
            if isinstance(number := message.get("connection"), int):
                announced += 1
                if announced > frames.MAX_CONNECTIONS:
                    raise ValueError("more connections than a listener may have")
                self._spawn(handle(number))

        listener = self._channel.open("listen", port=port)
        listener.on_note = announce
        await listener.started()
        return listener

    async def expose(self, port: int, scheme: str = "http") -> str:
        """Map a port to the host's loopback, under the same number if that is free, and return the URL."""
        if port not in self._previews:
            if len(self._previews) >= MAX_PREVIEWS:
                raise OperationError(f"{MAX_PREVIEWS} ports are mapped already", "EMFILE")
            wanted = [port] if port >= FIRST_UNPRIVILEGED and port not in RESERVED_PORTS else []
            sockets = bind_loopback(wanted + [0] * 20)
            self._previews[port] = sockets[0].getsockname()[1]
            await self.forward(sockets, port)
        # Under any other host name, Next's dev server serves a page whose scripts don't run.
        return f"{scheme}://localhost:{self._previews[port]}"

    async def forward(self, sockets: list[socket.socket], port: int, relay: Relay = splice) -> list[asyncio.Server]:
        """Carry what arrives at these host sockets to a port, until the results or the sandbox are closed."""

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._spawn(self._carry(HostConnection(reader, writer), port, relay))

        listeners = [await asyncio.start_server(accept, sock=bound) for bound in sockets]
        self._listeners = [*filter(asyncio.Server.is_serving, self._listeners), *listeners]
        return listeners

    async def aclose(self) -> None:
        for listener in self._listeners:
            listener.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _carry(self, client: HostConnection, port: int, relay: Relay) -> None:
        with client, suppress(SandboxError):
            # Each connection holds buffers, and a descriptor that the run may need.
            if not self._preview_slots.locked():
                async with self._preview_slots:
                    with await self.connect(port) as server:
                        await relay(client, server)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def bind_loopback(ports: Iterable[int]) -> list[socket.socket]:
    """Take the first of these ports that is free on both loopback addresses, so that `localhost` can't lead to
    another program. 0 stands for any port."""
    hosts = {socket.AF_INET: "127.0.0.1"}
    with suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        hosts[socket.AF_INET6] = "::1"
    for port in ports:
        taken: list[socket.socket] = []
        try:
            for family, host in hosts.items():
                taken.append(socket.socket(family))
                # Elsewhere this option would let us take a port from a program that listens on all addresses.
                taken[-1].setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, sys.platform == "linux")
                taken[-1].bind((host, taken[0].getsockname()[1] if len(taken) > 1 else port))
                taken[-1].listen()
            return taken
        except OSError:
            for bound in taken:
                bound.close()
    raise OperationError("no port is free on the host's loopback", "EADDRINUSE")
