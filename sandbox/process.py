"""A command that runs in a sandbox."""

import asyncio
import codecs
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from sandbox.channel import Channel, Message, Stream
from sandbox.errors import SandboxError
from sandbox.text import Clip, strip_controls
from sandbox.worker import frames

KEEP = 12_000
_TAIL = 4000
_FIRST_EPHEMERAL = 32768
_EPHEMERAL_WAIT = 5.0

Source = Literal["stdout", "stderr"]
OutputListener = Callable[[Source, str], None]


class _Exit(BaseModel):
    code: Annotated[int, Field(ge=0, le=255)]
    oom: bool
    left: Annotated[list[Annotated[str, Field(max_length=64)]], Field(max_length=8)]


class _Ports(BaseModel):
    ports: Annotated[list[Annotated[int, Field(ge=1, le=65535)]], Field(max_length=64)]


@dataclass(frozen=True)
class Result:
    """What a command has done. Each text is cut to its head and tail; `output` has both, without control codes."""

    exit_code: int | None
    output: str
    stdout: str
    stderr: str
    omitted: int
    timed_out: bool
    out_of_memory: bool


class Process:
    """A shell and all that it starts. It is `running` until the last of them has ended."""

    def __init__(
        self, channel: Channel, stream: Stream, id: int, command: str, keep: int, on_output: OutputListener | None
    ):
        self.id = id
        self.command = command
        self.on_output = on_output
        self.on_end: Callable[[], None] = lambda: None
        self.exit_code: int | None = None
        self.children_left: list[str] = []
        self._channel, self._stream, self._keep = channel, stream, keep
        self._timed_out = self._out_of_memory = False
        self._tail = ""
        self._opened: dict[int, float] = {}
        self._exited = asyncio.Event()
        self._decoders = {kind: codecs.getincrementaldecoder("utf-8")("replace") for kind in _SOURCES}
        self._clear()
        stream.on_data, stream.on_note, stream.on_end = self._receive, self._note_exit, self._end

    @property
    def running(self) -> bool:
        return not self._stream.ended

    @property
    def last_output(self) -> str:
        """The end of all its output, whether or not that has been read."""
        return strip_controls(self._tail).strip("\n")

    async def wait(self, seconds: float) -> bool:
        """Wait up to `seconds` for the shell to exit, and return whether it has."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._exited.wait()
        if self._stream.ended:
            self._note_exit(self._stream.outcome())
        return self._exited.is_set()

    async def wait_for_all(self, seconds: float) -> None:
        """Wait up to `seconds` for the shell and all of its children to end."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._stream.result()

    def read(self) -> Result:
        """The state, with the output since the last read."""
        both, stdout, stderr = self._both, self._each[frames.DATA], self._each[frames.STDERR]
        self._clear()
        return Result(
            self.exit_code,
            strip_controls(str(both)),
            str(stdout),
            str(stderr),
            both.omitted,
            self._timed_out,
            self._out_of_memory,
        )

    async def write(self, data: bytes, *, close: bool = False) -> None:
        await self._stream.write(data)
        if close:
            self._stream.write_eof()

    async def ports(self) -> list[int]:
        """The TCP ports on which this process or one of its children listens."""
        return self._channel.parse(_Ports, await self._channel.call("ports", id=self._stream.id)).ports

    async def served_ports(self) -> dict[int, float]:
        """The ports that look meant for clients, each with the seconds since it was first seen.

        Tools often use an ephemeral port for their own workers, and Turbopack hangs if another client connects first.
        So such a port counts only if the command or its output names it, or after 5 s with no other port.
        """
        now = time.monotonic()
        self._opened = {port: self._opened.get(port, now) for port in await self.ports()}
        ages = {port: now - since for port, since in self._opened.items()}
        said = f"{self.command} {self._both} {self._tail}"
        text = strip_controls(said) if any(port >= _FIRST_EPHEMERAL for port in ages) else ""
        meant = {port: age for port, age in ages.items() if port < _FIRST_EPHEMERAL or str(port) in text}
        return meant or {port: age for port, age in ages.items() if age >= _EPHEMERAL_WAIT}

    async def stop(self, grace: float = 2.0) -> None:
        """End the whole tree: SIGTERM, and SIGKILL after `grace` seconds."""
        if self.running:
            await self._channel.call("stop", id=self._stream.id, grace=grace)
            with self._channel.deadline():
                await self._stream.result()

    async def time_out(self) -> None:
        self._timed_out = True
        await self.stop(grace=0)

    def kill(self) -> None:
        """End the whole tree without waiting, as a cancelled caller must."""
        self._stream.close()

    def _clear(self) -> None:
        self._both = Clip(self._keep)
        self._each = {kind: Clip(self._keep) for kind in _SOURCES}

    def _receive(self, kind: int, data: bytes, final: bool = False) -> None:
        if text := self._decoders[kind].decode(data, final):
            self._tail = (self._tail + text)[-_TAIL:]
            self._both.add(text)
            self._each[kind].add(text)
            if self.on_output:
                self.on_output(_SOURCES[kind], text)

    def _note_exit(self, message: Message) -> None:
        exit = self._channel.parse(_Exit, message)
        self.exit_code, self._out_of_memory = exit.code, exit.oom
        self.children_left = [strip_controls(name) for name in exit.left]
        self._exited.set()

    def _end(self) -> None:
        for kind in _SOURCES:
            self._receive(kind, b"", final=True)
        with suppress(SandboxError):  # `wait` raises it.
            self._note_exit(self._stream.outcome())
        self._exited.set()
        self.on_end()


_SOURCES: dict[int, Source] = {frames.DATA: "stdout", frames.STDERR: "stderr"}
