"""Reads a journal as it grows, whichever process writes it."""

import asyncio
import bisect
import os
from contextlib import suppress

from agent.core.events import Event
from agent.core.state import State
from agent.store.folder import RunFolder
from agent.store.journal import parse_event

CHUNK = 256 << 10


class Tail:
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.state = State()
        self._offsets = [0]
        """Where each line begins, and where the last one ends."""
        self._reading = asyncio.Lock()

    @property
    def count(self) -> int:
        return len(self._offsets) - 1

    def size(self) -> int:
        with suppress(FileNotFoundError):
            return os.stat(self.folder.journal).st_size
        return 0

    def position_at(self, size: int) -> int:
        """How many of the events that were read lie within the journal's first `size` bytes."""
        return bisect.bisect_right(self._offsets, size) - 1

    async def read(self) -> None:
        async with self._reading:
            new = self.size() - self._offsets[-1]
            if new < 0:  # The run was deleted, and another may have its name.
                self.state, self._offsets = State(), [0]
                new = self.size()
            if new:
                for length, event in self._parse() if new < CHUNK else await asyncio.to_thread(self._parse):
                    self.state.apply(event)
                    self._offsets.append(self._offsets[-1] + length)

    def _parse(self) -> list[tuple[int, Event]]:
        found = []
        with self.folder.journal.open("rb") as file:
            file.seek(self._offsets[-1])
            for number, line in enumerate(file, self.count + 1):
                if not line.endswith(b"\n"):
                    break
                found.append((len(line), parse_event(self.folder.journal, number, line)))
        return found

    def lines(self, start: int) -> list[bytes]:
        """The stream's lines from a position on: about one chunk, and at least one line. Nothing is encoded again."""
        if start >= self.count:
            return []
        end = max(start + 1, self.position_at(self._offsets[start] + CHUNK))
        with self.folder.journal.open("rb") as file:
            file.seek(self._offsets[start])
            return [b'{"position":%d,"event":%b}\n' % (at, file.readline()[:-1]) for at in range(start, end)]
