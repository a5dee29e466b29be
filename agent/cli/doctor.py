"""Checks an installation, one part after the other."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace
from pathlib import Path

from agent import models
from agent.errors import HutchError, UsageError
from agent.messages import Prompt, Request, ToolSchema
from agent.settings import Settings
from sandbox import Sandbox, SandboxError, connect_engine, image_tag, provide_image, read_isolation


@dataclass(frozen=True)
class Diagnosis:
    subject: str
    ok: bool
    detail: str


async def examine(settings: Settings, progress: Callable[[str], None]) -> AsyncIterator[Diagnosis]:
    options, subject = settings.sandbox(), "engine"
    try:
        docker = await asyncio.to_thread(connect_engine)
        yield Diagnosis(subject, True, f"API {docker.api.api_version}, {docker.traits.cpus} CPUs")
        subject = "image"
        await provide_image(docker.api, options, progress)
        yield Diagnosis(subject, True, options.image or image_tag())
        subject = "mount"
        # Runs go into the current folder, so that is the one which must be shared with the engine.
        with tempfile.TemporaryDirectory(prefix=".hutch-doctor-", dir=".") as folder:
            async with Sandbox(folder, options) as box:
                yield Diagnosis(subject, True, f"a container can read and write under {Path.cwd()}")
                subject = "isolation"
                for fact in await read_isolation(box):
                    fix = "" if fact.holds else ". The engine or runtime did not apply this: check `docker info`."
                    yield Diagnosis(fact.name, fact.holds, fact.seen + fix)
                subject = "registry"
                await box.packages.probe()
                yield Diagnosis(subject, True, "it answers")
    except (SandboxError, OSError) as error:
        yield Diagnosis(subject, False, str(error))
    yield await _model(settings)


async def _model(settings: Settings) -> Diagnosis:
    try:
        endpoint = replace(settings.endpoint(), retry_for=0, timeout=60)
    except UsageError as error:
        return Diagnosis("settings", False, str(error))
    model = await models.connect(endpoint)
    ping = ToolSchema(
        name="ping", description="Say that you are there.", parameters={"type": "object", "properties": {}}
    )
    try:
        reply = await model.ask(Request("Use the tools.", [Prompt(text="Call ping.")], [ping]), lambda *_: None)
    except HutchError as error:
        return Diagnosis("model", False, str(error))
    finally:
        await model.aclose()
    if not reply.calls:
        return Diagnosis("model", False, f"{model.name} answers, but called no tool. Set MODEL_NAME to one that can.")
    return Diagnosis("model", True, f"{model.name} at {endpoint.public_url} answers and calls tools")
