"""The gateway's HTTP side. A connection carries one request."""

import asyncio
import json
import time
from contextlib import suppress

import h11

from agent.drivers.agents.gateway_rules import Refused
from agent.models.json_values import Json
from sandbox import Connection, SandboxError

MAX_HEAD_BYTES = 64 * 2**10
MAX_BODY_BYTES = 32 * 2**20
READ_SECONDS = 60.0


class Exchange:
    """A client that leaves, or keeps the writes waiting for `patience` seconds in all, is `gone` and gets no more."""

    def __init__(self, connection: Connection, patience: float) -> None:
        self._connection, self._patience = connection, patience
        self._http = h11.Connection(h11.SERVER, MAX_HEAD_BYTES)
        self._headers: dict[bytes, bytes] = {}
        self.method = self.path = ""
        self.began = self.gone = False

    async def read_head(self) -> bool:
        """False if the client sent nothing."""
        try:
            async with asyncio.timeout(READ_SECONDS):
                head = await self._next()
        except TimeoutError:
            return False
        if not isinstance(head, h11.Request):
            return False
        self.method, self.path = head.method.decode(), head.target.decode(errors="replace").partition("?")[0]
        self._headers = dict(head.headers)
        return True

    async def read_body(self) -> bytes:
        too_large = Refused(f"the body is larger than {MAX_BODY_BYTES // 2**20} MB", 413)
        if self._headers.get(b"content-encoding", b"identity") != b"identity":
            raise Refused("the body must not be compressed", 415)
        if int(self._headers.get(b"content-length", 0)) > MAX_BODY_BYTES:
            raise too_large
        if self._http.they_are_waiting_for_100_continue:
            await self._send(h11.InformationalResponse(status_code=100, headers=[]))
        body = bytearray()
        try:
            async with asyncio.timeout(READ_SECONDS):
                while isinstance(part := await self._next(), h11.Data):
                    body += part.data
                    if len(body) > MAX_BODY_BYTES:
                        raise too_large
        except TimeoutError:
            raise Refused(f"the body did not arrive in {READ_SECONDS:g} s", 408) from None
        return bytes(body)

    async def write(self, data: bytes, *, streamed: bool, status: int = 200) -> None:
        if not self.began:
            self.began = True
            headers = [("Content-Type", "text/event-stream" if streamed else "application/json")]
            await self._send(h11.Response(status_code=status, headers=[*headers, ("Connection", "close")]))
        await self._send(h11.Data(data))

    async def answer(self, document: Json, status: int = 200) -> None:
        await self.write(json.dumps(document).encode(), streamed=False, status=status)
        await self.end()

    async def fail(self, status: int, message: str, code: str) -> None:
        error = {"message": message, "type": "invalid_request_error" if status < 500 else "server_error", "code": code}
        if not self.began:
            await self.answer({"error": error}, status)
            return
        # A client of Chat Completions reads `error`, and one of Responses reads `response`.
        event = {"type": "response.failed", "error": error, "response": {"status": "failed", "error": error}}
        await self.write(f"data: {json.dumps(event)}\n\n".encode(), streamed=True)
        await self.end()

    async def end(self) -> None:
        await self._send(h11.EndOfMessage())

    async def close(self) -> None:
        """Wait until the client closes too: closing first would drop what is still on its way there."""
        with suppress(OSError, SandboxError):
            self._connection.write_eof()
            async with asyncio.timeout(0 if self.gone else READ_SECONDS):
                while await self._connection.read():
                    pass

    async def _next(self) -> object:
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                self._http.receive_data(await self._connection.read())
        except h11.RemoteProtocolError as error:
            raise Refused("the request is not complete, valid HTTP", error.error_status_hint) from None
        return event

    async def _send(self, event: h11.Event) -> None:
        if self.gone:
            return
        since = time.monotonic()
        try:
            async with asyncio.timeout(self._patience):
                await self._connection.write(self._http.send(event) or b"")
        except (OSError, SandboxError, h11.LocalProtocolError):
            self.gone = True
        self._patience -= time.monotonic() - since
