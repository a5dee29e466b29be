"""The programs that are fetched at first need: services and tools. Each has a row here, and a file in `scripts/`."""

import hashlib
import re
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from sandbox.container import PROGRAMS
from sandbox.services import ServiceKind, ServiceSpec, UnknownVersion
from sandbox.wording import _

SCRIPTS = Path(__file__).with_name("scripts")
_EXEC = "docker compose exec -T {service} "
_REVISION = 1  # Raise it when a script's `seed` changes, so that programs are installed anew.


@dataclass(frozen=True)
class Program:
    """`series` are the versions whose data differs, oldest first. `optional` packages go in where they fit.

    `binds_ipv6` says that it can listen on ::1 as well. `resets_itself` says that its script has `save` and `reset`.
    `dump` is a dump's file ending, and the command that loads one.
    `builds` says that code is compiled with it, so its headers and static libraries are kept. `without` are the
    beginnings of the names of dependencies that it runs without.
    """

    name: str
    title: str
    script: str
    packages: tuple[str, ...]
    series: tuple[str, ...]
    default: str = ""
    ports: tuple[int, ...] = ()
    clients: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    user: str = ""
    dump: tuple[str, str] = ("", "")
    inbox: int | None = None
    binds_ipv6: bool = True
    resets_itself: bool = False
    builds: bool = False
    without: tuple[str, ...] = ()


_MYSQL = Program(
    "mysql",
    "MySQL",
    "mysql.sh",
    ("mysql-server {}.*", "mysql-client {}.*"),
    ("8.0", "8.4", "9"),
    "8.4",
    (3306,),
    ("mysql", "mysqladmin", "mysqldump", "mariadb", "mariadb-admin", "mariadb-dump"),
    dump=(".sql", _EXEC + """sh -c 'mysql -uroot -p"$MYSQL_ROOT_PASSWORD" "$0"' {database} < FILE"""),
)
_REDIS = Program(
    "redis",
    "Redis",
    "redis.sh",
    ("redis-server {}.*",),
    ("6", "7", "8"),
    "8",
    (6379,),
    ("redis-cli", "valkey-cli"),
    dump=(
        ".rdb",
        "docker compose stop {service} && docker compose cp FILE {service}:/data/dump.rdb"
        " && docker compose start {service}",
    ),
)
PROGRAM_OF: dict[ServiceKind, Program] = {
    "postgres": Program(
        "postgres",
        "PostgreSQL",
        "postgres.sh",
        ("postgresql {}.*",),
        ("12", "13", "14", "15", "16", "17", "18"),
        "17",
        (5432,),
        ("psql", "pg_isready", "pg_dump", "pg_dumpall", "pg_restore", "createdb", "dropdb", "createuser", "dropuser"),
        optional=("pgvector",),
        user="postgres",
        dump=(".sql", _EXEC + "psql -U {user} {database} < FILE"),
        resets_itself=True,
    ),
    "mysql": _MYSQL,
    "mariadb": _MYSQL,
    "redis": _REDIS,
    "valkey": replace(
        _REDIS, name="valkey", title="Valkey", packages=("valkey-server {}.*",), series=("9",), default="9"
    ),
    "mongo": Program(
        "mongo",
        "MongoDB",
        "mongo.sh",
        ("mongodb {}.*", "mongo-tools"),
        ("4.2", "6.0", "7.0", "8.0"),
        "8.0",
        (27017,),
        ("mongosh", "mongo", "mongodump", "mongorestore", "mongoimport", "mongoexport"),
        dump=(".archive", _EXEC + "mongorestore --archive < FILE"),
    ),
    "mailpit": Program(
        "mailpit",
        "Mailpit",
        "mailpit.sh",
        ("mailpit {}.*",),
        ("1",),
        "1",
        (1025, 8025),
        (),
        inbox=8025,
        binds_ipv6=False,
    ),
}


@dataclass(frozen=True)
class Release:
    """One series of a program. `note` says how it differs from what the project asked for."""

    program: Program
    series: str
    note: str = field(default="", compare=False)

    def __str__(self) -> str:
        return f"{self.program.title} {self.series}"

    @property
    def packages(self) -> list[str]:
        return [package.format(self.series) for package in self.program.packages]

    @property
    def prefix(self) -> str:
        """Where it is installed, in a container."""
        digest = hashlib.sha256(repr((_REVISION, self.packages, self.program.optional)).encode()).hexdigest()
        return f"{PROGRAMS}/{self.program.name}-{self.series}-{digest[:8]}"

    @property
    def env(self) -> dict[str, str]:
        return {"PROGRAM": self.program.name, "SERIES": self.series, "PREFIX": self.prefix}


_PYTHON = Program("python", "Python", "python.sh", ("python {}.*",), ("3.12", "3.13", "3.14"), builds=True)
# Debian's own version, as a newer one's output would need a newer C++ library than the image has.
_GCC = Program(
    "gcc",
    "GCC",
    "",
    ("gcc {}.*", "gxx {}.*", "binutils"),
    ("12",),
    builds=True,
    without=("sysroot_", "kernel-headers_"),
)
TOOLS = {"gcc": Release(_GCC, "12"), **{f"python{series}": Release(_PYTHON, series) for series in _PYTHON.series}}
"""By the names under which docker/bin/lib/on-demand.sh asks for them."""


def choose(spec: ServiceSpec, stored: str = "") -> Release:
    """The release to run. Where the project leaves a choice, that of its `stored` data wins.

    An old version gets the next newer one. One past the table is left for the channel to find, as it may be new.
    """
    program = PROGRAM_OF[spec.kind]
    if spec.version and not re.fullmatch(r"[0-9]{1,4}(\.[0-9]{1,4}){0,3}", spec.version):
        raise UnknownVersion(_("{program} has no version {version}.", program=program.title, version=spec.version))
    wanted = () if spec.kind == "mariadb" else _numbers(spec.version)
    known = [*program.series, *([stored] if re.fullmatch(r"[0-9]{1,4}(\.[0-9]{1,4})?", stored) else [])]
    fitting = [it for it in known if all(a == b for a, b in zip(wanted, _numbers(it), strict=False))]
    if fitting:
        series = next(it for it in (stored, program.default, fitting[-1]) if it in fitting)
    elif wanted[0] > _numbers(program.series[-1])[0]:
        return Release(program, str(wanted[0]))
    else:
        series = next((it for it in program.series if _numbers(it) > wanted), program.series[-1])
    release = Release(program, series)
    if fitting and spec.kind != "mariadb":
        return release
    asked = "MariaDB" if spec.kind == "mariadb" else f"{program.title} {spec.version}"
    return replace(release, note=_("{program} runs in place of {asked}.", program=release, asked=asked))


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split(".") if part)


@cache
def script(operation: str, program: Program | None = None) -> str:
    """The bash that runs one operation. It is sent anew each time, so a task can't change it."""
    names = ["lifecycle.sh", *([program.script] if program and program.script else [])]
    return "\n".join([*((SCRIPTS / name).read_text() for name in names), operation])
