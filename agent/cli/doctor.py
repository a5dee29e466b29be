"""Checks an installation, one part after the other."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace
from pathlib import Path

from typer import Exit

from agent import models
from agent.cli.signals import async_command
from agent.cli.view import View
from agent.errors import HutchError, UsageError
from agent.messages import Prompt, Request, ToolSchema
from agent.settings import Settings
from sandbox import Sandbox, SandboxError, connect_engine, image_tag, provide_image, read_isolation


@dataclass(frozen=True)
class Diagnosis:
    subject: str
    ok: bool
    detail: str
    exit_code: int = 3


@async_command
async def doctor() -> None:
    view, code = View(), 0
    async for diagnosis in _diagnose(Settings.load(), lambda line: view.line(line, "dim")):
        mark, style = ("ok  ", "") if diagnosis.ok else ("FAIL", "red")
        view.line(f"{mark} {diagnosis.subject:<12} {diagnosis.detail}", style)
        code = max(code, 0 if diagnosis.ok else diagnosis.exit_code)
    raise Exit(code)


async def _diagnose(settings: Settings, progress: Callable[[str], None]) -> AsyncIterator[Diagnosis]:
    options, subject = settings.sandbox(), "engine"
    try:
        docker = await asyncio.to_thread(connect_engine)
        yield Diagnosis(subject, True, f"API {docker.api.api_version}, {docker.traits.cpus} CPUs")
        subject = "image"
        await provide_image(docker.api, options, progress)
        yield Diagnosis(subject, True, options.image or image_tag())
        subject = "mount"
        # Runs go into the current folder, so the engine must be able to mount it.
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
    yield await _diagnose_model(settings)


async def _diagnose_model(settings: Settings) -> Diagnosis:
    try:
        endpoint = replace(settings.endpoint(), retry_for=0, timeout=60)
    except UsageError as error:
        return Diagnosis("settings", False, str(error), exit_code=2)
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
