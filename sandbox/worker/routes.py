"""Makes the services reachable under their names and published ports, all on loopback."""

import errno
import os
import socket
import struct
from contextlib import ExitStack, suppress

from . import commands
from .network import dial
from .streams import Result, Stream, read_some
from .tasks import Condition, Task, readable, sleep, writable

_HEADER = struct.Struct("!HHHHHH")
_A = b"\0\1\0\1"  # The type and class of a question for an IPv4 address.
_NO_SUCH_NAME = 3
_unproxied: dict[str, str] = {}


def answer(query: bytes, names: dict[str, str]) -> bytes:
    """The reply to a DNS query. A malformed one raises IndexError or struct.error."""
    labels, at = [], _HEADER.size
    while size := query[at]:
        labels.append(query[at + 1 : at + 1 + size])
        at += 1 + size
    address = names.get(b".".join(labels).decode(errors="replace").lower())
    record = b""
    if address and query[at + 1 : at + 5] == _A:
        record = b"\xc0\x0c" + _A + struct.pack("!IH", 0, 4) + socket.inet_aton(address)
    id, flags, *_ = _HEADER.unpack_from(query)
    flags = 0x8480 | flags & 0x0100 | (0 if address else _NO_SUCH_NAME)  # An authoritative reply.
    return _HEADER.pack(id, flags, 1, bool(record), 0, 0) + query[_HEADER.size : at + 5] + record


def _bind(host: str, port: int, kind: int = socket.SOCK_STREAM) -> socket.socket:
    """A refusal has the port as its text."""
    bound = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, kind | socket.SOCK_NONBLOCK)
    try:
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, kind == socket.SOCK_STREAM)
        bound.bind((host, port))
    except OSError as error:
        bound.close()
        raise OSError(error.errno, str(port)) from None
    return bound


async def vacant(stream: Stream, host: str, port: int) -> Result:
    _bind(host, port).close()
    return {}


async def resolve(stream: Stream, names: dict[str, str]) -> Result:
    """Answer for these names and no others, and keep later commands from sending them to the proxy."""
    for variable in ("NO_PROXY", "no_proxy"):
        before = _unproxied.setdefault(variable, commands.environment.get(variable, ""))
        commands.environment[variable] = ",".join([*names, before])
    names = {name.lower(): address for name, address in names.items()}
    with _bind("127.0.0.1", 53, socket.SOCK_DGRAM) as server:
        stream.note({})
        while True:
            await readable(server.fileno())
            with suppress(OSError, IndexError, struct.error):
                query, client = server.recvfrom(512)
                server.sendto(answer(query, names), client)


async def forward(stream: Stream, routes: list[tuple[str, int, str, int]]) -> Result:
    """Carry connections from each host and port to another, until the stream is closed."""
    with ExitStack() as stack:
        for host, port, to_host, to_port in routes:
            try:
                listener = stack.enter_context(_bind(host, port))
            except OSError as error:
                if error.errno in (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL):  # The kernel has no IPv6.
                    continue
                raise
            listener.listen(1024)
            stack.callback(Task(_accept(listener, to_host, to_port)).cancel)
        stream.note({})
        await stream.receive()
    return {}


async def _accept(listener: socket.socket, host: str, port: int) -> None:
    while True:
        await readable(listener.fileno())
        try:
            Task(_relay(listener.accept()[0], host, port))
        except OSError:
            await sleep(0.05)


async def _relay(client: socket.socket, host: str, port: int) -> None:
    finished = Condition()

    async def copy(source: socket.socket, target: socket.socket) -> None:
        with suppress(OSError):
            while data := await read_some(source.fileno()):
                while data:
                    try:
                        data = data[os.write(target.fileno(), data) :]
                    except BlockingIOError:
                        await writable(target.fileno())
        with suppress(OSError):
            target.shutdown(socket.SHUT_WR)
        finished.notify_all()

    with suppress(OSError), client, await dial(socket.AF_INET, host, port) as server:
        client.setblocking(False)
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        tasks = [Task(copy(client, server)), Task(copy(server, client))]
        while not all(task.done for task in tasks):
            await finished.wait()
