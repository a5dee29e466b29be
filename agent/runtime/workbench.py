"""A run's sandbox as the tools see it: its processes, its previews, and news for the model."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_delay, wait_fixed

from agent.errors import ModelFailed, ToolError
from agent.events import Egress, Emit, Event, Flagged, Live, Noticed, SandboxStarted
from agent.state import State
from sandbox import (
    EgressEvent,
    EngineError,
    Options,
    Process,
    Report,
    Sandbox,
    SandboxDied,
    Service,
    require_engine,
    strip_controls,
)

RESTARTS = 2
ENGINE_PATIENCE = 30.0
_MOST_REQUESTS = 1000
_MOST_JOBS = 50

T = TypeVar("T")


@dataclass
class Job:
    """A command that a tool started, under the id that the model knows."""

    id: int
    process: Process
    log: str
    services: list[Service] = field(default_factory=list)
    previews: dict[int, str] = field(default_factory=dict)


async def _anything(command: str, cwd: str) -> None:
    """Approves every command."""


class Workbench:
    box: Sandbox

    def __init__(
        self,
        workspace: Path,
        options: Options,
        state: State,
        emit: Emit,
        *,
        previews: bool,
        command_timeout: float,
        approve: Callable[[str, str], Awaitable[None]] = _anything,
    ) -> None:
        self.emit = emit
        self.run_folder = workspace.parent
        self.command_timeout = command_timeout
        self.approve = approve
        self.jobs: dict[int, Job] = {}
        self._registry_failed = False
        self._open: Callable[[], Sandbox] = lambda: Sandbox(
            workspace, options, report=self._hear, fresh=not state.calls
        )
        self._state = state
        self._previews = previews
        self._news: list[str] = []
        self._heard: set[Report] = set()
        self._requests = self._restarts = self._last_id = 0
        self._current = AsyncExitStack()
        self._reviving = asyncio.Lock()

    @property
    def alive(self) -> bool:
        return hasattr(self, "box") and self.box.channel.failure is None

    async def start(self) -> None:
        self.box = await self._current.enter_async_context(self._open())
        self.emit(SandboxStarted(image=self.box.image_id, container=self.box.container_id))

    async def aclose(self) -> None:
        self.jobs.clear()
        await self._current.aclose()

    async def ready(self) -> None:
        """Make sure that there is a live sandbox."""
        if isinstance(failure := self.box.channel.failure, SandboxDied):
            await self.revive(failure)
        elif failure:
            raise failure

    async def retry_on_restart(self, work: Callable[[], Awaitable[T]]) -> T:
        """Do Hutch's own work in the sandbox, from the start again if the sandbox dies under it."""
        while True:
            try:
                await self.ready()
                return await work()
            except SandboxDied as error:
                await self.revive(error)

    async def revive(self, error: SandboxDied) -> None:
        """Replace a dead sandbox with a new one on the same workspace."""
        async with self._reviving:
            if self.box.channel.failure is not error:  # A call beside this one has seen to it.
                return
            await self.aclose()
            self._restarts += 1
            if self._restarts > RESTARTS:
                await asyncio.to_thread(require_engine)  # The model is not to blame for an engine that is gone.
                raise ModelFailed(f"The sandbox died {self._restarts} times. {strip_controls(str(error))}")
            self.emit(Noticed(text=f"{strip_controls(str(error))} Starting a new one."))
            # An engine that is restarting needs a moment.
            stop, retry = stop_after_delay(ENGINE_PATIENCE), retry_if_exception_type(EngineError)
            await AsyncRetrying(stop=stop, wait=wait_fixed(1), retry=retry, reraise=True)(self._restart)
            self.tell("The sandbox was restarted. /workspace is intact; all processes and /tmp are gone.")

    async def _restart(self) -> None:
        # An engine that is stopping would make the container's volume and lose its label, so no sweep would find it.
        await asyncio.to_thread(require_engine)
        await self.start()

    def tell(self, news: str) -> None:
        """Add a sentence to the next result that the model gets."""
        if news not in self._news and len(self._news) < 5:
            self._news.append(news)

    def take_news(self) -> list[str]:
        news, self._news = self._news, []
        return [f"[Hutch: {one}]" for one in news]

    @asynccontextmanager
    async def launch(self, command: str, cwd: str, *, stdin: bool, live: bool = True) -> AsyncIterator[Job]:
        """Start a job and show its output. It is kept if it outlives the block, and killed if the block fails."""
        # Ids rise with the run's calls, so one from before a resume never names another process.
        id = self._last_id = max(self._last_id + 1, self._state.calls)
        log = f"/tmp/output/{id}.log"
        job = Job(id, await self.box.start(command, cwd=cwd, stdin=stdin, log=log), log)
        if live:
            job.process.on_output = lambda _, text: self.emit(Live("output", text))
        try:
            yield job
        except BaseException:
            job.process.kill()
            raise
        finally:
            job.process.on_output = None
        if job.process.running:
            self.jobs[id] = job
            for old in [one.id for one in self.jobs.values() if not one.process.running][:-_MOST_JOBS]:
                del self.jobs[old]

    def job(self, id: int) -> Job:
        if id not in self.jobs:
            raise ToolError(f"There is no process {id}. {self.roll_call()}")
        return self.jobs[id]

    def roll_call(self) -> str:
        names = [
            " ".join([f"process {job.id} (`{job.process.command[:60]}`)", *(one.url for one in job.services)])
            for job in self.running()
        ]
        return f"Running now: {'; '.join(names) or 'nothing'}."

    def running(self) -> list[Job]:
        return [job for job in self.jobs.values() if job.process.running]

    async def publish(self, job: Job, services: list[Service]) -> None:
        """Record where a job serves, and map those ports to the host."""
        job.services = services
        self._release_ports()
        if self._previews:
            job.previews |= {one.port: await self.box.network.expose(one.port) for one in services}

    async def stop(self, job: Job) -> None:
        await job.process.stop()
        self._release_ports()

    def previews(self) -> list[str]:
        """The addresses on the host, those of pages first."""
        served = [(one, job) for job in self.running() for one in job.services if one.port in job.previews]
        return [job.previews[one.port] for one, job in sorted(served, key=lambda pair: not pair[0].is_page)]

    def _release_ports(self) -> None:
        in_use = {port for job in self.running() for port in job.previews}
        for job in self.jobs.values():
            if not job.process.running:
                for port in job.previews.keys() - in_use:
                    self.box.network.unexpose(port)
                job.previews = {}

    async def require_registry(self) -> None:
        """Raise RegistryError if the registry is down. One failed request proves nothing: the task chose it."""
        if self._registry_failed and not self.box.options.registry.offline:
            self._registry_failed = False
            await self.box.packages.probe()

    def _hear(self, report: Report) -> None:
        event: Event
        if isinstance(report, str):
            self.emit(Live("setup", report))
            return
        if isinstance(report, EgressEvent):
            event = Egress(**asdict(report))
            if report.host == urlsplit(self.box.packages.registry.url or "").hostname:
                # Next asks it for updates. Allowing that would open a way round the read-only mirror.
                event = event.model_copy(update={"rule": None})
            elif not report.allowed:
                self.tell(f"A request to {report.host}:{report.port} was refused: {report.reason}")
        elif report.kind == "failed":
            self._registry_failed = True
            event = Noticed(text=f"The package registry failed on {report.path}: {report.detail}")
        else:
            detail = f"{report.method} {report.path}"
            event = Flagged(kind="registry_write" if report.kind == "write" else "registry_refused", detail=detail)
        self._record_request(report, event)

    def _record_request(self, report: Report, event: Event) -> None:
        """A task can make requests without end. Repeats are dropped first, so that a flood hides nothing new."""
        if len(self._heard) > _MOST_REQUESTS or (report in self._heard and self._requests >= _MOST_REQUESTS):
            return
        self._heard.add(report)
        self._requests += 1
        if len(self._heard) > _MOST_REQUESTS:
            event = Flagged(kind="limit", detail=f"Requests past {_MOST_REQUESTS} different ones are not recorded.")
        with suppress(OSError):  # The loop's own next event reports a full disk.
            self.emit(event)
