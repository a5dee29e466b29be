"""A sandbox: one container, from its start to its removal."""

import asyncio
import os
import secrets
import socket
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from sandbox import container
from sandbox.channel import Channel, Stream
from sandbox.egress import EgressEvent, proxy
from sandbox.egress.policy import EgressPolicy
from sandbox.egress.registries import Registries
from sandbox.engine import Engine, connect_engine
from sandbox.environment import MIRROR_PORT, PROXY_PORT
from sandbox.errors import DiskLimitExceeded, EngineError, OperationError, SandboxDied, SandboxError
from sandbox.files import Files
from sandbox.image import provide_image
from sandbox.mirror import MirrorEvent
from sandbox.network import Network
from sandbox.open_files import raise_open_files
from sandbox.options import Limits, Options
from sandbox.packages import Packages
from sandbox.process import KEEP, OutputListener, Process, Result
from sandbox.services import ServiceSetup
from sandbox.text import strip_controls
from sandbox.watch import Watch, WatchEvent
from sandbox.wording import _
from sandbox.worker import frames

if TYPE_CHECKING:
    from sandbox.egress.tls import Authority
    from sandbox.services.running import Services

Report = MirrorEvent | EgressEvent | WatchEvent | str


class _Hello(BaseModel):
    version: int
    registry: str
    index: str = ""


def _new_authority() -> "Authority":
    """Its library loads slowly, so this runs while the engine starts the container."""
    from sandbox.egress.tls import Authority

    return Authority()


class Sandbox:
    """A sealed container around a workspace folder. Use it with `async with`.

    `report` receives the mirror's refusals, the proxy's decisions, what was tried past the proxy, and the progress of
    a build or a download as plain strings.
    With no `workspace`, the files are in a volume that is removed with the container. Deleting many takes seconds:
    without `await_removal`, the exit waits only until every process has ended, and the engine does the rest.
    Turn `fresh` off for a workspace that a task has written to: the host then opens nothing in it, and so does
    not test the mount. When run as root, this makes the container's user own the workspace's files.
    """

    files: Files
    network: Network
    channel: Channel
    container_id: str
    image_id: str

    def __init__(
        self,
        workspace: Path | str | None,
        options: Options | None = None,
        *,
        report: Callable[[Report], None] = lambda _: None,
        fresh: bool = True,
        services: ServiceSetup | None = None,
        await_removal: bool = True,
    ) -> None:
        self.workspace = None if workspace is None else Path(workspace).resolve()
        self.options = options or Options()
        self.service_setup = services or ServiceSetup()
        self._report = report
        self._egress_policy = EgressPolicy(self.options.allow_hosts, report)
        self._fresh, self._await_removal = fresh, await_removal
        self._commands = 0
        self._cleanup = AsyncExitStack()

    async def __aenter__(self) -> "Sandbox":
        try:
            await self._open()
        except BaseException as error:
            await self.__aexit__()
            if isinstance(error, SandboxDied):
                raise EngineError(_("The sandbox did not start. {cause}", cause=strip_controls(str(error)))) from error
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.shield(self._cleanup.aclose())

    @cached_property
    def services(self) -> "Services":
        from sandbox.services.running import Services

        options = replace(self.options, limits=Limits(), env={}, runtime=None, allow_hosts=())
        return Services(self, self.options, self.service_setup, partial(_Installer, None, options), self._report)

    @property
    def uses_services(self) -> bool:
        """Whether `services` has been touched. Asking this loads none of their code."""
        return "services" in vars(self)

    async def start(
        self,
        command: str,
        *,
        cwd: str = ".",
        env: Mapping[str, str] | None = None,
        stdin: bool = True,
        keep: int = KEEP,
        on_output: OutputListener | None = None,
        log: str | None = None,
    ) -> Process:
        """Start a bash script and return at once. Its stdin is held open, unless `stdin` is false.

        `log` names a file in the container that gets the first 16 MB of an output longer than 2 KB.
        """
        self._commands += 1
        stream = self.channel.open("command", script=command, cwd=cwd, env=dict(env or {}), stdin=stdin, log=log)
        return Process(self.channel, stream, self._commands, command, keep, on_output)

    async def run(
        self,
        command: str,
        *,
        cwd: str = ".",
        timeout: float = 300,
        env: Mapping[str, str] | None = None,
        stdin: bytes | None = None,
        keep: int = KEEP,
        on_output: OutputListener | None = None,
    ) -> Result:
        """Run a bash script until its shell exits. A timeout or a cancel ends all that it started."""
        process = await self.start(command, cwd=cwd, env=env, stdin=stdin is not None, keep=keep, on_output=on_output)
        try:
            async with asyncio.timeout(timeout):
                if stdin is not None:
                    await process.write(stdin, close=True)
                await process.wait(timeout + 1)
        except TimeoutError:
            await process.time_out()
        except BaseException:
            process.kill()
            raise
        return process.read()

    async def _open(self) -> None:
        loop = asyncio.get_running_loop()
        raise_open_files()
        docker = await asyncio.to_thread(connect_engine)
        options = self.options
        self.image_id = await provide_image(docker.api, options, self._report)
        launch = asyncio.ensure_future(asyncio.to_thread(self._launch, docker))
        self._cleanup.push_async_callback(self._remove, docker, launch)
        authority = await asyncio.to_thread(_new_authority)
        self.container_id, attached = await asyncio.shield(launch)
        sweep = asyncio.ensure_future(asyncio.to_thread(container.sweep, docker))
        self._cleanup.push_async_callback(lambda: asyncio.gather(sweep, return_exceptions=True))

        self.channel = channel = (await loop.create_connection(Channel, sock=attached))[1]
        self._cleanup.callback(channel.fail, SandboxDied(_("The sandbox was closed.")))
        self.files, self.network = Files(channel), Network(channel)
        env = {**options.env, "HUTCH_AUTHORITY_KEY": authority.key_hash}  # Chromium reads no certificate from a file.
        hello = channel.parse(_Hello, await channel.call("hello", env=env))
        if hello.version != frames.VERSION:
            raise EngineError(
                _("The image {image} was built on another Hutch. Rebuild it on hutch:latest.", image=options.image)
            )
        self._cleanup.callback(Watch(channel, self._report, own_kernel=bool(options.runtime)).close)
        self.packages = Packages(options.registry, hello.registry, hello.index, self._report)
        self._cleanup.push_async_callback(self.packages.aclose)
        self._cleanup.push_async_callback(self._close_services)
        self._cleanup.push_async_callback(self.network.aclose)
        index = options.registry.index
        defaults = {hello.registry: "", **{url: "/simple" for url in (hello.index, index.name) if url}}
        configured = [options.registry.url]
        registries = Registries(self._egress_policy, authority, self.packages.serve, defaults, configured)
        await asyncio.gather(
            *(self.network.listen(port, self.packages.serve) for port in {MIRROR_PORT, index.local_port} if port),
            self.network.listen(PROXY_PORT, partial(proxy.serve, self._egress_policy, registries)),
            self.network.listen(frames.COMPOSE_PORT, self._answer_compose),
            channel.call("trust", certificate=authority.certificate),
        )
        self._guard_disk()
        if self.workspace and self._fresh:
            await self._check_mount(self.workspace)

    async def _answer_compose(self, stream: Stream) -> None:
        from sandbox.services.commands import answer

        await answer(stream, self.services, self.service_setup)

    async def _close_services(self) -> None:
        if self.uses_services:
            await self.services.aclose()

    def _configuration(self, docker: Engine, owner: tuple[int, int], data: Path | None) -> Any:
        return container.configuration(self.image_id, self.workspace, self.options, docker.traits, owner, data)

    def _launch(self, docker: Engine) -> tuple[str, socket.socket]:
        owner = container.host_owner(os.geteuid(), os.getegid(), docker.traits)
        data = self.service_setup.folder and self.service_setup.folder.resolve()
        config = self._configuration(docker, owner, data)
        if data:
            data.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.workspace:
            self.workspace.mkdir(parents=True, exist_ok=True)
        if owner[0] != os.geteuid():
            if self.workspace and self._fresh:
                container.chown_new_workspace(self.workspace, owner)
            # A copy that root made of a run is root's. Only a folder with no lock beside it is known to be empty.
            copied = data and data.stat().st_uid != owner[0] and data.with_name(f"{data.name}.lock").exists()
            if copied or (self.workspace and not self._fresh):
                container.chown_used_workspace(docker, config, data is not None)
            elif data:
                os.chown(data, *owner)
        return container.launch(docker, config)

    async def _remove(self, docker: Engine, launch: "asyncio.Future[tuple[str, socket.socket]]") -> None:
        with suppress(SandboxError, OSError):  # A launch that failed has cleaned up after itself.
            id, attached = await launch
            await asyncio.to_thread(container.remove if self._await_removal else container.kill, docker, id)
            attached.close()

    def _guard_disk(self) -> None:
        guard = self.channel.open("guard", size=self.options.limits.disk, files=self.options.limits.files)

        def halt() -> None:
            try:
                reason = strip_controls(str(guard.outcome().get("reason"))[:200])
                self.channel.fail(DiskLimitExceeded(_("The task went over its disk limit: {reason}.", reason=reason)))
            except SandboxError as error:  # Without the disk monitor, the sandbox has no disk limit.
                self.channel.fail(SandboxDied(_("The sandbox's disk use can't be measured: {error}", error=error)))

        guard.on_end = halt

    async def _check_mount(self, workspace: Path) -> None:
        """An engine in a virtual machine mounts an empty folder in place of one that is not shared with it."""
        token = secrets.token_hex(8)
        path = workspace / f".{token}"
        try:
            path.write_text(token)
            os.chmod(path, 0o666)
            with suppress(OperationError):
                if await self.files.read(path.name, limit=64) == token.encode():
                    await self.files.write(path.name, b"back")
            shared = path.read_bytes() == b"back"
        finally:
            path.unlink(missing_ok=True)
        if not shared:
            raise EngineError(
                _(
                    "The container can't read and write {workspace}. Share that folder with Docker's virtual machine "
                    "(Docker Desktop: Settings, Resources, File sharing), or use one under your home folder.",
                    workspace=workspace,
                )
            )


class _Installer(Sandbox):
    """The only kind of container that can write the services' programs. No task runs in it."""

    def _configuration(self, docker: Engine, owner: tuple[int, int], data: Path | None) -> Any:
        return container.as_installer(super()._configuration(docker, owner, data))
