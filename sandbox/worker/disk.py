"""The limit on disk use. Most file systems offer Docker no quota, so use is polled and can overshoot."""

import os
import resource
import signal
import stat
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from .files import WORKSPACE
from .frames import SERVICE_DATA
from .processes import all_pids, open_files
from .streams import Result, Stream
from .tasks import sleep, yield_if_due

_ROOTS = (WORKSPACE, "/scratch", *filter(os.path.isdir, [SERVICE_DATA]))
_POLL = 0.1
_TRIES = 3
_MARGIN = (16 << 20, 2000)  # bytes and files


async def walk(root: str, enter: Callable[[str], bool]) -> AsyncIterator[tuple[str, os.stat_result]]:
    """Every path below `root`, parents first, following no link. Unreadable folders are made readable."""
    folders = [root]
    while folders:
        folder = folders.pop()
        try:
            if not os.access(folder, os.R_OK | os.X_OK):
                os.chmod(folder, stat.S_IMODE(os.lstat(folder).st_mode) | 0o500)
            with os.scandir(folder) as entries:
                for count, entry in enumerate(entries):
                    try:
                        status = entry.stat(follow_symlinks=False)
                    except FileNotFoundError:
                        continue
                    if stat.S_ISDIR(status.st_mode):
                        if not enter(entry.path):
                            continue
                        folders.append(entry.path)
                    yield entry.path, status
                    if not count % 64:
                        await yield_if_due()
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            continue


async def _measure(max_files: float) -> tuple[int, int]:
    size = files = 0
    linked: set[tuple[int, int]] = set()

    def disk_size(status: os.stat_result) -> int:
        if status.st_nlink != 1 and not stat.S_ISDIR(status.st_mode):
            if (status.st_dev, status.st_ino) in linked:
                return 0
            linked.add((status.st_dev, status.st_ino))
        return max(status.st_size, status.st_blocks * 512)  # A sparse file is full once it is copied.

    for root in _ROOTS:
        async for _, status in walk(root, lambda _: True):
            size += disk_size(status)
            files += 1
            if files > max_files:
                return size, files
    devices = {os.stat(root).st_dev for root in _ROOTS}
    for pid in all_pids():
        for path, target in open_files(pid).items():
            with suppress(OSError):
                if target.endswith(" (deleted)") and (status := os.stat(path)).st_dev in devices:
                    size += disk_size(status)
        await yield_if_due()
    return size, files


def _free() -> list[tuple[int, int]]:
    return [(status.f_bfree * status.f_frsize, status.f_ffree) for status in map(os.statvfs, _ROOTS)]


async def _until_disk_used(size: float, files: float, timeout: float) -> None:
    """Wait until free space has dropped that much. Gains are ignored, so others' deletions can't hide growth."""
    before, deadline = _free(), time.monotonic() + timeout
    while size > 0 and files > 0 and time.monotonic() < deadline:
        await sleep(_POLL)
        now = _free()
        size -= max(0, *(old[0] - new[0] for old, new in zip(before, now, strict=True)))
        files -= max(0, *(old[1] - new[1] for old, new in zip(before, now, strict=True)))
        before = now


async def guard(stream: Stream, size: int, files: int) -> Result:
    """Return, having killed every process, once the task stores more than it may."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size + _MARGIN[0],) * 2)
    limits: list[int] = []
    failures = 0
    while True:
        began, free = time.monotonic(), _free()
        try:
            used = await _measure(limits[1] if limits else float("inf"))
            failures = 0
        except OSError as error:
            used = (0, 0)
            if limits:  # A rename can fail one walk, but repeated failures could hide any amount of data.
                failures += 1
                if failures == _TRIES:
                    return _halt(f"its files can't be measured ({error.strerror})")
                await sleep(_POLL)
                continue
        if not limits:
            # A workspace that starts over the limit may stay as it is, or nobody could ever clean it up.
            limits = [x if u <= x else u + m for x, u, m in zip((size, files), used, _MARGIN, strict=True)]
        if used[0] > limits[0]:
            return _halt(f"{used[0] >> 20} MB, over the limit of {size >> 20} MB")
        if used[1] > limits[1]:
            return _halt(f"more than {files} files")
        meanwhile = [max(0, *(old[i] - new[i] for old, new in zip(free, _free(), strict=True))) for i in (0, 1)]
        room = [max(1, limit - u - m) for limit, u, m in zip(limits, used, meanwhile, strict=True)]
        await _until_disk_used(room[0], room[1], timeout=max(10.0, 50 * (time.monotonic() - began)))


def _halt(reason: str) -> Result:
    with suppress(OSError):
        os.kill(-1, signal.SIGKILL)
    return {"reason": reason}
