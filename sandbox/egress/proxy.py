"""The HTTP side of the proxy. A connection carries one request or one tunnel, and so reaches one host."""

import asyncio
import re
from contextlib import suppress

import h11

from sandbox.channel import Stream
from sandbox.egress.policy import HEAD_SECONDS, EgressPolicy, ProxyError, error_response
from sandbox.egress.registries import Registries
from sandbox.egress.rules import authority
from sandbox.errors import SandboxError
from sandbox.network import Connection, splice
from sandbox.protocols import MAX_HEAD, HttpConnection

IDLE_SECONDS = 300.0

_URL = re.compile(r"http://([^/?#]*)([^#]*)", re.IGNORECASE)
_ESTABLISHED = h11.Response(status_code=200, headers=[], reason=b"Connection established")
_HOP_BY_HOP = {b"host", b"connection", b"keep-alive", b"te", b"upgrade", b"proxy-connection", b"proxy-authorization"}


class _Peer(HttpConnection):
    """One end of an exchange. Bytes from either end reset the idle timeout that the two share."""

    def __init__(self, connection: Connection, role: type[h11.CLIENT] | type[h11.SERVER], idle: asyncio.Timeout):
        super().__init__(connection, role)
        self.idle = idle

    def detach(self) -> Connection:
        """The connection, with no idle timeout: the mirror is silent until it has a whole file, and has deadlines."""
        self.idle.reschedule(None)
        return self.connection

    async def read(self) -> bytes:
        data = await self.connection.read()
        if not self.idle.expired():
            self.idle.reschedule(asyncio.get_running_loop().time() + IDLE_SECONDS)
        return data


async def serve(policy: EgressPolicy, registries: Registries, stream: Stream) -> None:
    with suppress(OSError, SandboxError, h11.ProtocolError):  # The client reports a broken connection itself.
        async with asyncio.timeout(IDLE_SECONDS) as idle:
            client = _Peer(stream, h11.SERVER, idle)
            method = b""
            try:
                request = await _head(client)
                method = request.method
                await (_tunnel if method == b"CONNECT" else _forward)(policy, registries, client, request)
            except ProxyError as error:
                await stream.write(error_response(error, with_body=method != b"HEAD"))
        # Closing the stream at once would drop what the worker has yet to pass on.
        async with asyncio.timeout(HEAD_SECONDS):
            stream.write_eof()
            while await stream.read():
                pass
            await stream.result()


async def _head(client: _Peer) -> h11.Request:
    try:
        async with asyncio.timeout(HEAD_SECONDS):
            request = await client.receive()
    except TimeoutError:
        raise ProxyError(408, f"The request's head did not arrive within {HEAD_SECONDS:g} s.") from None
    except h11.RemoteProtocolError as error:
        raise ProxyError(
            error.error_status_hint, "The request is not valid HTTP/1.1, or its head is too long."
        ) from None
    if not isinstance(request, h11.Request):
        raise ConnectionResetError
    if len(request.target) + sum(len(name) + len(value) for name, value in request.headers) > MAX_HEAD:
        raise ProxyError(431, f"The request's head is over the limit of {MAX_HEAD} bytes.")
    return request


async def _tunnel(policy: EgressPolicy, registries: Registries, client: _Peer, request: h11.Request) -> None:
    host, port = policy.parse(request.target.decode(), None)
    if registries.stands_in_for(host, port, request):
        await client.send(_ESTABLISHED)
        await registries.serve_tunnel(client.detach(), host, port, request, client.unread)
        return
    with await policy.connect(host, port, "https") as connection:
        await client.send(_ESTABLISHED)
        await connection.write(client.unread)
        await splice(client, _Peer(connection, h11.CLIENT, client.idle))


async def _forward(policy: EgressPolicy, registries: Registries, client: _Peer, request: h11.Request) -> None:
    if not (url := _URL.fullmatch(request.target.decode())):
        raise ProxyError(400, "This is Hutch's proxy. It takes a whole http:// URL, or CONNECT for anything else.")
    host, port = policy.parse(url[1], 80)
    if registries.stands_in_for(host, port, request):
        await registries.serve_plain(client.detach(), host, port, request)
        return
    # The client's own Host header could pick another site at the same address.
    headers = [(b"Host", authority("http", host, port).encode()), *_forwarded_headers(request)]
    with await policy.connect(host, port, "http") as connection:
        server = _Peer(connection, h11.CLIENT, client.idle)
        await server.send(h11.Request(method=request.method, target="/" + url[2].removeprefix("/"), headers=headers))
        upload = asyncio.create_task(_upload(client, server))
        try:
            await _download(server, client)
        except (OSError, h11.ProtocolError):
            if client.http.our_state is not h11.SEND_RESPONSE:
                raise
            raise ProxyError(502, f"{host} sent no valid answer.") from None
        finally:
            upload.cancel()
            await asyncio.gather(upload, return_exceptions=True)


async def _upload(client: _Peer, server: _Peer) -> None:
    try:
        await _body(client, server)
    except (SandboxError, h11.ProtocolError):
        server.write_eof()  # The server would otherwise wait for the rest.


async def _download(server: _Peer, client: _Peer) -> None:
    while isinstance(head := await server.receive(), h11.InformationalResponse):
        await client.send(h11.InformationalResponse(status_code=head.status_code, headers=[]))
    if not isinstance(head, h11.Response):
        raise ConnectionResetError
    await client.send(h11.Response(status_code=head.status_code, reason=head.reason, headers=_forwarded_headers(head)))
    await _body(server, client)


async def _body(source: _Peer, target: _Peer) -> None:
    async for data in source.body():
        await target.send(h11.Data(data))
    await target.send(h11.EndOfMessage())


def _forwarded_headers(head: h11.Request | h11.Response) -> list[tuple[bytes, bytes]]:
    # With two lengths, the receiver might see a second message where the proxy saw a body.
    chunked = any(name == b"transfer-encoding" for name, _ in head.headers)
    dropped = _HOP_BY_HOP | {b"content-length"} if chunked else _HOP_BY_HOP
    return [*(pair for pair in head.headers.raw_items() if pair[0].lower() not in dropped), (b"Connection", b"close")]
