"""Which request paths name a package of npm or of Python, or one of its files. Nothing else reaches a registry."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

MAX_NAME = 214  # npm's own limit
MAX_PATH = 1024
# The proxy says in this header under which address the mirror was asked.
ADDRESS_HEADER = "Hutch-Address"
ADDRESS = re.compile(r"https?://[][\w.~@%+:/-]{1,1400}", re.ASCII)

_SCOPE = r"@[A-Za-z0-9_-][A-Za-z0-9._-]*/"
_NAME = rf"{_SCOPE}[A-Za-z0-9_-][A-Za-z0-9._-]*|[A-Za-z0-9][A-Za-z0-9._-]*"
_VERSION = r"[A-Za-z0-9][A-Za-z0-9._+-]{0,127}"
_METADATA = re.compile(rf"/({_NAME})(?:/({_VERSION}))?")
_TARBALL = re.compile(rf"/({_NAME})/-/(?:{_SCOPE})?([^/]+)\.tgz")
_TARBALL_VERSION = re.compile(rf"(?=[0-9]+\.[0-9]+\.[0-9]){_VERSION}")
_SEGMENT = re.compile(r"[\w.~@%+:-]*", re.ASCII)
# Where some registries keep tarballs.
_OTHER_TARBALLS = (
    re.compile(rf"/({_NAME})/download/(?:{_SCOPE})?[^/]+?-({_TARBALL_VERSION.pattern})\.tgz"),
    re.compile(rf"/download/({_NAME})/({_TARBALL_VERSION.pattern})/[0-9a-f]{{40,}}"),
)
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


@dataclass(frozen=True)
class Route:
    """`path` is on the mirror. `prefix` is the start of the asked path that belongs to the registry's address."""

    path: str
    prefix: str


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


def route(method: str, raw_path: str, accept: str, installer: bool) -> Route | None:
    """What a request to a registry with an unknown prefix asks for. `installer` says that a package manager sent it.

    Almost any URL ends in a valid package name, so only the headers can show that metadata is meant.
    """
    if len(raw_path) > MAX_PATH or not raw_path.startswith("/"):
        return None
    wants_metadata = "vnd.npm." in accept or (installer and ("json" in accept or not accept))  # Yarn 4 sends none.
    segments = raw_path.split("/")
    for count in range(1, len(segments)):  # The shortest prefix comes first, so that a scope stays with its name.
        if not _SEGMENT.fullmatch(segments[count - 1]):
            break
        prefix, rest = "/".join(segments[:count]), "/" + "/".join(segments[count:])
        if installer and rest.startswith("/-/") and is_routine(method, rest):
            return Route(rest, prefix)
        if method not in ("GET", "HEAD"):
            continue
        match parse(rest) or _other_tarball(rest):
            case Tarball() as tarball:
                return Route(tarball.path, prefix)
            # In /a/b, b is the package unless it is a version number.
            case Metadata(_, version) as metadata if wants_metadata and _TARBALL_VERSION.fullmatch(version or "0.0.0"):
                return None if rest.endswith((".tgz", ".tar.gz", ".git")) else Route(metadata.path, prefix)
    return None


def _other_tarball(raw_path: str) -> Tarball | None:
    matches = (form.fullmatch(unquote(raw_path)) for form in _OTHER_TARBALLS)
    return next((Tarball(match[1], match[2]) for match in matches if match), None)


def is_routine(method: str, raw_path: str) -> bool:
    """Whether package managers send this in their ordinary work, so that a refusal need not be reported."""
    if method == "POST":
        return raw_path.startswith("/-/npm/v1/security/")
    return method in ("GET", "HEAD") and _ROUTINE_READ.fullmatch(raw_path) is not None


JSON_PAGE = "application/vnd.pypi.simple.v1+json"

_PYTHON_NAME = re.compile(rf"[A-Za-z0-9][A-Za-z0-9._-]{{0,{MAX_NAME - 1}}}")
_PYTHON_FILE = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+!-]{0,250}\.(whl|zip|tar\.gz|tar\.bz2|tar\.xz)")
_PYTHON_VERSION = re.compile(r"[0-9][A-Za-z0-9._+!-]{0,127}")
_BEFORE_VERSION = re.compile(r"-(?=v?[0-9])")
_MOST_GUESSES = 3


@dataclass(frozen=True)
class Page:
    """The list of a package's files. `name` is normalised."""

    name: str


@dataclass(frozen=True)
class Release(Page):
    """The part of a page that belongs to one version, in the form of the default index's JSON API."""

    version: str


@dataclass(frozen=True)
class File:
    """A wheel or a source archive. With `metadata`, only the METADATA in a wheel."""

    filename: str
    metadata: bool = False

    @property
    def pages(self) -> list[Page]:
        """The pages that may list it, the likeliest first: in an old archive, both name and version may hold a dash."""
        ends = [match.start() for match in _BEFORE_VERSION.finditer(self.filename)]
        ends = ends[:1] if self.filename.endswith(".whl") else ends[::-1][:_MOST_GUESSES]
        return [Page(_normalised(self.filename[:end])) for end in ends if end <= MAX_NAME]


def parse_python(raw_path: str, accept: str = "") -> Page | File | None:
    """What a path, given without its query, asks for. The folders in front of a page or file don't matter.

    A page outside `simple/` is known by the Accept header.
    """
    if len(raw_path) > MAX_PATH:
        return None
    match [unquote(part) for part in raw_path.split("/")]:
        case ["", "pypi", name, version, "json"] if _PYTHON_NAME.fullmatch(name) and _PYTHON_VERSION.fullmatch(version):
            return Release(_normalised(name), version)
        case [*_, parent, name, ""] if _PYTHON_NAME.fullmatch(name):
            if parent in ("simple", "+simple") or "application/vnd.pypi.simple" in accept:
                return Page(_normalised(name))
        # npm's packages may have names like an archive's, but those stand alone or behind a scope.
        case [*_, parent, name] if parent[:1] not in ("", "@") or name.endswith((".whl", ".whl.metadata")):
            file = File(name.removesuffix(".metadata"), name.endswith(".metadata"))
            if (
                _PYTHON_FILE.fullmatch(file.filename)
                and file.pages
                and (file.filename.endswith(".whl") or not file.metadata)
            ):
                return file
    return None


def _normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
