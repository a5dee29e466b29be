"""Answers the `docker compose` command of a sandbox, whose other end is worker/compose.py, and requests for tools.

It always answers for the project's own files: `-f` does not choose another.
"""

import asyncio
import json
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from sandbox.channel import DEADLINE, Stream
from sandbox.services import ServiceError, ServiceSetup, ServiceStatus
from sandbox.services.running import Services

_MAX_REQUEST = 16 << 10


class _Request(BaseModel):
    action: Literal["up", "down", "restart", "config", "ps", "logs", "exec", "fetch"]
    names: Annotated[list[str], Field(max_length=64)] = []
    volumes: bool = False
    quiet: bool = False
    tail: Annotated[int, Field(ge=0)] | None = None


async def answer(stream: Stream, services: Services, setup: ServiceSetup) -> None:
    data = b""
    try:
        async with asyncio.timeout(DEADLINE):
            while len(data) <= _MAX_REQUEST and (block := await stream.read()):
                data += block
        request = _Request.model_validate_json(data)
    except (TimeoutError, ValueError):
        return
    try:
        reply = {"ok": True, "text": await _carry_out(request, services, setup)}
    except ServiceError as error:
        reply = {"ok": False, "text": str(error)}
    await stream.write(json.dumps(reply).encode())
    stream.write_eof()
    with suppress(TimeoutError):  # Closing it now would drop what the worker has yet to pass on.
        await asyncio.wait_for(stream.result(), DEADLINE)


async def _carry_out(request: _Request, services: Services, setup: ServiceSetup) -> str:
    names = request.names
    match request.action:
        case "config":
            return "" if not setup.read else "\n".join(spec.name for spec in await setup.read() if not request.quiet)
        case "up" | "restart":
            if request.action == "restart":
                await services.stop(names)
            await (services.start(await setup.read()) if setup.read else services.resume())
            running = {name for it in services.status() for name in (it.spec.name, *it.spec.aliases)}
            others = [name for name in names if name not in running]
            lines = [_table(services.status()), *([f"Not started: {', '.join(others)}."] if others else [])]
            lines.append("Only databases, caches and mail servers run here. Start an app with its own command.")
            if not running or (names and others == names):
                raise ServiceError("\n".join(lines))
            return "\n".join(lines)
        case "down" if request.volumes:
            if await setup.may_delete() if setup.may_delete else not setup.folder:
                await services.delete(names)
                return "Stopped. The data was deleted."
            await services.stop(names)
            return "Stopped. The data was KEPT, as it is the user's. Change it with a migration."
        case "down":
            await services.stop(names)
            return "Stopped. The data is kept."
        case "ps":
            shown = [services.server(name).status for name in names] or services.status()
            return "\n".join(it.spec.name for it in shown if it.running) if request.quiet else _table(shown)
        case "logs":
            lines = []
            for name in names or [it.spec.name for it in services.status()]:
                log = services.logs(name).splitlines()
                lines += [f"{name} | {line}" for line in log[::-1][: request.tail][::-1]]
            return "\n".join(lines)
        case "fetch":
            return await services.fetch_tool("".join(names))
        case "exec":
            return (await services.resume(names))[0].folder if names else ""


def _table(statuses: list[ServiceStatus]) -> str:
    rows = [("NAME", "PROGRAM", "STATUS", "PORTS")]
    for it in statuses:
        ports = ", ".join(f"localhost:{port}" for port in it.ports)
        rows.append((it.spec.name, it.program, "running (healthy)" if it.running else "exited", ports))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*lines, *(it.note for it in statuses if it.note)])
