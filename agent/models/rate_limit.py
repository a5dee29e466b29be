"""State that the clients of one endpoint share."""

import asyncio
import random
import time


class SharedRateLimit:
    """When one client is rate-limited, all of them wait."""

    def __init__(self) -> None:
        self.answered = False
        """Whether the endpoint has ever replied. Until then, a dead address is more likely a typo than an outage."""
        self._until = 0.0

    def pause(self, seconds: float) -> None:
        self._until = max(self._until, time.monotonic() + seconds)

    @property
    def paused(self) -> bool:
        return self._until > time.monotonic()

    async def wait(self) -> None:
        while (left := self._until - time.monotonic()) > 0:
            # The jitter keeps the clients from returning all at once.
            await asyncio.sleep(left * random.uniform(1, 1.1))
