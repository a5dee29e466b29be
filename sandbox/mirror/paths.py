"""Which request paths name a package, a version or a tarball. Nothing else reaches the registry."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

MAX_NAME = 214  # npm's own limit
MAX_PATH = 1024

_SCOPE = r"@[A-Za-z0-9_-][A-Za-z0-9._-]*/"
_NAME = rf"{_SCOPE}[A-Za-z0-9_-][A-Za-z0-9._-]*|[A-Za-z0-9][A-Za-z0-9._-]*"
_VERSION = r"[A-Za-z0-9][A-Za-z0-9._+-]{0,127}"
_METADATA = re.compile(rf"/({_NAME})(?:/({_VERSION}))?")
_TARBALL = re.compile(rf"/({_NAME})/-/(?:{_SCOPE})?([^/]+)\.tgz")
_TARBALL_VERSION = re.compile(rf"(?=[0-9]+\.[0-9]+\.[0-9]){_VERSION}")
_ROUTINE_READ = re.compile(
    r"/(favicon\.ico)?|/-/(ping|whoami|v1/search|npm/v1/(keys|attestations/.*)|package/.*/dist-tags|pnpr(/.*)?)"
)


@dataclass(frozen=True)
class Metadata:
    """A package's document, or that of one version or tag."""

    name: str
    version: str | None = None

    @property
    def path(self) -> str:
        return "/" + self.name.replace("/", "%2f") + (f"/{self.version}" if self.version else "")


@dataclass(frozen=True)
class Tarball:
    name: str
    version: str

    @property
    def path(self) -> str:
        """The form that pnpm derives for itself, and therefore leaves out of its lock file."""
        return f"/{self.name}/-/{self.name.rpartition('/')[2]}-{self.version}.tgz"


def parse(raw_path: str) -> Metadata | Tarball | None:
    """What a path, given without its query, asks for. None if it is not a package's."""
    if len(raw_path) > MAX_PATH:
        return None
    path = unquote(raw_path)
    if (match := _METADATA.fullmatch(path)) and len(match[1]) <= MAX_NAME and path != "/favicon.ico":
        return Metadata(match[1], match[2])
    if (match := _TARBALL.fullmatch(path)) and len(match[1]) <= MAX_NAME:
        stem = match[1].rpartition("/")[2] + "-"
        version = match[2].removeprefix(stem)
        if match[2].startswith(stem) and _TARBALL_VERSION.fullmatch(version):
            return Tarball(match[1], version)
    return None


def is_routine(method: str, raw_path: str) -> bool:
    """Whether package managers send this in their ordinary work, so that a refusal need not be reported."""
    if method == "POST":
        return raw_path.startswith("/-/npm/v1/security/")
    return method in ("GET", "HEAD") and _ROUTINE_READ.fullmatch(raw_path) is not None
