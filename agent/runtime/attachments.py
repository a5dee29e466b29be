"""Copies the user's attachments into a sandbox, outside its workspace."""

import asyncio
from pathlib import Path

from agent.core.events import Emit, Noticed, Prompted
from agent.core.messages import Attachment
from agent.core.state import State
from sandbox import OperationError, Sandbox, strip_controls


class AttachmentCopier:
    """It serves one sandbox, so a new sandbox gets every file again."""

    def __init__(self, box: Sandbox, run: Path, state: State, emit: Emit) -> None:
        self._box, self._run, self._state, self._emit = box, run, state, emit
        self._position = 0
        self._copied: set[str] = set()
        self._copying = asyncio.Lock()

    async def catch_up(self) -> None:
        """Copy all that the model has been told of."""
        async with self._copying:
            for event in self._state.events[self._position :]:
                for attachment in event.attachments if isinstance(event, Prompted) else ():
                    if attachment.path not in self._copied:
                        await self._copy(attachment)
                        self._copied.add(attachment.path)
                self._position += 1

    async def _copy(self, attachment: Attachment) -> None:
        try:
            data = await asyncio.to_thread((self._run / attachment.path).read_bytes)
            await self._box.files.write(attachment.sandbox_path, data, anywhere=True)
        except (FileNotFoundError, OperationError) as error:  # One lost file must not make every call fail.
            cause = strip_controls(str(error))
            self._emit(Noticed(text=f"The attachment {attachment.name} could not be put into the sandbox: {cause}"))
