"""The two network primitives: connect to a port in the container, and listen on one for the host."""

import os
import socket
from contextlib import closing, suppress

from . import frames
from .streams import Result, Stream, read_some
from .tasks import Condition, Task, readable, sleep, writable
from .usage import Requests

# Accepted connections that the host has not taken yet, by descriptor, each with its listener's set of open ones.
_accepted: dict[int, tuple[socket.socket, set[int]]] = {}
_closed = Condition()


async def connect(stream: Stream, port: int) -> Result:
    try:
        connection = await dial(socket.AF_INET, "127.0.0.1", port)
    except OSError:
        connection = await dial(socket.AF_INET6, "::1", port)
    with connection, closing(Requests()) as requests:
        stream.note({})
        return await _carry(stream, connection, requests)


async def dial(family: int, host: str, port: int) -> socket.socket:
    connection = socket.socket(family, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    try:
        connection.connect_ex((host, port))
        await writable(connection.fileno())
        if code := connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(code, os.strerror(code))
        connection.getpeername()
    except BaseException:
        connection.close()
        raise
    return connection


async def listen(stream: Stream, port: int) -> Result:
    """Announce each connection in a note. Past MAX_CONNECTIONS, clients wait in the kernel's queue."""
    with socket.create_server(("127.0.0.1", port), backlog=1024) as listener:
        listener.setblocking(False)
        stream.note({})
        live: set[int] = set()
        while True:
            while len(live) >= frames.MAX_CONNECTIONS:
                await _closed.wait()
            await readable(listener.fileno())
            try:
                connection = listener.accept()[0]
            except OSError:
                await sleep(0.05)
                continue
            live.add(connection.fileno())
            _accepted[connection.fileno()] = connection, live
            stream.note({"connection": connection.fileno()})


async def accept(stream: Stream, number: int) -> Result:
    connection, live = _accepted.pop(number)
    try:
        with connection:
            return await _carry(stream, connection)
    finally:
        live.discard(number)
        _closed.notify_all()


async def _carry(stream: Stream, connection: socket.socket, requests: Requests | None = None) -> Result:
    connection.setblocking(False)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    finished = Condition()

    async def inward() -> None:
        with suppress(OSError):
            await stream.copy_to(connection.fileno(), requests.received if requests else None)
            connection.shutdown(socket.SHUT_WR)
        finished.notify_all()

    task = Task(inward())
    try:
        while data := await read_some(connection.fileno()):
            if requests:
                requests.answered()
            await stream.send(data)
        stream.send_eof()
        while not task.done:
            await finished.wait()
    finally:
        task.cancel()
    return {}
