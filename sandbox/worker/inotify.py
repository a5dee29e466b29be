"""Hears from the kernel which paths of the workspace may have changed, so that a scan need not look at the others.

Only folders are watched, as the limit on watches is shared with every dev server of the user. Whenever the events
could be incomplete, there is no answer, and the caller scans everything.

Two writes give no event and leave no such doubt: one through a hard link that was made, since the last whole scan,
inside a subfolder of a generated folder or outside the workspace; and one to a file that the host holds mapped.
"""

import ctypes
import errno
import os
import struct
from contextlib import suppress

from .files import WORKSPACE
from .processes import all_pids, open_files

_MODIFY, _ATTRIB, _CLOSE_WRITE, _MOVED_FROM, _MOVED_TO, _CREATE, _DELETE = 2, 4, 8, 0x40, 0x80, 0x100, 0x200
_CHANGES = _MODIFY | _ATTRIB | _CLOSE_WRITE | _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE
_ONLY_FOLDER, _NO_FOLLOW = 0x1000000, 0x2000000
_EVENT = struct.Struct("iIII")
# On these, every write goes through this kernel. On a share (Docker Desktop, NFS, gVisor), the host's edits don't.
_LOCAL = ("ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "bcachefs", "zfs", "tmpfs")
_SHARE_OF_WATCHES = 32

_libc = ctypes.CDLL(None, use_errno=True)


def is_local(mounts: str) -> bool:
    """Whether, by this text of /proc/self/mounts, the whole workspace lies on file systems that report each change."""
    rows = [line.split() for line in mounts.splitlines()]
    kinds = [row[2] for row in rows if f"{row[1]}/".startswith(f"{WORKSPACE}/")]
    return bool(kinds) and all(kind in _LOCAL for kind in kinds)


class Watches:
    """They last from one whole scan to the next. With none, `changed` has no answer."""

    def __init__(self) -> None:
        self._fd, self._most = -1, 0
        self._has_tried = self._is_complete = False
        self._folders: dict[int, str | None] = {}
        """By watch. A folder that scans leave out is None: a change in it can make it the project's."""
        self._earlier: set[int] = set()

    def begin(self) -> None:
        """Call it before a whole scan, `add` before each folder is listed, and `end` after the scan."""
        if not self._has_tried:
            self._has_tried = True
            with suppress(OSError), open("/proc/self/mounts", errors="replace") as mounts:
                if is_local(mounts.read()):
                    with open("/proc/sys/fs/inotify/max_user_watches") as limit:
                        self._most = int(limit.read()) // _SHARE_OF_WATCHES
                    self._fd = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._read()
        self._earlier.update(self._folders)
        self._folders, self._is_complete = {}, True

    def add(self, folder: str, *, is_scanned: bool) -> None:
        if self._fd < 0:
            return
        watch = _libc.inotify_add_watch(self._fd, os.fsencode(folder), _CHANGES | _ONLY_FOLDER | _NO_FOLLOW)
        if len(self._folders) >= self._most or (watch < 0 and ctypes.get_errno() == errno.ENOSPC):
            os.close(self._fd)  # For good, as others need the watches more.
            self._fd, self._folders, self._earlier = -1, {}, set()
        elif watch < 0:
            self._is_complete = False
        else:
            self._folders[watch] = folder if is_scanned else None

    def end(self) -> None:
        for watch in self._earlier - self._folders.keys():
            _libc.inotify_rm_watch(self._fd, watch)
        self._earlier = set()

    def changed(self) -> set[str] | None:
        """Every file and link that may have changed since the last call. None if a folder did, or if that is unsure."""
        # A file that is closed after this has an event by the time those are read.
        if self._fd < 0 or not self._is_complete or (paths := _in_use()) is None:
            return None
        # A name that came and went may have been a hard link, through which another file was written.
        came: set[str | int] = set()
        data, at = self._read(), 0
        while at < len(data):
            watch, kind, move, size = _EVENT.unpack_from(data, at)
            at += _EVENT.size + size
            if kind & ~_CHANGES or not (folder := self._folders.get(watch)):  # As when the queue has overflowed.
                return None
            paths.add(path := f"{folder}/{os.fsdecode(data[at - size : at].rstrip(bytes(1)))}")
            if path in came and kind & (_DELETE | _MOVED_TO):
                return None
            if kind & (_CREATE | _MOVED_TO):
                came.discard(move)
                came.add(path)
            elif kind & _MOVED_FROM and path in came:
                came ^= {path, move}
        return paths if came <= paths else None

    def _read(self) -> bytes:
        """All that the kernel queues by default fits. More than that ends in an event which means an overflow."""
        data = bytearray()
        with suppress(BlockingIOError):
            while self._fd >= 0:
                data += os.read(self._fd, 1 << 16)
                if len(data) > 8 << 20:
                    return _EVENT.pack(-1, 0, 0, 0)
        return bytes(data)


def _in_use() -> set[str] | None:
    """The files that processes have open or mapped, as a write to a mapping gives no event until both have ended."""
    paths: set[str] = set()
    for pid in all_pids():
        paths.update(open_files(pid).values())
        try:
            with open(f"/proc/{pid}/maps", "rb") as maps:
                shared = [line.split(None, 5)[5:] for line in maps.read().split(b"\n") if b"s " in line[:40]]
        except (FileNotFoundError, ProcessLookupError):
            continue
        except OSError:
            return None
        paths.update(os.fsdecode(name.replace(b"\\012", b"\n")) for names in shared for name in names)
    return {path for path in paths if path.startswith(f"{WORKSPACE}/")}
