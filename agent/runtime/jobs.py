"""The commands that keep running in a sandbox, and the ports on which they serve."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from agent.core.errors import ToolError
from agent.core.events import Emit, Live
from agent.core.outcomes import Server
from sandbox import FIRST_UNPRIVILEGED, RESERVED_PORTS, Process, Sandbox, Service

_MOST_ENDED = 50


@dataclass
class Job:
    """A command under the id that the model knows. `previews` maps each of its ports to a URL on the host."""

    id: int
    process: Process
    log: str
    services: list[Service] = field(default_factory=list)
    previews: dict[int, str] = field(default_factory=dict)
    server: Server | None = None


class Jobs:
    def __init__(self, box: Callable[[], Sandbox], calls: Callable[[], int], emit: Emit, *, previews: bool) -> None:
        self._box, self._calls, self._emit, self._previews = box, calls, emit, previews
        self._jobs: dict[int, Job] = {}
        self._last_id = 0
        self.on_change: Callable[[], None] = lambda: None
        """Called when the previews may have changed."""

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
        try:
            yield job
        except BaseException:
            job.process.kill()
            raise
        finally:
            job.process.on_output = None
        if job.process.running:
            self._jobs[id] = job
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
        await job.process.stop()
        self._release_ports()
        self.on_change()

    def clear(self) -> None:
        self._jobs.clear()

    async def set_services(self, job: Job, services: list[Service]) -> None:
        """Record where a job serves, and map those ports to the host."""
        job.services = services
        self._release_ports()
        if self._previews:
            for service in services:
                job.previews[service.port] = await self._box().network.expose(service.port, service.scheme)
        self.on_change()

    def previews(self) -> list[str]:
        """The URLs on the host, those of pages first."""
        return [url for _, url in self._mapped()]

    def preview_warnings(self) -> list[str]:
        """Each way in which the user's browser will not find the app as Hutch's did."""
        return [warning for service, url in self._mapped() for warning in differences(service, url)]

    def _mapped(self) -> list[tuple[Service, str]]:
        served = [(service, job) for job in self.running() for service in job.services if service.port in job.previews]
        served.sort(key=lambda pair: not pair[0].is_page)
        return [(service, job.previews[service.port]) for service, job in served]

    def _release_ports(self) -> None:
        in_use = {port for job in self.running() for port in job.previews}
        for job in self._jobs.values():
            if not job.process.running:
                for port in job.previews.keys() - in_use:
                    self._box().network.unexpose(port)
                job.previews = {}


def differences(service: Service, url: str) -> list[str]:
    """Nothing is rewritten on the way, so a port number in a page, a redirect or a CORS rule stays as it is."""
    found, port = [], service.port
    if urlsplit(url).port != port:
        if port < FIRST_UNPRIVILEGED:
            cause, other, fix = (
                "is for system services",
                "this machine",
                f"Give the app a port from {FIRST_UNPRIVILEGED} up",
            )
        elif port in RESERVED_PORTS:
            cause, other, fix = "is kept for `hutch ui`", "this machine", "Give the app another port"
        else:
            cause, other, fix = "is in use", "the other program", "Free the port and serve the run again"
        found.append(
            f"Port {port} {cause} on this machine, so the app's port {port} is at {url}. If the app names port {port}, "
            f"your browser reaches {other} there, and a CORS rule for that port does not match. {fix} if so."
        )
    if service.scheme == "https":
        found.append(f"{url} uses the app's own certificate. Open it once, and accept your browser's warning.")
    return found
