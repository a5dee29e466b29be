"""Runs a command's coroutine so that Ctrl-C, SIGTERM and a closed terminal stop it cleanly."""

import asyncio
import os
import signal
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import wraps
from typing import Any

from typer import Exit

from agent.core.errors import StopReason
from agent.core.wording import _


def run_until_signal(work: Coroutine[Any, Any, object], on_signal: Callable[[], None] = lambda: None) -> bool:
    """Returns False if a signal cancelled the work."""

    def stop(number: signal.Signals) -> None:
        on_signal()
        if task.cancelling():  # A second signal exits at once. A container stops when its channel closes.
            os._exit(130)
        task.cancel(StopReason(_reason(number)))

    with asyncio.Runner() as runner, suppress(asyncio.CancelledError):
        loop = runner.get_loop()
        task = loop.create_task(work)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Respect nohup.
                loop.add_signal_handler(number, stop, number)
        loop.run_until_complete(task)
    return not task.cancelled()


def _reason(number: signal.Signals) -> str:
    if number == signal.SIGINT:
        return _("Stopped by the user.")
    if number == signal.SIGHUP:
        return _("Its terminal was closed (SIGHUP). Resume it to go on.")
    return _("Hutch was shut down (SIGTERM). Resume it to go on.")


def async_command(command: Callable[..., Coroutine[Any, Any, None]]) -> Callable[..., None]:
    """Make a command of an async function. It exits with 130 if a signal stops it."""

    @wraps(command)
    def call(**values: Any) -> None:
        if not run_until_signal(command(**values)):
            raise Exit(130)

    return call
