"""The command that starts the service and opens its page."""

import asyncio
import os
import secrets
import sys
import threading
import webbrowser
from contextlib import suppress
from typing import Annotated
from urllib.parse import urljoin

from typer import Option

from agent.cli.signals import async_command
from agent.core.wording import N_
from agent.service.runs import MAX_WORKING
from agent.service.server import serving
from agent.settings import Settings
from agent.store.folder import RUNS
from sandbox import raise_open_files


@async_command
async def ui(
    port: Annotated[
        int | None, Option(metavar="N", min=0, max=65535, help=N_("The port. [default: the first free from 7420]"))
    ] = None,
    browser: Annotated[bool, Option("--open/--no-open", help=N_("Open the page in your browser."))] = True,
    jobs: Annotated[int, Option(metavar="N", min=1, help=N_("Runs that work at once."))] = MAX_WORKING,
) -> None:
    raise_open_files()
    ticket = secrets.token_urlsafe(32) if browser and _has_desktop() else None
    with suppress(asyncio.CancelledError):  # Ctrl-C is the normal way to end this command.
        async with serving(Settings.load(), RUNS, port, jobs, ticket) as url:
            print(url, flush=True)
            if ticket:
                address = urljoin(url, f"/open?ticket={ticket}")
                threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
            await asyncio.Event().wait()


def _has_desktop() -> bool:
    """Without one, Python would start a text browser in this terminal."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
