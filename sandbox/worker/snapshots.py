"""Sends the host what changed in the workspace, and puts back what the host sends.

Both ways, the stream's bytes are frames again: a NOTE of [path, kind, mode, in use], then that path's bytes as DATA.
"""

import fcntl
import json
import os
import signal
import stat
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from functools import partial

from . import frames, usage
from .disk import walk
from .files import WORKSPACE, open_regular
from .generated import is_generated
from .inotify import Watches
from .processes import all_pids
from .streams import Result, Stream, serve
from .tasks import Task, run_forever, sleep, yield_if_due

_KINDS = {stat.S_IFREG: "file", stat.S_IFLNK: "link", stat.S_IFDIR: "folder"}
_AT_REST = b"TtZX"
_STOP_SECONDS = 5
_TURN_SECONDS = 30
_WATCHED_FROM = 500
"""With fewer paths a whole scan takes a millisecond or two, and is not worth one of the user's inotify instances."""

_known: dict[str, int | None] = {}
"""The stamp of each path, or None if it was too new to have one."""
_linked: dict[str, int] = {}
"""The inode of each file with several names. Only the name that a write went through has an event."""
_watches = Watches()
_watched: dict[str, bool] | None = None
"""The `folders` of the last scan, if it ran to its end and the watches have been set since before it."""


class _Difference:
    """How the workspace differs from `known`."""

    def __init__(self, known: dict[str, int | None], folders: dict[str, bool], watch: bool) -> None:
        self._known, self._folders, self._watch = known, folders, watch
        self.stamps: dict[str, int | None] = {}
        self.modes: dict[str, int] = {}
        """Of each path that is new or has changed."""
        self.gone: set[str] = set()
        self.is_whole = False

    async def find(self, *, by_events: bool) -> None:
        if self.is_whole or not (by_events and await self._look_at_named()):
            await self._look_at_all()

    async def _look_at_all(self) -> None:
        self.is_whole, self.stamps, self.modes, began = True, {}, {}, time.time_ns()
        _linked.clear()

        def enter(folder: str) -> bool:
            is_scanned = self._is_scanned(folder)
            if self._watch:
                _watches.add(folder, is_scanned=is_scanned)
            return is_scanned

        if self._watch:
            _watches.begin()
            _watches.add(WORKSPACE, is_scanned=True)
        async for path, status in walk(WORKSPACE, enter):
            self._add(path, status, began)
        _watches.end()
        self.gone = self._known.keys() - self.stamps.keys()

    async def _look_at_named(self) -> bool:
        """False if that can't show every change."""
        began = time.time_ns()
        if (named := _watches.changed()) is None:
            return False
        paths = {*named, *_linked, *self.stamps, *self.gone}
        self.stamps, self.modes, self.gone = {}, {}, set()
        parents = {path.rpartition("/")[0] for path in paths}
        folders = {folder for folder in parents if folder == WORKSPACE or folder in self._known}
        if not all(map(self._is_scanned, folders - {WORKSPACE})):  # It has become a virtual environment.
            return False
        for path in [path for path in paths if path.rpartition("/")[0] in folders]:
            try:
                status = os.lstat(path)
            except FileNotFoundError:
                continue
            except OSError:
                return False
            if stat.S_ISDIR(status.st_mode):  # A process has it open.
                paths.remove(path)
            elif status.st_nlink > 1 and _linked.get(path) != status.st_ino:
                return False
            else:
                self._add(path, status, began)
            await yield_if_due()
        self.gone = {path for path in paths if path in self._known and path not in self.stamps}
        return True

    def _is_scanned(self, folder: str) -> bool:
        return self._folders.get(folder[len(WORKSPACE) + 1 :], not is_generated(folder))

    def _add(self, path: str, status: os.stat_result, began: int) -> None:
        mode, changed_at = status.st_mode, status.st_ctime_ns
        if stat.S_IFMT(mode) in _KINDS:
            stamp = hash((changed_at, status.st_mtime_ns, status.st_size, status.st_ino, mode))
            if self._known.get(path) != stamp:
                self.modes[path] = mode
            # Within one tick of the file system's clock, a second write would leave the same stamp.
            tick = 20_000_000 if changed_at % 1_000_000_000 else 2_000_000_000
            self.stamps[path] = stamp if began - changed_at > tick else None
            if status.st_nlink > 1 and not stat.S_ISDIR(mode):
                _linked[path] = status.st_ino


async def scan(
    stream: Stream, full: bool, folders: dict[str, bool], quick: bool = False, is_paused: bool = False
) -> Result:
    """Send each path that differs from the last scan that ran to its end, or every path.

    A `quick` scan looks only where the kernel's events point, if it can.
    """
    global _watched
    watch = _watched is not None or (quick and len(_known) >= _WATCHED_FROM)
    by_events, _watched = quick and not full and _watched == folders, None
    found = _Difference({} if full else _known, folders, watch)
    await found.find(by_events=by_events)
    async with AsyncExitStack() as stack:
        # A database is binary, and changes by writing its files or by deleting its journal.
        if not is_paused and all_pids() and (found.gone or await _any_binary(found.modes)):
            await stack.enter_async_context(_paused())
            await found.find(by_events=by_events)
        spans = usage.spans()
        for path, mode in found.modes.items():
            try:
                in_use = bool(spans) and stat.S_ISREG(mode) and _written_in(spans, path)
                await _send(stream, path, _KINDS[stat.S_IFMT(mode)], stat.S_IMODE(mode), in_use)
            except (FileNotFoundError, NotADirectoryError):
                del found.stamps[path]
                found.gone |= {path} if path in _known and not full else set()
            await yield_if_due()
    for path in found.gone:
        await stream.send(_header(path, "gone", 0))
    for path in list(_known) if full else found.gone:
        del _known[path]
    _known.update(found.stamps)
    _watched = folders if watch else None
    return {}


def _written_in(spans: list[tuple[int, int]], path: str) -> bool:
    written = os.lstat(path).st_mtime_ns
    return any(start <= written <= end for start, end in spans)


async def _any_binary(modes: dict[str, int]) -> bool:
    """A file that is empty or can't be read counts too: it may be a journal that is just being made or deleted."""
    for path in (path for path, mode in modes.items() if stat.S_ISREG(mode)):
        start = b""
        with suppress(OSError), open_regular(path) as file:
            start = file.read(512)
        if not start or b"\0" in start:
            return True
        await yield_if_due()
    return False


@asynccontextmanager
async def _paused() -> AsyncIterator[None]:
    """Pause the task's processes, so that files which belong together are read as they were at one moment.

    That is the state which a crash would leave, and a database recovers from it. Taking the database's own locks
    instead would make the app's writes fail.
    """
    with ExitStack() as stack:
        await _wait_for_turn(stack)
        stopped: set[int] = set()
        deadline = time.monotonic() + _STOP_SECONDS
        # A signal takes effect only after a write that is under way, and a process may have forked meanwhile.
        while (running := sorted(filter(_is_running, all_pids()))) and time.monotonic() < deadline:
            for pid in running:
                _signal(pid, signal.SIGSTOP)
                if pid not in stopped:  # Children go on first, so that a shell never sees its job stopped.
                    stack.callback(_signal, pid, signal.SIGCONT)
            stopped.update(running)
            await sleep(0.001)
        yield


async def pause(stream: Stream) -> Result:
    """Hold the present processes until the stream is closed. A command that starts meanwhile runs."""
    async with _paused():
        stream.note({})
        await stream.receive()
    return {}


async def _wait_for_turn(stack: ExitStack) -> None:
    """A visitor pauses the processes too. Neither worker may let them go on while the other reads."""
    turn = os.open(os.path.dirname(__file__), os.O_RDONLY)
    stack.callback(os.close, turn)
    deadline = time.monotonic() + _TURN_SECONDS
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            fcntl.flock(turn, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        await sleep(0.02)


def _signal(pid: int, number: int) -> None:
    with suppress(OSError):
        os.kill(pid, number)


def _is_running(pid: int) -> bool:
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task") if pid != os.getpid() else ():
            with suppress(OSError), open(f"/proc/{pid}/task/{thread}/stat", "rb", buffering=0) as file:
                if file.read().rpartition(b") ")[2][:1] not in _AT_REST:
                    return True
    return False


def visit() -> None:
    """The start of a second worker, which only scans, for a process that does not own the container."""

    async def serve_while_paused() -> None:
        async with _paused():
            if child := os.fork():  # The parent lets the processes go on, however the child ends.
                os.waitpid(child, 0)
            else:
                await serve({"scan": partial(scan, is_paused=True)})
        os._exit(0)

    Task(serve_while_paused())
    run_forever()


def _header(path: str, kind: str, mode: int, in_use: bool = False) -> bytes:
    return frames.pack(0, frames.NOTE, json.dumps([path[len(WORKSPACE) + 1 :], kind, mode, in_use]).encode())


async def _send(stream: Stream, path: str, kind: str, mode: int, in_use: bool) -> None:
    header = _header(path, kind, mode | 0o500 if kind == "folder" else mode, in_use)  # As the walk leaves it.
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
                    name, kind, mode, *_ = json.loads(payload)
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
