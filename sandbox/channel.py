"""The host's end of the channel. Nothing that arrives here is trusted."""

import asyncio
import json
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from pydantic import BaseModel, ValidationError

from sandbox.errors import OperationError, SandboxDied, SandboxError
from sandbox.wording import _
from sandbox.worker import frames

DEADLINE = 60.0
MAX_UNSENT = 64 << 20

Model = TypeVar("Model", bound=BaseModel)
Message = dict[str, Any]

# The engine wraps the container's output in frames of its own: which stream, and how many bytes.
_ENGINE_HEADER = struct.Struct("!B3xI")
_ENGINE_STDOUT = 1


class Stream:
    """One request and the bytes that belong to it. Leaving its `with` block cancels what is unfinished."""

    def __init__(self, channel: "Channel", id: int) -> None:
        self.id = id
        self.on_note: Callable[[Message], None] | None = None
        self.on_data: Callable[[int, bytes], None] | None = None
        self.on_stderr: Callable[[bytes], None] | None = None
        self.on_end: Callable[[], None] | None = None
        self._channel = channel
        self._credit = frames.WINDOW
        self._unacknowledged = self._consumed = 0
        self._incoming = bytearray()
        self._noted = self._at_eof = False
        self._outcome: Message | SandboxError | None = None
        self._changed = asyncio.Event()

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def ended(self) -> bool:
        return self._outcome is not None

    async def read(self) -> bytes:
        """The next bytes; empty at their end."""
        await self._until(lambda: bool(self._incoming) or self._at_eof)
        if not self._incoming and not self._at_eof:
            self.outcome()
        data = bytes(self._incoming)
        self._incoming.clear()
        self._acknowledge(len(data))
        return data

    async def write(self, data: bytes) -> None:
        for at in range(0, len(data), frames.BLOCK):
            await self._channel.writable.wait()
            await self._until(lambda: self._credit >= frames.BLOCK)
            if self.ended:
                self.outcome()
                return
            block = data[at : at + frames.BLOCK]
            self._credit -= len(block)
            self._channel.send(self.id, frames.DATA, block)

    def write_eof(self) -> None:
        if not self.ended:
            self._channel.send(self.id, frames.EOF)

    async def started(self) -> None:
        """Wait for the first NOTE frame, which says that the operation has started."""
        with self._channel.deadline():
            await self._until(lambda: self._noted)
        if not self._noted:
            self.outcome()

    async def result(self) -> Message:
        await self._until(lambda: False)
        return self.outcome()

    def outcome(self) -> Message:
        """The result of a stream that has ended, or its error."""
        if isinstance(self._outcome, SandboxError):
            raise self._outcome
        assert self._outcome is not None
        return self._outcome

    def close(self) -> None:
        if not self.ended:
            self._channel.send(self.id, frames.CANCEL)
            self.end(OperationError("the request was cancelled", "ECANCELED"))

    def end(self, outcome: Message | SandboxError) -> None:
        self._outcome = outcome
        del self._channel.streams[self.id]
        self._changed.set()
        if self.on_end:
            self.on_end()

    def deliver(self, kind: int, payload: bytes) -> None:
        """Take a frame, or raise ValueError if it breaks the protocol."""
        if kind in (frames.DATA, frames.STDERR):
            self._unacknowledged += len(payload)
            if self._unacknowledged > frames.WINDOW:
                raise ValueError("more data than the window allows")
            if self.on_data:
                self.on_data(kind, payload)
                self._acknowledge(len(payload))
            elif kind == frames.STDERR and self.on_stderr:
                self.on_stderr(payload)
                self._acknowledge(len(payload))
            else:
                self._incoming += payload
        elif kind == frames.EOF:
            self._at_eof = True
        elif kind == frames.CREDIT:
            self._credit += int.from_bytes(payload)
            if self._credit > frames.WINDOW:
                raise ValueError("credit for data that was never sent")
        elif kind in (frames.NOTE, frames.END) and isinstance(message := json.loads(payload), dict):
            if kind == frames.NOTE:
                self._noted = True
                if self.on_note:
                    self.on_note(message)
            elif "error" in message:
                text = str(message["error"])[:500].encode(errors="replace").decode()
                self.end(OperationError(text, str(message.get("code"))[:20]))
            else:
                self.end(message)
        else:
            raise ValueError(f"a frame of kind {kind} that no worker sends")
        self._changed.set()

    def _acknowledge(self, size: int) -> None:
        self._consumed += size
        if self._consumed >= frames.BLOCK and not self.ended:
            self._channel.send(self.id, frames.CREDIT, frames.AMOUNT.pack(self._consumed))
            self._unacknowledged -= self._consumed
            self._consumed = 0

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not (self.ended or condition()):
            self._changed.clear()
            await self._changed.wait()


class Channel(asyncio.Protocol):
    """Multiplexes streams over a container's attached stdin and stdout."""

    def __init__(self) -> None:
        self.streams: dict[int, Stream] = {}
        self.failure: SandboxError | None = None
        self.writable = asyncio.Event()
        self.writable.set()
        self._last_id = 0
        self._parser = frames.Parser()
        self._header = b""
        self._source = self._remaining = 0
        self._stderr = b""

    def open(self, op: str, **arguments: object) -> Stream:
        if self.failure:
            raise self.failure
        request = json.dumps({"op": op, **arguments}).encode()
        if len(request) > frames.MAX_PAYLOAD:
            raise OperationError(f"the request has {len(request)} bytes; the limit is {frames.MAX_PAYLOAD}", "E2BIG")
        self._last_id += 1
        stream = self.streams[self._last_id] = Stream(self, self._last_id)
        self.send(stream.id, frames.OPEN, request)
        return stream

    async def call(self, op: str, **arguments: object) -> Message:
        with self.deadline(), self.open(op, **arguments) as stream:
            return await stream.result()

    @contextmanager
    def deadline(self) -> Iterator[None]:
        """If the block takes too long, treat the sandbox as dead, which fails every wait on it."""
        error = SandboxDied(_("The sandbox did not answer within {seconds:g} s.", seconds=DEADLINE))
        timer = asyncio.get_running_loop().call_later(DEADLINE, self.fail, error)
        try:
            yield
        finally:
            timer.cancel()

    def parse(self, model: type[Model], message: Message) -> Model:
        try:
            return model.model_validate(message)
        except ValidationError:
            raise self.protocol_error(f"an answer that is not a valid {model.__name__.strip('_')}") from None

    def protocol_error(self, what: str) -> SandboxError:
        return self.fail(SandboxDied(f"The sandbox broke the protocol: it sent {what}."))

    def fail(self, error: SandboxError) -> SandboxError:
        """End every stream and close the channel, which makes the worker exit. Returns the channel's first error."""
        if self.failure is None:
            self.failure = error
            for stream in list(self.streams.values()):
                if not stream.ended:
                    stream.end(error)
            self.writable.set()
            self._transport.abort()
        return self.failure

    def send(self, stream: int, kind: int, payload: bytes = b"") -> None:
        if not self._transport.is_closing():
            self._transport.write(frames.pack(stream, kind, payload))
            # Only DATA frames have back-pressure, so a worker that never reads could fill our memory with the others.
            if self._transport.get_write_buffer_size() > MAX_UNSENT:
                asyncio.get_running_loop().call_soon(self.fail, SandboxDied(_("The sandbox stopped reading.")))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        stderr = self._stderr.decode(errors="replace").strip()
        self.fail(SandboxDied("The sandbox's container stopped." + (stderr and f" Its last output: {stderr}")))

    def pause_writing(self) -> None:
        self.writable.clear()

    def resume_writing(self) -> None:
        self.writable.set()

    def data_received(self, data: bytes) -> None:
        try:
            for id, kind, payload in self._parser.feed(self._unwrap(data)):
                if stream := self.streams.get(id):
                    stream.deliver(kind, payload)
                elif not 0 < id <= self._last_id:
                    raise ValueError("a frame for a stream that was never opened")
        except (ValueError, RecursionError) as error:
            self.protocol_error(str(error)[:200])
        except SandboxError as error:
            self.fail(error)

    def _unwrap(self, data: bytes) -> bytes:
        """Take the container's stdout out of the engine's framing."""
        data, at, stdout = self._header + data, 0, []
        while at < len(data):
            if not self._remaining:
                if len(data) - at < _ENGINE_HEADER.size:
                    break
                self._source, self._remaining = _ENGINE_HEADER.unpack_from(data, at)
                at += _ENGINE_HEADER.size
            piece = data[at : at + self._remaining]
            at += len(piece)
            self._remaining -= len(piece)
            if self._source == _ENGINE_STDOUT:
                stdout.append(piece)
            else:
                self._stderr = (self._stderr + piece)[-1000:]
        self._header = data[at:]
        return b"".join(stdout)
