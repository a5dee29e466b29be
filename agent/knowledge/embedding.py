"""A client for an OpenAI-compatible embeddings endpoint."""

import asyncio
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import urlsplit

from agent.core.errors import AccessError, ProviderError
from agent.core.wording import N_, _
from agent.models.endpoint import Endpoint
from agent.models.failures import Kind, RequestFailed
from agent.models.json_values import Json, as_count, as_dicts, fix_surrogates
from agent.models.replies import Reader

if TYPE_CHECKING:
    from agent.models.transport import Transport

MAX_CHARACTERS = 2000
_MIN_CHARACTERS = 125
_BATCH, _DASHSCOPE_BATCH = 32, 10
_URL = N_("HUTCH_EMBEDDING_BASE_URL (or OPENAI_BASE_URL)")
_ACCESS = {
    Kind.BAD_KEY: N_("Check HUTCH_EMBEDDING_API_KEY (or OPENAI_API_KEY), and that it belongs to {setting}."),
    Kind.NO_MODEL: N_("Check HUTCH_EMBEDDING_MODEL, and that {setting} serves embeddings."),
    Kind.NO_QUOTA: N_("The quota or credit is spent. Add more, or unset HUTCH_EMBEDDING_MODEL."),
}


class _Reply:
    """The part of a `Reader` that the transport uses."""

    size = 0
    done = False

    def __init__(self) -> None:
        self.items: list[Json] = []

    def feed(self, event: Json) -> str:
        self.items = as_dicts(event.get("data"))
        return ""


class Embedder:
    def __init__(self, endpoint: Endpoint) -> None:
        self.identity = f"{endpoint.model} at {endpoint.public_url}"
        """Vectors can be compared only if this is the same. It has the address, as local model names are arbitrary."""
        self._endpoint = endpoint
        on_dashscope = (urlsplit(endpoint.url).hostname or "").endswith(".aliyuncs.com")
        self.batch = _DASHSCOPE_BATCH if on_dashscope else _BATCH
        """How many texts go into one request."""
        self._characters = MAX_CHARACTERS
        self._size = 0
        self._transport: Transport | None = None
        self._connecting = asyncio.Lock()

    async def aclose(self) -> None:
        if self._transport:
            await self._transport.aclose()
            self._transport = None

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """A vector for each text, in order. Of a text that is too long for the model, the start is used."""
        from agent.models.sender import open_transport, retrying  # Late: most runs embed nothing.

        async with self._connecting:
            self._transport = transport = self._transport or await asyncio.to_thread(open_transport, self._endpoint)
        vectors: list[list[float]] = []
        batch, characters = self.batch, self._characters
        while part := texts[len(vectors) : len(vectors) + batch]:
            inputs = [fix_surrogates(text[:characters]) or " " for text in part]
            retry = retrying(self._endpoint.retry_for, lambda: bool(self._size), unless=_may_be_too_large)
            try:
                vectors += await retry(self._request, transport, inputs)
            except RequestFailed as failure:
                # Servers describe their limits in many ways, so after any refusal try fewer texts, then shorter ones.
                if not _may_be_too_large(failure) or (len(inputs) == 1 and len(inputs[0]) <= _MIN_CHARACTERS):
                    raise self._error(failure) from None
                if len(inputs) > 1:
                    batch = _DASHSCOPE_BATCH if len(inputs) > _DASHSCOPE_BATCH else len(inputs) // 2
                else:
                    characters = max(len(inputs[0]) // 2, _MIN_CHARACTERS)
                continue
            if characters < self._characters:  # The problem was the length, not the number of texts.
                self._characters, self.batch = characters, max(self.batch, _DASHSCOPE_BATCH)
                batch = self.batch
            self.batch = batch
        return vectors

    async def _request(self, transport: "Transport", inputs: list[str]) -> list[list[float]]:
        body = json.dumps({"model": self._endpoint.model, "input": inputs, "encoding_format": "float"})
        reply = _Reply()
        await transport.post("/embeddings", body.encode(), cast(Reader, reply), lambda _: None)
        items = sorted(reply.items, key=lambda item: as_count(item.get("index")))
        vectors: list[Any] = [item.get("embedding") for item in items]
        if len(vectors) != len(inputs) or not all(map(_is_vector, vectors)):
            raise RequestFailed(_("the reply does not hold one vector of numbers for each text"), kind=Kind.BAD_OUTPUT)
        self._size = self._size or len(vectors[0])
        if any(len(vector) != self._size for vector in vectors):
            raise RequestFailed(_("the vectors differ in length"), kind=Kind.BAD_OUTPUT)
        return vectors

    def _error(self, failure: RequestFailed) -> ProviderError:
        what = _("Embedding failed. {failure}", failure=failure.describe(self._endpoint))
        if advice := _ACCESS.get(failure.kind):
            return AccessError(f"{what} {_(advice, setting=_(_URL))}")
        if failure.kind in (Kind.TRANSIENT, Kind.RATE_LIMIT):
            return ProviderError(_("{failure} Try again later, or raise HUTCH_RETRY_FOR.", failure=what))
        return ProviderError(_("{failure} Check HUTCH_EMBEDDING_MODEL and {setting}.", failure=what, setting=_(_URL)))


def _may_be_too_large(failure: RequestFailed) -> bool:
    # llama.cpp refuses a long input with a 500.
    return failure.kind in (Kind.REFUSED, Kind.OVERFLOW) or "too large to process" in failure.text


def _is_vector(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(type(x) in (float, int) and abs(x) < 1e18 for x in value)
