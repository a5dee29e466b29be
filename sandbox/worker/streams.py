"""The worker's end of the channel: requests arrive on stdin, answers leave on stdout, and neither blocks."""

import errno
import json
import os
from collections import deque
from collections.abc import Awaitable, Callable, Mapping

from . import frames
from .tasks import Condition, Task, readable, sleep, writable

Result = Mapping[str, object]
Operation = Callable[..., Awaitable[Result]]

_streams: dict[int, "Stream"] = {}
_outgoing = bytearray()
_has_outgoing = Condition()


class Stream:
    def __init__(self, id: int, operation: Operation, arguments: Result) -> None:
        self.id = id
        self._credit = frames.WINDOW
        self._consumed = 0
        self._incoming: deque[bytes] = deque()
        self._changed = Condition()
        self._task = Task(self._answer(operation, arguments))

    async def send(self, data: bytes, kind: int = frames.DATA) -> None:
        for at in range(0, len(data), frames.BLOCK):
            block = data[at : at + frames.BLOCK]
            while self._credit < len(block):
                await self._changed.wait()
            self._credit -= len(block)
            _emit(self.id, kind, block)

    def send_eof(self) -> None:
        _emit(self.id, frames.EOF)

    def note(self, message: Result) -> None:
        _emit(self.id, frames.NOTE, json.dumps(message).encode())

    async def receive(self) -> bytes:
        """The next bytes from the host; empty at their end."""
        while not self._incoming:
            await self._changed.wait()
        data = self._incoming.popleft()
        self._consumed += len(data)
        if self._consumed >= frames.BLOCK:
            _emit(self.id, frames.CREDIT, frames.AMOUNT.pack(self._consumed))
            self._consumed = 0
        return data

    async def copy_to(self, fd: int, watch: Callable[[bytes], None] | None = None) -> None:
        """Write all that the host sends to a non-blocking descriptor. `watch` sees each piece first."""
        while data := await self.receive():
            if watch:
                watch(data)
            await write_all(fd, data)

    def deliver(self, kind: int, payload: bytes) -> None:
        if kind == frames.CANCEL:
            del _streams[self.id]
            self._task.cancel()
        elif kind == frames.CREDIT:
            self._credit += frames.AMOUNT.unpack(payload)[0]
        else:
            self._incoming.append(payload)
        self._changed.notify_all()

    async def _answer(self, operation: Operation, arguments: Result) -> None:
        try:
            result = await operation(self, **arguments)
        except OSError as error:
            result = {"error": error.strerror or str(error), "code": errno.errorcode.get(error.errno or 0, "EIO")}
        except Exception as error:  # One bad request, such as a path with a NUL, must not end the sandbox.
            result = {"error": f"{type(error).__name__}: {error}", "code": "EINVAL"}
        del _streams[self.id]
        _emit(self.id, frames.END, json.dumps(result).encode())


async def read_some(fd: int) -> bytes:
    """The next bytes of a non-blocking descriptor; empty at their end."""
    while True:
        await readable(fd)
        try:
            return os.read(fd, frames.BLOCK)
        except BlockingIOError:
            continue


async def write_all(fd: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(fd, data) :]
        except BlockingIOError:
            await writable(fd)


def _emit(stream: int, kind: int, payload: bytes = b"") -> None:
    _outgoing.extend(frames.pack(stream, kind, payload))
    _has_outgoing.notify_all()


async def _flush() -> None:
    while True:
        while not _outgoing:
            await _has_outgoing.wait()
        try:
            del _outgoing[: os.write(1, _outgoing)]
        except BlockingIOError:
            await writable(1)


async def serve(operations: Mapping[str, Operation]) -> None:
    """Answer requests until stdin ends, which means that the host is gone."""
    os.set_blocking(0, False)
    os.set_blocking(1, False)
    Task(_flush())
    parser = frames.Parser()
    while data := await read_some(0):
        opened = set()
        for id, kind, payload in parser.feed(data):
            if kind == frames.CANCEL and id in opened:
                await sleep(0)  # An operation that has not begun can't clean up, and `accept` has a socket to close.
            if kind == frames.OPEN:
                opened.add(id)
                arguments = json.loads(payload)
                _streams[id] = Stream(id, operations[arguments.pop("op")], arguments)
            elif id in _streams:
                _streams[id].deliver(kind, payload)
    os._exit(0)
