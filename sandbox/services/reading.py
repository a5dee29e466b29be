"""Reads a service's tables. Every answer comes from the container, so each is bounded and validated."""

import shlex
from array import array
from collections.abc import AsyncGenerator
from functools import partial
from typing import Annotated, TypeVar

from pydantic import BaseModel, Field, TypeAdapter

from sandbox.services import Dump, ServiceError, Table
from sandbox.services.server import Server
from sandbox.services.shell import ScriptFailed
from sandbox.wording import _

MAX_ROWS = 1000
MAX_HASHED_ROWS = 1_000_000
MAX_CELL = 2000
_MAX_ANSWER = 64 << 20
_MAX_HASHES = 512 << 20
_DUMP_SECONDS = 3600

T = TypeVar("T")
Name = Annotated[str, Field(max_length=1024, pattern=r"^[^\x00]*$")]


class _Table(BaseModel):
    database: Name
    namespace: Name = ""
    name: Name
    columns: tuple[Name, ...]
    text_columns: tuple[Name, ...]
    key: tuple[Name, ...]
    rows: Annotated[int, Field(ge=0)]
    checksum: Name


def _lines(server: Server, data: bytes, shape: TypeAdapter[T]) -> list[T]:
    try:
        return [shape.validate_json(line) for line in data.decode(errors="replace").split("\n") if line]
    except ValueError:
        raise server.failure(ValueError(_("Its answer can't be read."))) from None


def _changed(table: Table) -> ServiceError:
    return ServiceError(_("The columns of {table} have changed. List the tables again.", table=table.name))


def _naming(table: Table, limit: int, offset: int, width: int) -> dict[str, str]:
    numbers = {"LIMIT": limit, "OFFSET": offset, "WIDTH": width}
    names = {"DATABASE": table.database, "SCHEMA": table.schema, "TABLE": table.name}
    return names | {name: str(int(number)) for name, number in numbers.items()}


async def tables(server: Server) -> list[Table]:
    found = _lines(server, await server.run("tables", _MAX_ANSWER), TypeAdapter(_Table))
    found.sort(key=lambda it: (it.database, it.namespace, it.name))
    return [Table(server.spec.name, schema=it.namespace, **it.model_dump(exclude={"namespace"})) for it in found]


async def rows(server: Server, table: Table, limit: int, offset: int) -> list[list[str | None]]:
    if not (0 < limit <= MAX_ROWS and 0 <= offset < 2**53):
        raise ServiceError(_("Ask for 1 to {count} rows, at an offset of 0 or more.", count=MAX_ROWS))
    data = await server.run("rows", _MAX_ANSWER, **_naming(table, limit, offset, MAX_CELL))
    found = _lines(server, data, TypeAdapter(list[str | None]))[:limit]
    if any(len(row) != len(table.columns) for row in found):
        raise _changed(table)
    return [[cell and cell[:MAX_CELL] for cell in row] for row in found]


async def hashes(server: Server, table: Table) -> "list[array[int]]":
    too_large = ServiceError(_("{table} has too many rows to compare.", table=table.name))
    if table.rows > MAX_HASHED_ROWS:
        raise too_large
    width = len(table.columns)
    env = _naming(table, MAX_HASHED_ROWS + 1, 0, 1 << 29) | {"COLUMN_COUNT": str(width)}
    data = await server.run("hashes", _MAX_HASHES, **env)
    if not width:
        return []
    if len(data) % (8 * width):
        raise _changed(table)
    cells = array("q", data)
    if len(cells) > MAX_HASHED_ROWS * width:
        raise too_large
    return [cells[column::width] for column in range(width)]


async def dumps(server: Server) -> list[Dump]:
    names = _lines(server, await server.run("databases"), TypeAdapter[str](Name))
    service, (suffix, load) = server.spec.name, server.program.dump
    command = partial(load.format, service=service, user=shlex.quote(server.spec.user or server.program.user))
    return [Dump(service, name, suffix, command(database=shlex.quote(name))) for name in names]


async def dump(server: Server, database: str, limit: int) -> AsyncGenerator[bytes, None]:
    try:
        with server.script("dump", DATABASE=database) as script:
            async for block in script.blocks(limit, _DUMP_SECONDS):
                yield block
    except ScriptFailed as error:
        raise server.failure(error) from None
