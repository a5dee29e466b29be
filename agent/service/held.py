"""A run that this service has open: its lock, its sandbox and its handle."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Any

from agent.session.handle import Host, RunHandle

Call = Callable[[Host], Coroutine[Any, Any, object]]
_CLOSE_SECONDS = 30


class Held:
    def __init__(self, call: Call, host: Host) -> None:
        self.handle = RunHandle()
        self.task = asyncio.create_task(call(replace(host, handle=self.handle)))
        self.used = time.monotonic()
        self._is_open = False

    @property
    def working(self) -> bool:
        return self._is_open and not self.task.done() and self.handle.working

    async def opened(self) -> None:
        """Raises what kept the run from opening."""
        if not await self.handle.opened():
            await self.task
        self._is_open = True

    async def close(self) -> None:
        """Work in hand ends as `interrupted`."""
        if self._is_open:
            self.handle.stop()
            self.handle.close()
        else:
            self.task.cancel()
        if (await asyncio.wait([self.task], timeout=_CLOSE_SECONDS))[1]:
            self.task.cancel()
            await asyncio.wait([self.task], timeout=_CLOSE_SECONDS)
