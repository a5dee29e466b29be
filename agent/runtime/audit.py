"""Turns what a sandbox reports of its network into events, and tells a fault of the registry from one of the task."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict
from urllib.parse import urlsplit

from agent.core.events import Egress, Emit, Event, Flagged, Live, Noticed
from agent.core.outcomes import Check
from agent.core.wording import _
from sandbox import EgressEvent, MirrorEvent, RegistryError, Report, Sandbox

_MOST_REQUESTS = 1000
_INSTALL_TRIES = 2


def not_fetched(failure: MirrorEvent) -> str:
    return _(
        "Hutch could not fetch {address}: {detail}", address=f"{failure.host}{failure.path}", detail=failure.detail
    )


class NetworkAudit:
    def __init__(self, emit: Emit) -> None:
        self._registry_failed = False
        self._emit = emit
        self._seen: set[Report] = set()
        self._recorded = 0

    async def require_registry(self, box: Sandbox) -> None:
        """Raise RegistryError if the registry is down. One failed request proves nothing: the task chose it."""
        if self._registry_failed and not box.options.registry.offline:
            self._registry_failed = False
            await box.packages.probe()

    async def retry_if_delayed(self, box: Sandbox, install: Callable[[], Awaitable[Check | None]]) -> Check | None:
        """Run an install, and again if it failed while the mirror was slow. Raises RegistryError if that repeats.

        The second try is quicker: a download goes on into the cache after its client has left.
        """
        delays = box.packages.delays
        for __ in range(_INSTALL_TRIES):
            delays.clear()
            check = await install()
            if not (check and check.status == "failed" and delays.slow):
                return check
        raise RegistryError(
            _(
                "The install failed {tries} times while it waited for Hutch's package mirror, last for {package}. "
                "The machine is too busy, or the registry too slow. Run fewer tasks at once, and try again.",
                tries=_INSTALL_TRIES,
                package=delays.slow,
            )
        )

    def record(self, request: Report, box: Sandbox) -> None:
        if isinstance(request, str):  # The progress of an image build.
            self._emit(Live("setup", request))
            return
        event: Event
        if isinstance(request, EgressEvent):
            event = Egress(**asdict(request))
            registry = box.packages.registry
            if request.host in (urlsplit(url or "").hostname for url in (registry.url, registry.index.name)):
                # Next asks it for updates. Allowing that would open a way round the read-only mirror.
                event = event.model_copy(update={"rule": None, "to_registry": True})
        elif request.kind == "served":
            if request in self._seen:  # Each clean room loads the same libraries again.
                return
            event = Flagged(kind="stand_in", detail=f"{request.host}: {request.detail}")
        elif request.kind == "failed" and request.host:
            self._registry_failed = True
            event = Noticed(text=not_fetched(request))
        elif request.kind == "failed":
            self._registry_failed = True
            event = Noticed(
                text=_("The package registry failed on {path}: {detail}", path=request.path, detail=request.detail)
            )
        else:
            detail = f"{request.method} {request.path}"
            event = Flagged(kind="registry_write" if request.kind == "write" else "registry_refused", detail=detail)
        # A task can make requests without end. Repeats are dropped first, so that a flood hides nothing new.
        if len(self._seen) > _MOST_REQUESTS or (request in self._seen and self._recorded >= _MOST_REQUESTS):
            return
        self._seen.add(request)
        self._recorded += 1
        if len(self._seen) > _MOST_REQUESTS:
            event = Flagged(
                kind="limit", detail=_("Requests past {most} different ones are not recorded.", most=_MOST_REQUESTS)
            )
        with suppress(OSError):  # The loop's own next event reports a full disk.
            self._emit(event)
