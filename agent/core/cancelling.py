"""Cancelling work in a library that can miss it."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

T = TypeVar("T")
_AGAIN_SECONDS = 0.1


async def cancellable(work: Awaitable[T]) -> T:
    """anyio, on which httpx2 connects, drops a cancellation that meets one of its own. A stop would then be lost."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        while task.cancel():
            await asyncio.wait([task], timeout=_AGAIN_SECONDS)
        if not task.cancelled():
            task.exception()  # Nobody is left to hear of it.
        raise
