"""Takes the place of the worker's `__init__.py` in a test's image. A command is then Python, run inside the worker."""

import json
import os

from . import commands, files, frames, snapshots, streams, tasks


def raw(data):
    streams._outgoing.extend(data)
    streams._has_outgoing.notify_all()


def snapshot(*items):
    """Make each later scan answer with these changes and bytes."""
    answer[:] = [
        frames.pack(0, frames.DATA, one)
        if isinstance(one, bytes)
        else frames.pack(0, frames.NOTE, json.dumps(one).encode())
        for one in items
    ]


async def command(stream, script, **_):
    def send(kind, payload=b"", id=stream.id):
        raw(frames.pack(id, kind, payload if isinstance(payload, bytes) else json.dumps(payload).encode()))

    exec(script, {"send": send, "raw": raw, "snapshot": snapshot, "os": os, "streams": streams, **vars(frames)})
    await tasks.sleep(0)
    return {"code": 0, "oom": False, "left": []}


async def scan(stream, **arguments):
    if not answer:
        return await honest_scan(stream, **arguments)
    await stream.send(b"".join(answer))
    return {}


async def read(stream, limit, **arguments):
    if arguments["path"] == "endless":
        while True:
            await stream.send(bytes(frames.BLOCK))
    return await honest_read(stream, limit=limit, **arguments)


answer = []
honest_scan, honest_read = snapshots.scan, files.read
commands.command, snapshots.scan, files.read = command, scan, read
