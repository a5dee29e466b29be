"""Sends one request and reads its reply. It uses no provider's SDK: OpenAI's takes a second to import."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from typing import cast

import httpx2
from socksio import SOCKSError

from agent.core.errors import ModelFailed, UsageError
from agent.models.endpoint import OPENAI_URL, Endpoint
from agent.models.failures import Kind, RequestFailed
from agent.models.json_values import Json, as_dict, as_dicts
from agent.models.reader import Reader
from sandbox import SettingError, proxy_for, tls_context

MAX_STREAM_BYTES = 256 * 2**20  # Each token comes in an envelope of some 300 bytes.
MAX_EVENT_BYTES = 16 * 2**20
_DRAIN_SECONDS = 0.5

Forward = Callable[[Json | None, bool], Awaitable[None]]
"""Gets each document of a reply after the reader (None is the end marker), and whether the reply is a stream."""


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


def _headers(endpoint: Endpoint) -> dict[str, str]:
    headers = {
        "Accept": "application/json",
        "Accept-Encoding": "identity",  # A compressed reply would get around the size limit.
        "Authorization": endpoint.key and f"Bearer {endpoint.key}",
        "Content-Type": "application/json",
        "OpenAI-Organization": os.environ.get("OPENAI_ORG_ID"),
        "OpenAI-Project": os.environ.get("OPENAI_PROJECT_ID"),
        "User-Agent": "hutch",
    }
    return {name: value for name, value in headers.items() if value}


class Transport:
    def __init__(self, endpoint: Endpoint) -> None:
        if not endpoint.key and endpoint.public_url == OPENAI_URL:
            raise UsageError("OPENAI_API_KEY is not set. Set it, or point OPENAI_BASE_URL at a local server.")
        try:
            url = httpx2.URL(endpoint.url)
        except httpx2.InvalidURL as error:
            raise UsageError(f"OPENAI_BASE_URL is not a valid address: {endpoint.redact(str(error))}.") from None
        auth = (url.username, url.password) if url.userinfo else None
        try:
            proxy = proxy_for(url.scheme, url.raw_host.decode(), url.port or (443 if url.scheme == "https" else 80))
            tls = tls_context()
        except SettingError as error:
            raise UsageError(str(error)) from None
        self._via = f" through the proxy {proxy}" if proxy else ""
        self._timeout = endpoint.timeout
        # The query and the password are kept apart: the path goes before the query, and httpx2 logs each address.
        self._url, self._query = endpoint.public_url, url.params
        self._http = httpx2.AsyncClient(
            verify=tls,
            proxy=httpx2.Proxy(proxy.url, ssl_context=tls if proxy.scheme == "https" else None) if proxy else None,
            trust_env=False,
            auth=auth,
            headers=_headers(endpoint),
            timeout=httpx2.Timeout(None, connect=10),
        )

    async def aclose(self) -> None:
        await self._http.aclose()

    async def post(
        self, path: str, body: bytes, reader: Reader, on_text: Callable[[str], None], forward: Forward | None = None
    ) -> None:
        """Feed the reply to the reader, or raise RequestFailed."""
        clock = asyncio.get_running_loop().time
        # httpx2's timeout is per read, and keep-alive comments would hold it open for ever.
        deadline = asyncio.timeout(self._timeout)
        late, size_before_late = clock() + self._timeout * 0.75, 0
        try:
            async with deadline, aclosing(await self._send(path, body)) as response:
                async for event in _events(response):
                    reader.began = True
                    if event is None:
                        reader.done = True
                    elif text := reader.feed(event):
                        on_text(text)
                    if forward:
                        await forward(event, _is_stream(response))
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
        except (httpx2.RequestError, OSError, SOCKSError) as error:
            if reader.done:
                return
            unreachable = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | SOCKSError)
            raise RequestFailed(
                f"the connection{self._via} failed ({str(error) or type(error).__name__})",
                kind=Kind.UNREACHABLE if unreachable else Kind.TRANSIENT,
            ) from None

    async def _send(self, path: str, body: bytes) -> httpx2.Response:
        request = self._http.build_request("POST", self._url + path, params=self._query, content=body)
        response = await self._http.send(request, stream=True)
        limit = MAX_STREAM_BYTES if _is_stream(response) else MAX_EVENT_BYTES
        response.stream = _LimitedStream(cast(httpx2.AsyncByteStream, response.stream), limit)
        return response


async def _error_body(response: httpx2.Response) -> object:
    try:
        await response.aread()
        return json.loads(response.text)
    except httpx2.RequestError as error:  # The status still says what to do.
        return str(error)
    except (ValueError, RecursionError):
        return response.text.strip()


async def _events(response: httpx2.Response) -> AsyncIterator[Json | None]:
    """The reply's JSON documents, and None for its end marker."""
    if not response.is_success:
        raise RequestFailed(await _error_body(response), response.status_code, response.headers)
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
    if as_dict(event.get("base_resp")).get("status_code"):  # MiniMax
        raise RequestFailed({"message": event["base_resp"].get("status_msg")})
    for part in (as_dict(event.get("response")), *as_dicts(event.get("choices"))):
        if part.get("error"):
            raise RequestFailed(part)
    return event
