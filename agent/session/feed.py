"""Lets any number of readers follow a run. The run only leaves its output here, and never waits for them."""

import math
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence

from agent.core.changes import Changes
from agent.core.events import Event, Live

_MOST_PIECES = 2000


class LiveOutput:
    """The newest pieces of live output, each with the size that the journal had then.

    `size_at` gives the journal's size at a position, in the same unit. By default that unit is events.
    """

    def __init__(self, size_at: Callable[[int], int] = lambda position: position, most_text: float = math.inf) -> None:
        self.size_at, self._most_text = size_at, most_text
        self.pieces: deque[tuple[int, Live]] = deque()
        self.dropped = self._text = 0

    def add(self, journal_size: int, live: Live) -> None:
        self.pieces.append((journal_size, live))
        self._text += len(live.text)
        while len(self.pieces) > _MOST_PIECES or self._text > self._most_text:
            self._text -= len(self.pieces.popleft()[1].text)
            self.dropped += 1


class Follower:
    """One reader's place in a journal of `count` events so far. If it falls far behind, it misses only live output."""

    def __init__(self, live: LiveOutput, position: int, count: int) -> None:
        self.position, self._live = position, live
        # Live output from before the last event is out of date: the events hold what became of it.
        now = live.size_at(max(position, count))
        self._seen = live.dropped + sum(size < now for size, _ in live.pieces)

    def take(self, count: int) -> Iterator[int | Live]:
        """What is new within the first `count` events, in order: an event's position, or a piece of live output."""
        live = self._live
        while True:
            index = max(0, self._seen - live.dropped)
            if index < len(live.pieces) and live.pieces[index][0] <= live.size_at(self.position):
                self._seen = live.dropped + index + 1
                yield live.pieces[index][1]
            elif self.position < count:
                self.position += 1
                yield self.position - 1
            else:
                return


class Feed:
    """A run in this process."""

    def __init__(self) -> None:
        self.journal: Sequence[Event] = ()
        self.ended = False
        self._changes, self._live, self._added = Changes(), LiveOutput(), 0

    def add(self, event: Event | Live) -> None:
        if isinstance(event, Live):
            self._live.add(len(self.journal), event)
        self._added += 1
        self._changes.notify()

    def end(self) -> None:
        self.ended = True
        self._changes.notify()

    async def follow(self, position: int) -> AsyncIterator[tuple[int, Event | Live]]:
        follower, taken = Follower(self._live, position, len(self.journal)), -1

        def has_more() -> bool:
            return taken != self._added

        while has_more():
            taken = self._added
            for item in follower.take(len(self.journal)):
                yield follower.position, item if isinstance(item, Live) else self.journal[item]
            await self._changes.until(lambda: has_more() or self.ended)
