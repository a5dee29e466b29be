"""The service's model: the form that connects one, and the settings as they are now."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from agent.core.errors import HutchError, UsageError
from agent.core.wording import _
from agent.models.probe import probe
from agent.service.routes import Route
from agent.service.schema import ConnectedModel, NewModel
from agent.settings import Settings


class ModelConnection:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._versions = self._file_versions()

    def routes(self) -> list[Route]:
        return [Route("GET", "/api/model", self.model), Route("PUT", "/api/model", self.connect_model)]

    def settings(self) -> Settings:
        """They are read again once their files have changed, so that a corrected key needs no restart."""
        if (versions := self._file_versions()) != self._versions:
            self._settings, self._versions = Settings.load(), versions
        return self._settings

    def last_settings(self) -> Settings:
        """For work that needs no model, and must go on while `.env` is half edited."""
        with suppress(UsageError):
            self.settings()
        return self._settings

    async def model(self) -> ConnectedModel:
        """The model that new work gets. No call gives its key back."""
        try:
            endpoint = self.settings().endpoint()
        except UsageError:
            return ConnectedModel(name=None, base_url=None, has_key=False)
        return ConnectedModel(name=endpoint.model, base_url=endpoint.public_url, has_key=bool(endpoint.key))

    async def connect_model(self, body: NewModel) -> ConnectedModel:
        """Tries a model with one small request. If it calls a tool, it is saved, and new work gets it."""
        settings = self._with(body)
        try:
            await probe(replace(settings.endpoint(), key_origin=""))
        except HutchError as error:
            raise UsageError(str(error)) from None
        await asyncio.to_thread(settings.save_model)
        self._settings, self._versions = settings, self._file_versions()
        return (await self.model()).model_copy(update={"overridden_by": _overriding_place(settings)})

    def _with(self, form: NewModel) -> Settings:
        name, address, key = form.name.strip(), form.base_url.strip(), form.key.strip()
        if not (name and address):
            raise UsageError(_("Fill in the address and the model's name."))
        settings = self.last_settings()
        with suppress(UsageError):
            present = settings.endpoint()
            if address.rstrip("/") == present.public_url:  # The only address that the present key may go to.
                address, key = present.url, key or present.key
        return settings.with_model(name, address, key)

    def _file_versions(self) -> list[tuple[int, int] | None]:
        return [_version(path) for path in (Path(".env"), self._settings.saved_model)]


def _version(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_mtime_ns, status.st_size
    return None


def _overriding_place(saved: Settings) -> str | None:
    with suppress(UsageError):
        loaded = Settings.load()
        places = [loaded.origin(name) for name in ("MODEL_NAME", "OPENAI_BASE_URL") if name.lower() in loaded.origins]
        return next((place for place in places if place != saved.origin("MODEL_NAME")), None)
    return None
