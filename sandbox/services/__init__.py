"""Databases and other servers that run inside a sandbox. Only these types are loaded until one is needed."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from sandbox.errors import SandboxError

ServiceKind = Literal["postgres", "mysql", "mariadb", "redis", "valkey", "mongo", "mailpit"]


@dataclass(frozen=True)
class InitScript:
    """Runs once, on data that has no table yet, in the order of the names. The name's ending says how.

    `source` is the content, or a path in the workspace. A folder stands for the files in it.
    """

    name: str
    source: str | bytes


@dataclass(frozen=True)
class ServiceSpec:
    """A server that a project asks for. What is left empty gets the official image's default.

    It answers under `name` and `aliases` on its usual ports, or on `port` in place of the first. `published` maps more
    ports of localhost to those. `version` is numbers with dots. `volume` names its data, if `name` should not.
    `env` is for its shell init scripts and for `docker compose exec`.
    """

    name: str
    kind: ServiceKind
    version: str = ""
    aliases: tuple[str, ...] = ()
    port: int | None = None
    published: Mapping[int, int] = field(default_factory=dict)
    user: str = ""
    password: str = field(default="", repr=False)
    root_password: str = field(default="", repr=False)
    databases: tuple[str, ...] = ()
    init: tuple[InitScript, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    volume: str = ""
    replica_set: str = ""


@dataclass
class ServiceSetup:
    """What a sandbox's owner decides about its services.

    With no `folder`, their data goes with the container. `read` gives the project's services when a command runs
    `docker compose up`, and may raise ServiceError. `may_delete` says whether `down -v` may delete the data.
    Without it, only data that has no folder may be deleted.
    """

    folder: Path | None = None
    read: Callable[[], Awaitable[Sequence[ServiceSpec]]] | None = None
    may_delete: Callable[[], Awaitable[bool]] | None = None


@dataclass(frozen=True)
class ServiceStatus:
    """`program` is like "PostgreSQL 16". `note` says how that differs from what was asked for, if it does.

    `ports` are those of localhost. `inbox` is the one among them with Mailpit's page and API.
    """

    spec: ServiceSpec
    program: str
    running: bool
    ports: tuple[int, ...]
    inbox: int | None = None
    note: str = ""


@dataclass(frozen=True)
class Table:
    """A table, a collection, or the keys of a Redis database that don't expire. Only PostgreSQL has a `schema`.

    `text_columns` leaves out numbers, booleans and times. `checksum` changes whenever a row does.
    """

    service: str
    database: str
    schema: str
    name: str
    columns: tuple[str, ...]
    text_columns: tuple[str, ...]
    key: tuple[str, ...]
    rows: int
    checksum: str


@dataclass(frozen=True)
class Dump:
    """What `Services.dump` can write: one database, in the format of its program's own dump tool.

    `load` is the command that reads it back, with FILE in place of its name.
    """

    service: str
    database: str
    suffix: str
    load: str


class ServiceError(SandboxError):
    """A service can't do what was asked, and the sandbox is fine. Raised as such, the project is at fault."""


class ServiceUnavailable(ServiceError):
    """Not the project's fault: the program can't be fetched, or doesn't run on this machine."""


class ServiceBusy(ServiceUnavailable):
    """Another sandbox runs the services on this data."""


class UnknownVersion(ServiceError):
    """The program has no such version."""


class VersionMismatch(ServiceError):
    """The data was written by another major version. It is left as it is."""


class PortClash(ServiceError):
    """Two services, or a service and another process, want one port."""


class InitFailed(ServiceError):
    """An init script failed, or the accounts could not be made. The next start tries again."""
