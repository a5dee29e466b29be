"""Talks to the real registry. Only this module knows the credentials."""

import asyncio
import base64
import hashlib
import io
import ssl
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import IO, cast

import aiohttp
import aiohttp_socks
from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_exponential
from yarl import URL

from sandbox.errors import RegistryError, SettingError
from sandbox.mirror import REDACTED, Index, MirrorError, Registry, UpstreamFailed, UpstreamRefused
from sandbox.mirror.cache import CHUNK
from sandbox.mirror.rewrite import gunzip
from sandbox.outbound import Proxy, proxy_for, retry_after, tls_context

ABBREVIATED = "application/vnd.npm.install-v1+json"
MAX_OBJECT_BYTES = 512 * 1024**2
MAX_FETCHES = 16
ATTEMPTS = 3
RETRY_SECONDS = 0.25
MAX_PAUSE_SECONDS = 60.0
CONNECT_SECONDS = 10.0
SILENCE_SECONDS = 30.0
_MAX_REDIRECTS = 5
_OWN_ETAG = "sha256:"  # A real one starts with a quote, or with W/.
_REDACTED = REDACTED + "{}-"
# A short password can be an ordinary word, which has to stay as it is in a package's metadata.
_DISTINCTIVE_LENGTH = 12
_SOCKS_ERRORS = (aiohttp_socks.ProxyError, aiohttp_socks.ProxyConnectionError, aiohttp_socks.ProxyTimeoutError)


@dataclass(frozen=True)
class Fetched:
    """`url` is where the redirects ended. If the registry gives no `etag`, it is the body's hash."""

    url: str
    etag: str
    content_type: str
    has_length: bool


Check = Callable[[IO[bytes], Fetched], None]


class _PauseTooLong(UpstreamFailed):
    """The registry may work later, but not within the time that a request waits."""


class Upstream:
    """The npm registry, or with `index`, Python's. `other` is the setting and the URL of another source."""

    def __init__(self, registry: Registry, index: Index | None = None, other: tuple[str, str] | None = None) -> None:
        if index and index.problem:
            raise RegistryError(index.problem)
        self.setting = "HUTCH_PYPI_INDEX" if index else "HUTCH_NPM_REGISTRY"
        self._login_advice = "HUTCH_PYPI_TOKEN or the index's login" if index else "HUTCH_NPM_TOKEN or ~/.npmrc"
        if other:
            self.setting, self._login_advice, index = other[0], f"the login in {other[0]}", Index(other[1])
        self._advice = f"Check {self.setting}, the network and the proxy (`hutch doctor`), or use --offline."
        url = _parse((index or registry).url or "")
        if url is None or url.query_string or url.fragment:
            raise RegistryError(
                f"The registry's address is not a plain http(s) URL. Set {self.setting} to one such as "
                "https://packages.example.com/path, with any special characters of a password percent-encoded."
            )
        token = ((index or registry).token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise RegistryError(
                f"The registry's token has non-ASCII or control characters. Check {self._login_advice}."
            )
        login = f"{url.user or ''}:{url.password or ''}"
        if index and token:  # pip and uv send a token as a password.
            login = f"{url.user or '__token__'}:{token}"
        basic = base64.b64encode(login.encode()).decode() if login != ":" else ""
        self._authorization = f"Bearer {token}" if token and not index else f"Basic {basic}" if basic else ""
        self._secrets = [
            s for s in (token, basic, url.raw_password or url.raw_user) if s and len(s) >= _DISTINCTIVE_LENGTH
        ]
        self._secrets += index.path_secrets if index else []
        self._url = url.with_user(None)
        self._base = str(self._url).rstrip("/")
        self._limit = min(MAX_OBJECT_BYTES, registry.cache_bytes)
        self._sessions: dict[Proxy | None, aiohttp.ClientSession] = {}
        self._paused_until = 0.0
        self.origin = str(self._url.origin())
        self.scope = f"{self._base}\0{self._authorization}"

    def url(self, path: str) -> str:
        return self._base + path

    def redact(self, text: str) -> str:
        """Some registries repeat the credentials in their metadata."""
        for index, secret in enumerate(self._secrets):
            text = text.replace(secret, _REDACTED.format(index))
        return text

    def unredact(self, location: str) -> str:
        for index, secret in enumerate(self._secrets):
            location = location.replace(_REDACTED.format(index), secret)
        return location

    async def fetch(
        self,
        url: str,
        out: IO[bytes],
        *,
        accept: str | None = None,
        etag: str = "",
        attempts: int = ATTEMPTS,
        limit: int | None = None,
        check: Check | None = None,
    ) -> Fetched | None:
        """Write the body to `out`, or return None if `etag` is current. `check` runs in a thread, and may raise."""
        headers = {"Accept": accept or "*/*", "Accept-Encoding": "gzip" if accept else "identity"}
        if etag and not etag.startswith(_OWN_ETAG):
            headers["If-None-Match"] = etag
        retrying = AsyncRetrying(
            retry=retry_if_exception(_may_pass),
            stop=stop_after_attempt(attempts),
            wait=wait_exponential(RETRY_SECONDS, exp_base=4),
            reraise=True,
        )

        async def attempt() -> Fetched | None:
            # One Retry-After holds for all requests. A caller that allows no retry has an old copy, and does not wait.
            if attempts > 1 and (pause := self._paused_until - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            fetched = await self._attempt(url, headers, out, min(limit or self._limit, self._limit), check)
            # To parse a large document again would cost far more than its download.
            return None if fetched and fetched.etag == etag and etag.startswith(_OWN_ETAG) else fetched

        return await retrying(attempt)

    async def aclose(self) -> None:
        for session in self._sessions.values():
            await session.close()

    async def _attempt(
        self, location: str, headers: dict[str, str], out: IO[bytes], limit: int, check: Check | None
    ) -> Fetched | None:
        url: URL | None = self._url
        try:
            for _ in range(_MAX_REDIRECTS + 1):
                if (url := _parse(location, url)) is None:
                    raise UpstreamFailed("The registry pointed to an address that is not an http(s) URL.")
                async with await self._get(url, headers) as response:
                    if response.status in (301, 302, 303, 307, 308) and "Location" in response.headers:
                        location = response.headers["Location"]
                        continue
                    if response.status == 304 and "If-None-Match" in headers:
                        return None
                    self._pause_if_asked(response)
                    _raise_for_status(response, self._login_advice)
                    await _save(response, out, limit)
                    etag = response.headers.get("ETag", "")
                    etag = self.redact(etag) if etag and etag.isascii() else await asyncio.to_thread(_own_etag, out)
                    fetched = Fetched(str(url), etag, response.content_type, response.content_length is not None)
                    if check:
                        await asyncio.to_thread(check, out, fetched)
                    return fetched
        except (aiohttp.ClientError, TimeoutError, *_SOCKS_ERRORS) as error:
            raise _explain(error, self._advice) from None
        raise UpstreamFailed(f"The registry redirected more than {_MAX_REDIRECTS} times. {self._advice}")

    def _pause_if_asked(self, response: aiohttp.ClientResponse) -> None:
        seconds = retry_after(response.headers.get("Retry-After", "")) if response.status in (429, 503) else 0
        if seconds > MAX_PAUSE_SECONDS:
            raise _PauseTooLong(
                f"The registry answered HTTP {response.status}, and asks for a wait of {seconds:.6g} s. "
                "Try again then, or use --offline.",
                transient=True,
            )
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    async def _get(self, url: URL, headers: dict[str, str]) -> aiohttp.ClientResponse:
        proxy, context = await asyncio.to_thread(_proxy_and_tls, url)
        socks = proxy if proxy and proxy.socks else None  # aiohttp itself knows only HTTP proxies.
        if socks not in self._sessions:
            self._sessions[socks] = aiohttp.ClientSession(
                connector=aiohttp_socks.ProxyConnector(**socks.tunnel_arguments()) if socks else None,
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"User-Agent": "hutch"},
                timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=SILENCE_SECONDS),
            )
        own = (url.scheme, url.host, url.port) == (self._url.scheme, self._url.host, self._url.port)
        if own and self._authorization:
            headers = {**headers, "Authorization": self._authorization}
            url = url.with_user(None)
        via = proxy.url if proxy and not socks else None
        return await self._sessions[socks].get(url, headers=headers, proxy=via, ssl=context, allow_redirects=False)


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, UpstreamFailed) and error.transient and not isinstance(error, _PauseTooLong)


async def _save(response: aiohttp.ClientResponse, out: IO[bytes], limit: int) -> None:
    too_large = MirrorError(
        f"The download is over the mirror's limit of {limit:,} bytes "
        f"(HUTCH_CACHE_SIZE, and at most {MAX_OBJECT_BYTES // 1024**2} MiB).",
        413,
    )
    if (response.content_length or 0) > limit:
        raise too_large
    out.seek(0)
    out.truncate()
    async for chunk in response.content.iter_chunked(CHUNK):
        if out.tell() + len(chunk) > limit:
            raise too_large
        await asyncio.to_thread(out.write, chunk)


def _own_etag(body: IO[bytes]) -> str:
    body.seek(0)
    return _OWN_ETAG + hashlib.file_digest(cast(io.BufferedReader, body), "sha256").hexdigest()


def check_tarball(body: IO[bytes], fetched: Fetched) -> None:
    """A cached tarball is never fetched again, and without a Content-Length, HTTP can't detect a truncated one."""
    if not is_archive(body, whole=not fetched.has_length):
        if fetched.content_type == "text/html":
            raise UpstreamRefused("The registry sent a web page in place of the tarball.", 404)
        raise UpstreamFailed("The registry sent a damaged tarball. Try again later.", transient=True)


def is_archive(file: IO[bytes], *, whole: bool) -> bool:
    file.seek(0)
    head = file.read(512)
    if not head.startswith(b"\x1f\x8b"):
        return head[257:262] == b"ustar" and not whole
    if whole:
        file.seek(0)
        try:
            for _ in gunzip(iter(partial(file.read, CHUNK), b"")):
                pass
        except zlib.error:
            return False
    return True


def _parse(text: str, base: URL | None = None) -> URL | None:
    try:
        # A signed URL is valid only as it was written.
        url = base.join(URL(text, encoded=True)) if base else URL(text)
        return url if url.scheme in ("http", "https") and url.host and url.port else None
    except ValueError:
        return None


def _proxy_and_tls(url: URL) -> tuple[Proxy | None, ssl.SSLContext | bool]:
    """The host's proxy and CAs for `url`. aiohttp's `trust_env` would also send ~/.netrc's logins to other hosts."""
    try:
        proxy = proxy_for(url.scheme, url.raw_host or "", url.port or 0)
        return proxy, tls_context() if "https" in (url.scheme, proxy and proxy.scheme) else True
    except SettingError as error:
        raise UpstreamFailed(str(error)) from None


def _raise_for_status(response: aiohttp.ClientResponse, login: str) -> None:
    status = response.status
    if status == 200:
        return
    if status in (404, 410):
        raise UpstreamRefused("The registry has no such package or version.", 404)
    if status == 401:
        sent = "Authorization" in response.request_info.headers
        cause = "Those that it got are wrong, expired or revoked" if sent else "It got none"
        raise UpstreamFailed(f"The registry wants valid credentials (HTTP 401). {cause}. Check {login}.")
    if status == 407:
        raise UpstreamFailed("The host's proxy wants valid credentials (HTTP 407). Check HTTP_PROXY.")
    if 400 <= status < 500 and status not in (408, 429):
        raise UpstreamRefused(f"The registry refused (HTTP {status}). Check its policy, and {login}.", 403)
    raise UpstreamFailed(f"The registry answered HTTP {status}. Try again later, or use --offline.", transient=True)


def _explain(error: Exception, advice: str) -> UpstreamFailed:
    """aiohttp's own messages are left out because they quote URLs and headers, which may hold credentials."""
    match error:
        # Through a SOCKS proxy, the TLS error is the cause of a general one.
        case aiohttp.ClientSSLError() | aiohttp.ClientOSError(__cause__=ssl.SSLCertVerificationError()):
            return UpstreamFailed(
                "The registry's TLS certificate could not be verified. Point NODE_EXTRA_CA_CERTS at its CA."
            )
        case aiohttp.ClientHttpProxyError():
            cause = f"The host's proxy answered HTTP {error.status}"
        case aiohttp_socks.ProxyError():
            cause = "The host's SOCKS proxy refused the login or the connection"
        case aiohttp.ClientProxyConnectionError() | aiohttp_socks.ProxyConnectionError():
            cause = "The host's proxy can't be reached"
        case TimeoutError():
            cause = "The registry did not answer in time"
        case aiohttp.ClientConnectorDNSError():
            cause = "The registry's host name can't be resolved"
        case aiohttp.ClientConnectorError():
            cause = "The registry can't be reached"
        case _:
            cause = f"The exchange with the registry broke off ({type(error).__name__})"
    return UpstreamFailed(f"{cause}. {advice}", transient=True)
