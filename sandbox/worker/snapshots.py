"""Sends the host what changed in the workspace, and puts back what the host sends.

Both ways, the stream's bytes are frames again: a NOTE of [path, kind, mode], then that path's bytes as DATA.
"""

import json
import os
import stat
import time
from contextlib import ExitStack, suppress

from . import frames
from .disk import walk
from .files import WORKSPACE, open_regular
from .streams import Result, Stream
from .tasks import yield_if_due

# An install or a build makes these again.
LEFT_OUT = frozenset(
    ("node_modules", ".pnpm-store", ".next", ".nuxt", ".svelte-kit", ".turbo", ".vite", ".parcel-cache", ".angular")
)
_KINDS = {stat.S_IFREG: "file", stat.S_IFLNK: "link", stat.S_IFDIR: "folder"}

_known: dict[str, int | None] = {}


async def scan(stream: Stream, full: bool) -> Result:
    """Send each path that differs from the last scan that ran to its end, or every path."""
    known = {} if full else _known
    seen: dict[str, int | None] = {}
    began = time.time_ns()
    async for path, status in walk(WORKSPACE, lambda folder: folder.rpartition("/")[2] not in LEFT_OUT):
        if not (kind := _KINDS.get(stat.S_IFMT(status.st_mode))):
            continue
        changed_at = status.st_ctime_ns
        stamp = hash((changed_at, status.st_mtime_ns, status.st_size, status.st_ino, status.st_mode))
        if known.get(path) != stamp:
            try:
                await _send(stream, path, kind, stat.S_IMODE(status.st_mode))
            except (FileNotFoundError, NotADirectoryError):
                continue
        # Within one tick of the file system's clock, a second write would leave the same stamp.
        tick = 20_000_000 if changed_at % 1_000_000_000 else 2_000_000_000
        seen[path] = stamp if began - changed_at > tick else None
    for path in known.keys() - seen.keys():
        await stream.send(_header(path, "gone", 0))
    _known.clear()
    _known.update(seen)
    return {}


def _header(path: str, kind: str, mode: int) -> bytes:
    return frames.pack(0, frames.NOTE, json.dumps([path[len(WORKSPACE) + 1 :], kind, mode]).encode())


async def _send(stream: Stream, path: str, kind: str, mode: int) -> None:
    header = _header(path, kind, mode | 0o500 if kind == "folder" else mode)  # As the walk leaves it.
    if kind == "link":
        header += frames.pack(0, frames.DATA, os.fsencode(os.readlink(path)))
    elif kind == "file":
        with ExitStack() as stack:
            if not mode & stat.S_IRUSR:
                os.chmod(path, mode | stat.S_IRUSR)
                stack.callback(os.chmod, path, mode)
            file = stack.enter_context(open_regular(path))
            left = os.fstat(file.fileno()).st_size  # Stop at this size, even if the file keeps growing.
            while left > 0 and (block := file.read(frames.BLOCK)):
                await stream.send(header + frames.pack(0, frames.DATA, block))
                header, left = b"", left - len(block)
    await stream.send(header)


async def restore(stream: Stream) -> Result:
    """Apply the host's changes, which come with removals first and parents before their children."""
    parser = frames.Parser()
    path = kind = ""
    folders: dict[str, int] = {}
    with ExitStack() as current:
        while data := await stream.receive():
            for _, frame, payload in parser.feed(data):
                if frame == frames.NOTE:
                    current.close()
                    name, kind, mode = json.loads(payload)
                    path = f"{WORKSPACE}/{name}"
                    _make_writable(os.path.dirname(path), folders)
                    if kind == "folder":
                        os.makedirs(path, exist_ok=True)
                        folders[path] = mode
                    else:
                        await _remove(path)
                    if kind == "file":
                        file = current.enter_context(open(path, "xb"))
                        os.fchmod(file.fileno(), mode)
                elif kind == "link":
                    os.symlink(payload, path)
                else:
                    file.write(payload)
    for path, mode in folders.items():
        with suppress(FileNotFoundError):
            os.chmod(path, mode)
    return {}


def _make_writable(folder: str, modes: dict[str, int]) -> None:
    if not os.access(folder, os.W_OK):
        modes.setdefault(folder, stat.S_IMODE(os.stat(folder).st_mode))
        os.chmod(folder, 0o700)


async def _remove(path: str) -> None:
    if os.path.islink(path) or not os.path.isdir(path):
        with suppress(FileNotFoundError):
            os.unlink(path)
        return
    inside = [(path, True)] + [(p, stat.S_ISDIR(status.st_mode)) async for p, status in walk(path, lambda _: True)]
    for entry, is_folder in reversed(inside):
        _make_writable(os.path.dirname(entry), {})
        (os.rmdir if is_folder else os.unlink)(entry)
        await yield_if_due()
