"""A read-only npm and PyPI mirror on the host. The server is in `sandbox.mirror.server`, as aiohttp loads slowly."""

import asyncio
import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from platformdirs import user_cache_path

from sandbox.outbound import is_loopback

FETCH_SECONDS = 1800.0
LATE_SECONDS = 15.0  # Half of Yarn 1's timeout. On a busy machine, a request also waits before it arrives.
_MOST_ABANDONED = 1000
REDACTED = "HUTCH-CREDENTIAL-"
_LIKE_A_TOKEN = re.compile(r"(?=.*[0-9])\w{16,}")


def public_url(url: str) -> str:
    """Without its login."""
    return re.sub(r"^(\w+://)[^/]*@", r"\1", url)


@dataclass(frozen=True)
class Index:
    """Where Python's packages come from. A `url` of None stands for the default of the image's pip.

    `problem` says why the user's settings can't be used. It stops only the tasks that ask for a Python package.
    """

    url: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    origin: str = "HUTCH_PYPI_INDEX"
    problem: str | None = None

    @property
    def name(self) -> str | None:
        """The address that a sandbox is told. With None, its tools use their default, which leads to the same index."""
        url = public_url(self.url or "")
        return url if self.can_be_named(url) else None

    @property
    def path_secrets(self) -> list[str]:
        """Some services put a token into the path."""
        parts = public_url(self.url or "").split("/")[3:]
        return [part for part in parts if part == self.token or _LIKE_A_TOKEN.fullmatch(part)]

    @property
    def local_port(self) -> int | None:
        """The port of an index on the host's own loopback. In a sandbox, the mirror takes that port too."""
        match = re.match(r"http://(localhost|127\.0\.0\.1):([0-9]{4,5})(/|$)", public_url(self.url or ""))
        return int(match[2]) if match and 1024 <= int(match[2]) < 65536 else None

    def can_be_named(self, url: str) -> bool:
        """Whether a URL holds no secret (a query may be a signature), and leads from a sandbox to the mirror."""
        try:
            parts = urlsplit(url)
        except ValueError:
            return False
        if parts.query or REDACTED in url or any(secret in url for secret in self.path_secrets):
            return False
        # A request to loopback does not pass the proxy.
        if not is_loopback(parts.hostname or "localhost"):
            return parts.scheme in ("http", "https")
        return parts.scheme == "http" and parts.netloc.endswith(f":{self.local_port}")


@dataclass(frozen=True, repr=False)
class Registry:
    """Where packages come from and where they are kept. A `url` of None stands for the default of the image's npm.

    `origin` says where the URL was set. `debian_mirror` is used only to build the image. `shadcn_url` and
    `prisma_url` replace the hosts of shadcn's registry and Prisma's engines, and default to those tools' own variables.
    """

    url: str | None = None
    token: str | None = field(default=None, repr=False)
    offline: bool = False
    cache: Path = field(default_factory=lambda: user_cache_path("hutch") / "npm")
    cache_bytes: int = 5 * 1024**3
    origin: str = "HUTCH_NPM_REGISTRY"
    debian_mirror: str | None = None
    index: Index = field(default_factory=Index)
    shadcn_url: str | None = field(default_factory=lambda: os.environ.get("REGISTRY_URL"))
    prisma_url: str | None = field(default_factory=lambda: os.environ.get("PRISMA_ENGINES_MIRROR"))

    def __repr__(self) -> str:
        url = self.url and re.sub(r"^(\w+://)?.*@", r"\1", self.url)
        return f"Registry(url={url!r}, offline={self.offline}, cache={self.cache!r}, cache_bytes={self.cache_bytes})"


@dataclass(frozen=True)
class MirrorEvent:
    """A request that the mirror did not serve, or what it served as a stand-in for `host`.

    The container chose its text, so that is cut short and printable.
    """

    kind: Literal["refused", "write", "failed", "served"]
    method: str
    path: str
    detail: str
    python: bool = False
    host: str | None = None

    def __post_init__(self) -> None:
        for name, limit in (("method", 16), ("path", 300), ("detail", 500)):
            object.__setattr__(self, name, _printable(getattr(self, name), limit))


@dataclass
class Delays:
    """What the mirror saw of clients that waited for it. `slow` is a path that one may have timed out on.

    That is a request that was open for a long time, or that was abandoned, made again and abandoned again. Abandoning
    it once shows nothing: a package manager that fails for any reason leaves all its open requests.
    """

    slow: str | None = None
    abandoned: set[str] = field(default_factory=set)

    def clear(self) -> None:
        self.slow = None
        self.abandoned.clear()

    @contextmanager
    def watch(self, path: str) -> Iterator[None]:
        """Goes around the handling of one request, which is cancelled if its client leaves."""

        def mark_slow() -> None:
            self.slow = _printable(path, 300)

        is_retry, timer = path in self.abandoned, asyncio.get_running_loop().call_later(LATE_SECONDS, mark_slow)
        try:
            yield
        except asyncio.CancelledError:
            if is_retry:
                mark_slow()
            elif len(self.abandoned) < _MOST_ABANDONED:
                self.abandoned.add(path)
            raise
        finally:
            timer.cancel()


def _printable(text: str, limit: int) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text[:limit])


class MirrorError(Exception):
    """The base class. `status` is the HTTP status that the package manager gets."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class UpstreamRefused(MirrorError):
    """The registry works, but has no such package or denies access to it."""


class OfflineMiss(MirrorError):
    """Hutch may not ask the registry, and the cache has no answer."""


class UpstreamFailed(MirrorError):
    """The registry failed. `transient` says whether asking again may help."""

    def __init__(self, message: str, *, transient: bool = False) -> None:
        # Package managers retry a 5xx for over a minute. The mirror has already retried, so it says 424.
        super().__init__(message, 424)
        self.transient = transient


class CacheFailed(MirrorError):
    """The cache's disk is full, or can't be read or written."""

    def __init__(self, cause: OSError) -> None:
        fix = "Free some space there, or set HUTCH_CACHE_DIR to a writable folder."
        if cause.errno in (errno.EMFILE, errno.ENFILE):
            fix = "Raise the host's hard limit on open files (ulimit -Hn), or run fewer tasks at once."
        super().__init__(
            f"The host's package cache can't be used ({cause.strerror or type(cause).__name__}). {fix}", 424
        )
