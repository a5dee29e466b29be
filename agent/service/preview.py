"""Carries a preview's connections, and adds the element picker to a page that is shown in a frame.

It works on the mapped port itself, so the app has the origin, storage and cookies that it has in a tab of its own.
"""

import asyncio
import json
import re
import secrets
import zlib
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from importlib.resources import files

import h11

from sandbox import Connection, HttpConnection, SandboxError, TlsClient, splice

Headers = list[tuple[bytes, bytes]]

MAX_HEAD = 1 << 20  # All ports of localhost share their cookies, so a browser's request can be this long.
HEAD_TIMEOUT = 60.0

_METHOD = re.compile(rb"[A-Z]+(?: |$)")
# The answer must be whole and readable, not "you have it already" or a part.
_NOT_FOR_FRAMES = (b"accept-encoding", b"if-none-match", b"if-modified-since", b"range", b"if-range")


class PreviewRelay:
    """A `Relay` for the runs of the service on this port. Only that service's page can use the picker."""

    def __init__(self, service_port: int) -> None:
        self._pages = [f"http://{host}:{service_port}" for host in ("localhost", "127.0.0.1")]
        script = files("agent.service").joinpath("preview_picker.js").read_text(encoding="utf-8")
        self._picker = script.replace("PAGE_ORIGINS", json.dumps(self._pages)).encode()

    async def __call__(self, visitor: Connection, server: Connection, scheme: str) -> None:
        with suppress(OSError, SandboxError, h11.ProtocolError):  # The browser reports a broken connection itself.
            start = _FirstRequest(visitor)
            async with asyncio.timeout(HEAD_TIMEOUT):
                request = await start.head()
            asked = dict(request.headers) if request else {}
            # A browser can't ask about a certificate inside a frame, so the frame speaks plain HTTP to an HTTPS app.
            if request and scheme == "https":
                server = TlsClient(server)
            if request is None or not (b"sec-fetch-dest" in asked or b"upgrade" in asked):
                await server.write(bytes(start.received))
                await splice(visitor, server)
            elif request.target == PICKER_PATH:
                fields = [(b"content-type", b"text/javascript"), (b"content-length", b"%d" % len(self._picker))]
                await visitor.write(_head(b"HTTP/1.1 200 OK", [*fields, (b"connection", b"close")]) + self._picker)
            else:
                line = b"%b %b HTTP/%b" % (request.method, request.target, request.http_version)
                await server.write(_head(line, _request_headers(request, scheme)) + start.unread)
                if asked.get(b"sec-fetch-dest") == b"iframe":
                    server = _Framed(self._answer(request, server), server)
                await splice(visitor, server)

    async def _answer(self, request: h11.Request, server: Connection) -> AsyncIterator[bytes]:
        """The server's answer to a frame. It ends with the connection, so it needs no length."""
        host = dict(request.headers).get(b"host", b"localhost")
        app = HttpConnection(server, h11.CLIENT, MAX_HEAD)
        app.http.send(h11.Request(method=request.method, target="/", headers=[(b"host", host)]))  # It is sent already.
        response = await app.response()
        headers = list(response.headers)
        yield _head(b"HTTP/1.1 %d " % response.status_code, framed_headers(headers, host, self._pages))
        async for data in with_picker(app.body(), headers) if takes_picker(headers) else app.body():
            if data:
                yield data


class _Framed:
    """The server's side of a connection, with its answer replaced."""

    def __init__(self, answer: AsyncIterator[bytes], server: Connection) -> None:
        self._answer, self._server = answer, server

    async def read(self) -> bytes:
        try:
            return await anext(self._answer, b"")
        except h11.ProtocolError as error:
            raise ConnectionError("the app's answer is not HTTP") from error

    async def write(self, data: bytes) -> None:
        await self._server.write(data)

    def write_eof(self) -> None:
        self._server.write_eof()


class _FirstRequest(HttpConnection):
    """Keeps the bytes that it reads, so that a connection that is not HTTP can be passed on as it is."""

    def __init__(self, visitor: Connection) -> None:
        super().__init__(visitor, h11.SERVER, MAX_HEAD)
        self.received = bytearray()

    async def read(self) -> bytes:
        self.received += (data := await super().read())
        if not _METHOD.match(self.received):  # h11 would wait for a blank line, which another protocol never sends.
            raise h11.RemoteProtocolError("This is not HTTP.")
        return data

    async def head(self) -> h11.Request | None:
        with suppress(h11.ProtocolError):
            if isinstance(request := await self.receive(), h11.Request):
                return request
        return None


def _request_headers(request: h11.Request, scheme: str) -> Headers:
    asked, headers = dict(request.headers), request.headers.raw_items()
    changed: dict[bytes, bytes | None] = {}
    if b"upgrade" not in asked:
        # Each request then has a connection of its own, and a frame's is always the first on it.
        changed[b"connection"] = b"close"
    if asked.get(b"sec-fetch-dest") == b"iframe":
        changed |= dict.fromkeys(_NOT_FOR_FRAMES) | {b"accept-encoding": b"identity"}
    if scheme == "https":  # The app's check against forged requests expects its own scheme.
        own = b"http://%b/" % asked.get(b"host", b"")
        for name in (b"origin", b"referer"):
            if (asked.get(name, b"") + b"/").startswith(own):
                changed[name] = b"https" + asked[name].removeprefix(b"http")
    kept = [(name, value) for name, value in headers if name.lower() not in changed]
    return kept + [(name, value) for name, value in changed.items() if value is not None]


def _head(line: bytes, headers: Headers) -> bytes:
    return b"\r\n".join([line, *(b"%b: %b" % field for field in headers), b"", b""])


PICKER_PATH = b"/__hutch__/picker.js"
MAX_PROLOGUE = 64 << 10
_BLOCK = 64 << 10

_NONCE = secrets.token_hex(16).encode()
# It is short and goes first: an app's <meta charset> must stay near the top, and its <meta> policy must come later.
PICKER_TAG = b'<script src="%b" nonce="%b"></script>' % (PICKER_PATH, _NONCE)
# Anything else before the doctype would put the page into quirks mode.
_PROLOGUE = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|<!--.*?-->|<\?[^>]*>)*+(<!doctype[^>]*>)?", re.I | re.S)
_CONTENT = re.compile(rb"<[^!?]|[^<]...", re.S)
_UTF_16 = (b"\xff\xfe", b"\xfe\xff")
_POLICIES = (b"content-security-policy", b"content-security-policy-report-only")
_DROPPED = (b"connection", b"keep-alive", b"transfer-encoding", b"x-frame-options", b"cache-control")


def takes_picker(headers: Headers) -> bool:
    fields = {name: value.lower() for name, value in headers}
    return (
        fields.get(b"content-type", b"").startswith(b"text/html")
        and b"utf-16" not in fields[b"content-type"]
        and fields.get(b"content-encoding", b"identity") in (b"identity", b"gzip", b"deflate")
        and not fields.get(b"content-disposition", b"").startswith(b"attachment")
    )


def framed_headers(headers: Headers, host: bytes, pages: Sequence[str]) -> Headers:
    """`headers` have lower-case names. An app that refuses frames still refuses all but `pages` and its own."""
    ancestors = [page.encode() for page in pages]
    dropped = _DROPPED + ((b"content-length", b"content-encoding") if takes_picker(headers) else ())
    result = [(b"connection", b"close"), (b"cache-control", b"no-store")]
    for name, value in headers:
        if name in _POLICIES:
            value = b",".join(_widen(policy, b"http://" + host, ancestors) for policy in value.split(b","))
        elif name == b"location" and (value + b"/").startswith(b"https://%b/" % host):
            value = b"http" + value.removeprefix(b"https")
        elif name == b"x-frame-options":
            result.append((_POLICIES[0], b" ".join([b"frame-ancestors 'self'", *ancestors])))
        if name not in dropped:
            result.append((name, value))
    return result


def _widen(policy: bytes, origin: bytes, ancestors: list[bytes]) -> bytes:
    """Allow the picker and the page. The rest of the policy holds, so the app breaks here as it would elsewhere."""
    directives: dict[bytes, list[bytes]] = {}
    for words in filter(None, map(bytes.split, policy.split(b";"))):
        directives.setdefault(words[0].lower(), words[1:])
    added = {b"frame-ancestors": ancestors}
    for name in (b"script-src-elem", b"script-src", b"default-src"):
        if name in directives:
            # 'strict-dynamic' ignores addresses. Without it, a nonce would switch 'unsafe-inline' off.
            strict = b"'strict-dynamic'" in map(bytes.lower, directives[name])
            added[name] = [b"'nonce-%b'" % _NONCE if strict else origin + PICKER_PATH]
            break
    for name in added.keys() & directives.keys():
        directives[name] = [source for source in directives[name] if source.lower() != b"'none'"] + added[name]
    return b"; ".join(b" ".join([name, *sources]) for name, sources in directives.items())


async def with_picker(body: AsyncIterator[bytes], headers: Headers) -> AsyncIterator[bytes]:
    """Only the start of the document is held back, so a page that is streamed stays streamed."""
    if dict(headers).get(b"content-encoding", b"identity").lower() != b"identity":
        body = _decompressed(body)
    start, end = b"", 0
    async for data in body:
        start += data
        prologue = _PROLOGUE.match(start, 0, MAX_PROLOGUE)
        assert prologue
        end = prologue.end()
        if prologue[1] or _CONTENT.match(start, end) or len(start) >= MAX_PROLOGUE:
            break
    yield start if start.startswith(_UTF_16) else start[:end] + PICKER_TAG + start[end:]
    async for data in body:
        yield data


async def _decompressed(body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """For a server that compresses although it was asked not to. A small input can give a huge output."""
    decoder = zlib.decompressobj(zlib.MAX_WBITS | 32)
    async for data in body:
        try:
            while block := decoder.decompress(data, _BLOCK):
                yield block
                if decoder.eof:
                    break
                data = decoder.unconsumed_tail
        except zlib.error as error:
            raise ConnectionError("the app's page can't be decompressed") from error
        if decoder.eof:
            return
