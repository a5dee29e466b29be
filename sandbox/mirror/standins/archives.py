"""The files of npm packages. An archive is read into one cache entry: no name in it becomes a path on the host."""

import asyncio
import io
import json
import mimetypes
import posixpath
import re
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import IO, Any

import nodesemver  # type: ignore[import-untyped]

from sandbox.mirror import MirrorError, OfflineMiss, UpstreamFailed, UpstreamRefused
from sandbox.mirror.cache import CHUNK, CacheEntry
from sandbox.mirror.npm import NpmPackages
from sandbox.mirror.paths import Metadata, Tarball, parse
from sandbox.mirror.rewrite import gunzip, read_versions
from sandbox.mirror.standins import Answer, Missing, NotCovered

MAX_UNPACKED_BYTES = 400 * 1024**2
MAX_FILES = 100_000
MAX_TEXT_BYTES = 8 * 1024**2
_MAX_HEADER_BYTES = 64 * 1024
_MAX_NAME = 300
_MAX_RANGE = 200
_MOST_FOLDERS = 2000
_KEPT_PACKAGES, _KEPT_FILES, _KEPT_RANGES = 128, 2 * MAX_FILES, 5000
_RELEASE = re.compile(r"\d{1,9}\.\d{1,9}\.\d{1,9}", re.ASCII)
_SPECIFIER = re.compile(r"((?:@[^/@]+/)?[^/@]+)(?:@([^/]*))?(?:/(.*))?")
_TYPES = mimetypes.MimeTypes()  # Python's own table. The module's functions also read the host's.
JAVASCRIPT = "text/javascript; charset=utf-8"
CSS = "text/css; charset=utf-8"
_OWN_TYPES = {"js": JAVASCRIPT, "mjs": JAVASCRIPT, "cjs": JAVASCRIPT, "css": CSS, "woff2": "font/woff2"}


@dataclass(frozen=True)
class Specifier:
    """`name@range/path`. The range may be a version or a tag, and both it and the path may be empty."""

    name: str
    range: str
    path: str

    @classmethod
    def parse(cls, text: str) -> "Specifier":
        if not (match := _SPECIFIER.fullmatch(text)):
            raise NotCovered
        return cls(match[1], match[2] or "", match[3] or "")


@dataclass(frozen=True)
class Package:
    """`files` has each file's offset and size in the cache entry. `folders` has the package.json of subfolders."""

    name: str
    version: str
    files: dict[str, tuple[int, int]]
    manifest: dict[str, Any]
    folders: dict[str, dict[str, Any]]

    def __str__(self) -> str:
        return f"{self.name}@{self.version}"

    def first(self, *paths: str) -> str | None:
        return next((path for path in paths if path in self.files), None)

    def field(self, *names: str) -> str | None:
        """The first of these fields of package.json that is a text."""
        return next((value for name in names if (value := self.manifest.get(name)) and isinstance(value, str)), None)

    def table(self, name: str) -> dict[str, Any]:
        return value if isinstance(value := self.manifest.get(name), dict) else {}


class Archives:
    """One sandbox's packages. Only a package's name and a version go to the registry: ranges are resolved here."""

    def __init__(self, npm: NpmPackages, most_bytes: int) -> None:
        self._npm = npm
        self.store = npm.store
        self._most_bytes = min(MAX_UNPACKED_BYTES, most_bytes)
        self._packages: dict[Tarball, Package] = {}
        self._versions: dict[tuple[str, str], str] = {}

    async def versions(self, name: str) -> tuple[list[str], dict[str, str]]:
        """A package's versions, and its tags."""
        with await self._npm.metadata(_valid(name), abbreviated=True) as document:
            async with self.store.parsers:
                return await asyncio.to_thread(read_versions, io.BytesIO(b"".join(document.chunks())))

    async def package(self, name: str, wanted: str = "") -> Package:
        """`wanted` is a version, a range or a tag."""
        absent = f"absent {name} {wanted}"
        try:
            return await self._package(name, wanted)
        except UpstreamRefused as error:
            if error.status == 404:  # Remembered, as a page that does without the package must load offline too.
                await asyncio.to_thread(self.store.cache.put, absent, b"")
            raise
        except OfflineMiss:
            if marker := await self.store.open(absent):
                with marker:
                    raise Missing("The registry had no such package or version.") from None
            raise

    async def _package(self, name: str, wanted: str) -> Package:
        target = Tarball(_valid(name).name, await self._version(name, wanted or "latest"))
        if parse(target.path) != target:
            raise Missing("That is no valid version.")
        async with self.store.lock(f"index {target.path}"):
            if not (package := self._packages.get(target)):
                with await self._unpacked(target) as entry:
                    package = await asyncio.to_thread(_read_index, target, entry)
                kept = self._packages
                kept[target] = package
                while len(kept) > _KEPT_PACKAGES or sum(len(one.files) for one in kept.values()) > _KEPT_FILES:
                    del kept[next(iter(kept))]
            return package

    async def open(self, package: Package, path: str) -> CacheEntry:
        if path not in package.files:
            raise Missing(f"{package} has no such file.")
        start, size = package.files[path]
        return replace(await self._unpacked(Tarball(package.name, package.version)), start=start, size=size)

    async def read(self, package: Package, path: str) -> bytes:
        with await self.open(package, path) as entry:
            if entry.size > MAX_TEXT_BYTES:
                raise NotCovered(f"a file of {package} is over the limit of {MAX_TEXT_BYTES:,} bytes")
            return b"".join(entry.chunks())

    async def answer(self, package: Package, path: str, *, exact: bool = False) -> Answer:
        kind = _OWN_TYPES.get(path.rpartition(".")[2]) or _TYPES.guess_type(path)[0] or "application/octet-stream"
        return Answer(str(package), await self.open(package, path), kind, exact)

    async def _version(self, name: str, wanted: str) -> str:
        """A range keeps its version, so that a page's modules share one copy of a library."""
        if _RELEASE.fullmatch(wanted):
            return wanted
        async with self.store.lock(f"version {name} {wanted}"):
            if not (version := self._versions.get((name, wanted))):
                versions, tags = await self.versions(name)
                version = tags.get(wanted) or await asyncio.to_thread(highest, versions, wanted)
                if not version:
                    raise Missing(f"{name} has no such version.")
                if len(self._versions) < _KEPT_RANGES:
                    self._versions[name, wanted] = version
            return version

    async def _unpacked(self, target: Tarball) -> CacheEntry:
        async with self.store.lock(key := f"unpacked {target.path}"):
            if entry := await self.store.open(key):
                return entry
            with await self._npm.tarball(target) as tarball:
                async with self.store.parsers:
                    return await asyncio.to_thread(self._unpack, key, tarball)

    def _unpack(self, key: str, tarball: CacheEntry) -> CacheEntry:
        with self.store.cache.draft() as draft:
            files = unpack(tarball.chunks(), draft, self._most_bytes)
            return self.store.cache.commit(key, draft, {"files": json.dumps(files)})


def highest(versions: list[str], wanted: str) -> str | None:
    if wanted in versions:
        return wanted
    if len(wanted) > _MAX_RANGE:
        return None
    valid = [version for version in versions if nodesemver.parse(version, loose=False)]
    found: str | None = nodesemver.max_satisfying(valid, wanted)
    return found


def unpack(chunks: Iterator[bytes], out: IO[bytes], most_bytes: int) -> dict[str, tuple[int, int]]:
    """Write an archive's regular files one after another, and return each one's offset and size."""
    first = next(chunks, b"")
    chunks = chain([first], chunks)
    source = _Metered(gunzip(chunks) if first.startswith(b"\x1f\x8b") else chunks, most_bytes)
    files = {}
    try:
        with tarfile.open(fileobj=source, mode="r|") as archive:
            for count, member in enumerate(archive, 1):
                if count > MAX_FILES:
                    raise MirrorError(f"The package is over the limit of {MAX_FILES:,} files.", 413)
                source.allow(member.size)
                is_plain = member.isreg() and not member.issparse() and len(member.name) <= _MAX_NAME
                if is_plain and (content := archive.extractfile(member)):
                    files[member.name.removeprefix("./").partition("/")[2]] = (out.tell(), member.size)
                    shutil.copyfileobj(content, out, CHUNK)
                member.pax_headers = {}  # tarfile keeps every member.
    except (tarfile.TarError, zlib.error, ValueError, RecursionError):
        raise UpstreamFailed("The package's archive is damaged.") from None
    return files


class _Metered(io.RawIOBase):
    """Bounds an archive's size, and that of each header, as tarfile reads a header into memory whole."""

    def __init__(self, chunks: Iterator[bytes], most_bytes: int) -> None:
        self._chunks, self._most_bytes = chunks, most_bytes
        self._chunk = io.BytesIO()
        self._count = 0
        self.allow(0)

    def allow(self, size: int) -> None:
        """Let one member of this size be read, and the header after it."""
        self._until = self._count + size + _MAX_HEADER_BYTES
        if self._count + size > self._most_bytes:
            raise MirrorError(f"Unpacked, the package is over the limit of {self._most_bytes:,} bytes.", 413)

    def read(self, size: int = -1) -> bytes:
        if not (data := self._chunk.read(size)):
            self._chunk = io.BytesIO(next(self._chunks, b""))
            data = self._chunk.read(size)
        self._count += len(data)
        if self._count > self._until:
            raise tarfile.ReadError("A header is too long.")
        return data


def _valid(name: str) -> Metadata:
    if parse(f"/{name}") != Metadata(name):
        raise Missing("That is no valid name of a package.")
    return Metadata(name)


def _read_index(target: Tarball, entry: CacheEntry) -> Package:
    files = {path: (start, size) for path, (start, size) in json.loads(entry.info["files"]).items()}

    def read_manifest(path: str, most_bytes: int) -> dict[str, Any]:
        start, size = files.get(path, (0, 0))
        try:
            manifest = json.loads(b"".join(replace(entry, start=start, size=min(size, most_bytes)).chunks()))
        except (ValueError, RecursionError):
            return {}
        return manifest if isinstance(manifest, dict) else {}

    inner = [path for path in files if path.endswith("/package.json")][:_MOST_FOLDERS]
    folders = {posixpath.dirname(path): read_manifest(path, 2048) for path in inner}
    return Package(target.name, target.version, files, read_manifest("package.json", 1024**2), folders)
