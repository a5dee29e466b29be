"""What a client answers to: a run's meter, and the rate limit that it shares with other clients."""

import asyncio
import random
import time

from agent.core.messages import Usage


class Meter:
    """This one records nothing. A run passes a subclass that holds the client to the run's limits."""

    def check_cost(self) -> None:
        """Called before each attempt. Raises LimitReached if no more may be spent."""

    def discard(self, usage: Usage, estimated: bool) -> None:
        """An attempt was billed, and gave no reply that is kept. `estimated`: the server sent no token counts."""

    def stop_clock(self, seconds_ago: float = 0) -> None:
        """The time from `seconds_ago` until `start_clock` is the provider's, and not the task's."""

    def start_clock(self) -> None:
        """Does nothing if the clock is running."""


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
