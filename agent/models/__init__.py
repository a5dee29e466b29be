"""Model clients. Importing this package is cheap; `connect` loads the `openai` SDK."""

import asyncio

from agent.core.messages import Model
from agent.models.endpoint import Endpoint, Prices
from agent.models.limits import Meter, SharedRateLimit

__all__ = ["Endpoint", "Meter", "Prices", "SharedRateLimit", "connect"]


async def connect(endpoint: Endpoint, rate_limit: SharedRateLimit | None = None, meter: Meter | None = None) -> Model:
    """Make a client for the endpoint, without a request. Clients that share a `rate_limit` wait together."""

    def build() -> Model:
        # In a thread, the import and the loading of certificates overlap with the container's start.
        from agent.models.client import Client

        return Client(endpoint, rate_limit or SharedRateLimit(), meter or Meter())

    return await asyncio.to_thread(build)
