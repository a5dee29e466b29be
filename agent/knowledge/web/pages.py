"""Fetches one page, through its redirects, and makes it text."""

import asyncio
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from email.message import Message
from pathlib import Path
from subprocess import DEVNULL, PIPE

from agent.core.errors import ToolError
from sandbox import EgressPolicy, Fetched, ProxyError, WebAddress, fetch

MAX_BYTES = 4_000_000
MAX_REDIRECTS = 5
FETCH_SECONDS = 30.0
CONVERT_SECONDS = 30.0

_REDIRECTS = (301, 302, 303, 307, 308)
_TEXT = re.compile(r"text/[\w.+-]{1,80}|application/([\w.-]{1,80}\+)?(json|xml|yaml|javascript|toml)")


async def read_page(policy: EgressPolicy, address: WebAddress, follow: Callable[[str, WebAddress], WebAddress]) -> str:
    """`follow` is given each redirect and where it came from. It returns the next address, or raises ToolError."""
    try:
        async with asyncio.timeout(FETCH_SECONDS):
            answer, redirects = await fetch(policy, address, MAX_BYTES), 0
            while answer.status in _REDIRECTS and "location" in answer.headers:
                if (redirects := redirects + 1) > MAX_REDIRECTS:
                    raise ToolError(f"The page redirects more than {MAX_REDIRECTS} times.")
                address = follow(answer.headers["location"], address)
                answer = await fetch(policy, address, MAX_BYTES)
    except TimeoutError:
        raise ToolError(f"The page did not arrive within {FETCH_SECONDS:g} s.") from None
    except ProxyError as error:
        raise ToolError(str(error)) from None
    if answer.status >= 300:
        raise ToolError(f"{address.host} answered with the status {answer.status}.")
    return await _convert(answer, address)


async def _convert(answer: Fetched, address: WebAddress) -> str:
    head = Message()
    head["content-type"] = answer.headers.get("content-type", "text/html")
    if not _TEXT.fullmatch(head.get_content_type()):
        raise ToolError("This is not a page or text. PDFs, pictures and archives can't be read.")
    arguments = (str(address), head.get_content_type(), head.get_content_charset(""))
    # -P: no module comes from the program's folder, or from the current one.
    program = (sys.executable, "-P", Path(__file__).with_name("convert.py"))
    process = await asyncio.create_subprocess_exec(*program, *arguments, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
    try:
        async with asyncio.timeout(CONVERT_SECONDS):
            text, _ = await process.communicate(answer.body)
    except TimeoutError:
        raise ToolError(f"The page could not be made text within {CONVERT_SECONDS:g} s.") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate()
    if process.returncode or len(text) > 3 * MAX_BYTES:
        raise ToolError("The page could not be made text: its charset is unknown, or it is too complex.")
    return text.decode()
