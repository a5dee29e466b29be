"""Notes how the model serves its app, so that the checks, a resume, a grade and an export serve it the same way."""

import asyncio
import posixpath
import re
from collections.abc import Sequence

from agent.core.events import Serving
from agent.core.outcomes import Server
from agent.runtime.jobs import Job
from agent.runtime.tool_context import ToolContext
from sandbox import INSTALLED, WORKSPACE, Sandbox, Service, probe, strip_controls

_MOST_PORTS = 8
_ANSWER_TIMEOUT = 5.0
_CODE = r"-regex '.*\.\([cm]?[jt]sx?\|py\|html\|ejs\)'"
_NOT_CODE = " -o ".join(f"-name '{name}'" for name in (*INSTALLED, "site-packages", ".?*"))


async def record_services(context: ToolContext, job: Job, services: list[Service]) -> None:
    await context.jobs.set_services(job, services)
    if not services:
        return
    ask = f"touch {job.log}.served; readlink /proc/$(lsof -t -iTCP:{services[0].port} -sTCP:LISTEN | head -1)/cwd"
    folder = strip_controls((await context.box.run(ask, timeout=10)).stdout).strip()
    if f"{folder}/".startswith(f"{WORKSPACE}/"):
        folder, command = posixpath.relpath(folder, WORKSPACE), job.process.command
        job.server = Server(command=command, cwd="." if re.search(r"\bcd ", command) else folder, folder=folder)
        running = {each.id: each for each in (*context.jobs.running(), job)}
        context.emit(Serving(servers=[each.server for each in running.values() if each.server]))


async def map_late_ports(context: ToolContext, tried: set[tuple[int, int]]) -> None:
    """Map the web servers that nothing waited for: an API that came up after its page, or was put in the background.

    Hutch's browser reaches them in any case. `tried` gains each job's id and port, so that a port is asked once.
    """
    for job in context.jobs.running():
        ports = set(await job.process.ports()) - {service.port for service in job.services}
        ports = set(sorted(port for port in ports if (job.id, port) not in tried)[:_MOST_PORTS])
        tried.update((job.id, port) for port in ports)
        meant = await job.process.served_ports() if ports else {}
        asked = [port for port in sorted(ports) if port in meant or await _is_named(context.box, port)]
        answers = await asyncio.gather(*(probe(context.box.network, port, _ANSWER_TIMEOUT) for port in asked))
        if late := [service for service in answers if service and service.status]:
            await context.jobs.set_services(job, [*job.services, *late])


async def _is_named(box: Sandbox, port: int) -> bool:
    """A high port is a tool's private one, unless the project's files name it."""
    search = rf"find . -mindepth 1 -type d \( {_NOT_CODE} \) -prune -o -type f -print0 | xargs -0 grep -lIw {port}"
    return bool((await box.run(search, timeout=10)).stdout)


async def serves_old_code(box: Sandbox, jobs: Sequence[Job]) -> bool:
    """Whether a source file has changed since one of these servers came up, or that can't be told."""
    for job in jobs:
        newer = rf"find . \( {_NOT_CODE} \) -prune -o {_CODE} -newer {job.log}.served -print -quit"
        result = await box.run(newer, timeout=30)
        if result.exit_code != 0 or result.stdout:
            return True
    return False
