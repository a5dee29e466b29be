"""Runs commands and reaps every child of the container."""

import errno
import fcntl
import os
import signal
import sys
import termios
from contextlib import ExitStack, suppress

from . import counters, frames
from .processes import ProcessTree, oom_kills, tag_next_children
from .streams import Result, Stream, read_some
from .tasks import Condition, Task, sleep

# The script comes by descriptor, so that its own `pkill -f vite` does not match the shell that runs it.
# The OOM score makes the kernel choose a command before the worker.
_SHELL = "{ echo 1000 >/proc/self/oom_score_adj; } 2>&-; IFS= read -rd '' -u3 __script; exec 3<&-; eval \"$__script\""
_LOG_FROM = 2 << 10
_LOG_UP_TO = 16 << 20
_NAMES_SHOWN = 8

environment = dict(os.environ)
_trees: dict[int, ProcessTree] = {}
_exit_codes: dict[int, int | None] = {}
_reaped = Condition()


async def reap() -> None:
    wake_read, wake_write = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake_write, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while await read_some(wake_read):
        with suppress(ChildProcessError):
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] in _exit_codes:
                    code = os.waitstatus_to_exitcode(child[1])
                    _exit_codes[child[0]] = code if code >= 0 else 128 - code
        _reaped.notify_all()


class _Log:
    """Keeps a long output in a file, where the model can read the part that it was not shown."""

    def __init__(self, path: str | None) -> None:
        self._path = path
        self._unwritten = b""
        self._size = 0

    def add(self, data: bytes) -> None:
        if self._path is None or self._size >= _LOG_UP_TO:
            return
        self._unwritten += data
        self._size += len(data)
        if self._size > _LOG_FROM:
            with suppress(OSError):
                os.makedirs(os.path.dirname(self._path), exist_ok=True)
                flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NONBLOCK | os.O_NOFOLLOW
                with open(os.open(self._path, flags, 0o644), "wb", buffering=0) as file:
                    file.write(self._unwritten)
            self._unwritten = b""


class _Pump:
    """Carries one of a command's outputs to the host."""

    def __init__(self, fd: int, stream: Stream, kind: int, log: _Log) -> None:
        os.set_blocking(fd, False)
        self._fd = fd
        self._read = self._sent = 0
        self._moved = Condition()
        self.task = Task(self._carry(stream, kind, log))

    async def _carry(self, stream: Stream, kind: int, log: _Log) -> None:
        while data := await read_some(self._fd):
            self._read += len(data)
            log.add(data)
            await stream.send(data, kind)
            self._sent = self._read
            self._moved.notify_all()
        self._moved.notify_all()

    async def catch_up(self) -> None:
        """Send all that was written so far. Waiting for the pipe's end would hang on a background child."""
        goal = self._read + int.from_bytes(fcntl.ioctl(self._fd, termios.FIONREAD, bytes(4)), sys.byteorder)
        while self._sent < goal and not self.task.done:
            await self._moved.wait()


def _spawn(number: int, script: str, cwd: str, env: dict[str, str], stdio: list[int]) -> int:
    if "\0" in script:
        raise OSError(errno.EINVAL, "a command can't hold a NUL character")
    try:
        os.chdir(os.path.join("/workspace", cwd))
    except OSError as error:
        raise OSError(error.errno, f"can't enter the directory {cwd}: {error.strerror}") from None
    with open(os.memfd_create("script"), "r+b", buffering=0) as file:
        os.pwrite(file.fileno(), os.fsencode(script), 0)
        tag_next_children(number)
        try:
            pid = os.posix_spawn(
                "/bin/bash",
                ["bash", "-c", _SHELL],
                environment | env,
                file_actions=[(os.POSIX_SPAWN_DUP2, fd, to) for to, fd in enumerate([*stdio, file.fileno()])],
                setsid=True,
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
            )
        except BlockingIOError:
            raise OSError(errno.EAGAIN, "the sandbox is at its limit of processes: stop one first") from None
        finally:
            os.chdir("/")
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, pid, 19)  # Keeps the worker responsive under load.
    return pid


async def _feed(stream: Stream, fd: int) -> None:
    os.set_blocking(fd, False)
    with suppress(BrokenPipeError):
        await stream.copy_to(fd)
    # This closes the pipe but keeps the descriptor's number in use, as `command` will close that later.
    with open(os.devnull, "wb") as nothing:
        os.dup2(nothing.fileno(), fd, inheritable=False)


async def command(stream: Stream, script: str, cwd: str, env: dict[str, str], stdin: bool, log: str | None) -> Result:
    """Run a script. If children outlive its shell, the exit comes as a note and the stream ends with the last."""
    with ExitStack() as ours:
        with ExitStack() as theirs:

            def pipe(our_end: int) -> tuple[int, int]:
                ends = os.pipe()
                ours.callback(os.close, ends[our_end])
                theirs.callback(os.close, ends[1 - our_end])
                return ends[our_end], ends[1 - our_end]

            (out, their_out), (err, their_err) = pipe(0), pipe(0)
            if stdin:
                feed, their_in = pipe(1)
                ours.callback(Task(_feed(stream, feed)).cancel)
            else:  # Not an empty pipe: ripgrep would search that instead of the directory.
                their_in = theirs.enter_context(open(os.devnull, "rb", buffering=0)).fileno()
            kills_before = oom_kills()
            pid = _spawn(stream.id, script, cwd, env, [their_in, their_out, their_err])
        tree = _trees[stream.id] = ProcessTree(stream.id, pid)
        _exit_codes[pid] = None
        ours.callback(_trees.pop, stream.id)
        ours.callback(_exit_codes.pop, pid, None)
        kept = _Log(log)
        pumps = [_Pump(out, stream, frames.DATA, kept), _Pump(err, stream, frames.STDERR, kept)]
        for pump in pumps:
            ours.callback(pump.task.cancel)

        async def report(left: dict[int, str]) -> Result:
            for pump in pumps:
                await pump.catch_up()
            counters.note_increase()  # The run may end before the next look.
            return {"code": code, "oom": oom_kills() > kills_before, "left": list(left.values())[:_NAMES_SHOWN]}

        try:
            while (code := _exit_codes[pid]) is None:
                await _reaped.wait()
            if left := await _wait_for_exit(tree, 0.1):  # A child such as `>(tee log)` needs a moment to finish.
                stream.note(await report(left))
                while tree.members():
                    await _reaped.wait()
            return await report({})
        except BaseException:
            tree.kill()
            raise


async def _wait_for_exit(tree: ProcessTree, seconds: float) -> dict[int, str]:
    """Wait for a tree's processes to exit, and return those that are still running."""
    for _ in range(round(seconds / 0.02)):
        if not tree.members():
            return {}
        await sleep(0.02)
    return tree.members()


async def stop(stream: Stream, id: int, grace: float) -> Result:
    if tree := _trees.get(id):
        if grace:
            tree.send(signal.SIGTERM)
            await _wait_for_exit(tree, grace)
        tree.kill()
    return {}


async def ports(stream: Stream, id: int) -> Result:
    return {"ports": _trees[id].ports()[:64] if id in _trees else []}
