"""Points the tarball URLs of package metadata at the mirror. Everything here blocks, so call it from a thread.

A document is read one version at a time. `json.load` would need several times its size in memory, and would hold the
interpreter lock, and with it the event loop, until it was done.
"""

import codecs
import gzip
import hashlib
import io
import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, cast

from sandbox.mirror.cache import CHUNK
from sandbox.mirror.paths import Metadata, Tarball

# Stands for the mirror's address in a stored template. JSON text never holds this byte.
_ADDRESS = b"\0"
_GZIP = 31
_INSTALL_SCRIPTS = {"preinstall", "install", "postinstall"}
_FOR_INSTALLERS = {
    *("name", "version", "deprecated", "bin", "directories", "engines", "cpu", "os", "libc", "funding", "license"),
    *("dependencies", "optionalDependencies", "peerDependencies", "peerDependenciesMeta", "acceptDependencies"),
    *("bundleDependencies", "bundledDependencies", "hasInstallScript", "_hasShrinkwrap", "_npmUser"),
}
_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder()
_encode = json.JSONEncoder(separators=(",", ":")).encode


class _Reader:
    """Walks a JSON text, and holds one value of it at a time."""

    def __init__(self, source: IO[bytes]) -> None:
        self._source = source
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._text = ""
        self._at = 0

    def _more(self) -> bool:
        # Doubling keeps the work linear when a long value takes several attempts.
        data = self._source.read(max(CHUNK, len(self._text) - self._at))
        self._text, self._at = self._text[self._at :] + self._decode(data), 0
        return bool(data)

    def peek(self) -> str:
        while True:
            if space := _SPACE.match(self._text, self._at):
                self._at = space.end()
            if self._at < len(self._text) or not self._more():
                return self._text[self._at : self._at + 1]

    def _take(self, allowed: str) -> str:
        found = self.peek()
        if not found or found not in allowed:
            raise ValueError(f"expected one of {allowed}")
        self._at += 1
        return found

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError:
                if self._more():
                    continue
                raise
            # A number near the end of the buffer may go on: "1.5e+" reads as 1.5.
            length = end - self._at
            if len(self._text) - end > len("e+") or not self._more():
                self._at += length
                return value

    def keys(self) -> Iterator[str]:
        """The keys of an object. The caller reads each one's value."""
        self._take("{")
        if self.peek() == "}":
            self._take("}")
            return
        while True:
            key = str(self.value())
            self._take(":")
            yield key
            if self._take(",}") == "}":
                return


class Template:
    """Turns the registry's document into one that fits any mirror address, and notes where the tarballs really are."""

    def __init__(self, target: Metadata, redact: Callable[[str], str], abbreviated: bool = False) -> None:
        self._abbreviated = abbreviated
        self._target = target
        self._redact = redact
        self.locations: dict[str, str] = {}

    def write(self, source: IO[bytes], out: IO[bytes]) -> str:
        """Write the gzipped template and return its digest. Raises ValueError unless `source` is a JSON object."""
        reader = _Reader(source)
        if reader.peek() != "{":
            raise ValueError("not a JSON object")
        pieces = [self._manifest(reader.value(), None)] if self._target.version else self._package(reader)
        _compress((self._redact(piece).encode() for piece in pieces), out, level=1)
        if reader.peek():
            raise ValueError("text after the JSON object")
        out.seek(0)
        return hashlib.file_digest(cast(io.BufferedReader, out), "sha256").hexdigest()

    def _package(self, reader: _Reader) -> Iterator[str]:
        yield "{"
        for index, key in enumerate(reader.keys()):
            yield f"{',' if index else ''}{_encode(key)}:"
            if key == "versions" and reader.peek() == "{":
                yield "{"
                for count, version in enumerate(reader.keys()):
                    yield f"{',' if count else ''}{_encode(version)}:{self._manifest(reader.value(), version)}"
                yield "}"
            else:
                yield _encode(reader.value())
        yield "}"

    def _manifest(self, manifest: Any, version: str | None) -> str:
        match manifest:
            case {"dist": {"tarball": str(location)}}:
                version = version or str(manifest.get("version"))
                self.locations[version] = location
                dist = manifest.pop("dist")
                del dist["tarball"]
                path = _encode(Tarball(self._target.name, version).path)
                tarball = f'"tarball":"{_ADDRESS.decode()}{path[1:]}'
                manifest = _abbreviate(manifest) if self._abbreviated else manifest
                return _with_member(manifest, '"dist":' + _with_member(dist, tarball))
        return _encode(manifest)


def _abbreviate(manifest: dict[str, Any]) -> dict[str, Any]:
    """Many registries send the full document whatever was asked for, and each new sandbox would have to parse it."""
    short = {name: value for name, value in manifest.items() if name in _FOR_INSTALLERS}
    if isinstance(scripts := manifest.get("scripts"), dict) and scripts.keys() & _INSTALL_SCRIPTS:
        short["hasInstallScript"] = True
    return short


def _with_member(members: dict[str, Any], extra: str) -> str:
    return f"{_encode(members)[:-1]}{',' if members else ''}{extra}}}"


def render(template: Iterable[bytes], address: str, out: IO[bytes]) -> None:
    """Write the gzipped document that a container with the mirror at `address` is given."""
    _compress((chunk.replace(_ADDRESS, address.encode()) for chunk in gunzip(template)), out, level=4)


def read_versions(document: IO[bytes]) -> tuple[list[str], dict[str, str]]:
    """The versions and the tags in a package's gzipped document."""
    versions: list[str] = []
    tags: dict[str, str] = {}
    reader = _Reader(cast(IO[bytes], gzip.GzipFile(fileobj=document)))
    for key in reader.keys():  # noqa: SIM118
        if key == "versions" and reader.peek() == "{":
            for version in reader.keys():  # noqa: SIM118
                versions.append(version)
                reader.value()
        elif isinstance(value := reader.value(), dict) and key == "dist-tags":
            tags = {tag: str(version) for tag, version in value.items()}
    return versions, tags


def gunzip(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Raises zlib.error if the stream is damaged or stops early."""
    inflater = zlib.decompressobj(_GZIP)
    for chunk in chunks:
        while not inflater.eof and (data := inflater.decompress(chunk, CHUNK)):
            yield data
            chunk = inflater.unconsumed_tail
    if not inflater.eof:
        raise zlib.error("the gzip stream stops early")


def _compress(pieces: Iterable[bytes], out: IO[bytes], level: int) -> None:
    # Buffered, as each call into zlib gives up the interpreter lock, and getting it back is slow when threads compete.
    with io.BufferedWriter(gzip.GzipFile("", "wb", level, out, mtime=0), CHUNK) as file:
        file.writelines(pieces)
