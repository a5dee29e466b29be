"""The commands that keep running in a sandbox, and the ports on which they serve."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Literal

from agent.core.errors import ToolError
from agent.core.events import Emit, Live
from agent.core.outcomes import Server
from agent.runtime.preview import Previews
from sandbox import INSTALLED, OperationError, Process, Sandbox, SandboxError, Service, probe

RESTART_SECONDS = 5.0
"""How long a port may be closed while its command runs, as when a watcher restarts the server."""
NOT_CODE = " -o ".join(f"-name '{name}'" for name in (*INSTALLED, "site-packages", ".?*"))
_MOST_ENDED = 50
_MOST_PORTS = 16
_WATCH_SECONDS = 0.5
_ANSWER_TIMEOUT = 5.0
_FIRST_ANSWER_TIMEOUT = 300.0


@dataclass(frozen=True)
class Crash:
    """A server that ended by itself. It has no `exit_code` if its command has not failed, as under a watcher."""

    command: str
    exit_code: int | None
    output: str


@dataclass
class Job:
    """A command under the id that the model knows. `previews` maps each of its ports to a URL on the host."""

    id: int
    process: Process
    log: str
    services: list[Service] = field(default_factory=list)
    previews: dict[int, str] = field(default_factory=dict)
    server: Server | None = None
    is_stopped: bool = False
    probes: dict[int, asyncio.Task[None]] = field(default_factory=dict)
    is_named: dict[int, bool] = field(default_factory=dict)
    """Whether the project's files name a high port."""
    closed: dict[int, float] = field(default_factory=dict)
    """Since when each mapped port has been closed."""
    down: set[int] = field(default_factory=set)
    """The ports that have been closed for longer than a restart takes."""


class Jobs:
    def __init__(
        self,
        box: Callable[[], Sandbox],
        calls: Callable[[], int],
        emit: Emit,
        *,
        previews: Callable[[], Previews] | Literal[False],
    ) -> None:
        self._box, self._calls, self._emit, self._new_previews = box, calls, emit, previews
        self._previews: Previews | None = None
        self._watcher: asyncio.Task[None] | None = None
        self._jobs: dict[int, Job] = {}
        self._launching: dict[int, Job] = {}
        self._last_id = 0
        self.on_change: Callable[[], None] = lambda: None
        """Called when the previews may have changed."""
        self.on_crash: Callable[[Crash], None] = lambda _: None
        self.crash: Crash | None = None

    @asynccontextmanager
    async def launch(
        self, command: str, cwd: str, *, stdin: bool, live: bool = True, env: dict[str, str] | None = None
    ) -> AsyncIterator[Job]:
        """Start a job and show its output. It is kept if it outlives the block, and killed if the block fails."""
        # Ids rise with the run's calls, so an id from before a resume never names another process.
        id = self._last_id = max(self._last_id + 1, self._calls())
        log = f"/tmp/output/{id}.log"
        job = Job(id, await self._box().start(command, cwd=cwd, env=env, stdin=stdin, log=log), log)
        if live:
            job.process.on_output = lambda _, text: self._emit(Live("output", text))
        self._launching[id] = job
        try:
            yield job
        except BaseException:
            job.process.kill()
            raise
        finally:
            job.process.on_output = None
            del self._launching[id]
        if job.process.running:
            self._jobs[id] = job
            job.process.on_end = lambda: self._note_end(job)
            if self._new_previews and not self._watcher:
                self._watcher = asyncio.create_task(self._watch())
            for old in [kept.id for kept in self._jobs.values() if not kept.process.running][:-_MOST_ENDED]:
                del self._jobs[old]
            self.on_change()

    def get(self, id: int) -> Job:
        if id not in self._jobs:
            raise ToolError(f"There is no process {id}. {self.describe()}")
        return self._jobs[id]

    def running(self) -> list[Job]:
        return [job for job in self._jobs.values() if job.process.running]

    def describe(self) -> str:
        names = [
            " ".join([f"process {job.id} (`{job.process.command[:60]}`)", *(service.url for service in job.services)])
            for job in self.running()
        ]
        return f"Running now: {'; '.join(names) or 'nothing'}."

    async def stop(self, job: Job) -> None:
        job.is_stopped = True
        await job.process.stop()
        self._changed()

    async def stop_after_crash(self) -> None:
        """Stop the servers that a crash has left, so that the app can be started whole."""
        if self.crash:
            for job in self.running():
                if job.previews:
                    await self.stop(job)

    def clear(self) -> None:
        for task in (self._watcher, *(asked for job in self._jobs.values() for asked in job.probes.values())):
            if task:
                task.cancel()
        self._jobs.clear()
        self._watcher = self._previews = self.crash = None

    async def set_services(self, job: Job, services: list[Service]) -> None:
        """Record where a job serves, and map those ports to the host."""
        job.services = services
        self._release_ports()
        if self._new_previews:
            self._previews = previews = self._previews or self._new_previews()
            for service in services:
                if service.port not in job.previews:
                    self.crash = None
                job.previews[service.port] = await previews.map(service)
        self.on_change()

    def previews(self) -> list[str]:
        """The URLs on the host, those of pages first."""
        return [url for _, url in self._mapped()]

    def preview_warnings(self) -> list[str]:
        """Each way in which the user's browser will not find the app as Hutch's did."""
        previews = self._previews
        return [text for service, _ in self._mapped() for text in previews.warnings(service.port)] if previews else []

    async def map_ports(self) -> None:
        """Map the ports that have opened since the last look, which otherwise happens within a second."""
        await self._look()
        if asked := [task for job in self.running() for task in job.probes.values() if not task.done()]:
            await asyncio.wait(asked, timeout=_ANSWER_TIMEOUT)

    def _mapped(self) -> list[tuple[Service, str]]:
        served = [(service, job) for job in self.running() for service in job.services if service.port in job.previews]
        served.sort(key=lambda pair: not pair[0].is_page)
        return [(service, job.previews[service.port]) for service, job in served if service.port not in job.down]

    def _changed(self) -> None:
        self._release_ports()
        self.on_change()

    def _release_ports(self) -> None:
        if self._previews:
            jobs = [job for job in (*self._jobs.values(), *self._launching.values()) if job.process.running]
            self._previews.keep_only({port for job in jobs for port in job.previews})

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            with suppress(SandboxError, OSError):  # The run's next call meets a dead sandbox or a full disk itself.
                await self._look()

    async def _look(self) -> None:
        """Notice the ports that have opened or closed."""
        for job in self.running():
            with suppress(OperationError):  # It has just ended.
                await self._look_at(job)

    async def _look_at(self, job: Job) -> None:
        ports, now = set(await job.process.ports()), time.monotonic()
        if job.id not in self._jobs:  # The sandbox is being closed.
            return
        was_down = set(job.down)
        job.closed = {port: job.closed.get(port, now) for port in job.previews.keys() - ports}
        job.down = {port for port, since in job.closed.items() if now - since >= RESTART_SECONDS}
        if job.down - was_down:
            self._note_crash(job)
        elif was_down - job.down:
            self.crash = self.crash if job.down else None
            self.on_change()
        job.probes = {port: task for port, task in job.probes.items() if port in ports or not task.done()}
        known = {service.port for service in job.services if not service.is_silent}
        for port in sorted(ports - known - job.probes.keys())[: max(0, _MOST_PORTS - len(job.probes))]:
            if await self._is_meant(job, port) and port not in job.probes:
                job.probes[port] = asyncio.create_task(self._add_late(job, port))

    async def _is_meant(self, job: Job, port: int) -> bool:
        if port in await job.process.served_ports():
            return True
        if port not in job.is_named:
            job.is_named[port] = len(job.is_named) < _MOST_PORTS and await _is_named(self._box(), port)
        return job.is_named[port]

    async def _add_late(self, job: Job, port: int) -> None:
        """Map a web server that nothing waited for, such as an API that came up after its page. It is asked once."""
        with suppress(SandboxError, OSError):
            if (service := await probe(self._box().network, port, _FIRST_ANSWER_TIMEOUT)) and service.status:
                others = [other for other in job.services if other.port != port]
                await self.set_services(job, sorted([*others, service], key=lambda it: not it.is_page))

    def _note_end(self, job: Job) -> None:
        if job.id in self._jobs and job.previews:
            job.previews = {}
            with suppress(OSError):
                self._note_crash(job)

    def _note_crash(self, job: Job) -> None:
        if not job.is_stopped:
            process = job.process
            self.crash = Crash(process.command, process.exit_code or None, process.last_output)
            self.on_crash(self.crash)
        self._changed()


async def _is_named(box: Sandbox, port: int) -> bool:
    """A high port is a tool's private one, unless the project's files name it."""
    search = rf"find . -mindepth 1 -type d \( {NOT_CODE} \) -prune -o -type f -print0 | xargs -0 grep -lIw {port}"
    return bool((await box.run(search, timeout=10)).stdout)
