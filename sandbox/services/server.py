"""One service's process: started, made ready, and started again when it dies."""

import asyncio
import hashlib
import os
import re
import shlex
import time
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Protocol

from sandbox.channel import Channel
from sandbox.errors import OperationError, SandboxError
from sandbox.files import Files
from sandbox.packages import Packages
from sandbox.process import OutputListener, Process
from sandbox.services import InitFailed, PortClash, ServiceError, ServiceSpec, ServiceStatus
from sandbox.services.addresses import Place, store_of
from sandbox.services.programs import SCRIPTS, Release, script
from sandbox.services.shell import Script, ScriptFailed, run
from sandbox.text import strip_controls
from sandbox.wording import _

RUNTIME = "/scratch/run"
_LOG_KEPT = 64_000
_GRACE = 15.0
_RESTARTS = 5
_STEADY_SECONDS = 10.0


class Box(Protocol):
    """What a service needs of its sandbox."""

    channel: Channel
    files: Files
    packages: Packages

    async def start(
        self, command: str, *, cwd: str, env: Mapping[str, str], stdin: bool, on_output: OutputListener
    ) -> Process: ...


class Server:
    def __init__(self, box: Box, spec: ServiceSpec, release: Release, place: Place, shared: Mapping[str, str]) -> None:
        self.spec, self.release, self.place = spec, release, place
        self.program = release.program
        self.folder = f"{RUNTIME}/{spec.name}"
        self._box, self._shared = box, shared
        self._log = ""
        self._process: Process | None = None
        self._watcher: asyncio.Task[None] | None = None
        self._ready = False

    @property
    def running(self) -> bool:
        return self._ready and self._process is not None and self._process.exit_code is None and self._process.running

    @property
    def log(self) -> str:
        return strip_controls(self._log)

    @property
    def status(self) -> ServiceStatus:
        inbox = next((port for port, target in self.place.local.items() if target == self.program.inbox), None)
        ports = tuple(sorted(self.place.local))
        return ServiceStatus(self.spec, str(self.release), self.running, ports, inbox, self.release.note)

    @cached_property
    def env(self) -> dict[str, str]:
        """The variables of its scripts, which lifecycle.sh describes."""
        spec = self.spec
        accounts = {
            "DB_USER": spec.user or self.program.user,
            "DB_PASSWORD": spec.password,
            "ROOT_PASSWORD": spec.root_password,
            "DATABASES": "\n".join(spec.databases),
            "STAND_IN": "1" if self.release.note else "",
            "REPLICA_SET": spec.replica_set,
        }
        own = {name: value for name, value in spec.env.items() if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)}
        helper = (SCRIPTS / self.program.script).with_suffix(".cjs")
        return {
            **self._shared,
            **self.release.env,
            **accounts,
            "ACCOUNTS": hashlib.sha256(repr((accounts, self.place.ports)).encode()).hexdigest(),
            "STORE": f"{self._shared['ROOT']}/data/{store_of(spec)}",
            "RUN": self.folder,
            "ADDRESS": self.place.address,
            "PORT": str(self.place.ports[0]),
            "CLIENTS": " ".join(self.program.clients),
            "OWN_ENV": "\n".join(f"export {name}={shlex.quote(value)}" for name, value in own.items()),
            "INIT": "\n".join(f"{name}\n{path}" for name, path in self._init_paths()),
            "HELPER": helper.read_text() if helper.exists() else "",
        }

    def script(self, operation: str, **env: str) -> Script:
        return Script(self._box.channel, script(operation, self.program), self.env | env)

    async def run(self, operation: str, limit: int = 1 << 20, **env: str) -> bytes:
        try:
            return await run(self._box.channel, script(operation, self.program), self.env | env, limit)
        except ScriptFailed as error:
            raise self.failure(error) from None

    def failure(self, error: Exception) -> ServiceError:
        return ServiceError(_("The service {name} failed: {cause}", name=self.spec.name, cause=error))

    async def start(self) -> None:
        if not self.running:
            await self.stop(grace=0)
            await self._launch()
            self._watcher = asyncio.create_task(self._watch())

    async def stop(self, grace: float = _GRACE) -> None:
        if watcher := self._watcher:
            self._watcher = None
            watcher.cancel()
            await asyncio.wait([watcher])
        await self._end(grace)

    async def _end(self, grace: float) -> None:
        self._ready = False
        if self._process:
            await self._process.stop(grace)
            self._process = None

    def _init_paths(self) -> list[tuple[str, str]]:
        return [
            (
                os.path.basename(it.name).replace("\n", " "),
                it.source.replace("\n", " ") if isinstance(it.source, str) else f"{self.folder}/given/{number}",
            )
            for number, it in enumerate(self.spec.init)
        ]

    async def _launch(self) -> None:
        name, box = self.spec.name, self._box
        for port in self.place.ports:
            await claim(box.channel.call("vacant", host=self.place.address, port=port), name)
        for it, (__, path) in zip(self.spec.init, self._init_paths(), strict=True):
            if isinstance(it.source, bytes):
                await box.files.write(path, it.source, anywhere=True)
        text = script("start", self.program)
        self._process = process = await box.start(text, cwd="/", env=self.env, stdin=False, on_output=self._record)
        with self.script("finish") as finish:
            finishing, exiting = asyncio.create_task(finish.output()), asyncio.create_task(process.wait(float("inf")))
            try:
                await asyncio.wait([finishing, exiting], return_when=asyncio.FIRST_COMPLETED)
                if exiting.done():
                    await exiting
                    log = process.last_output[-2000:]
                    raise ServiceError(_("The service {name} did not start.\n{log}", name=name, log=log))
                await finishing
                self._ready = True
            except ScriptFailed as error:
                raise InitFailed(_("The service {name} could not be set up: {cause}", name=name, cause=error)) from None
            finally:
                finishing.cancel()
                exiting.cancel()
                await asyncio.gather(finishing, exiting, return_exceptions=True)
                if not self._ready:
                    with suppress(SandboxError):
                        await self._end(0)

    def _record(self, source: str, text: str) -> None:
        self._log = (self._log + text)[-_LOG_KEPT:]

    async def _watch(self) -> None:
        """A server that keeps dying is left down, until the next call of `start` shows why."""
        failures = 0
        with suppress(SandboxError):
            while failures < _RESTARTS:
                began = time.monotonic()
                if self._process:
                    await self._process.wait(float("inf"))
                await self._end(0)
                failures = 0 if time.monotonic() - began > _STEADY_SECONDS else failures + 1
                await asyncio.sleep(0.1 * failures**2)
                with suppress(ServiceError):
                    await self._launch()


async def claim(binding: Awaitable[object], name: str) -> None:
    """Wait for the worker to bind a port. Its refusal has the port as its text."""
    try:
        await binding
    except OperationError as error:
        raise PortClash(
            _(
                "The service {name} needs port {port}, which is in use. Stop what listens there, or change the port.",
                name=name,
                port=strip_controls(str(error)),
            )
        ) from None
