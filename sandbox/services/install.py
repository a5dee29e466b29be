"""Puts a program into the engine's volume of programs, which every sandbox has read-only.

The host downloads it, and a container in which no task ever runs unpacks it and makes its first data folder.
"""

import asyncio
import json
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from pydantic import BaseModel

from sandbox.channel import Channel, Stream
from sandbox.errors import SandboxError
from sandbox.options import Options
from sandbox.services import ServiceUnavailable, UnknownVersion
from sandbox.services.programs import Release, script
from sandbox.services.shell import Script
from sandbox.text import strip_controls
from sandbox.wording import _
from sandbox.worker import frames

LAST_MEMBER = "whole"
NO_SUCH_VERSION = 3
_SECONDS = 3600


class Order(BaseModel):
    """What the download process is to fetch, and for which system."""

    channel: str
    packages: list[str]
    optional: list[str]
    without: tuple[str, ...]
    builds: bool
    prefix: str
    machine: str
    glibc: str


class Installer(Protocol):
    """A sandbox that may write the programs."""

    channel: Channel

    async def __aenter__(self) -> "Installer": ...
    async def __aexit__(self, *_: object) -> None: ...


async def install(release: Release, options: Options, installer: Installer, report: Callable[[str], None]) -> None:
    if options.registry.offline:
        raise ServiceUnavailable(
            _("{program} has not been fetched yet. Run once without --offline.", program=str(release))
        )
    report(_("Fetching {program}. This happens once.", program=str(release)))
    try:
        async with asyncio.timeout(_SECONDS), installer:
            with Script(installer.channel, script("install", release.program), release.env, stdin=True) as unpack:
                # It names its system once it has the lock, unless another process has done the work meanwhile.
                if system := (await unpack.stream.read()).decode().split():
                    order = Order(
                        channel=options.conda_channel,
                        packages=release.packages,
                        optional=list(release.program.optional),
                        without=release.program.without,
                        builds=release.program.builds,
                        prefix=release.prefix,
                        machine=system[0],
                        glibc=system[-1],
                    )
                    await _download(release, order, unpack.stream, report)
                    report(_("Setting up {program}.", program=str(release)))
                await unpack.output(seconds=_SECONDS)
    except (UnknownVersion, ServiceUnavailable):
        raise
    except (SandboxError, OSError) as error:
        cause = str(error) or _("It took more than {seconds:g} s.", seconds=_SECONDS)
        raise ServiceUnavailable(
            _("{program} could not be installed: {cause}", program=str(release), cause=cause)
        ) from error


async def _download(release: Release, order: Order, target: Stream, report: Callable[[str], None]) -> None:
    pipe = asyncio.subprocess.PIPE
    # -P keeps the current folder, which may be a task's, off the module path.
    command = [sys.executable, "-P", "-m", "sandbox.services.download"]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(path for path in sys.path if os.path.isabs(path))}
    process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, cwd="/")
    assert process.stdin and process.stdout and process.stderr
    listening = asyncio.create_task(_listen(process.stderr, str(release), report))
    try:
        process.stdin.write(order.model_dump_json().encode())
        process.stdin.close()
        while block := await process.stdout.read(frames.WINDOW):
            await target.write(block)
        target.write_eof()
        code, cause = await process.wait(), await listening
    finally:
        listening.cancel()
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.send_signal(signal.SIGINT)  # It deletes its folder then.
            with suppress(TimeoutError):
                await asyncio.wait_for(process.stdout.read(), 5)
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
    if code == NO_SUCH_VERSION and release.series not in release.program.series:
        raise UnknownVersion(
            _(
                "{program} has no version {version}. Use one of {known}.",
                program=release.program.title,
                version=release.series,
                known=", ".join(release.program.series),
            )
        )
    if code:
        raise ServiceUnavailable(
            _(
                "{program} could not be fetched from conda-forge, or its mirror in HUTCH_CONDA_CHANNEL. {cause}",
                program=str(release),
                cause=strip_controls(cause)[:1000],
            )
        )


async def _listen(lines: asyncio.StreamReader, program: str, report: Callable[[str], None]) -> str:
    """Pass the progress on, and return the last complaint."""
    cause = ""
    async for line in lines:
        try:
            message = json.loads(line)
        except ValueError:
            message = {"error": line.decode(errors="replace").strip()}
        if "error" in message:
            cause = message["error"]
        elif message["size"]:
            report(_("Fetching {program}: {done} of {size} MB", program=program, **message))
        else:
            report(_("Fetching the list of packages: {done} MB", done=message["done"]))
    return cause
