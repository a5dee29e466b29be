"""The models of a run, each connected once."""

import asyncio
from collections.abc import Sequence
from typing import Self

from agent import models
from agent.context.compaction import ASSUMED_WINDOW
from agent.core.events import Event
from agent.core.history import History
from agent.core.messages import Model
from agent.drivers.base import Resources
from agent.drivers.sight import Describer, VisionSupport
from agent.models import replay
from agent.models.prices import context_window
from agent.store.run_store import RunStore
from sandbox import connect_engine, tls_context


class ModelPool:
    """With a `script`, that stands in for every model."""

    def __init__(
        self, resources: Resources, script: replay.Script | None, meter: models.Meter, store: RunStore
    ) -> None:
        self._resources, self._script, self._meter, self._store = resources, script, meter, store
        self._describer = Describer(resources.settings.vision_endpoint(), meter, store)
        self._models: dict[str | None, asyncio.Task[tuple[Model, int]]] = {}

    async def __aenter__(self) -> Self:
        """The client loads first. The container then starts while the model thinks, and does not slow the request."""
        if not self._script:
            # Both are cached, and mostly run outside the GIL, so they overlap with the client's imports.
            early = asyncio.to_thread(tls_context), asyncio.to_thread(connect_engine)
            # Each failure comes again where the thing is used. So a missing engine is named before a missing key.
            await asyncio.gather(*early, self._connect(None), return_exceptions=True)
        return self

    async def get(self, conversation: str, name: str | None) -> tuple[Model, int]:
        """The model, and the tokens in its window."""
        if self._script:
            return self._replay(conversation), ASSUMED_WINDOW
        model, tokens = await asyncio.shield(self._connect(name))
        address = self._resources.settings.endpoint().public_url
        return VisionSupport(model, address, conversation, self._store, self._describer), tokens

    def can_reply(self, conversation: str, history: History) -> bool:
        return not self._script or self._replay(conversation).has_reply(history.messages)

    def can_begin(self, conversation: str) -> bool:
        """Whether a new conversation of this name would get a reply."""
        past = self._store.state.events
        return not self._script or replay.Replay(self._script, conversation, _replies(past, conversation)).has_reply(())

    def _replay(self, conversation: str) -> replay.Replay:
        assert self._script
        past = self._store.state.events
        openings = (at for at, it in enumerate(past) if it.type == "opened" and it.conversation == conversation)
        return replay.Replay(self._script, conversation, _replies(past[: max(openings, default=0)], conversation))

    async def __aexit__(self, *_: object) -> None:
        await self._describer.aclose()
        for connected in await asyncio.gather(*self._models.values(), return_exceptions=True):
            if not isinstance(connected, BaseException):
                await connected[0].aclose()

    def _connect(self, name: str | None) -> "asyncio.Task[tuple[Model, int]]":
        async def connect() -> tuple[Model, int]:
            settings = self._resources.settings.for_model(name) if name else self._resources.settings
            window = settings.context_window or await asyncio.to_thread(context_window, settings.endpoint())
            model = await models.connect(settings.endpoint(), self._resources.rate_limit, self._meter)
            return model, window or ASSUMED_WINDOW

        if name not in self._models:
            self._models[name] = asyncio.create_task(connect())
        return self._models[name]


def _replies(past: Sequence[Event], conversation: str) -> int:
    return sum(event.type == "replied" and event.conversation == conversation for event in past)
