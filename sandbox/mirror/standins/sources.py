"""Where the stand-ins get what they serve: npm packages, and the few hosts that have no copy on npm."""

import asyncio
import pkgutil
from collections.abc import Awaitable, Callable
from functools import partial

from sandbox.errors import RegistryError
from sandbox.mirror import Registry, UpstreamFailed
from sandbox.mirror.cache import CacheEntry
from sandbox.mirror.npm import NpmPackages
from sandbox.mirror.standins import HOSTS, Answer, Request
from sandbox.mirror.standins.archives import Archives
from sandbox.mirror.store import Store, cache_errors
from sandbox.mirror.upstream import ATTEMPTS, Check, Upstream

StandIn = Callable[["Sources", Request], Awaitable[Answer]]


class Origin:
    """An outside host and its cache. A `path` is sent as it is, so it must hold nothing of the task's choosing."""

    def __init__(self, registry: Registry, setting: str, url: str) -> None:
        self.upstream = Upstream(registry, other=(setting, url))
        self._store = Store(registry, self.upstream.scope)

    async def document(self, path: str, check: Check, limit: int) -> CacheEntry:
        """Something that may change."""
        return await self._store.document(path, path, partial(self._fetch, path, check, limit))

    async def file(self, path: str, check: Check, limit: int) -> CacheEntry:
        """Something that never changes."""
        async with self._store.lock(path):
            if entry := await self._store.open(path):
                return entry
            self._store.require_online(path)
            entry = await self._fetch(path, check, limit, "", ATTEMPTS)
            assert entry is not None
            return entry

    async def _fetch(self, path: str, check: Check, limit: int, etag: str, attempts: int) -> CacheEntry | None:
        async with self._store.fetches:
            with self._store.cache.draft() as draft:
                url = self.upstream.url(path)
                fetched = await self.upstream.fetch(url, draft, etag=etag, attempts=attempts, limit=limit, check=check)
                if fetched is None:
                    return None
                return await asyncio.to_thread(self._store.cache.commit, path, draft, {"etag": fetched.etag})


class Sources:
    """One sandbox's."""

    def __init__(self, registry: Registry, npm: NpmPackages) -> None:
        self.registry = registry
        self.npm = Archives(npm, registry.cache_bytes)
        self._origins: dict[str, Origin] = {}

    async def answer(self, request: Request) -> Answer:
        """Raises MirrorError."""
        stand_in: StandIn = pkgutil.resolve_name(f"{__package__}.{HOSTS[request.host]}")
        with cache_errors():
            return await stand_in(self, request)

    def origin(self, setting: str, url: str) -> Origin:
        """Made on first use, so that a fault in the setting stops no other task."""
        if setting not in self._origins:
            try:
                self._origins[setting] = Origin(self.registry, setting, url)
            except RegistryError as error:
                raise UpstreamFailed(str(error)) from None
        return self._origins[setting]

    async def aclose(self) -> None:
        for origin in self._origins.values():
            await origin.upstream.aclose()
