"""Messages that are not sent yet. A browser's own storage belongs to one port, and the next start may get another."""

import asyncio
import base64
import hashlib
import time
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from agent.service.routes import Route
from agent.service.schema import Draft, DraftFile, Nothing
from agent.store.attachments import Upload
from agent.store.folder import replace_file

NEW_RUN = ".new"
"""The name of the start screen's draft. No run has such an id."""


class Drafts:
    """The words change at each key press and the files seldom, so each has a file of its own."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writing = asyncio.Lock()

    def routes(self) -> list[Route]:
        return [Route("GET", "/api/drafts/{name}", self.draft), Route("PUT", "/api/drafts/{name}", self.keep_draft)]

    async def draft(self, name: str) -> Draft:
        """What the user has written for a run, by its id, or for a new run, as `.new`."""
        words, files = await asyncio.to_thread(lambda: [_read(path) for path in self._paths(name)])
        return words.model_copy(update={"attachments": files.attachments or []})

    async def keep_draft(self, name: str, body: Draft) -> Nothing:
        """Replaces a draft."""
        async with self._writing:
            await asyncio.to_thread(self._write, name, body)
        return Nothing()

    async def prepend(self, name: str, texts: Sequence[str], uploads: Sequence[Upload]) -> None:
        files = [DraftFile(name=it.name, data=base64.b64encode(it.data).decode()) for it in uploads]
        await self._join(name, Draft(text="\n\n".join(texts), attachments=files))

    async def move(self, name: str, to: str) -> None:
        await self._join(to, await self.draft(name))
        self.delete(name)

    def delete(self, name: str) -> None:
        for path in self._paths(name):
            path.unlink(missing_ok=True)

    async def _join(self, name: str, first: Draft) -> None:
        old = await self.draft(name)
        joined = Draft(
            text="\n\n".join(filter(None, [first.text, old.text])),
            elements=[*first.elements, *old.elements],
            attachments=[*(first.attachments or ()), *(old.attachments or ())],
            time=time.time(),
        )
        await self.keep_draft(name, joined)

    def _write(self, name: str, draft: Draft) -> None:
        words, files = self._paths(name)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        if draft.attachments is not None:
            replace_file(files, draft.model_dump_json(include={"attachments"}), mode=0o600)
        replace_file(words, draft.model_dump_json(exclude={"attachments"}), mode=0o600)

    def _paths(self, name: str) -> list[Path]:
        stem = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:32]
        return [self._folder / f"{stem}.{part}.json" for part in ("words", "files")]


def _read(path: Path) -> Draft:
    try:
        return Draft.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return Draft()
