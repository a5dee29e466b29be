"""Lets the mirror answer under the name of any registry, and of each host that it has a stand-in for.

The proxy never looks up or contacts the named host.

A sandbox trusts its authority through NODE_EXTRA_CA_CERTS, SSL_CERT_FILE and REQUESTS_CA_BUNDLE. A file that the user
names in one of these stays trusted if it exists when the sandbox starts. Chromium reads none of them.
"""

import asyncio
import base64
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import h11

from sandbox.egress.policy import HEAD_SECONDS, EgressPolicy, error_response
from sandbox.egress.rules import authority
from sandbox.environment import INSTALLER_LOGIN
from sandbox.errors import SandboxError
from sandbox.mirror import FETCH_SECONDS, paths, standins
from sandbox.network import Connection
from sandbox.protocols import HttpConnection

if TYPE_CHECKING:
    from sandbox.egress.tls import Authority

_MAX_HOSTS = 1000
_TLS_HANDSHAKE = b"\x16"
# Inside `bun run`, npm sends "bun/" as its name.
_INSTALLER = re.compile(r"(npm|pnpm|yarn|bun|uv|pip|poetry|pdm)/", re.IGNORECASE)
# npm sends a whole URL inside a tunnel too, if it has also used a plain HTTP registry.
_PATH = re.compile(r"^(?:https?://[^/?]*)?([^?]*)(.*)", re.IGNORECASE)
_LOGIN = f"Basic {base64.b64encode(INSTALLER_LOGIN.encode()).decode()}"
_FORWARDED = ("accept", "accept-encoding", "if-none-match", "range")


def headers_of(request: h11.Request) -> dict[str, str]:
    return {name.decode(): value.decode("latin-1") for name, value in request.headers}


def is_installer(headers: Mapping[str, str]) -> bool:
    """Whether a package manager sent the request. This prevents mistakes only: any program can claim to be one."""
    name = headers.get("user-agent", "")
    if name.startswith("Bun/"):  # An app that runs on Bun has the same name as Bun's installer.
        return headers.get("accept") == "application/json, */*"
    return headers.get("proxy-authorization") == _LOGIN or bool(_INSTALLER.match(name))


def route(method: str, path: str, headers: Mapping[str, str], installer: bool) -> paths.Route | None:
    """What to ask the mirror in place of a request to some host. None if the request is not for a package."""
    if installer and method in ("GET", "HEAD") and paths.parse_python(path, headers.get("accept", "")):
        return paths.Route(path, "")
    return paths.route(method, path, headers.get("accept", ""), installer)


class Registries:
    """One sandbox's stand-in for registries.

    `defaults` maps the URL of each registry that tools use when none is set to its path on the mirror.
    `configured` holds the URLs of the registries that the mirror fetches from.
    """

    def __init__(
        self,
        policy: EgressPolicy,
        authority: "Authority",
        serve_mirror: Callable[[Connection], Awaitable[None]],
        defaults: Mapping[str, str],
        configured: Iterable[str | None],
    ) -> None:
        self._policy = policy
        self._authority = authority
        self._serve_mirror = serve_mirror
        self._defaults = {url.rstrip("/"): path for url, path in defaults.items()}
        self._own_hosts = {host for url in (*defaults, *configured) if (host := _host_of(url or ""))}
        self._in_use = {*self._own_hosts, *standins.HOSTS}

    def stands_in_for(self, host: str, port: int, request: h11.Request) -> bool:
        """Whether requests to this host are read to see if the mirror can answer them."""
        headers = headers_of(request)
        # A browser, curl and git give their name with CONNECT, so they can be refused without a handshake.
        is_named = request.method == b"CONNECT" and "user-agent" in headers
        if is_named and not is_installer(headers) and not (host in standins.HOSTS and port in (80, 443)):
            return False
        # A wildcard must not take installs away from the user's registry and the cache.
        return not self._policy.allows(host, port, wildcards=host not in self._own_hosts)

    async def serve_plain(self, client: Connection, host: str, port: int, request: h11.Request) -> None:
        """Answer one request. The client's next one could be for another host."""
        origin = _origin(host, port, secure=False)
        if not (head := self._for_mirror(origin, request, installer=False, last=True)):
            raise self._policy.refuse_host(host, port)
        await self._serve_mirror(_Requests(client, head, lambda: _ignore_the_rest(client)))

    async def serve_tunnel(self, client: Connection, host: str, port: int, connect: h11.Request, rest: bytes) -> None:
        """Answer the requests in a tunnel that has been accepted. `rest` is what followed the CONNECT request."""
        with suppress(OSError, SandboxError):
            rest = rest or await asyncio.wait_for(client.read(), HEAD_SECONDS)
        # Node's fetch and Yarn 4 open a tunnel for plain HTTP too.
        if secure := rest.startswith(_TLS_HANDSHAKE):
            client, rest = self._authority.accept(client, host, rest), b""
        origin = _origin(host, port, secure)
        reader, installer = _RequestReader(client, rest), is_installer(headers_of(connect))

        async def translate(request: h11.Request | None) -> bytes:
            if request is None:
                return b""
            if head := self._for_mirror(origin, request, installer, last=reader.has_body):
                return head
            error = self._policy.refuse_host(host, port)
            # An app would take a 403 for the real host's answer. With none, its call fails as it does offline.
            if installer or is_installer(headers_of(request)):
                await client.write(error_response(error, with_body=request.method != b"HEAD"))
            return b""

        async def following() -> bytes:
            return await translate(await reader.next(FETCH_SECONDS + HEAD_SECONDS))

        first = await reader.next(HEAD_SECONDS)
        # Package managers and browsers open more connections than they use.
        if first is None and host not in self._in_use:
            self._policy.refuse_host(host, port)
        if head := await translate(first):
            if len(self._in_use) < _MAX_HOSTS:
                self._in_use.add(host)
            await self._serve_mirror(_Requests(client, head, following))

    def _for_mirror(self, origin: str, request: h11.Request, installer: bool, last: bool) -> bytes:
        """The request that the mirror gets, or nothing if this one is to be refused."""
        headers, path = headers_of(request), _PATH.sub(r"\1", request.target.decode())
        method, host = request.method.decode(), origin.partition("://")[2]
        if host in standins.HOSTS and method in ("GET", "HEAD", "OPTIONS"):
            target = _PATH.sub(r"\1\2", request.target.decode())
            target, fields = "/" + target.removeprefix("/"), [(standins.HOST_HEADER, host)]
        elif found := self._at_default(origin, path) or route(
            method, path, headers, installer or is_installer(headers)
        ):
            target, fields = found.path, [(paths.ADDRESS_HEADER, origin + found.prefix)]
        else:
            return b""
        fields.append(("Host", "mirror"))
        fields += [("Connection", "close")] if last or headers.get("connection") == "close" else []
        kept = [(name, value) for name, value in headers.items() if name in _FORWARDED and value.isascii()]
        head = h11.Request(method=request.method, target=target, headers=[*kept, *fields])
        return h11.Connection(h11.CLIENT).send(head)

    def _at_default(self, origin: str, path: str) -> paths.Route | None:
        """A default registry's prefix is known, so the mirror answers or refuses all that is below it."""
        for url, mirror_path in self._defaults.items():
            if url.startswith(origin) and (origin + path).startswith(url + "/"):
                prefix = url.removeprefix(origin)
                return paths.Route(mirror_path + path.removeprefix(prefix), prefix)
        return None


class _RequestReader:
    """Reads the heads of a connection's requests. No package request has a body, so one that does is the last."""

    def __init__(self, client: Connection, unread: bytes) -> None:
        self._client = client
        self._unread = unread
        self.has_body = False

    async def next(self, seconds: float) -> h11.Request | None:
        """None if the client has left, is silent or does not speak HTTP."""
        if self.has_body:
            await _ignore_the_rest(self._client)
            return None
        client = HttpConnection(self._client, h11.SERVER)
        if self._unread:
            client.http.receive_data(self._unread)
        with suppress(OSError, SandboxError, h11.ProtocolError):
            async with asyncio.timeout(seconds):
                request = await client.receive()
            if isinstance(request, h11.Request):
                self.has_body = not isinstance(client.http.next_event(), h11.EndOfMessage)
                self._unread = client.unread
                return request
        return None


class _Requests:
    """A client as the mirror sees it: its requests are rewritten, and the answers reach it unchanged."""

    def __init__(self, client: Connection, first: bytes, following: Callable[[], Awaitable[bytes]]) -> None:
        self._first, self._following = first, following
        self._client = client

    async def read(self) -> bytes:
        first, self._first = self._first, b""
        return first or await self._following()

    async def write(self, data: bytes) -> None:
        await self._client.write(data)

    def write_eof(self) -> None:
        self._client.write_eof()


def _host_of(url: str) -> str | None:
    with suppress(ValueError):  # The mirror reports a bad URL.
        return urlsplit(url).hostname
    return None


def _origin(host: str, port: int, secure: bool) -> str:
    scheme = "https" if secure else "http"
    return f"{scheme}://{authority(scheme, host, port)}"


async def _ignore_the_rest(client: Connection) -> bytes:
    """Wait for the client to leave. An earlier end of input would make the mirror drop its answer."""
    async with asyncio.timeout(FETCH_SECONDS + HEAD_SECONDS):
        while await client.read():
            pass
    return b""
