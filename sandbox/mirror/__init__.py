"""A read-only npm mirror that runs on the host. The server is in `sandbox.mirror.server`, as aiohttp loads slowly."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from platformdirs import user_cache_path

FETCH_SECONDS = 1800.0


@dataclass(frozen=True, repr=False)
class Registry:
    """Where packages come from and where they are kept. A `url` of None stands for the default of the image's npm.

    `origin` says where the URL was set. `debian_mirror` is used only to build the image.
    """

    url: str | None = None
    token: str | None = field(default=None, repr=False)
    offline: bool = False
    cache: Path = field(default_factory=lambda: user_cache_path("hutch") / "npm")
    cache_bytes: int = 5 * 1024**3
    origin: str = "HUTCH_NPM_REGISTRY"
    debian_mirror: str | None = None

    def __repr__(self) -> str:
        url = self.url and re.sub(r"^(\w+://)?.*@", r"\1", self.url)
        return f"Registry(url={url!r}, offline={self.offline}, cache={self.cache!r}, cache_bytes={self.cache_bytes})"


@dataclass(frozen=True)
class MirrorEvent:
    """A request that the mirror did not serve. The container chose its text, so that is cut short and printable."""

    kind: Literal["refused", "write", "failed"]
    method: str
    path: str
    detail: str

    def __post_init__(self) -> None:
        for name, limit in (("method", 16), ("path", 300), ("detail", 500)):
            text = "".join(c if c.isprintable() else "?" for c in getattr(self, name)[:limit])
            object.__setattr__(self, name, text)
