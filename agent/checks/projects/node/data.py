"""The commands that make and fill a package's database: its own scripts, or else those of Prisma or Drizzle."""

import re

from agent.checks.projects.node.project import Package
from agent.checks.projects.node.scripts import is_covered
from agent.checks.projects.project import DataStep

_SCRIPTS: dict[DataStep, tuple[str, ...]] = {
    "migrate": (
        *("db:migrate", "migrate", "db:deploy", "migrate:deploy", "migration:run", "prisma:migrate"),
        *("db:push", "db:setup", "db:init"),
    ),
    "seed": ("db:seed", "seed", "prisma:seed"),
}
_SERVER_DIALECT = re.compile(r"""dialect["']?: ?["'](postgresql|mysql)""")


def data_command(package: Package, step: DataStep) -> str | None:
    if is_covered(package, lambda above: _script(above, step)):
        return None
    if name := _script(package, step):
        return package.run(name)
    command = _prisma(package, step) or (_drizzle(package) if step == "migrate" else None)
    return command and package.exec(command)


def client_command(package: Package) -> str | None:
    """What makes the code that a build imports, with no database at hand."""
    return package.exec("prisma generate") if _prisma(package, "migrate") else None


def _script(package: Package, step: DataStep) -> str | None:
    return next((name for name in _SCRIPTS[step] if name in package.scripts), None)


def _prisma(package: Package, step: DataStep) -> str | None:
    if "prisma" not in package.packages or not any(name.endswith(".prisma") for name in package.files):
        return None
    if step == "seed":
        has_seed = "seed" in package.table("prisma") or re.search(r"\bseed: ", package.config("prisma"))
        return "prisma db seed" if has_seed else None
    has_migrations = any(name.endswith("/migration.sql") for name in package.files)
    return f"prisma generate && prisma {'migrate deploy' if has_migrations else 'db push'}"


def _drizzle(package: Package) -> str | None:
    """An app with an embedded database and no script makes its tables itself, with a driver that the kit may lack."""
    config = package.config("drizzle")
    if "drizzle-kit" not in package.packages or not _SERVER_DIALECT.search(config) or "pglite" in config:
        return None
    has_migrations = any(name.endswith(("/meta/_journal.json", "/snapshot.json")) for name in package.files)
    return f"drizzle-kit {'migrate' if has_migrations else 'push'}"
