"""Sends one request through the `openai` SDK, and reads its reply. The SDK is slow to import: import this late.

The SDK takes no key, address or header from the environment, but it does obey OPENAI_LOG.
"""

import asyncio
import json
from codecs import BOM_UTF8
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Any, cast

import httpx2
import openai
from socksio import SOCKSError

from agent.core.concurrency import cancellable
from agent.core.errors import ModelFailed, UsageError
from agent.core.wording import _
from agent.models.connections import connection_pool
from agent.models.endpoint import OPENAI_URL, Endpoint
from agent.models.failures import Kind, RequestFailed
from agent.models.json_values import Json, as_dict, as_dicts
from agent.models.replies import Reader
from sandbox import SettingError

MAX_STREAM_BYTES = 256 * 2**20  # Each token comes in an envelope of some 300 bytes.
MAX_EVENT_BYTES = 16 * 2**20
MAX_REDIRECTS = 5
_DRAIN_SECONDS = 0.5
# A stream begins with `data`, `event`, `id`, `retry` or a comment.
_CONTENT_TYPES = dict.fromkeys(b"deir:", "text/event-stream") | dict.fromkeys(b"{[<", "application/json")

Forward = Callable[[Json | None, str, bool], Awaitable[None]]
"""Gets each document of a reply after the reader (None is the end marker), its text, and whether it is streamed."""


class Transport:
    def __init__(self, endpoint: Endpoint) -> None:
        if not endpoint.key and endpoint.public_url == OPENAI_URL:
            raise UsageError(_("OPENAI_API_KEY is not set. Set it, or point OPENAI_BASE_URL at a local server."))
        try:
            url = httpx2.URL(endpoint.url)
            self._connections = _Connections(url, endpoint.credentials)
        except httpx2.InvalidURL as error:
            raise UsageError(
                _("OPENAI_BASE_URL is not a valid address: {value}.", value=endpoint.redact(str(error)))
            ) from None
        except SettingError as error:
            raise UsageError(str(error)) from None
        self._timeout, self._origin = endpoint.timeout, url.origin
        self._sdk = _Sdk(
            base_url=endpoint.public_url,  # Without the password: httpx2 logs each address.
            default_query=dict(url.params),
            # For None, the SDK would take a key from the environment.
            api_key="",
            admin_api_key="",
            max_retries=0,  # It can't retry a stream that breaks, and it would retry a spent quota.
            timeout=httpx2.Timeout(None, connect=10),
            http_client=openai.DefaultAsyncHttpxClient(
                transport=self._connections, trust_env=False, max_redirects=MAX_REDIRECTS
            ),
        )

    async def aclose(self) -> None:
        await self._sdk.close()

    async def post(
        self, path: str, body: bytes, reader: Reader, on_text: Callable[[str], None], forward: Forward | None = None
    ) -> None:
        """Feed the reply to the reader, or raise RequestFailed."""
        clock = asyncio.get_running_loop().time
        # The SDK's timeout is per read, and keep-alive comments would hold it open for ever.
        deadline = asyncio.timeout(self._timeout)
        late, size_before_late = clock() + self._timeout * 0.75, 0
        try:
            async with deadline, await self._send(path, body) as reply, aclosing(reply.documents()) as documents:
                async for document in documents:
                    reader.began, text = True, ""
                    if document is None:
                        reader.done = True
                    elif text := reader.feed(document):
                        on_text(text)
                    if forward:
                        await forward(document, text, _is_stream(reply.response))
                    if reader.done:
                        # Reading on to the end keeps the connection, but is not worth a long wait.
                        deadline.reschedule(min(deadline.when() or 0, clock() + _DRAIN_SECONDS))
                    elif clock() < late:
                        size_before_late = reader.size
        except openai.APIStatusError as error:
            raise self._refusal(error) from None
        except TimeoutError:
            if reader.done:
                return
            if reader.size > size_before_late:
                raise ModelFailed(
                    _(
                        "The model was still writing after {timeout:g} s. If it is slow and not stuck, raise "
                        "HUTCH_MODEL_TIMEOUT.",
                        timeout=self._timeout,
                    )
                ) from None
            raise RequestFailed(
                _("no full reply in {seconds:g} s (HUTCH_MODEL_TIMEOUT)", seconds=self._timeout), kind=Kind.TRANSIENT
            ) from None
        except (openai.APIConnectionError, httpx2.RequestError, OSError, SOCKSError) as error:
            if not reader.done:
                raise self._broken(error) from None

    async def _send(self, path: str, body: bytes) -> "_Reply":
        # Not `chat.completions.create`: the body is encoded already, and the SDK's types don't fit many servers.
        options: openai.RequestOptions = {"headers": {"Authorization": openai.omit}, "stream_mode": "events"}
        return await self._sdk.post(path, content=body, options=options, cast_to=object, stream=True, stream_cls=_Reply)

    def _refusal(self, error: openai.APIStatusError) -> RequestFailed:
        body = error.body
        with suppress(ValueError, RecursionError, httpx2.StreamError):
            body = error.response.json()  # The SDK keeps only `error`, and a `usage` may stand beside it.
        failure = RequestFailed(body, error.status_code, error.response.headers)
        if error.request.url.origin != self._origin:
            failure.message = (
                f"it redirects to {_shown(error.request.url)}, which gets no key and says: {failure.message}"
            )
        return failure

    def _broken(self, error: Exception) -> RequestFailed:
        cause = (error.__cause__ or error) if isinstance(error, openai.APIConnectionError) else error
        if isinstance(cause, httpx2.TooManyRedirects):
            return RequestFailed(f"it redirects more than {MAX_REDIRECTS} times", kind=Kind.REFUSED)
        unreachable = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | SOCKSError)
        return RequestFailed(
            _(
                "the connection{via} failed ({cause})",
                via=self._connections.via,
                cause=str(cause) or type(cause).__name__,
            ),
            kind=Kind.UNREACHABLE if unreachable else Kind.TRANSIENT,
        )


class _Sdk(openai.AsyncOpenAI):
    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        """The SDK's own would take in OPENAI_* variables, whichever address those were set with."""
        return {
            "Accept": "application/json",
            "Accept-Encoding": "identity",  # A compressed reply would get around the size limit.
            "Content-Type": "application/json",
            "User-Agent": "hutch",
        }


class _Connections(httpx2.AsyncBaseTransport):
    """Carries each request, redirected or not. The credentials are added here, so no redirect can copy them."""

    def __init__(self, home: httpx2.URL, credentials: dict[str, str]) -> None:
        self._home, self._credentials = home, credentials
        self.via = ""
        """Names the proxy, for an error's message."""
        self._pools = {home.origin: self._pool(home)}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url, headers = request.url, request.headers.copy()
        # After a 301, 302 or 303 the body is gone, and without TLS the conversation would travel in the clear.
        if request.method != "POST" or url.scheme not in ("https", self._home.scheme):
            raise RequestFailed(f"it redirects to {_shown(url)}, in a way that can't be followed", kind=Kind.REFUSED)
        if url.origin == self._home.origin:
            headers.update(self._credentials)
        elif url.origin not in self._pools:
            self._pools.setdefault(url.origin, await asyncio.to_thread(self._pool, url))
        sent = httpx2.Request("POST", url, headers=headers, stream=request.stream, extensions=request.extensions)
        response = await cancellable(self._pools[url.origin].handle_async_request(sent))
        response.stream = body = _BoundedBody(response)
        try:
            await body.correct_content_type()
        except BaseException:
            await body.aclose()
            raise
        return response

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()

    def _pool(self, url: httpx2.URL) -> httpx2.AsyncHTTPTransport:
        pool, via = connection_pool(url)
        self.via = via or self.via
        return pool


class _BoundedBody(httpx2.AsyncByteStream):
    """The SDK limits the size of neither a reply nor an event."""

    def __init__(self, response: httpx2.Response) -> None:
        self._response, self._stream = response, cast(httpx2.AsyncByteStream, response.stream)
        self._pieces, self._first = self._read(), b""

    async def correct_content_type(self) -> None:
        """Gateways label streams as JSON or text, and JSON as a stream. The first byte tells which it is."""
        if self._response.is_success and self._response.headers.get("content-encoding", "identity") == "identity":
            async for data in self._pieces:
                if first := data.removeprefix(BOM_UTF8).lstrip():
                    self._first = first
                    if label := _CONTENT_TYPES.get(first[0]):
                        self._response.headers["content-type"] = label
                    return

    async def __aiter__(self) -> AsyncIterator[bytes]:
        yield self._first
        async for data in self._pieces:
            yield data

    async def _read(self) -> AsyncGenerator[bytes]:
        total = event = 0
        try:
            async for data in self._stream:
                ends_event = (b"\n\n" in data or b"\r\n\r\n" in data) and self._first and _is_stream(self._response)
                total, event = total + len(data), 0 if ends_event else event + len(data)
                if total > MAX_STREAM_BYTES or event > MAX_EVENT_BYTES:
                    limit = MAX_STREAM_BYTES if total > MAX_STREAM_BYTES else MAX_EVENT_BYTES
                    raise httpx2.ReadError(f"the reply is larger than {limit // 2**20} MB")
                yield data
        except httpx2.RequestError:
            if self._response.is_success:  # Otherwise the status still says what to do.
                raise

    async def aclose(self) -> None:
        await self._stream.aclose()
        await self._pieces.aclose()


class _Reply(openai.AsyncStream[object]):
    _ended = False

    async def documents(self) -> AsyncGenerator[Json | None]:
        """The reply's JSON documents, streamed or not, and None for its end marker."""
        try:
            if _is_stream(self.response):
                async for document in self:
                    yield _checked(document)
                if self._ended:
                    yield None
            elif (await self.response.aread()).lstrip().startswith(b"<"):
                raise RequestFailed(_("a web page came in place of a reply"), kind=Kind.UNREACHABLE)
            else:
                yield _checked(json.loads(self.response.text))
        except (ValueError, RecursionError):
            raise RequestFailed(_("the reply is not valid JSON"), kind=Kind.TRANSIENT) from None

    async def _iter_events(self) -> AsyncIterator[Any]:
        """The SDK hides whether the end marker came, fails on an empty event, and takes `event: error` for data."""
        async with aclosing(cast(AsyncGenerator[Any], super()._iter_events())) as events:
            async for event in events:
                self._ended = event.data.startswith("[DONE]")
                if event.event == "error":
                    with suppress(ValueError, RecursionError):
                        raise RequestFailed(event.json())
                    raise RequestFailed(event.data)
                if event.data.strip():
                    yield event


def _checked(document: object) -> Json:
    """Raises the errors that servers send with the status 200."""
    if not isinstance(document, dict) or document.get("error") or document.get("type") == "error":
        raise RequestFailed(document)
    if "message" in document and not document.get("choices"):
        raise RequestFailed(document)
    if code := as_dict(document.get("base_resp")).get("status_code"):  # MiniMax
        raise RequestFailed({"message": document["base_resp"].get("status_msg"), "code": code})
    for part in (as_dict(document.get("response")), *as_dicts(document.get("choices"))):
        if part.get("error"):
            raise RequestFailed(part)
    return document


def _is_stream(response: httpx2.Response) -> bool:
    return response.is_success and "text/event-stream" in response.headers.get("content-type", "").lower()


def _shown(url: httpx2.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}{url.path}"
