"""Connects a sandbox to the package mirror, which is loaded when the first package is asked for."""

import asyncio
import importlib
import socket
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from sandbox.egress import EgressEvent
from sandbox.environment import MIRROR
from sandbox.errors import RegistryError
from sandbox.mirror import Delays, MirrorEvent, Registry
from sandbox.network import Connection, HostConnection, splice
from sandbox.wording import _

if TYPE_CHECKING:
    from sandbox.mirror.server import Mirror


async def probe_registry(registry: Registry, *, python: bool = False) -> None:
    """Raise RegistryError if the registry, or with `python` the index, does not answer."""
    from sandbox.mirror.server import probe

    await probe(registry, python=python)


class Packages:
    """`unfetched` is the last failure to fetch a tool, or something for a stand-in. Each failure is a new object."""

    def __init__(
        self,
        registry: Registry,
        default_url: str,
        default_index: str,
        report: Callable[[MirrorEvent | EgressEvent], None],
    ) -> None:
        # The default is the image's. It was read before any command ran, and is never given the user's token.
        default = replace(registry, url=default_url, token=None, origin=_("the default of the image's npm"))
        self.registry = registry if registry.url else default
        if not registry.index.url:
            index = replace(
                registry.index,
                url=default_index,
                token=None,
                origin=registry.index.origin if registry.index.problem else _("the default of the image's pip"),
            )
            self.registry = replace(self.registry, index=index)
        self.delays = Delays()
        self.unfetched: MirrorEvent | None = None
        self.only_stand_ins = False
        """Set it to refuse every further request for a package."""
        self._listener = report
        self._failed_python: set[bool] = set()
        self._mirror: Mirror | None = None

    async def serve(self, stream: Connection) -> None:
        if self._mirror is None:
            server = await asyncio.to_thread(importlib.import_module, "sandbox.mirror.server")
            try:
                self._mirror = self._mirror or server.Mirror(
                    self.registry, MIRROR, self.report, self.delays, lambda: self.only_stand_ins
                )
            except RegistryError as error:  # Its settings are unusable, and the task must not be blamed for that.
                self.report(MirrorEvent("failed", "GET", "/", str(error)))
                return
        ours, theirs = socket.socketpair()
        serving = asyncio.create_task(self._mirror.serve(theirs))
        try:
            with HostConnection(*await asyncio.open_connection(sock=ours)) as connection:
                await splice(stream, connection)
        finally:
            serving.cancel()

    async def probe(self) -> None:
        """Raise RegistryError if a registry that has failed since the last probe still does not answer."""
        failed, self._failed_python = self._failed_python, set()
        for python in failed or {False}:
            await probe_registry(self.registry, python=python)

    def report(self, event: MirrorEvent) -> None:
        if event.kind == "failed":
            self._failed_python.add(event.python)
            self.unfetched = event if event.host else self.unfetched
        if event.kind == "refused" and event.host:
            self._listener(EgressEvent(event.host, 443, False, event.detail, event.host))
        else:
            self._listener(event)

    async def aclose(self) -> None:
        if self._mirror:
            await self._mirror.aclose()
