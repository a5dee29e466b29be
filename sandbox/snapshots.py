"""Takes a workspace's changes out of a sandbox, and puts files back. The host opens no path in it."""

import asyncio
import json
import os
import socket
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import Any, Literal, NamedTuple

from sandbox.channel import Channel
from sandbox.engine import connect_engine, translated
from sandbox.errors import SandboxDied
from sandbox.options import Options
from sandbox.wording import _
from sandbox.worker import frames

_LONGEST_PATH = 4096
_AT_ONCE = 32
"""A stream's window holds thousands of small files, so other tasks get a turn after this many."""
_VISIT = "import sys; sys.path.append('/opt/hutch'); import worker.snapshots as s; s.visit()"


class Change(NamedTuple):
    path: str
    kind: Literal["file", "link", "folder", "gone"]
    mode: int
    in_use: bool = False
    """Whether it was written while the app handled a request from the preview, such as a POST."""


class Visitor(NamedTuple):
    channel: Channel
    options: Options


@asynccontextmanager
async def visit(container_id: str, options: Options) -> AsyncIterator[Visitor]:
    """A way to scan a sandbox that another process owns. That sandbox's processes are paused until the block ends."""
    attached = await asyncio.to_thread(_start_visitor, container_id)
    channel = (await asyncio.get_running_loop().create_connection(Channel, sock=attached))[1]
    try:
        yield Visitor(channel, options)
    finally:
        channel.fail(SandboxDied("The visit has ended."))


def _start_visitor(container_id: str) -> socket.socket:
    api = connect_engine().api
    with translated(_("enter the run's sandbox")):
        id = api.exec_create(container_id, ["python3", "-I", "-S", "-c", _VISIT], stdin=True)["Id"]
        attached: Any = api.exec_start(id, socket=True)
        with attached._response:
            return socket.socket(fileno=os.dup(attached.fileno()))


def is_plain_path(path: object) -> bool:
    """Whether a path stays below the folder that it is joined to."""
    if not isinstance(path, str) or "\0" in path or {"", ".", ".."} & set(path.split("/")):
        return False
    try:
        return len(path.encode(errors="surrogateescape")) <= _LONGEST_PATH
    except UnicodeEncodeError:
        return False


async def scan_files(
    channel: Channel, *, full: bool, folders: Mapping[str, bool] | None = None, quick: bool = False
) -> AsyncGenerator[Change | bytes]:
    """Each path that changed since the last complete scan, followed by its bytes in blocks of 64 KB.

    Generated folders are left out. `folders` overrides that: it says of each one that it names whether to take it.
    A `quick` scan relies on the kernel's events where it can. worker/inotify.py says what it leaves to the next other.
    """
    parser = frames.Parser()
    expected = ""
    with channel.open("scan", full=full, folders=dict(folders or {}), quick=quick) as stream:
        while True:
            with channel.deadline():
                data = await stream.read()
                if not data:
                    await stream.result()
                    return
            try:
                items = [
                    payload if kind == frames.DATA else _change(payload) for __, kind, payload in parser.feed(data)
                ]
            except (ValueError, RecursionError):
                raise channel.protocol_error("a snapshot that can't be read") from None
            for count, item in enumerate(items, 1):
                if not count % _AT_ONCE:
                    await asyncio.sleep(0)
                if isinstance(item, Change):
                    expected = item.kind
                elif expected == "link" and len(item) <= _LONGEST_PATH and b"\0" not in item:
                    expected = ""
                elif expected != "file" or len(item) > frames.BLOCK:
                    raise channel.protocol_error("a snapshot with bytes that belong to no file")
                yield item


def _change(payload: bytes) -> Change:
    match json.loads(payload):
        case [path, "file" | "link" | "folder" | "gone" as kind, int(mode), *more] if is_plain_path(path):
            return Change(path, kind, mode & 0o777, more == [True])
    raise ValueError


async def restore_files(channel: Channel, changes: Iterable[tuple[Change, Iterable[bytes]]]) -> None:
    """Apply changes, each with its bytes: removals first, then parents before their children."""
    with channel.open("restore") as stream:

        async def send(kind: int, payload: bytes) -> None:
            with channel.deadline():
                await stream.write(frames.pack(0, kind, payload))

        for count, (change, blocks) in enumerate(changes, 1):
            if not count % _AT_ONCE:
                await asyncio.sleep(0)
            await send(frames.NOTE, json.dumps(change).encode())
            for block in blocks:
                await send(frames.DATA, block)
        stream.write_eof()
        with channel.deadline():
            await stream.result()
