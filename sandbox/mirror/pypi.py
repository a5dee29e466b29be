"""Python's packages. The index is asked only for a package's page, and for files that this page lists."""

import asyncio
import gzip
import hashlib
import io
import re
import zipfile
import zlib
from functools import partial
from typing import IO, cast
from urllib.parse import quote

from sandbox.mirror import MirrorError, Registry, UpstreamFailed, UpstreamRefused, pypi_pages
from sandbox.mirror.cache import CacheEntry
from sandbox.mirror.paths import JSON_PAGE, File, Page, Release
from sandbox.mirror.pypi_pages import Link, Listing, files_of, render_release
from sandbox.mirror.store import Store, cache_errors
from sandbox.mirror.upstream import Fetched, Upstream, is_archive

ACCEPT = f"{JSON_PAGE}, application/vnd.pypi.simple.v1+html; q=0.2, text/html; q=0.1"
MAX_PAGE_BYTES = 64 * 1024**2
MAX_METADATA_BYTES = 16 * 1024**2
NOT_A_PAGE = "The index's answer is not a package's page. Check HUTCH_PYPI_INDEX, which usually ends in /simple."

_METADATA = re.compile(r"[^/]+\.dist-info/METADATA")


class PythonPackages:
    """Returns open cache entries, which the caller closes. Bad settings raise RegistryError."""

    def __init__(self, registry: Registry) -> None:
        self.upstream = Upstream(registry, registry.index)
        self._index = registry.index
        self._store = Store(registry, f"pypi {self.upstream.scope}")
        self._cache = self._store.cache

    async def page(self, page: Page, *, as_json: bool, relative: bool) -> CacheEntry:
        """The gzipped page. With `relative`, no file keeps its real address."""
        with cache_errors(), await self._listing(page) as listing:
            key = f"rendered {page.name} {listing.info['digest']} {as_json} {relative}"
            async with self._store.lock(key):
                if entry := await self._store.open(key):
                    return entry
                async with self._store.parsers:
                    return await asyncio.to_thread(self._render, key, page, listing, as_json, relative)

    async def release(self, release: Release, address: str) -> CacheEntry:
        """The gzipped document. A file whose own address can't be shown is named below `address`."""
        with cache_errors(), await self._listing(release) as listing:
            async with self._store.parsers:
                files = files_of(release, await asyncio.to_thread(_parsed, listing))
            if not files:
                raise UpstreamRefused("The index has no such version.", 404)
            metadata = ""
            if wheel := next((link.filename for link in files if link.filename.endswith(".whl")), None):
                with await self.file(File(wheel, metadata=True)) as entry:
                    metadata = b"".join(entry.chunks()).decode(errors="replace")
            for link in files:
                real = pypi_pages.real_url(link, self._index.can_be_named)
                link.url = real or f"{address}/files/{quote(link.filename)}"
            body = gzip.compress(render_release(release, files, metadata).encode(), 4)
            key = f"release {release.name} {release.version}"
            async with self._store.lock(key):
                return await asyncio.to_thread(self._commit, key, body, {"digest": listing.info["digest"]})

    async def file(self, file: File) -> CacheEntry:
        key = f"file {file.filename} {file.metadata}"
        with cache_errors():
            async with self._store.lock(key):
                if entry := await asyncio.to_thread(self._unless_replaced, key):
                    return entry
                link, info = await self._locate(file)
                if file.metadata and link.core_metadata:
                    location, mark, query = link.url.partition("?")
                    hashes = link.core_metadata if isinstance(link.core_metadata, dict) else {}
                    try:
                        return await self._fetch(key, file, f"{location}.metadata{mark}{query}", hashes, info)
                    except MirrorError as error:  # Some indexes copy the attribute, but not the file.
                        if isinstance(error, UpstreamFailed) and error.transient:
                            raise
                if not file.metadata:
                    return await self._fetch(key, file, link.url, link.hashes, info)
                with await self.file(File(file.filename)) as wheel:
                    return await asyncio.to_thread(self._extract_metadata, key, wheel, info)

    def _unless_replaced(self, key: str) -> CacheEntry | None:
        """A private index may let a file be uploaded again. Its page then no longer holds the old hash."""
        if (entry := self._cache.open(key)) and (listing := self._cache.open(entry.info["page"])):
            with listing:
                if listing.info["digest"] != entry.info["digest"] and entry.info["hash"].encode() not in _body(listing):
                    entry.file.close()
                    return None
        return entry

    async def _locate(self, file: File) -> tuple[Link, dict[str, str]]:
        missing: MirrorError = UpstreamRefused("The index has no such package or file.", 404)
        for page in file.pages:
            try:
                listing = await self._listing(page)
            except MirrorError as error:
                if error.status != 404:
                    raise
                missing = error
                continue
            with listing:
                async with self._store.parsers:
                    files = (await asyncio.to_thread(_parsed, listing)).files
            if link := next((link for link in files if link.filename == file.filename), None):
                hash = next(iter(link.hashes.values()), "")
                return link, {"page": _key(page), "digest": listing.info["digest"], "hash": hash}
        raise missing

    async def _fetch(self, key: str, file: File, url: str, hashes: dict[str, str], info: dict[str, str]) -> CacheEntry:
        self._store.require_online(file.filename)
        async with self._store.fetches:
            with self._cache.draft() as draft:
                await self.upstream.fetch(self.upstream.unredact(url), draft, check=partial(_check, file, hashes))
                return await asyncio.to_thread(self._cache.commit, key, draft, info)

    def _extract_metadata(self, key: str, wheel: CacheEntry, info: dict[str, str]) -> CacheEntry:
        try:
            with zipfile.ZipFile(wheel.file) as archive:
                (name,) = filter(_METADATA.fullmatch, archive.namelist())
                with archive.open(name) as member:
                    text = member.read(MAX_METADATA_BYTES + 1)
        except (zipfile.BadZipFile, zlib.error, ValueError, RuntimeError, EOFError):
            raise UpstreamRefused("The wheel is damaged: its METADATA can't be read.", 404) from None
        if len(text) > MAX_METADATA_BYTES:
            raise MirrorError(f"The wheel's METADATA is over the limit of {MAX_METADATA_BYTES >> 20} MiB.", 413)
        return self._commit(key, text, info)

    async def _listing(self, page: Page) -> CacheEntry:
        return await self._store.document(_key(page), page.name, partial(self._fetch_listing, page))

    async def _fetch_listing(self, page: Page, etag: str, attempts: int) -> CacheEntry | None:
        async with self._store.fetches:
            source = io.BytesIO()
            fetched = await self.upstream.fetch(
                self.upstream.url(f"/{page.name}/"),
                source,
                accept=ACCEPT,
                etag=etag,
                attempts=attempts,
                limit=MAX_PAGE_BYTES,
            )
            if fetched is None:
                return None
            async with self._store.parsers:
                return await asyncio.to_thread(self._keep_listing, page, source.getvalue(), fetched)

    def _keep_listing(self, page: Page, body: bytes, fetched: Fetched) -> CacheEntry:
        text = self.upstream.redact(read_page(body, fetched).text()).encode()
        info = {"digest": hashlib.sha256(text).hexdigest(), "etag": fetched.etag}
        return self._commit(_key(page), gzip.compress(text, 1), info)

    def _render(self, key: str, page: Page, listing: CacheEntry, as_json: bool, relative: bool) -> CacheEntry:
        can_be_named = (lambda _: False) if relative else self._index.can_be_named
        text = pypi_pages.render(_parsed(listing), page.name, can_be_named, as_json=as_json)
        return self._commit(key, gzip.compress(text.encode(), 4), {"digest": listing.info["digest"]})

    def _commit(self, key: str, body: bytes, info: dict[str, str]) -> CacheEntry:
        with self._cache.draft() as draft:
            draft.write(body)
            return self._cache.commit(key, draft, info)


def read_page(body: bytes, fetched: Fetched) -> Listing:
    try:
        return pypi_pages.read(body, fetched.url, is_json=fetched.content_type.endswith("json"))
    except ValueError:
        raise UpstreamFailed(NOT_A_PAGE) from None


def _key(page: Page) -> str:
    return f"page {page.name}"


def _body(entry: CacheEntry) -> bytes:
    return gzip.decompress(b"".join(entry.chunks()))


def _parsed(entry: CacheEntry) -> Listing:
    return Listing.model_validate_json(_body(entry))


def _check(file: File, hashes: dict[str, str], body: IO[bytes], fetched: Fetched) -> None:
    """A cached file is not fetched again, so a damaged one must never get into the cache."""
    body.seek(0)
    if name := next((name for name in ("sha256", "sha512", "sha384", "sha1", "md5") if name in hashes), None):
        is_whole = hashlib.file_digest(cast(io.BufferedReader, body), name).hexdigest() == hashes[name].lower()
    elif file.metadata:
        is_whole = b"metadata-version:" in body.read(MAX_METADATA_BYTES).lower()
    elif file.filename.endswith((".whl", ".zip")):
        is_whole = zipfile.is_zipfile(body)
    else:
        is_whole = is_archive(body, whole=True) if file.filename.endswith(".gz") else fetched.has_length
    if not is_whole:
        raise UpstreamFailed(
            "The index sent a file that is damaged or has the wrong hash.", transient=not file.metadata
        )
