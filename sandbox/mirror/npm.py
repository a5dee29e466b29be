"""npm's packages: their metadata and their tarballs."""

import asyncio
import json
from functools import partial
from typing import IO

from sandbox.mirror import MirrorError, Registry, UpstreamFailed
from sandbox.mirror.cache import CacheEntry
from sandbox.mirror.paths import ADDRESS, Metadata, Tarball
from sandbox.mirror.rewrite import Template, render
from sandbox.mirror.store import Store, cache_errors
from sandbox.mirror.upstream import ABBREVIATED, Upstream, check_tarball


class NpmPackages:
    """Returns open cache entries, which the caller closes."""

    def __init__(self, registry: Registry, upstream: Upstream, address: str) -> None:
        self._upstream = upstream
        self._address = address.rstrip("/")
        self.store = Store(registry, upstream.scope)
        self._cache = self.store.cache

    async def metadata(self, target: Metadata, *, abbreviated: bool, address: str = "") -> CacheEntry:
        """The gzipped document. Its tarballs are at `address` if that is valid, or else at this mirror's own."""
        address = address if ADDRESS.fullmatch(address) else self._address
        with cache_errors(), await self._template(target, abbreviated and not target.version) as template:
            key = f"rendered {template.info['digest']} {address}"
            async with self.store.lock(key):
                return await self.store.open(key) or await asyncio.to_thread(self._render, key, template, address)

    async def tarball(self, target: Tarball) -> CacheEntry:
        with cache_errors():
            async with self.store.lock(target.path):
                if entry := await self.store.open(target.path):
                    return entry
                self.store.require_online(f"{target.name}@{target.version}")
                usual = self._upstream.url(target.path)
                try:
                    return await self._fetch_tarball(target, usual)
                except MirrorError as error:
                    if isinstance(error, UpstreamFailed) and error.transient:
                        raise
                    location = await self._locate(target)
                    if location in (None, usual):
                        raise
                return await self._fetch_tarball(target, str(location))

    async def _fetch_tarball(self, target: Tarball, url: str) -> CacheEntry:
        async with self.store.fetches:
            with self._cache.draft() as draft:
                await self._upstream.fetch(url, draft, check=check_tarball)
                return await asyncio.to_thread(self._cache.commit, target.path, draft, {})

    async def _locate(self, target: Tarball) -> str | None:
        """Where the metadata says the tarball is."""
        # The second round is for a list of locations that was evicted before its template.
        for refetch in (False, True):
            with await self._template(Metadata(target.name), True, refetch=refetch) as template:
                entry = await self.store.open(f"locations {template.info['digest']}")
            if entry:
                with entry:
                    location = json.loads(b"".join(entry.chunks())).get(target.version)
                return self._upstream.unredact(location) if location else None
        return None

    async def _template(self, target: Metadata, abbreviated: bool, *, refetch: bool = False) -> CacheEntry:
        fetch = partial(self._fetch_template, target, abbreviated)
        full = _key(target, False) if abbreviated else None  # It has all that the abbreviated document has.
        return await self.store.document(
            _key(target, abbreviated), target.name, fetch, refetch=refetch, substitute=full
        )

    async def _fetch_template(self, target: Metadata, abbreviated: bool, etag: str, attempts: int) -> CacheEntry | None:
        async with self.store.fetches:
            with self._cache.draft() as source:
                fetched = await self._upstream.fetch(
                    self._upstream.url(target.path),
                    source,
                    accept=f"{ABBREVIATED}, application/json; q=0.8" if abbreviated else "application/json",
                    etag=etag,
                    attempts=attempts,
                )
                if fetched is None:
                    return None
                async with self.store.parsers:
                    return await asyncio.to_thread(self._keep_template, target, abbreviated, source, fetched.etag)

    def _keep_template(self, target: Metadata, abbreviated: bool, source: IO[bytes], etag: str) -> CacheEntry:
        template = Template(target, self._upstream.redact, abbreviated)
        source.seek(0)
        with self._cache.draft() as draft:
            try:
                digest = template.write(source, draft)
            except (ValueError, RecursionError):
                raise UpstreamFailed(
                    "The registry's answer is not package metadata. Check HUTCH_NPM_REGISTRY."
                ) from None
            if abbreviated:
                self._cache.put(f"locations {digest}", self._upstream.redact(json.dumps(template.locations)).encode())
            return self._cache.commit(_key(target, abbreviated), draft, {"digest": digest, "etag": etag})

    def _render(self, key: str, template: CacheEntry, address: str) -> CacheEntry:
        with self._cache.draft() as draft:
            render(template.chunks(), address, draft)
            return self._cache.commit(key, draft, {"digest": template.info["digest"]})


def _key(target: Metadata, abbreviated: bool) -> str:
    return f"{'abbreviated' if abbreviated else 'full'} {target.path}"
