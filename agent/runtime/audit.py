"""Turns what a sandbox reports of its network into events."""

from contextlib import suppress
from dataclasses import asdict
from urllib.parse import urlsplit

from agent.events import Egress, Emit, Event, Flagged, Noticed
from sandbox import EgressEvent, MirrorEvent

_MOST_REQUESTS = 1000


class NetworkAudit:
    def __init__(self, emit: Emit) -> None:
        self.registry_failed = False
        self._emit = emit
        self._seen: set[EgressEvent | MirrorEvent] = set()
        self._recorded = 0

    def record(self, request: EgressEvent | MirrorEvent, registry_url: str) -> None:
        event: Event
        if isinstance(request, EgressEvent):
            event = Egress(**asdict(request))
            if request.host == urlsplit(registry_url).hostname:
                # Next asks it for updates. Allowing that would open a way round the read-only mirror.
                event = event.model_copy(update={"rule": None, "to_registry": True})
        elif request.kind == "failed":
            self.registry_failed = True
            event = Noticed(text=f"The package registry failed on {request.path}: {request.detail}")
        else:
            detail = f"{request.method} {request.path}"
            event = Flagged(kind="registry_write" if request.kind == "write" else "registry_refused", detail=detail)
        # A task can make requests without end. Repeats are dropped first, so that a flood hides nothing new.
        if len(self._seen) > _MOST_REQUESTS or (request in self._seen and self._recorded >= _MOST_REQUESTS):
            return
        self._seen.add(request)
        self._recorded += 1
        if len(self._seen) > _MOST_REQUESTS:
            event = Flagged(kind="limit", detail=f"Requests past {_MOST_REQUESTS} different ones are not recorded.")
        with suppress(OSError):  # The loop's own next event reports a full disk.
            self._emit(event)
