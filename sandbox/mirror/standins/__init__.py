"""Stand-ins for outside hosts: the mirror answers under their names, read-only and from its cache.

A stand-in is an async function from `Sources` and a `Request` to an `Answer`. It never forwards the request: it picks
out a package or a listed item, and asks `Sources` for that.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self
from urllib.parse import parse_qsl

from sandbox.mirror import MirrorError

if TYPE_CHECKING:
    from sandbox.mirror.cache import CacheEntry

# The proxy says in this header which host was asked.
HOST_HEADER = "Hutch-Host"

# The functions are given by name, so that a task that uses none of them imports none.
HOSTS = {
    "fonts.googleapis.com": "fonts:stylesheet",
    "fonts.gstatic.com": "fonts:font_file",
    "unpkg.com": "cdns:unpkg",
    "cdn.jsdelivr.net": "cdns:jsdelivr",
    "fastly.jsdelivr.net": "cdns:jsdelivr",
    "cdnjs.cloudflare.com": "cdns:cdnjs",
    "cdn.bootcdn.net": "cdns:cdnjs",
    "cdn.staticfile.net": "cdns:cdnjs",
    "cdn.staticfile.org": "cdns:cdnjs",
    "code.jquery.com": "cdns:jquery",
    "d3js.org": "cdns:d3",
    "cdn.tailwindcss.com": "cdns:tailwind",
    "esm.sh": "modules:module",
    "esm.run": "modules:module",
    "cdn.skypack.dev": "modules:module",
    "ui.shadcn.com": "shadcn:registry",
    "binaries.prisma.sh": "prisma:engine",
}


@dataclass(frozen=True)
class Request:
    """`path` is decoded, and `query` is not."""

    host: str
    path: str
    query: str = ""

    def values(self, name: str) -> list[str]:
        return [value for key, value in parse_qsl(self.query, keep_blank_values=True) if key == name]

    def items(self, name: str) -> list[str]:
        """The items of a parameter that is a list with commas."""
        return [item for value in self.values(name) for item in value.split(",") if item]


@dataclass(frozen=True)
class Answer:
    """`source` names what was served, for the audit. `exact` says that the real host would send the same bytes.

    With a `location`, it is a redirect. Leaving its `with` block closes the body.
    """

    source: str
    body: "bytes | CacheEntry" = b""
    content_type: str = "application/octet-stream"
    exact: bool = False
    location: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not isinstance(self.body, bytes):
            self.body.file.close()


class NotCovered(MirrorError):
    """The real host may have this, but Hutch has no stand-in for it. It counts as a refusal of that host."""

    def __init__(self, reason: str = "Hutch has no stand-in for that address") -> None:
        super().__init__(reason, 403)


class Missing(MirrorError):
    """The real host would not have this either."""

    def __init__(self, message: str, status: int = 404) -> None:
        super().__init__(message, status)
