"""Sends one request and reads its reply. Bodies go as bytes: the SDK's typed calls are slow on long histories."""

import asyncio
import json
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from functools import cache
from typing import Any, cast

import httpx2
import openai

from agent.errors import ModelFailed, UsageError
from agent.models.endpoint import OPENAI_URL, Endpoint
from agent.models.failures import Kind, RequestFailed
from agent.models.json_values import Json, as_dict, as_dicts
from agent.models.reader import Reader

MAX_STREAM_BYTES = 256 * 2**20  # Each token comes in an envelope of some 300 bytes.
MAX_EVENT_BYTES = 16 * 2**20
_DRAIN_SECONDS = 0.5
_tls = cache(httpx2.create_ssl_context)  # Loading the certificates takes 20 ms, so all clients share them.
_tls_lock = threading.Lock()


class _LimitedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, limit: int) -> None:
        self._stream, self._limit = stream, limit

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for data in self._stream:
            size += len(data)
            if size > self._limit:
                raise httpx2.ReadError(f"the reply is larger than {self._limit // 2**20} MB")
            yield data

    async def aclose(self) -> None:
        await self._stream.aclose()


def _is_stream(response: httpx2.Response) -> bool:
    return response.is_success and "text/event-stream" in response.headers.get("content-type", "").lower()


async def _limit_size(response: httpx2.Response) -> None:
    """A hook, so that it also covers the error bodies that the SDK reads."""
    limit = MAX_STREAM_BYTES if _is_stream(response) else MAX_EVENT_BYTES
    response.stream = _LimitedStream(cast(httpx2.AsyncByteStream, response.stream), limit)


class Transport:
    def __init__(self, endpoint: Endpoint) -> None:
        if not endpoint.key and endpoint.public_url == OPENAI_URL:
            raise UsageError("OPENAI_API_KEY is not set. Set it, or point OPENAI_BASE_URL at a local server.")
        try:
            url = httpx2.URL(endpoint.url)
        except httpx2.InvalidURL as error:
            raise UsageError(f"OPENAI_BASE_URL is not a valid address: {endpoint.redact(str(error))}.") from None
        auth = (url.username, url.password) if url.userinfo else None
        with _tls_lock:
            tls = _tls()
        self._timeout = endpoint.timeout
        self._sdk = openai.AsyncOpenAI(
            api_key=endpoint.key or "no-key-was-set",  # Local servers need none, but the SDK does.
            # Given the whole URL, the SDK would put the path after the query, and httpx2 would log the password.
            base_url=endpoint.public_url,
            default_query=dict(url.params),
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=10),
            # A compressed reply would get around the size limit.
            default_headers={"Content-Type": "application/json", "Accept-Encoding": "identity"},
            http_client=httpx2.AsyncClient(verify=tls, auth=auth, event_hooks={"response": [_limit_size]}),
        )

    async def aclose(self) -> None:
        await self._sdk.close()

    async def post(self, path: str, body: bytes, reader: Reader, on_text: Callable[[str], None]) -> None:
        """Feed the reply to the reader, or raise RequestFailed."""
        clock = asyncio.get_running_loop().time
        # The SDK's timeout is per read, and keep-alive comments would hold it open for ever.
        deadline = asyncio.timeout(self._timeout)
        late, size_before_late = clock() + self._timeout * 0.75, 0
        try:
            async with deadline, aclosing(await self._send(path, body)) as response:
                async for event in _events(response):
                    if event is None:
                        reader.done = True
                    elif text := reader.feed(event):
                        on_text(text)
                    if reader.done:
                        # Reading on to the end keeps the connection, but is not worth a long wait.
                        deadline.reschedule(min(deadline.when() or 0, clock() + _DRAIN_SECONDS))
                    elif clock() < late:
                        size_before_late = reader.size
        except TimeoutError:
            if reader.done:
                return
            if reader.size > size_before_late:
                raise ModelFailed(
                    f"The model was still writing after {self._timeout:g} s. "
                    "If it is slow and not stuck, raise HUTCH_MODEL_TIMEOUT."
                ) from None
            raise RequestFailed(
                f"no full reply in {self._timeout:g} s (HUTCH_MODEL_TIMEOUT)", kind=Kind.TRANSIENT
            ) from None
        except (openai.APIConnectionError, httpx2.RequestError, OSError) as error:
            if reader.done:
                return
            cause = (error.__cause__ or error) if isinstance(error, openai.APIConnectionError) else error
            kind = (
                Kind.UNREACHABLE if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout) else Kind.TRANSIENT
            )
            raise RequestFailed(f"the connection failed ({str(cause) or type(cause).__name__})", kind=kind) from None

    async def _send(self, path: str, body: bytes) -> httpx2.Response:
        try:
            stream = await self._sdk.post(
                path, cast_to=object, content=body, stream=True, stream_cls=openai.AsyncStream[Any]
            )
        except openai.APIStatusError as error:
            raise RequestFailed(error.body, error.status_code, error.response.headers) from None
        return stream.response


async def _events(response: httpx2.Response) -> AsyncIterator[Json | None]:
    """The reply's JSON documents, and None for its end marker."""
    if _is_stream(response):
        async for event in httpx2.EventSource(response, max_event_size=MAX_EVENT_BYTES):
            if data := event.data.strip():
                yield None if data == "[DONE]" else _parse(data, failed=event.event == "error")
        return
    await response.aread()
    if response.text.lstrip().startswith("<"):
        raise RequestFailed("a web page came in place of a reply", kind=Kind.UNREACHABLE)
    yield _parse(response.text, failed=False)


def _parse(data: str, failed: bool) -> Json:
    try:
        event = json.loads(data)
    except (ValueError, RecursionError):
        raise (
            RequestFailed(data) if failed else RequestFailed("the reply is not valid JSON", kind=Kind.TRANSIENT)
        ) from None
    if failed or not isinstance(event, dict) or event.get("error") or event.get("type") == "error":
        raise RequestFailed(event)
    if "message" in event and not event.get("choices"):
        raise RequestFailed(event)
    for part in (as_dict(event.get("response")), *as_dicts(event.get("choices"))):
        if part.get("error"):
            raise RequestFailed(part)
    return event
