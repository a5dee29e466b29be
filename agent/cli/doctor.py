"""Checks an installation, one part after the other."""

import asyncio
import tempfile
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

from typer import Exit

from agent import models
from agent.cli.signals import async_command
from agent.cli.view import View
from agent.errors import HutchError, UsageError
from agent.messages import Prompt, Request, ToolSchema
from agent.settings import Settings
from sandbox import Options, Sandbox, SandboxError, connect_engine, image_tag, provide_image, read_isolation


@async_command
async def doctor() -> None:
    settings, view, exit_codes = Settings.load(), View(), [0]

    def report(subject: str, ok: bool, detail: str, exit_code: int = 3) -> None:
        view.line(f"{'ok  ' if ok else 'FAIL'} {subject:<12} {detail}", "" if ok else "red")
        exit_codes.append(0 if ok else exit_code)

    await _check_sandbox(settings.sandbox(), view, report)
    try:
        endpoint = replace(settings.endpoint(), retry_for=0, timeout=60)
    except UsageError as error:
        report("settings", False, str(error), exit_code=2)
    else:
        report("model", *await _check_model(endpoint))
    raise Exit(max(exit_codes))


async def _check_sandbox(options: Options, view: View, report: Callable[[str, bool, str], None]) -> None:
    subject = "engine"
    try:
        docker = await asyncio.to_thread(connect_engine)
        report(subject, True, f"API {docker.api.api_version}, {docker.traits.cpus} CPUs")
        subject = "image"
        await provide_image(docker.api, options, lambda line: view.line(line, "dim"))
        report(subject, True, options.image or image_tag())
        subject = "mount"
        # Runs go into the current folder, so the engine must be able to mount it.
        with tempfile.TemporaryDirectory(prefix=".hutch-doctor-", dir=".") as folder:
            async with Sandbox(folder, options) as box:
                report(subject, True, f"a container can read and write under {Path.cwd()}")
                subject = "isolation"
                for fact in await read_isolation(box):
                    fix = "" if fact.holds else ". The engine or runtime did not apply this: check `docker info`."
                    report(fact.name, fact.holds, fact.seen + fix)
                subject = "registry"
                await box.packages.probe()
                report(subject, True, "it answers")
    except (SandboxError, OSError) as error:
        report(subject, False, str(error))


async def _check_model(endpoint: models.Endpoint) -> tuple[bool, str]:
    ping = ToolSchema(
        name="ping", description="Say that you are there.", parameters={"type": "object", "properties": {}}
    )
    async with aclosing(await models.connect(endpoint)) as model:
        try:
            reply = await model.ask(Request("Use the tools.", [Prompt(text="Call ping.")], [ping]), lambda *_: None)
        except HutchError as error:
            return False, str(error)
    if not reply.calls:
        return False, f"{model.name} answers, but called no tool. Set MODEL_NAME to one that can."
    return True, f"{model.name} at {endpoint.public_url} answers and calls tools"
