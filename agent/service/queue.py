"""Work that was accepted and is in no journal yet. It is kept on disk, so that a killed service loses none of it."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from agent.core.errors import RunInUse, UsageError
from agent.core.events import Event, Sent, Started
from agent.core.language import Language
from agent.core.messages import Value
from agent.core.spec import Spec
from agent.core.wording import _, current_language
from agent.service.errors import Conflict
from agent.store.attachments import Upload
from agent.store.folder import RunFolder, replace_file
from agent.store.journal import lock, read_events

FOLDER = ".queue"
MAX_ORDERS = 1000


class Pause(Value):
    status: Literal["interrupted", "error"]
    reason: str


class Order(Value):
    """A new run has a `spec`, and a message only a `text`. With neither, the run goes on with these `changes`,
    or is only checked again."""

    run: str
    spec: Spec | None = None
    text: str | None = None
    changes: dict[str, Any] = {}
    check: bool = False
    key: str | None = None
    """The client's name for the request, by which a second copy is known."""
    language: Language = Field(default_factory=current_language)
    attachments: list[dict[str, str]] = []
    """The name and kind of each."""
    number: int = 0
    time: float = Field(default_factory=time.time)
    pause: Pause | None = None
    """It was stopped, or could not start. The run's next message or resume lifts that."""

    def is_among(self, events: Sequence[Event]) -> bool:
        later = [event for event in events if isinstance(event, Started | Sent) and event.time >= self.time]
        return any(self.text == (event.text if isinstance(event, Sent) else event.request) for event in later)


class Queue:
    def __init__(self, runs: Path) -> None:
        self._folder = runs / FOLDER
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._lock = lock(self._folder / "lock")
        except RunInUse:
            raise RunInUse(
                _("Another `hutch ui` is using {runs}. Open its URL, or stop it first.", runs=runs)
            ) from None
        self._orders: dict[int, Order] = {}
        try:
            (self._folder / ".gitignore").write_text("*\n")
            for path in sorted(self._folder.glob("*.json")):
                order = _read(path)
                self._orders[order.number] = order
                if _is_in_journal(order, RunFolder(runs / order.run)):
                    self.remove(order)
        except BaseException:
            self.close()
            raise
        self._last = max(self._orders, default=0)

    def close(self) -> None:
        self._lock.close()

    def of(self, run: str) -> list[Order]:
        return [order for order in self._orders.values() if order.run == run]

    def runs(self) -> list[str]:
        return list(dict.fromkeys(order.run for order in self._orders.values()))

    def due(self) -> list[str]:
        """The runs that have work to start, in the order of its arrival."""
        return list(dict.fromkeys(order.run for order in self._orders.values() if not order.pause))

    def add(self, order: Order, uploads: Sequence[Upload] = ()) -> Order:
        if len(self._orders) >= MAX_ORDERS:
            raise Conflict(
                _(
                    "The queue is full: it holds {max_orders} requests. Send this one when some have started.",
                    max_orders=MAX_ORDERS,
                )
            )
        self._last += 1
        attachments = [{"name": upload.name, "kind": "picture" if upload.scaled else "file"} for upload in uploads]
        order = order.model_copy(update={"number": self._last, "attachments": attachments})
        for index, upload in enumerate(uploads):
            self._path(order, index).write_bytes(upload.data)
        self._save(order)
        return order

    def uploads(self, order: Order) -> list[Upload]:
        """It decodes pictures: call it in a thread."""
        return [Upload.of(it["name"], self._path(order, at).read_bytes()) for at, it in enumerate(order.attachments)]

    def pause(self, run: str, pause: Pause | None) -> None:
        """With None, the run's orders are due again."""
        for order in self.of(run):
            if order.pause != pause:
                paused = self._orders[order.number] = order.model_copy(update={"pause": pause})
                with suppress(OSError):  # On a full disk, the old file still holds the request.
                    self._save(paused)

    def remove(self, order: Order) -> None:
        self._orders.pop(order.number, None)
        for ending in ("json", *range(len(order.attachments))):
            self._path(order, ending).unlink(missing_ok=True)

    def _save(self, order: Order) -> None:
        replace_file(self._path(order, "json"), order.model_dump_json(), mode=0o600)
        self._orders[order.number] = order

    def _path(self, order: Order, ending: object) -> Path:
        return self._folder / f"{order.number:012}.{ending}"


def _read(path: Path) -> Order:
    try:
        return Order.model_validate_json(path.read_bytes())
    except ValidationError:
        raise UsageError(
            _("{path} is damaged: it is not a queued request. Move it away, and start again.", path=path)
        ) from None


def _is_in_journal(order: Order, folder: RunFolder) -> bool:
    """The service may have been killed after the run took the order, and before its file was removed."""
    try:
        return order.is_among(read_events(folder.journal))
    except (OSError, UsageError):
        return False
