"""Reads, writes and lists files."""

import errno
import os
import re
import stat
from collections import deque
from contextlib import suppress
from io import BufferedReader

from . import frames
from .generated import is_generated
from .streams import Result, Stream
from .tasks import yield_if_due

WORKSPACE = "/workspace"


def _resolve(path: str, anywhere: bool = False) -> str:
    real = os.path.realpath(os.path.join(WORKSPACE, path))
    if not (anywhere or real == WORKSPACE or real.startswith(WORKSPACE + "/")):
        raise OSError(errno.EXDEV, f"leads outside {WORKSPACE}")
    return real


def _require_regular(mode: int) -> None:
    if stat.S_ISDIR(mode):
        raise OSError(errno.EISDIR, "is a directory")
    if not stat.S_ISREG(mode):
        raise OSError(errno.EINVAL, "is not a regular file")


def open_regular(real: str) -> BufferedReader:
    fd = os.open(real, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)  # Opening a pipe would otherwise block.
    try:
        _require_regular(os.fstat(fd).st_mode)
    except OSError:
        os.close(fd)
        raise
    return open(fd, "rb")


async def read(stream: Stream, path: str, limit: int, anywhere: bool) -> Result:
    with open_regular(_resolve(path, anywhere)) as file:
        if (size := os.fstat(file.fileno()).st_size) > limit:
            raise OSError(errno.EFBIG, f"has {size} bytes, over the limit of {limit}")
        sent = 0
        while block := file.read(frames.BLOCK):
            sent += len(block)
            if sent > limit:  # A log grows while it is read, and a file in /proc claims to be empty.
                raise OSError(errno.EFBIG, f"is over the limit of {limit} bytes")
            await stream.send(block)
    return {}


async def page(stream: Stream, path: str, skip: int, size: int) -> Result:
    """Send up to `size` bytes, starting after `skip` lines."""
    with open_regular(_resolve(path)) as file:
        while skip and (block := file.read(frames.BLOCK)):
            if (lines := block.count(b"\n")) >= skip:
                file.seek(-len(block.split(b"\n", skip)[-1]), os.SEEK_CUR)
                break
            skip -= lines
            await yield_if_due()
        start = file.tell()
        await stream.send(file.read(size))
        return {"start": start, "total": os.fstat(file.fileno()).st_size}


async def write(stream: Stream, path: str, anywhere: bool) -> Result:
    real = _resolve(path, anywhere)
    mode = None
    with suppress(FileNotFoundError):
        mode = os.stat(real).st_mode
        _require_regular(mode)
        if not os.access(real, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    if path.endswith("/"):
        raise OSError(errno.EISDIR, "names a directory")
    folder = os.path.dirname(real)
    os.makedirs(folder, exist_ok=True)
    draft = f"{folder}/.{os.urandom(8).hex()}.tmp"
    try:
        with open(draft, "xb") as file:
            while block := await stream.receive():
                file.write(block)
            if mode is not None:
                os.fchmod(file.fileno(), stat.S_IMODE(mode))
        os.rename(draft, real)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise
    return {"created": mode is None}


async def listing(stream: Stream, path: str, depth: int, limit: int, closed: list[str], named: str) -> Result:
    """List breadth first, so that a cut drops the deepest entries. Generated and `closed` folders are not entered."""
    root, is_wanted = _resolve(path), re.compile(named or "(?s).*").fullmatch
    entries: list[str] = []
    folders = deque([("", 1)])
    while folders:
        prefix, level = folders.popleft()
        try:
            with os.scandir(f"{root}/{prefix}") as found:
                for entry in found:
                    if (limit := limit - 1) < 0:
                        return {"entries": entries, "complete": False}
                    is_folder = entry.is_dir(follow_symlinks=False)
                    if is_folder and level < depth and entry.name not in closed and not is_generated(entry.path):
                        folders.append((f"{prefix}{entry.name}/", level + 1))
                    if is_wanted(entry.name):
                        end = f" -> {os.readlink(entry)}" if entry.is_symlink() else "/" * is_folder
                        entries.append(os.fsencode(prefix + entry.name + end).decode(errors="replace"))
        except OSError:
            if not prefix:
                raise
    return {"entries": entries, "complete": True}
