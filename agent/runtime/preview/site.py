"""Translates headers between a browser, which sees the run's own ports, and the app, which expects its own numbers."""

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field

Headers = list[tuple[bytes, bytes]]
AroundWrites = Callable[[], AbstractAsyncContextManager[None]]
"""It is held from before a request that may write reaches the app until the app begins to answer."""

# The browser sends every run's cookies to each program on localhost, and many refuse a request with over 8 KB of them.
MOST_OTHER_COOKIES = 6000
_MARKED = re.compile(rb".*\.hutch-[0-9a-f]{10}")
_LOCAL = re.compile(rb"https?://(localhost|127\.0\.0\.1|\[::1\]):(\d{1,5})(?=[/?#]|$)")
# The answer must be whole and readable, not "you have it already" or a part.
_NOT_FOR_REWRITING = (b"if-none-match", b"if-modified-since", b"range", b"if-range")


@dataclass
class Port:
    """The app's port `number`, which is `own` on the host. With `has_number`, the host has it under `number` too."""

    number: int
    own: int
    has_number: bool
    scheme: str = "http"

    @property
    def url(self) -> str:
        """Also for an HTTPS app: a frame can't ask about a certificate, and it must have the origin of a tab."""
        return f"http://localhost:{self.own}"


@dataclass
class Site:
    """A run's ports, and the origins of the pages that may frame them."""

    run: str
    pages: Sequence[str]
    ports: dict[int, Port] = field(default_factory=dict)
    around_writes: AroundWrites = nullcontext

    @property
    def cookie_suffix(self) -> str:
        """All ports of localhost share their cookies, so a run's have this after their names."""
        return f".hutch-{self.run}"


class Translation:
    """One request of a browser to `port`, and its answer."""

    def __init__(self, site: Site, port: Port, headers: Headers) -> None:
        self._site, self._port, self._headers = site, port, headers
        self.asked = {name.lower(): value for name, value in headers}
        self.host = self.asked.get(b"host", b"localhost")
        self._suffix = site.cookie_suffix.encode()
        cookies = b";".join(value for name, value in headers if name.lower() == b"cookie").split(b";")
        self._cookies = [cookie.strip().partition(b"=")[::2] for cookie in cookies]

    def request(self, *, whole: bool) -> Headers:
        """With `whole`, the answer is to be rewritten."""
        own = [(name.removesuffix(self._suffix), value) for name, value in self._cookies if name.endswith(self._suffix)]
        cookie = b"; ".join(name + b"=" + value if name else value for name, value in own)
        changed: dict[bytes, bytes | None] = {b"cookie": cookie or None}
        if b"upgrade" not in self.asked:
            changed[b"connection"] = b"close"  # So each request is the first on its connection.
        if whole:
            changed |= dict.fromkeys(_NOT_FOR_REWRITING) | {b"accept-encoding": b"identity"}
        # An app compares Origin with Host or with a list, so both are as in the sandbox. Other requests keep their
        # Host, from which the app makes the addresses in its pages.
        if b"origin" in self.asked:
            changed[b"host"] = self._inward(b"http://" + self.host).partition(b"//")[2]
            changed |= {name: self._inward(self.asked[name]) for name in (b"origin", b"referer") if name in self.asked}
        kept = [(name, value) for name, value in self._headers if name.lower() not in changed]
        return kept + [(name, value) for name, value in changed.items() if value is not None]

    def response(self, headers: Headers) -> Headers:
        """`headers` have lower-case names. Nothing is cached, so no older version's file is ever shown."""
        result = [(b"cache-control", b"no-store")]
        origin = self.asked.get(b"origin")
        for name, value in headers:
            if name == b"set-cookie":
                value = self._marked(value)
            elif name == b"location":
                value = self._outward(value)
            elif name == b"access-control-allow-origin" and origin and value == self._inward(origin):
                value = origin
            elif name == b"clear-site-data":  # These would clear the cookies of all of localhost.
                value = value.replace(b'"*"', b'"cache", "storage"').replace(b'"cookies"', b'"cache"')
            if name != b"cache-control":
                result.append((name, value))
        return result + [(b"set-cookie", cookie) for cookie in self._expired()]

    def _inward(self, address: bytes) -> bytes:
        if not (found := _LOCAL.match(address)):
            return address
        ports = {port.own: port for port in self._site.ports.values()}
        # A tunnel can give this port any number.
        port = self._port if found[0] == b"http://" + self.host else ports.get(int(found[2]))
        return (
            b"%b://%b:%d" % (port.scheme.encode(), found[1], port.number) + address[found.end() :] if port else address
        )

    def _outward(self, address: bytes) -> bytes:
        if not (found := _LOCAL.match(address)):
            return address
        number, rest = int(found[2]), address[found.end() :]
        if number == self._port.number or found[0] == b"https://" + self.host:
            return b"http://" + self.host + rest
        return self._site.ports[number].url.encode() + rest if number in self._site.ports else address

    def _marked(self, cookie: bytes) -> bytes:
        pair, semicolon, attributes = cookie.partition(b";")
        name, value = pair.split(b"=", 1) if b"=" in pair else (b"", pair)
        return name.strip() + self._suffix + b"=" + value + semicolon + attributes

    def _expired(self) -> list[bytes]:
        """The other runs' cookies that don't fit. A browser lists the oldest first."""
        expired, size = [], 0
        for name, value in reversed(self._cookies):
            if _MARKED.fullmatch(name) and not name.endswith(self._suffix):
                size += len(name) + len(value)
                if size > MOST_OTHER_COOKIES:
                    expired.append(name + b"=; Path=/; Max-Age=0" + (b"; Secure" if name.startswith(b"__") else b""))
        return expired
