"""Lets any number of readers follow a run. The run only leaves its output here, and never waits for them."""

from collections import deque
from collections.abc import AsyncIterator, Sequence

from agent.core.changes import Changes
from agent.core.events import Event, Live

_LIVE_KEPT = 2000


class Feed:
    """A reader that falls far behind misses live output, and never an event."""

    def __init__(self) -> None:
        self.journal: Sequence[Event] = ()
        self.ended = False
        self._changes = Changes()
        self._live: deque[tuple[int, Live]] = deque(maxlen=_LIVE_KEPT)
        """Each piece, with the number of events before it."""
        self._live_count = 0

    def add(self, event: Event | Live) -> None:
        if isinstance(event, Live):
            self._live.append((len(self.journal), event))
            self._live_count += 1
        self._changes.notify()

    def end(self) -> None:
        self.ended = True
        self._changes.notify()

    async def follow(self, position: int) -> AsyncIterator[tuple[int, Event | Live]]:
        # Live output from before the last event is out of date: the events hold what became of it.
        seen = self._live_count - sum(at >= max(position, len(self.journal)) for at, _ in self._live)

        def has_more() -> bool:
            return position < len(self.journal) or seen < self._live_count

        while True:
            await self._changes.until(lambda: has_more() or self.ended)
            if not has_more():
                return
            behind = min(self._live_count - seen, len(self._live))
            if behind and self._live[-behind][0] <= position:
                seen = self._live_count - behind + 1
                yield position, self._live[-behind][1]
            else:
                position += 1
                yield position, self.journal[position - 1]
