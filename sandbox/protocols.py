"""TLS and HTTP/1.1 over any `Connection`. The standard library speaks them only over sockets, and a stream is none."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import TypeVar

import h11

from sandbox.network import Connection
from sandbox.worker import frames

MAX_HEAD = 64 << 10

T = TypeVar("T")


class TlsConnection:
    """The plain text of a TLS connection. Its first use makes the handshake. Raises ssl.SSLError.

    With no `server_name`, this is the server's end. `received` is what has been read from the connection already.
    """

    def __init__(
        self, connection: Connection, context: ssl.SSLContext, server_name: str | None = None, received: bytes = b""
    ) -> None:
        self._connection, self._incoming, self._outgoing = connection, ssl.MemoryBIO(), ssl.MemoryBIO()
        self._incoming.write(received)
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_name is None, server_name)
        self._sending = asyncio.Lock()

    async def read(self) -> bytes:
        with suppress(ssl.SSLEOFError):  # Many programs close the connection without ending TLS first.
            return await self._complete(lambda: self._tls.read(frames.BLOCK))
        return b""

    async def write(self, data: bytes) -> None:
        await self._complete(lambda: self._tls.write(data))

    def write_eof(self) -> None:
        self._connection.write_eof()

    async def _complete(self, operation: Callable[[], T]) -> T:
        while True:
            try:
                result = operation()
            except ssl.SSLWantReadError:
                await self._flush()
                # OpenSSL is not told of the end, as it would then refuse to write to a peer that still listens.
                if not (data := await self._connection.read()):
                    raise ssl.SSLEOFError("The connection was closed.") from None
                self._incoming.write(data)
            else:
                await self._flush()
                return result

    async def _flush(self) -> None:
        if self._outgoing.pending:
            async with self._sending:  # Records must stay whole and in order, and both `read` and `write` send some.
                await self._connection.write(self._outgoing.read())


class TlsClient(TlsConnection):
    """For a port in the sandbox. It accepts any certificate: dev servers sign their own, and nothing secret is sent."""

    def __init__(self, connection: Connection) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        super().__init__(connection, context, "localhost")


class HttpConnection:
    """Our end of an HTTP/1.1 exchange, in h11's events. Raises h11.ProtocolError. `read` and `write` pass bytes on."""

    def __init__(
        self, connection: Connection, role: type[h11.CLIENT] | type[h11.SERVER], max_head: int = MAX_HEAD
    ) -> None:
        self.connection, self.http = connection, h11.Connection(role, max_head)

    async def read(self) -> bytes:
        return await self.connection.read()

    async def write(self, data: bytes) -> None:
        await self.connection.write(data)

    def write_eof(self) -> None:
        self.connection.write_eof()

    @property
    def unread(self) -> bytes:
        """What has arrived after the last event."""
        return self.http.trailing_data[0]

    async def send(self, *events: h11.Event) -> None:
        await self.write(b"".join(self.http.send(event) or b"" for event in events))

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.read())
        return event

    async def response(self) -> h11.Response:
        """The head of the final answer, after any early hints."""
        while isinstance(head := await self.receive(), h11.InformationalResponse):
            pass
        if not isinstance(head, h11.Response):
            raise h11.RemoteProtocolError("No answer came.")
        return head

    async def body(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self.receive(), h11.Data):
            yield bytes(event.data)
