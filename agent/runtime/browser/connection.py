"""The driver's process in the sandbox, and the lines of JSON that go to and from it."""

import asyncio
import json
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from itertools import count
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, ValidationError

from agent.core.messages import Value
from agent.core.wording import _
from agent.store.pictures import MAX_SCREENSHOT_BYTES
from sandbox import OperationError, Process, Sandbox, SandboxError, clip, strip_controls

MAX_FRAME = 2 * MAX_SCREENSHOT_BYTES

# The image's own node, with every module sent from here: nothing that a task can write decides what runs.
# Its home is its own, as a clean room resets the app's. It calls only loopback, so it needs no proxy.
_NODE = (
    "/bin/mkdir -p /tmp/hutch-browser && cd /opt/hutch && exec /usr/bin/env -u NODE_OPTIONS -u NODE_USE_ENV_PROXY "
    "HOME=/tmp/hutch-browser TMPDIR=/tmp/hutch-browser /opt/hutch/node/bin/node --input-type=module -e"
)


class BrowserFailed(Exception):
    """The driver gave no usable answer. If it had not `begun` the request, that is safe to send again."""

    def __init__(self, cause: str, *, begun: bool = True) -> None:
        super().__init__(
            _("The browser gave no usable report. {cause}", cause=clip(strip_controls(cause), 1000)).strip()
        )
        self.begun = begun


class _Frame(Value):
    kind: Literal["began", "result", "error", "wrote"]
    id: int = 0
    result: JsonValue = None
    error: Annotated[str, Field(max_length=2000)] = ""


@dataclass
class _Call:
    begun: bool = False
    answer: _Frame | None = None
    ended: asyncio.Event = field(default_factory=asyncio.Event)


@cache
def modules() -> dict[str, str]:
    """The driver's JavaScript, by file name."""
    sources = [file for file in files("agent.runtime.browser").iterdir() if file.name.endswith(".mjs")]
    return {file.name: file.read_text(encoding="utf-8") for file in sources}


class Connection:
    def __init__(self, process: Process, on_write: Callable[[], None]) -> None:
        self.failure: str | None = None
        self._process, self._on_write = process, on_write
        self._calls: dict[int, _Call] = {}
        self._ids = count(1)
        self._line: list[str] = []
        self._size = 0
        self._errors = ""
        self._sending = asyncio.Lock()
        self._greeting = json.dumps(modules()) + "\n"
        process.on_output = self._receive
        self._watch = asyncio.create_task(self._wait_for_exit())

    @classmethod
    async def open(cls, box: Sandbox, on_write: Callable[[], None]) -> Self:
        return cls(await box.start(f"{_NODE} {shlex.quote(modules()['boot.mjs'])}", keep=3), on_write)

    async def call(self, request: dict[str, JsonValue], seconds: float) -> JsonValue:
        id = next(self._ids)
        call = self._calls[id] = _Call()
        try:
            async with asyncio.timeout(seconds):
                if self.failure is None:
                    await self._send(json.dumps(request | {"id": id}))
                    await call.ended.wait()
        except TimeoutError:
            self.close(_("It did not answer within {seconds:.0f} s.", seconds=seconds))
            call.begun = True
        except BaseException:
            self.close(_("It was stopped."))  # Otherwise it would go on pressing buttons for a caller that has left.
            raise
        finally:
            del self._calls[id]
        if call.answer is None:
            raise BrowserFailed(self.failure or "", begun=call.begun)
        if call.answer.kind == "error":
            raise BrowserFailed(call.answer.error)
        return call.answer.result

    def close(self, cause: str) -> None:
        if self.failure is None:
            self.failure = cause
            self._process.kill()
            self._watch.cancel()
            for call in self._calls.values():
                call.ended.set()

    async def _send(self, line: str) -> None:
        async with self._sending:
            greeting, self._greeting = self._greeting, ""
            try:
                await self._process.write(f"{greeting}{line}\n".encode())
            except OperationError as error:
                self.close(str(error))

    async def _wait_for_exit(self) -> None:
        try:
            while not await self._process.wait(3600):
                pass
        except SandboxError as error:
            self.close(str(error))
        else:
            ended = _("It ended. {errors}", errors=self._errors)
            self.close(_("It ran out of memory.") if self._process.read().out_of_memory else ended)

    def _receive(self, source: str, text: str) -> None:
        if source == "stderr":
            self._errors = (self._errors + text)[:2000]
            return
        for index, piece in enumerate(text.split("\n")):
            if index and self.failure is None:
                self._dispatch("".join(self._line))
                self._line, self._size = [], 0
            self._size += len(piece)
            if self._size > MAX_FRAME:
                self.close(_("Its answer was too long."))
                return
            self._line.append(piece)

    def _dispatch(self, line: str) -> None:
        try:
            frame = _Frame.model_validate_json(line)
        except ValidationError:
            self.close(_("Its answer was malformed."))
            return
        if frame.kind == "wrote":
            self._on_write()
        elif call := self._calls.get(frame.id):
            call.begun = True
            if frame.kind != "began":
                call.answer = frame
                call.ended.set()
