"""Makes the services reachable under their published ports, all on loopback."""

import errno
import socket
from contextlib import ExitStack, suppress

from .network import dial
from .streams import Result, Stream, read_some, write_all
from .tasks import Condition, Task, readable, sleep


def bind(host: str, port: int, kind: int = socket.SOCK_STREAM) -> socket.socket:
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
    bind(host, port).close()
    return {}


async def forward(stream: Stream, routes: list[tuple[str, int, str, int]]) -> Result:
    """Carry connections from each host and port to another, until the stream is closed."""
    with ExitStack() as stack:
        for host, port, to_host, to_port in routes:
            try:
                listener = stack.enter_context(bind(host, port))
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
                await write_all(target.fileno(), data)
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
