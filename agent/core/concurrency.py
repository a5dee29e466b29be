"""Runs work at once, and cancels it, where asyncio alone would leave some running."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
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


async def at_once(work: Iterable[Callable[[], Awaitable[T]]], most: int) -> list[T]:
    """The results in order. The first error cancels the rest, and is raised as it is, not in a group."""
    places = asyncio.Semaphore(most)

    async def in_turn(start: Callable[[], Awaitable[T]]) -> T:
        async with places:
            return await start()

    tasks = [asyncio.ensure_future(in_turn(start)) for start in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
