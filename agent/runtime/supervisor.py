"""Keeps a sandbox alive on one workspace: it starts one, and replaces it when it dies."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from pathlib import Path
from typing import TypeVar

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_delay, wait_fixed

from agent.core.errors import ModelFailed
from agent.core.events import Emit, Live, Noticed, Prompted, SandboxStarted
from agent.core.messages import Attachment
from agent.core.state import State
from agent.core.wording import _
from agent.runtime.audit import NetworkAudit
from agent.runtime.browser import Browser
from agent.runtime.jobs import Crash, Jobs
from agent.runtime.preview import Previews
from agent.runtime.preview.ports import PortLedger
from agent.runtime.preview.site import AroundWrites
from agent.runtime.services import WorkspaceServices
from sandbox import (
    EngineError,
    OperationError,
    Options,
    Sandbox,
    SandboxDied,
    ServiceSetup,
    clip,
    connect_engine,
    provide_image,
    require_engine,
    strip_controls,
)


class AttachmentCopier:
    """It serves one sandbox, so a new sandbox gets every file again."""

    def __init__(self, box: Sandbox, run: Path, state: State, emit: Emit) -> None:
        self._box, self._run, self._state, self._emit = box, run, state, emit
        self._position = 0
        self._copied: set[str] = set()
        self._copying = asyncio.Lock()

    async def catch_up(self) -> None:
        """Copy all that the model has been told of."""
        async with self._copying:
            for event in self._state.events[self._position :]:
                for attachment in event.attachments if isinstance(event, Prompted) else ():
                    if attachment.path not in self._copied:
                        await self._copy(attachment)
                        self._copied.add(attachment.path)
                self._position += 1

    async def _copy(self, attachment: Attachment) -> None:
        try:
            data = await asyncio.to_thread((self._run / attachment.path).read_bytes)
            await self._box.files.write(attachment.sandbox_path, data, anywhere=True)
        except (FileNotFoundError, OperationError) as error:  # One lost file must not make every call fail.
            cause = strip_controls(str(error))
            self._emit(
                Noticed(
                    text=_(
                        "The attachment {name} could not be put into the sandbox: {cause}",
                        name=attachment.name,
                        cause=cause,
                    )
                )
            )


RESTARTS = 2
_CRASH_LINES = 15
ENGINE_TIMEOUT = 30.0

T = TypeVar("T")


async def _may_delete() -> bool:
    """`docker compose down -v` is like any other command that loses rows: the guard of the user's data sees it."""
    return True


class SandboxSupervisor:
    box: Sandbox
    browser: Browser
    services: WorkspaceServices
    _attachments: AttachmentCopier

    def __init__(
        self,
        workspace: Path,
        options: Options,
        state: State,
        emit: Emit,
        *,
        previews: bool,
        page_port: int | None = None,
    ) -> None:
        self.workspace, self.emit = workspace, emit
        self.jobs = Jobs(
            lambda: self.box, lambda: state.calls, emit, previews=self._new_previews if previews else False
        )
        self.jobs.on_crash = self._report_crash
        self.around_writes: AroundWrites = nullcontext
        self._page_port = page_port
        self._options, self._state = options, state
        self.audit = NetworkAudit(emit)
        self._restarts = 0
        self._current = AsyncExitStack()
        self._restarting = asyncio.Lock()
        self._starting: asyncio.Task[None] | None = None

    def _new_previews(self) -> Previews:
        # A run keeps its ports when its folder is moved, and a new run in a deleted one's folder does not get them.
        events = self._state.events
        identity = f"{self.workspace.parent.name} {events[0].time}" if events else str(self.workspace)
        ledger = PortLedger(self._options.registry.cache.with_name("ports"), identity)
        return Previews(self.box.network, ledger, self._page_port, lambda: self.around_writes())

    def _report_crash(self, crash: Crash) -> None:
        if self._state.finished:  # Until then, the servers are the model's to watch.
            text = _("The server `{command}` has stopped.", command=clip(strip_controls(crash.command), 200))
            self.emit(Noticed(text="\n".join([text, *crash.output.splitlines()[-_CRASH_LINES:]])))

    @property
    def alive(self) -> bool:
        return hasattr(self, "box") and self.box.channel.failure is None

    async def start(self) -> None:
        """Start a sandbox, unless one is alive."""
        if not self.alive:
            await self.aclose()
            box: Sandbox = Sandbox(
                self.workspace,
                self._options,
                report=lambda report: self.audit.record(report, box),
                fresh=not self._state.calls,
            )
            services = WorkspaceServices(box)
            box.service_setup = ServiceSetup(self.workspace.parent / "services", services.specs, _may_delete)
            self.box, self.services = await self._current.enter_async_context(box), services
            self._attachments = AttachmentCopier(box, self.workspace.parent, self._state, self.emit)
            self.browser = Browser(box)
            self._current.push_async_callback(self.browser.aclose)
            self.emit(SandboxStarted(image=box.image_id, container=box.container_id))

    @asynccontextmanager
    async def starting(self) -> AsyncIterator[None]:
        """Start a sandbox while the block runs. It waits for the engine and the image, so that no model request is
        paid for without them."""
        engine = await asyncio.to_thread(connect_engine)
        await provide_image(engine.api, self._options, lambda line: self.emit(Live("setup", line)))
        self._starting = task = asyncio.create_task(self.start())
        try:
            if self._options.runtime or self._options.image:  # Only a start shows that the user's own can work.
                await task
            yield
        except asyncio.CancelledError:
            task.cancel()
            raise
        finally:
            self._starting = None
            await asyncio.gather(task, return_exceptions=True)

    async def started(self) -> None:
        """Wait for the start that `starting` began, and raise its failure."""
        if self._starting:
            await self._starting

    async def aclose(self) -> None:
        self.jobs.clear()
        await self._current.aclose()

    async def ready(self) -> None:
        """Replace the sandbox if it has died. Any other failure of it is raised. Then it gets new attachments."""
        await self.started()
        if isinstance(failure := self.box.channel.failure, SandboxDied):
            await self.restart(failure)
        elif failure:
            raise failure
        await self._attachments.catch_up()

    async def retry_on_restart(self, work: Callable[[], Awaitable[T]]) -> T:
        """Do Hutch's own work in the sandbox, from the start again if the sandbox dies under it."""
        while True:
            try:
                await self.ready()
                return await work()
            except SandboxDied as error:
                await self.restart(error)

    async def restart(self, error: SandboxDied) -> None:
        async with self._restarting:
            if self.box.channel.failure is not error:  # A parallel call has restarted it already.
                return
            await self.aclose()
            self._restarts += 1
            if self._restarts > RESTARTS:
                await asyncio.to_thread(require_engine)  # The model is not to blame for an engine that is gone.
                raise ModelFailed(
                    _("The sandbox died {times} times. {cause}", times=self._restarts, cause=strip_controls(str(error)))
                )
            self.emit(Noticed(text=_("{cause} Starting a new one.", cause=strip_controls(str(error)))))
            stop, retry = stop_after_delay(ENGINE_TIMEOUT), retry_if_exception_type(EngineError)
            async for attempt in AsyncRetrying(stop=stop, wait=wait_fixed(1), retry=retry, reraise=True):
                with attempt:
                    # An engine that is stopping would make the volume and lose its label, so no sweep would find it.
                    await asyncio.to_thread(require_engine)
                    await self.start()

    async def require_registry(self) -> None:
        await self.audit.require_registry(self.box)
