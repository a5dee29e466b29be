"""A minimal coroutine scheduler. asyncio would add 70 ms to each start, and needs threads at the process limit."""

import select
import time
import types
from collections import deque
from collections.abc import Coroutine, Generator

_SLICE = 0.005

_poll = select.poll()
_ready: deque["Task"] = deque()
_waiting: dict[int, dict[int, "Task"]] = {select.POLLIN: {}, select.POLLOUT: {}}
_timers: dict["Task", float] = {}


class Task:
    current: "Task"
    resumed_at = 0.0

    def __init__(self, coroutine: Coroutine[None, None, None]) -> None:
        self._coroutine = coroutine
        self._queued = self.done = False
        self.wake()

    def wake(self) -> None:
        if not self._queued:
            self._queued = True
            _ready.append(self)

    def cancel(self) -> None:
        """End the task now. Its `finally` blocks run, and must not await."""
        self.done = True
        self._coroutine.close()

    def step(self) -> None:
        self._queued = False
        if self.done:
            return
        Task.current, Task.resumed_at = self, time.monotonic()
        try:
            self._coroutine.send(None)
        except StopIteration:
            self.done = True


class Condition:
    """Wakes the tasks that wait for a change. A wake-up can be spurious, so wait in a loop."""

    def __init__(self) -> None:
        self._waiters: set[Task] = set()

    async def wait(self) -> None:
        self._waiters.add(Task.current)
        await _suspend()

    def notify_all(self) -> None:
        while self._waiters:
            self._waiters.pop().wake()


@types.coroutine
def _suspend() -> Generator[None, None, None]:
    yield


async def sleep(seconds: float) -> None:
    task = Task.current
    _timers[task] = time.monotonic() + seconds
    try:
        await _suspend()
    finally:
        del _timers[task]


async def yield_if_due() -> None:
    """Let others run if this task has used its time slice. Every long loop calls this."""
    if time.monotonic() - Task.resumed_at > _SLICE:
        await sleep(0)


async def readable(fd: int) -> None:
    await _until(fd, select.POLLIN)


async def writable(fd: int) -> None:
    await _until(fd, select.POLLOUT)


async def _until(fd: int, event: int) -> None:
    _waiting[event][fd] = Task.current
    _watch(fd)
    try:
        await _suspend()
    finally:
        del _waiting[event][fd]
        _watch(fd)


def _watch(fd: int) -> None:
    if mask := sum(event for event, tasks in _waiting.items() if fd in tasks):
        _poll.register(fd, mask)
    else:
        _poll.unregister(fd)


def run_forever() -> None:
    while True:
        for _ in range(len(_ready)):
            _ready.popleft().step()
        wait = 0.0 if _ready else min(_timers.values(), default=float("inf")) - time.monotonic()
        for fd, happened in _poll.poll(max(0.0, min(wait, 60.0)) * 1000):
            for event, tasks in _waiting.items():
                if fd in tasks and happened & (event | select.POLLERR | select.POLLHUP):
                    tasks[fd].wake()
        now = time.monotonic()
        for task, due in _timers.items():
            if due <= now:
                task.wake()
