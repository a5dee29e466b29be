"""A run's stream of JSON lines. It reads the journal's file, so it also follows the run of another process."""

import asyncio
import bisect
import json
import os
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import lru_cache

from agent.core.changes import Changes
from agent.core.events import CallFinished, CallStarted, Checkpointed, Event, Live, Replied
from agent.core.state import State
from agent.service.schema import RunSummary
from agent.service.summary import Activity, summary
from agent.session.feed import Follower, LiveOutput
from agent.store.folder import RunFolder
from agent.store.journal import parse_event

CHUNK = 256 << 10
BATCH_SECONDS = 0.1
QUIET_SECONDS = 15
MAX_LIVE = 64 << 10
PROGRESS_SECONDS = 1
"""While only steps pass, the run is told of this often. Each would otherwise cost more bytes than the step's events."""
_AT_ONCE = 100
"""So many events take about a millisecond to apply or to sum up."""
_ENDS = {"replied": "text", "call_finished": "output"}
"""The kind of live output whose result an event holds. Output that is sent together with its result is left out."""


class Tail:
    """Reads a journal as it grows, whichever process writes it."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.state = State()
        self._offsets = [0]
        """Where each line begins, and where the last one ends."""
        self._reading = asyncio.Lock()
        self._last_lines: tuple[range, list[bytes]] = range(0), []

    @property
    def count(self) -> int:
        return len(self._offsets) - 1

    def size(self) -> int:
        with suppress(FileNotFoundError):
            return os.stat(self.folder.journal).st_size
        return 0

    def size_at(self, position: int) -> int:
        return self._offsets[min(position, self.count)]

    async def read(self) -> None:
        async with self._reading:
            new = self.size() - self._offsets[-1]
            if new < 0:  # The run was deleted, and another may have its name.
                self.state, self._offsets = State(), [0]
                self._last_lines = range(0), []
                new = self.size()
            if new:
                found = self._parse() if new < CHUNK else await asyncio.to_thread(self._parse)
                for count, (length, event) in enumerate(found, 1):
                    self.state.apply(event)
                    self._offsets.append(self._offsets[-1] + length)
                    if not count % _AT_ONCE:
                        await asyncio.sleep(0)

    def _parse(self) -> list[tuple[int, Event]]:
        found = []
        with self.folder.journal.open("rb") as file:
            file.seek(self._offsets[-1])
            for number, line in enumerate(file, self.count + 1):
                if not line.endswith(b"\n"):
                    break
                found.append((len(line), parse_event(self.folder.journal, number, line)))
        return found

    def lines(self, start: int, end: int) -> list[bytes]:
        """The stream's lines from a position on: about one chunk, and at least one line. Nothing is encoded again."""
        if start >= min(end, self.count):
            return []
        fitting = bisect.bisect_right(self._offsets, self._offsets[start] + CHUNK) - 1
        wanted = range(start, min(end, max(start + 1, fitting)))
        if wanted != self._last_lines[0]:  # Followers that keep up all ask for the same.
            with self.folder.journal.open("rb") as file:
                file.seek(self._offsets[start])
                lines = [b'{"position":%d,"event":%b}\n' % (at, file.readline()[:-1]) for at in wanted]
            self._last_lines = wanted, lines
        return self._last_lines[1]


class RunStream:
    """One task looks at the run, however many follow it."""

    def __init__(self, folder: RunFolder, activity: Callable[[], Activity]) -> None:
        self.tail = Tail(folder)
        self.followers = 0
        self._activity = activity
        self._live = LiveOutput(self.tail.size_at, MAX_LIVE)
        self._ticker: asyncio.Task[None] | None = None
        self._changes, self._looks = Changes(), 0
        self._looking = asyncio.Lock()
        self._count = 0
        """The events that followers may have. `_summary` lacks none of them, except for the newest steps."""
        self._shown: tuple[int, Activity] = -1, Activity()
        """The number of events and the activity that `_summary` tells of."""
        self._shown_at = 0.0
        self._summary, self._is_idle = b"", False

    def add_live(self, live: Live) -> None:
        """This is all that the run itself does for its followers."""
        self._live.add(self.tail.size(), replace(live, text=live.text[-MAX_LIVE:]))

    async def summary(self) -> RunSummary:
        return await self._summarize(await self._read())

    async def _summarize(self, activity: Activity) -> RunSummary:
        folder, state = self.tail.folder, self.tail.state
        if len(state.events) < _AT_ONCE:
            return summary(folder, state, activity)
        return await asyncio.to_thread(summary, folder, state.copy(), activity)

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
            ticker = self._ticker
            await self._look(at_once=True)  # So that a follower never begins with an outdated summary.
            follower, sent, last = Follower(self._live, position, self.tail.count), b"", time.monotonic()

            def has_news() -> bool:
                return looks != self._looks or ticker.done()

            while not ticker.done():
                looks, count = self._looks, self._count
                if max(follower.position, count) > self.tail.count:
                    return  # The run was deleted.
                data = self._lines(follower, count)
                if follower.position < count:
                    yield data
                    continue
                if sent != self._summary:
                    data += (sent := self._summary)
                is_last = until_idle and self._is_idle
                if data or time.monotonic() - last > QUIET_SECONDS:
                    last = time.monotonic()
                    yield data or b"{}\n"
                if is_last:
                    return
                await self._changes.until(has_news)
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
            while True:
                await asyncio.sleep(BATCH_SECONDS)
                await self._look()
        finally:
            self._changes.notify()

    async def _look(self, *, at_once: bool = False) -> None:
        async with self._looking:
            activity = await self._read()
            count, (shown, was) = self.tail.count, self._shown
            is_due = at_once or time.monotonic() - self._shown_at > PROGRESS_SECONDS
            only_steps = was == activity and 0 <= shown < count and all(map(_is_step, self.tail.state.events[shown:]))
            if self._shown != (count, activity) and (is_due or not only_steps):
                run = await self._summarize(activity)
                self._shown, self._summary = (count, activity), _line({"run": run.model_dump()})
                self._is_idle, self._shown_at = run.status not in ("queued", "working"), time.monotonic()
            self._count = count
        self._looks += 1
        self._changes.notify()

    def _lines(self, follower: Follower, count: int) -> bytes:
        start = follower.position
        events = self.tail.lines(start, count)
        lines, outdated = [], set[str | None]()
        for item in reversed(list(follower.take(start + len(events)))):
            if not isinstance(item, Live):
                lines.append(events[item - start])
                outdated.add(_ENDS.get(self.tail.state.events[item].type))
            elif item.kind not in outdated:
                lines.append(_live_line(item))
        return b"".join(reversed(lines))


def _is_step(event: Event) -> bool:
    """Whether it only moves the run's counters and its last version."""
    match event:
        case Replied():
            return bool(event.reply.calls)
        case Checkpointed():
            return event.cause == "step"
    return isinstance(event, CallStarted | CallFinished)


@lru_cache(maxsize=64)
def _live_line(live: Live) -> bytes:
    return _line({"live": asdict(live)})


def _line(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"
