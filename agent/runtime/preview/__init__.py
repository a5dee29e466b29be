"""A run's app in the user's browser.

A browser keeps storage, caches and service workers by origin, so each run has ports of its own on localhost. A host
name for each run would be another site than the page that frames it and than the `localhost` that its code calls, so
its cookies would be refused in both places. Safari before macOS 26, and many programs, don't resolve such names either.
"""

import asyncio
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

from agent.core.wording import _
from agent.runtime.preview.ports import PortLedger
from agent.runtime.preview.relay import relay
from agent.runtime.preview.site import AroundWrites, Port, Site
from sandbox import FIRST_UNPRIVILEGED, MAX_PREVIEWS, RESERVED_PORTS, Network, OperationError, Service, bind_loopback


@dataclass
class _Mapping:
    listeners: list[asyncio.Server]
    warnings: list[str]


class Previews:
    """Maps each port of the app to one of the run's own, and to its own number too if that is free."""

    def __init__(
        self,
        network: Network,
        ledger: PortLedger,
        page_port: int | None = None,
        around_writes: AroundWrites = nullcontext,
    ) -> None:
        self._network, self._ledger = network, ledger
        pages = [f"http://{host}:{page_port}" for host in ("localhost", "127.0.0.1") if page_port]
        self._site = Site(ledger.run, pages, around_writes=around_writes)
        self._mapped: dict[int, _Mapping] = {}

    async def map(self, service: Service) -> str:
        """Returns the address for the user."""
        number, ports = service.port, self._site.ports
        if number not in ports:
            if len(ports) >= MAX_PREVIEWS:
                raise OperationError(f"{MAX_PREVIEWS} ports are mapped already", "EMFILE")
            try:
                same = bind_loopback([number] if number >= FIRST_UNPRIVILEGED and number not in RESERVED_PORTS else [])
            except OperationError:
                same = []
            own, is_usual = self._ledger.bind(number, service.is_page)
            ports[number] = port = Port(number, own[0].getsockname()[1], has_number=bool(same))
            mapping = self._mapped[number] = _Mapping([], warnings_for(port, is_usual))
            mapping.listeners += await self._network.forward(own + same, number, partial(relay, self._site, port))
        ports[number].scheme = service.scheme
        return ports[number].url

    def keep_only(self, numbers: set[int]) -> None:
        for number in self._mapped.keys() - numbers:
            del self._site.ports[number]
            for listener in self._mapped.pop(number).listeners:
                listener.close()

    def warnings(self, number: int) -> list[str]:
        return self._mapped[number].warnings if number in self._mapped else []


def warnings_for(port: Port, is_usual: bool) -> list[str]:
    warnings = []
    if not port.has_number:
        warnings.append(
            _(
                "Port {port} is in use or reserved on this machine. The app's calls to that port go to {url}, but a "
                "link, a picture or another program that names port {port} does not reach the app.",
                port=port.number,
                url=port.url,
            )
        )
    if not is_usual:
        warnings.append(
            _(
                "This run's usual port is not available, so it is at {url}. What it has stored in your browser is "
                "back when it has its usual port again.",
                url=port.url,
            )
        )
    return warnings
