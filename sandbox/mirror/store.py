"""Decides between the cache and the registry, for any kind of package."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from weakref import WeakValueDictionary

from sandbox.mirror import CacheFailed, MirrorError, OfflineMiss, Registry, UpstreamFailed, UpstreamRefused
from sandbox.mirror.cache import Cache, CacheEntry
from sandbox.mirror.upstream import ATTEMPTS, MAX_FETCHES

FRESH_SECONDS = 300
# After a failure, stale metadata is served at once for this long, so an install does not wait once per package.
OUTAGE_SECONDS = 30


class Store:
    """Returns open cache entries, which the caller closes."""

    def __init__(self, registry: Registry, scope: str) -> None:
        self.cache = Cache(registry.cache, registry.cache_bytes, scope)
        self.fetches = asyncio.Semaphore(MAX_FETCHES)
        # Parsing holds the interpreter lock, so more threads would only starve the event loop.
        self.parsers = asyncio.Semaphore(2)
        self._offline = registry.offline
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._down_until = 0.0

    def lock(self, key: str) -> asyncio.Lock:
        """Requests for the same thing take turns, so that one fetches it and the rest find it."""
        return self._locks.setdefault(key, asyncio.Lock())

    async def open(self, key: str) -> CacheEntry | None:
        return await asyncio.to_thread(self.cache.open, key)

    def require_online(self, what: str) -> None:
        if self._offline:
            raise OfflineMiss(
                f"Hutch is offline and {what} is not in its cache. Run once without --offline to fetch it.", 404
            )

    async def document(
        self,
        key: str,
        name: str,
        fetch: Callable[[str, int], Awaitable[CacheEntry | None]],
        *,
        refetch: bool = False,
        substitute: str | None = None,
    ) -> CacheEntry:
        """Something that changes. `fetch` gets the old copy's ETag and a number of attempts, and returns None if that
        copy is current. If it fails, that copy or `substitute` is served."""
        async with self.lock(key):
            cached = None if refetch else await self.open(key)
            if cached and (self._offline or 0 <= cached.age < FRESH_SECONDS or time.monotonic() < self._down_until):
                return cached
            with ExitStack() as superseded:
                if cached:
                    superseded.enter_context(cached)
                try:
                    self.require_online(name)
                    entry = await (fetch(cached.info["etag"], 1) if cached else fetch("", ATTEMPTS))
                    if entry is None:
                        assert cached is not None
                        (entry := cached).renew()
                except UpstreamRefused:
                    raise
                except (MirrorError, OSError) as error:
                    if isinstance(error, UpstreamFailed) and error.transient:
                        self._down_until = time.monotonic() + OUTAGE_SECONDS
                    fallback = cached or (await self.open(substitute) if substitute else None)
                    if fallback is None:
                        raise
                    entry = fallback
                if entry is cached:
                    superseded.pop_all()
                return entry


@contextmanager
def cache_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CacheFailed(error) from None
