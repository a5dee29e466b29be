"""The tools that run commands and servers."""

import asyncio
import posixpath
import re
import shlex
from contextlib import suppress
from typing import Annotated

from pydantic import AfterValidator, Field

from agent.core.errors import ToolError
from agent.core.events import DataFound, Flagged
from agent.runtime.jobs import Job
from agent.runtime.servers import Crashed, await_start, record_services
from agent.runtime.tool_context import ToolContext
from agent.store.data import LONGEST_PATH, is_source
from agent.tools.text import replacement_note
from agent.tools.tool import tool
from sandbox import WORKSPACE, OperationError, await_services

SERVER_TIMEOUT = 60.0
_SERVING_AFTER = 3.0
_LONGEST = 3600.0
_LEADING_CD = re.compile(
    r"""\s*+ (?: set[ ][-\w ]++ (?:&&|;|\n) \s*+ )? \(? \s*+
    cd[ ]++ ( (?: [^\s"'$`;&|~*\\()] | \\. | "[^"$`\\]{0,4096}" | '[^']{0,4096}' ){1,4096}+ )  # one literal word
    [ ]*+ (?:&&|\|\||;|\n)""",
    re.VERBOSE,
)

Folder = Annotated[str, "Relative to /workspace, which is the default."]


def _in_seconds(time: float) -> float:
    """Other agents count in milliseconds. A round number that is too long for seconds can only mean those."""
    return min(time / 1000 if time > _LONGEST and time % 500 == 0 else time, _LONGEST)


def _data_path(path: str) -> str:
    full = posixpath.normpath(posixpath.join(WORKSPACE, path))
    if not full.startswith(f"{WORKSPACE}/"):
        raise ValueError(f"name a file or a folder inside {WORKSPACE}")
    if is_source(path := full.removeprefix(f"{WORKSPACE}/")):
        raise ValueError(f"{path} is source, which is never data")
    return path


Seconds = Annotated[float, Field(ge=0), AfterValidator(_in_seconds)]
DataPath = Annotated[str, Field(max_length=LONGEST_PATH), AfterValidator(_data_path)]


@tool(writes=True)
async def execute_command(
    context: ToolContext,
    command: str,
    working_directory: Folder = ".",
    timeout: Annotated[Seconds, "Seconds until the command is killed; at most 3600."] = 0,
) -> str:
    """Run a bash command to its end, with no terminal and no input. Each call is a fresh shell:
    `cd` and variables don't carry over. For a server, use start_server."""
    cwd, folder = await _prepare(context, command, working_directory)
    seconds = timeout or context.command_timeout
    async with context.jobs.launch(command, cwd, stdin=False) as job:
        if await _turns_into_server(context, job, seconds):
            head = f"This command serves a port, so it has not finished. It goes on as process {job.id}, in {folder}."
            return await _report(context, job, head)
        if job.process.exit_code is None:
            await job.process.time_out()
            context.emit(Flagged(kind="limit", detail=f"A command timed out after {seconds:g} s."))
            head = f"Timed out after {seconds:g} s in {folder}. The command and all that it started were killed."
        else:
            head = f"Exit code {job.process.exit_code}. Ran in {folder}."
        if job.process.running:
            names = ", ".join(job.process.children_left)
            head += f" It left {names} running in the background, as process {job.id}."
        if job.process.exit_code:  # It may have written the files that declare a service, and then missed that.
            await context.services.sync()
        text = await _report(context, job, head)
    if job.process.exit_code:
        raise ToolError(text)
    return text


@tool(writes=True)
async def start_server(
    context: ToolContext,
    command: str,
    working_directory: Folder = ".",
    data: Annotated[
        tuple[DataPath, ...],
        Field(max_length=50),
        "The files and folders, from /workspace, where the app stores what users enter. SQLite files need no entry.",
    ] = (),
) -> str:
    """Start a command that keeps running, such as `pnpm dev`. Waits until it answers on a port, whichever it
    opens, and returns its address and process id."""
    cwd, folder = await _prepare(context, command, working_directory)
    if data:
        context.emit(DataFound(paths=list(data), how="declared"))
    async with context.jobs.launch(command, cwd, stdin=True) as job:
        try:
            services = await await_start(context.box.network, job.process, SERVER_TIMEOUT, any_protocol=True)
        except Crashed:
            await context.jobs.stop(job)
            head = f"It crashed before it served anything, and was stopped. Ran in {folder}."
            raise ToolError(await _report(context, job, head)) from None
        await record_services(context, job, services)
        if not job.process.running:
            head = f"It ended with exit code {job.process.exit_code} before it served anything. Ran in {folder}."
            head += f" {context.jobs.describe()}" if context.jobs.running() else ""
            raise ToolError(await _report(context, job, head))
        head = f"Process {job.id} is running in {folder}."
        if not job.services:
            head += f" It has answered on no port in {SERVER_TIMEOUT:g} s."
        return await _report(context, job, head)


@tool(writes=False)
async def read_process(
    context: ToolContext,
    id: int,
    wait: Annotated[Seconds, "Seconds to wait for it to end first."] = 0,
) -> str:
    """Get a process's new output, and its exit code if it has ended."""
    job = context.jobs.get(id)
    process = job.process
    await process.wait_for_all(min(wait, context.command_timeout))
    if not process.running:
        return await _report(context, job, f"Process {id} has ended with exit code {process.exit_code}.")
    if set(await process.served_ports()) - {service.port for service in job.services}:
        await record_services(context, job, await await_services(context.box.network, process, 5))
    return await _report(context, job, f"Process {id} is running.")


@tool(writes=True)
async def stop_process(context: ToolContext, id: int) -> str:
    """Stop a process and all that it started."""
    job = context.jobs.get(id)
    state = "is stopped" if job.process.running else f"had ended with exit code {job.process.exit_code}"
    await context.jobs.stop(job)
    return await _report(context, job, f"Process {id} {state}.")


async def _prepare(context: ToolContext, command: str, working_directory: str) -> tuple[str, str]:
    cwd, folder = await _where(context, command, working_directory)
    if context.approve:
        await context.approve(command, cwd)
    await context.services.sync()
    return cwd, folder


async def _where(context: ToolContext, command: str, working_directory: str) -> tuple[str, str]:
    """Where to start a command, and where it then works. Models often name one folder in both ways at once."""
    cwd = posixpath.normpath(posixpath.join(WORKSPACE, working_directory))
    if cd := _LEADING_CD.match(command):
        target = shlex.split(cd[1])[0]
        # The same name twice means one folder, even where a Next.js project has an app/app.
        named_twice = posixpath.normpath(posixpath.join(WORKSPACE, target)) == cwd
        for start in (WORKSPACE,) if named_twice else dict.fromkeys((cwd, WORKSPACE)):
            folder = posixpath.normpath(posixpath.join(start, target))
            with suppress(OperationError):
                await context.box.files.list(folder, limit=0)
                if start == cwd or f"{folder}/".startswith(f"{cwd}/"):
                    return start, folder
    return cwd, cwd


async def _turns_into_server(context: ToolContext, job: Job, seconds: float) -> bool:
    """Wait for a command to end or time out, unless one of its ports answers for a few seconds first."""
    clock = asyncio.get_running_loop().time
    deadline = clock() + seconds
    while not await job.process.wait(min(0.5, deadline - clock())):
        ages = await job.process.served_ports()
        overdue = clock() >= deadline
        if ages and (overdue or max(ages.values()) >= _SERVING_AFTER):
            services = await await_services(context.box.network, job.process, max(1, min(10, deadline - clock())))
            if services and job.process.exit_code is None:
                await record_services(context, job, services)
                return True
        if overdue:
            break
    return False


async def _report(context: ToolContext, job: Job, head: str) -> str:
    result = job.process.read()
    lines = [head]
    for service in job.services if job.process.running else ():
        status = f" (GET / gave {service.status})" if service.status and service.status >= 400 else ""
        silent = f"localhost:{service.port} (it listens, and has not answered HTTP)"
        lines.append(f"address: {silent if service.status is None else service.url}{status}")
        if preview := job.previews.get(service.port):
            lines.append(f"preview: {preview}")
    if result.out_of_memory:
        limit = f"{context.box.options.limits.memory >> 20} MB"
        lines.append(f"Out of memory: a process was killed at the sandbox's limit of {limit}.")
        context.emit(Flagged(kind="limit", detail=f"A process was killed at the memory limit of {limit}."))
    if result.omitted:
        lines.append(f"The middle of the output is left out. A command can read it in {job.log} (up to 16 MB).")
    if news := context.services.news():
        lines.append(news)
    return "\n".join([*lines, *replacement_note(result.output), result.output.strip("\n") or "(no output)"])
