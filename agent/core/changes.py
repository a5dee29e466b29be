"""Waiting for a condition that other tasks make true."""

import asyncio
from collections.abc import Callable


class Changes:
    """Wakes those who wait for a condition."""

    def __init__(self) -> None:
        self._changed = asyncio.Event()

    def notify(self) -> None:
        self._changed.set()
        self._changed.clear()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._changed.wait()
