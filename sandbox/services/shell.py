"""Runs the services' scripts in a sandbox, with their output as bytes."""

import asyncio
from collections.abc import AsyncIterator, Mapping

from sandbox.channel import Channel
from sandbox.errors import OperationError
from sandbox.services import ServiceError
from sandbox.text import strip_controls
from sandbox.wording import _

SECONDS = 600.0
_ERRORS_KEPT = 3000


class ScriptFailed(ServiceError):
    """The message is the end of its stderr."""


class Script:
    """Leaving its `with` block ends it."""

    def __init__(self, channel: Channel, text: str, env: Mapping[str, str], *, stdin: bool = False) -> None:
        self.stream = channel.open("command", script=text, cwd="/", env=dict(env), stdin=stdin, log=None)
        self.stream.on_stderr = self._keep
        self._errors = b""

    def __enter__(self) -> "Script":
        return self

    def __exit__(self, *_: object) -> None:
        self.stream.close()

    def _keep(self, data: bytes) -> None:
        self._errors = (self._errors + data)[-_ERRORS_KEPT:]

    async def blocks(self, limit: int, seconds: float = SECONDS) -> AsyncIterator[bytes]:
        """Its output. Raises ScriptFailed at the end if it failed, and past `limit` bytes or `seconds`."""
        deadline, size = asyncio.get_running_loop().time() + seconds, 0
        try:
            while True:
                async with asyncio.timeout_at(deadline):
                    if not (block := await self.stream.read()):
                        code = (await self.stream.result()).get("code")
                        break
                if (size := size + len(block)) > limit:
                    raise ScriptFailed(_("The answer is larger than {size} MB.", size=limit >> 20))
                yield block
        except TimeoutError:
            raise ScriptFailed(_("It took more than {seconds:g} s.", seconds=seconds)) from None
        except OperationError as error:
            raise ScriptFailed(strip_controls(str(error))) from None
        if code != 0:
            raise ScriptFailed(strip_controls(self._errors.decode(errors="replace")).strip())

    async def output(self, limit: int = 1 << 20, seconds: float = SECONDS) -> bytes:
        return b"".join([block async for block in self.blocks(limit, seconds)])


async def run(channel: Channel, text: str, env: Mapping[str, str], limit: int = 1 << 20) -> bytes:
    with Script(channel, text, env) as script:
        return await script.output(limit)
