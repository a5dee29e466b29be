"""The services that a project needs, and the files that may say so."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from agent.core.wording import _, listed
from agent.store.data import is_source
from agent.store.tree import Tree
from sandbox import ServiceSpec, in_generated

COMPOSE_FILE = re.compile(r"(docker-)?compose(\.(override|dev|local))?\.ya?ml")
DEEPEST = 3
"""How many folders down a project's files are looked for."""
MOST_BYTES = 200_000
"""Of all the Compose files of a project together."""
_ENV_FILE = re.compile(r"\.?env([._-].*)?|.*\.env")
DECLARING = re.compile(f"{COMPOSE_FILE.pattern}|{_ENV_FILE.pattern}")
_ELSEWHERE = re.compile(r"(^|/)(\.(?!docker/)[^/]+|docs?|vendor|examples?|templates?|(__)?(fixtures|tests?)(__)?)/")
_MOST_SEARCHED = 2000


@dataclass(frozen=True)
class UnknownImage:
    """A service of a Compose file that Hutch has no program for. `ports` are those of localhost."""

    name: str
    image: str
    ports: tuple[int, ...] = ()
    is_depended_on: bool = False


@dataclass(frozen=True)
class Needs:
    """`problem` says why the files can't be followed. Then nothing else is known."""

    services: tuple[ServiceSpec, ...] = ()
    unknown: tuple[UnknownImage, ...] = ()
    commands: tuple[tuple[str, str], ...] = ()
    """What starts the Compose files' services on the user's own machine, each with its folder."""
    has_outside_database: bool = False
    problem: str = ""
    lacks_variable: bool = False
    """The problem is a required variable with no value."""


def may_declare(path: str) -> bool:
    name = posixpath.basename(path)
    is_named = DECLARING.fullmatch(name)
    return bool(is_named) and path.count("/") <= DEEPEST and not (_ELSEWHERE.search(path) or in_generated(path))


def may_need(paths: Iterable[str], env: Mapping[str, str]) -> bool:
    return bool(env) or any(map(may_declare, paths))


def in_use(unknown: Iterable[UnknownImage], tree: Tree) -> list[UnknownImage]:
    """Those that the app depends on, or whose address its code or its variables hold. Adminer is not one of them."""
    if not (unknown := list(unknown)):
        return []
    paths = [path for path in tree.source().files() if is_source(path) and "README" not in path][:_MOST_SEARCHED]
    text = b"\n".join(tree.read(path, 100_000) or b"" for path in paths).decode(errors="replace")
    hosts = set(re.findall(r"(?://|@|HOST=)([\w.-]{1,63})", text))
    ports = set(map(int, re.findall(r"(?:localhost:|127\.0\.0\.1:|_PORT=)([0-9]{1,5})\b", text)))
    return [it for it in unknown if it.is_depended_on or it.name in hosts or ports.intersection(it.ports)]


def not_run(unknown: Iterable[UnknownImage]) -> str:
    names = [f"{it.name} ({it.image})" for it in unknown]
    return _("Hutch can't run these services: {names}.", names=listed(names[:10]))
