"""Waits for the model's servers and notes how they serve, so that the checks, a resume and an export do the same."""

import asyncio
import posixpath
import re
from collections.abc import Collection, Sequence

from agent.core.events import Serving
from agent.core.outcomes import Server
from agent.runtime.jobs import NOT_CODE, Job
from agent.runtime.tool_context import ToolContext
from sandbox import (
    WORKSPACE,
    Network,
    Process,
    Sandbox,
    Service,
    Source,
    await_services,
    strip_controls,
)

SILENCE = 5.0
_OVERLAP = 4000
# A stack trace alone is no sign of a crash: a healthy server may log one and go on.
_CRASH = re.compile(
    r"""
      (?:Exception[ ]in[ ]thread|Process)[ ].{1,80}:\r?\n.{0,40}Traceback[ ]\(most  # an uncaught error in Python
    | Error[ ]loading[ ]ASGI[ ]app | Application[ ]startup[ ]failed  # uvicorn
    | app[ ]crashed[ ]-[ ]waiting | Failed[ ]running[ ]'  # nodemon and `node --watch`
    """,
    re.VERBOSE,
)
# Node and Bun end the report of an uncaught error with their version. With no error before it, that is a greeting.
_ERROR = re.compile(r"(?i)error\b|\bat .{1,300}:\d")
_VERSION = re.compile(r"\b(?:Node\.js|Bun) v\d+\.\d+\.\d+(?: \(.{1,40}\))?\r?\n")


class Crashed(Exception):
    """The server crashed, although its command still runs."""


def shows_crash(output: str) -> bool:
    error = _ERROR.search(output)
    return bool(_CRASH.search(output) or (error and _VERSION.search(output, error.end())))


async def await_start(
    network: Network, process: Process, seconds: float, known: Collection[int] = (), *, any_protocol: bool = False
) -> list[Service]:
    """As `await_services`, but raises Crashed if the process reports a crash and falls silent before it answers.

    The silence lets the whole error arrive, and lets a command go on whose side task crashed.
    """
    listener, tail, crashed = process.on_output, "", False
    try:
        async with asyncio.timeout(None) as silence:

            def watch(source: Source, text: str) -> None:
                nonlocal tail, crashed
                if listener:
                    listener(source, text)
                crashed = crashed or shows_crash(strip_controls(tail + text))
                tail = (tail + text)[-_OVERLAP:]
                if crashed and not silence.expired():
                    silence.reschedule(asyncio.get_running_loop().time() + SILENCE)

            process.on_output = watch
            services = await await_services(network, process, seconds, known, any_protocol=any_protocol)
    except TimeoutError:
        if silence.expired():
            raise Crashed from None
        raise
    finally:
        process.on_output = listener
    if crashed and not services and process.running:
        raise Crashed
    return services


_CODE = r"-regex '.*\.\([cm]?[jt]sx?\|py\|html\|ejs\)'"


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


async def serves_old_code(box: Sandbox, jobs: Sequence[Job]) -> bool:
    """Whether a source file has changed since one of these servers came up, or that can't be told."""
    for job in jobs:
        newer = rf"find . \( {NOT_CODE} \) -prune -o {_CODE} -newer {job.log}.served -print -quit"
        result = await box.run(newer, timeout=30)
        if result.exit_code != 0 or result.stdout:
            return True
    return False
