"""A run's stream. Each batch is made once for all followers. One that misses a batch reads on from the journal."""

import asyncio
import json
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable
from dataclasses import asdict, dataclass

from agent.core.events import Live
from agent.service.summary import Activity, summary
from agent.service.tail import Tail
from agent.store.folder import RunFolder

BATCH_SECONDS = 0.1
QUIET_SECONDS = 15
MAX_LIVE = 64 << 10


@dataclass(frozen=True)
class _Piece:
    journal_size: int
    """This places it among the events."""
    line: bytes


class _Pieces:
    """The newest live output."""

    def __init__(self) -> None:
        self.kept: deque[_Piece] = deque()
        self._size = 0

    def add(self, piece: _Piece) -> None:
        self.kept.append(piece)
        self._size += len(piece.line)
        while self._size > MAX_LIVE and len(self.kept) > 1:
            self._size -= len(self.kept.popleft().line)


class Feed:
    def __init__(self, folder: RunFolder, activity: Callable[[], Activity]) -> None:
        self.tail = Tail(folder)
        self.followers = 0
        self._activity = activity
        self._unsent, self._sent = _Pieces(), _Pieces()
        self._ticker: asyncio.Task[None] | None = None
        self._changed = asyncio.Event()
        self._number = 0
        self._batch: bytes | None = None
        """The last batch, or None if it was too large to share."""
        self._position = 0
        self._shown: tuple[int, Activity] | None = None
        self._summary, self._is_idle = b"", False

    def add_live(self, live: Live) -> None:
        """This is all that the run itself does for its followers."""
        self._unsent.add(_Piece(self.tail.size(), _line({"live": asdict(live) | {"text": live.text[-MAX_LIVE:]}})))

    async def summary(self) -> dict[str, object]:
        activity = await self._read()
        return summary(self.tail.folder, self.tail.state, activity)

    async def _read(self) -> Activity:
        """Asking first keeps a run that ends in between from looking as if it had been killed."""
        activity = self._activity()
        await self.tail.read()
        return activity

    async def follow(self, position: int, *, until_idle: bool = False) -> AsyncGenerator[bytes]:
        self.followers += 1
        try:
            if not self._ticker or self._ticker.done():
                self._ticker = asyncio.create_task(self._tick())
            ticker, seen, has_live = self._ticker, -1, False
            self._publish(await self._read())  # So that a follower never begins with an outdated summary.
            while not ticker.done():
                if seen == self._number:
                    await self._changed.wait()
                    continue
                is_idle = self._is_idle
                if seen >= 0 and seen + 1 == self._number and self._batch is not None:
                    data, position = self._batch, self._position
                elif position < self._position:
                    if not (lines := self.tail.lines(position)[: self._position - position]):
                        return  # The run was deleted.
                    position, seen, has_live = position + len(lines), -1, False
                    yield b"".join(lines)
                    continue
                else:
                    data = (b"" if has_live else self._current_live()) + self._summary
                seen, has_live = self._number, True
                yield data
                if until_idle and is_idle:
                    return
            if not ticker.cancelled():
                ticker.result()
        finally:
            self.followers -= 1
            if not self.followers:
                self.close()

    def close(self) -> None:
        if self._ticker:
            self._ticker.cancel()
            self._ticker = None

    async def _tick(self) -> None:
        try:
            last = time.monotonic()
            while True:
                await asyncio.sleep(BATCH_SECONDS)
                if self._publish(await self._read()):
                    last = time.monotonic()
                elif time.monotonic() - last > QUIET_SECONDS:
                    self._send(b"{}\n")
                    last = time.monotonic()
        finally:
            self._wake()

    def _publish(self, activity: Activity) -> bool:
        start, self._position = self._position, self.tail.count
        events, pieces, self._unsent = self.tail.lines(start), self._unsent.kept, _Pieces()
        lines, at = [], 0
        for piece in pieces:
            before = max(at, self.tail.position_at(piece.journal_size) - start)
            lines += [*events[at:before], piece.line]
            at = before
            self._sent.add(piece)
        lines += events[at:]
        if self._shown != (self._position, activity):
            run = summary(self.tail.folder, self.tail.state, activity)
            self._shown, self._summary = (self._position, activity), _line({"run": run})
            self._is_idle = run["status"] not in ("queued", "working")
            lines.append(self._summary)
        if lines:
            self._send(b"".join(lines) if start + len(events) == self._position else None)
        return bool(lines)

    def _send(self, batch: bytes | None) -> None:
        self._number, self._batch = self._number + 1, batch
        self._wake()

    def _wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    def _current_live(self) -> bytes:
        """The output since the last event, which a page that was just loaded has not seen."""
        kept = self._sent.kept
        return b"".join(it.line for it in kept if self.tail.position_at(it.journal_size) >= self._position)


def _line(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"
