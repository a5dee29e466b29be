"""One GET from the host, over the connection that the proxy's rules give. It follows no redirect."""

import asyncio
import zlib
from collections.abc import Mapping
from dataclasses import dataclass

import h11

from sandbox.egress.policy import EgressPolicy, ProxyError
from sandbox.egress.rules import authority
from sandbox.errors import SettingError
from sandbox.outbound import tls_context
from sandbox.protocols import HttpConnection


@dataclass(frozen=True)
class WebAddress:
    """`host` is in normal form, and `path` includes the query. Equal addresses make equal requests."""

    scheme: str
    host: str
    port: int
    path: str

    @property
    def authority(self) -> str:
        return authority(self.scheme, self.host, self.port)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}{self.path}"


@dataclass(frozen=True)
class Fetched:
    """The names of `headers` are in lower case. Only a success has a `body`."""

    status: int
    headers: Mapping[str, str]
    body: bytes


async def fetch(policy: EgressPolicy, address: WebAddress, most_bytes: int) -> Fetched:
    """Raises ProxyError. The caller decides whether the host may be asked, and sets the deadline."""
    headers = {"Host": address.authority, "User-Agent": "Hutch", "Accept-Encoding": "gzip", "Connection": "close"}
    headers["Accept"] = "text/markdown, text/html, text/plain, */*;q=0.5"
    secure = address.scheme == "https"
    try:
        connection = await policy.connect_by_address_rules(address.host, address.port, address.scheme, verified=secure)
        with connection:
            if secure:
                await connection.start_tls(await asyncio.to_thread(tls_context), address.host)
            request = h11.Request(method="GET", target=address.path, headers=list(headers.items()))
            server = HttpConnection(connection, h11.CLIENT)
            await server.send(request, h11.EndOfMessage())
            return await _receive(server, most_bytes)
    except (h11.ProtocolError, zlib.error):
        raise ProxyError(502, f"{address.host} sent no valid answer.") from None
    except (OSError, SettingError) as error:
        raise ProxyError(502, f"The connection to {address.host} failed: {error}") from None


async def _receive(server: HttpConnection, most_bytes: int) -> Fetched:
    too_large = ProxyError(502, f"The page is over the limit of {most_bytes:,} bytes.")
    head, body = await server.response(), bytearray()
    status, headers = head.status_code, {name.decode(): value.decode(errors="replace") for name, value in head.headers}
    if status >= 300:
        return Fetched(status, headers, b"")
    async for data in server.body():
        body += data
        if len(body) > most_bytes:
            raise too_large
    if headers.get("content-encoding", "identity").lower() == "identity":
        return Fetched(status, headers, bytes(body))
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)
    unpacked = unpacker.decompress(body, most_bytes + 1)
    if len(unpacked) > most_bytes:
        raise too_large
    if not unpacker.eof:
        raise zlib.error
    return Fetched(status, headers, unpacked)
