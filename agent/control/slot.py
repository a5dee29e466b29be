"""A run's place among those that may work at once."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack


class Slot:
    """With no `acquire`, there is no limit."""

    def __init__(self, acquire: Callable[[], AbstractAsyncContextManager[object]] | None = None) -> None:
        self.queued = False
        self._acquire = acquire
        self._held: AsyncExitStack | None = None
        self._taking = asyncio.Lock()

    async def take(self) -> None:
        async with self._taking:
            if self._acquire and not self._held:
                self.queued, held = True, AsyncExitStack()
                try:
                    await held.enter_async_context(self._acquire())
                finally:
                    self.queued = False
                self._held = held

    async def release(self) -> None:
        held, self._held = self._held, None
        if held:
            await held.aclose()
