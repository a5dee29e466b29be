"""Where a batch's attempts run."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Protocol

from agent.batch.attempt import Attempt, Row, run_attempt
from agent.batch.grading import validate_tests
from agent.batch.task import Task
from agent.core.events import Emit
from agent.models import SharedRateLimit
from agent.session.handle import Host
from agent.settings import Settings
from agent.store.folder import RunFolder
from sandbox import connect_engine, provide_image

_VALIDATED_AT_ONCE = 4


class Executor(Protocol):
    async def open(self) -> int:
        """Get ready, and return how many attempts fit at once."""

    async def validate_tests(self, tasks: Sequence[Task]) -> None:
        """Raise UsageError if a task's tests can't be used."""

    async def run_attempt(self, attempt: Attempt, folder: RunFolder, settings: Settings, on_event: Emit) -> Row: ...

    async def aclose(self) -> None: ...


def capacity(cpus: int, memory: int, memory_each: int) -> int:
    """How many attempts fit on an engine at once.

    An attempt spends much of its time waiting for the model. Its clean rooms mostly work while its own sandbox is
    idle, so it counts as one sandbox. The share is rounded, as an engine with 8 GiB reports somewhat less.
    """
    return max(1, min(2 * cpus, round(memory / memory_each)))


class LocalExecutor:
    def __init__(self, settings: Settings, progress: Callable[[str], None]) -> None:
        self._options, self._progress = settings.sandbox(), progress
        self._rate_limit = SharedRateLimit()

    async def open(self) -> int:
        docker, options = await asyncio.to_thread(connect_engine), self._options
        await provide_image(docker.api, options, self._progress)
        return capacity(docker.traits.cpus, docker.traits.memory, options.limits.memory)

    async def validate_tests(self, tasks: Sequence[Task]) -> None:
        for at in range(0, len(tasks), _VALIDATED_AT_ONCE):
            group = tasks[at : at + _VALIDATED_AT_ONCE]
            work = [validate_tests(task, self._options) for task in group]
            for error in filter(None, await asyncio.gather(*work, return_exceptions=True)):
                raise error

    async def run_attempt(self, attempt: Attempt, folder: RunFolder, settings: Settings, on_event: Emit) -> Row:
        return await run_attempt(attempt, folder, Host(settings, on_event, rate_limit=self._rate_limit))

    async def aclose(self) -> None:
        """Each attempt has removed its own containers."""
