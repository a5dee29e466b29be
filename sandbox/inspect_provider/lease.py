"""A sandbox on a temporary workspace. Both are removed, however the sample ends."""

import asyncio
import tempfile
from pathlib import Path

from sandbox.box import Sandbox
from sandbox.errors import SandboxError
from sandbox.options import Options
from sandbox.removal import remove_tree


class Lease:
    """Opens and closes in tasks of its own: Inspect cancels every wait of an interrupted sample, clean-up included."""

    def __init__(self, options: Options) -> None:
        # The task can change its workspace's mode, but not that of the private folder around it.
        self._folder = Path(tempfile.mkdtemp(prefix="hutch-inspect-"))
        self.box = Sandbox(self._folder / "workspace", options)
        self._opening = asyncio.create_task(self.box.__aenter__())
        self._closing: asyncio.Task[None] | None = None

    async def opened(self) -> None:
        await asyncio.shield(self._opening)

    async def close(self, *, keep_workspace: bool = False) -> None:
        self._closing = self._closing or asyncio.create_task(self._close(keep_workspace))
        await asyncio.shield(self._closing)

    async def _close(self, keep_workspace: bool) -> None:
        self._opening.cancel()
        await asyncio.gather(self._opening, return_exceptions=True)
        await self.box.__aexit__()
        if not keep_workspace:
            try:
                await asyncio.to_thread(remove_tree, self._folder)
            except OSError as error:
                raise SandboxError(
                    f"The temporary workspace in {self._folder} could not be removed. Remove it with `rm -rf`."
                ) from error
