"""Finds, inspects and ends all the processes that one command started."""

import functools
import os
import resource
import signal
from contextlib import suppress

# A soft limit that Linux no longer enforces serves as a tag: it is inherited through setsid and `env -i` alike.
# gVisor refuses it, and there a tree is the command's session.
_RLIMIT_LOCKS = 10
_FIRST_TAG = 1 << 30
_LISTEN = "0A"


def tag_next_children(number: int) -> None:
    with suppress(OSError, ValueError):
        resource.setrlimit(_RLIMIT_LOCKS, (_FIRST_TAG + number, resource.RLIM_INFINITY))


def all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1"]


def open_files(pid: int) -> dict[str, str]:
    """A process's descriptors, as their paths under /proc, and what each points to."""
    found = {}
    with suppress(OSError):
        for name in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                found[f"/proc/{pid}/fd/{name}"] = os.readlink(f"/proc/{pid}/fd/{name}")
    return found


@functools.cache
def _memory_events() -> int:
    for path in ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"):  # cgroup v2, v1
        with suppress(OSError):
            return os.open(path, os.O_RDONLY)
    return os.open(os.devnull, os.O_RDONLY)


def oom_kills() -> int:
    """How many processes the kernel has killed here for lack of memory. Exit codes don't show it."""
    words = os.pread(_memory_events(), 1024, 0).split()
    return int(words[words.index(b"oom_kill") + 1]) if b"oom_kill" in words else 0


class ProcessTree:
    def __init__(self, number: int, leader: int) -> None:
        self._tag = _FIRST_TAG + number
        self._leader = leader

    def members(self) -> dict[int, str]:
        """The names of the living members, by pid."""
        found = {}
        for pid in all_pids():
            with suppress(OSError):
                if self._has(pid):
                    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
                        name, _, rest = file.read().partition(b"(")[2].rpartition(b") ")
                    if not rest.startswith(b"Z"):
                        found[pid] = name.decode(errors="replace")
        return found

    def _has(self, pid: int) -> bool:
        with suppress(OSError, ValueError):
            tag = resource.prlimit(pid, _RLIMIT_LOCKS)[0]
            if tag >= _FIRST_TAG:
                return tag == self._tag
        return os.getsid(pid) == self._leader

    def send(self, number: int) -> set[int]:
        members = set(self.members())
        for pid in members:
            with suppress(OSError):
                os.kill(pid, number)
        return members

    def kill(self) -> None:
        """Stop all members before killing any: otherwise a survivor could fork into the freed process slot."""
        stopped: set[int] = set()
        for _ in range(100):
            members = self.send(signal.SIGSTOP)
            if members <= stopped:
                break
            stopped |= members
        if stopped:
            self.send(signal.SIGKILL)

    def ports(self) -> list[int]:
        """The TCP ports on which members listen."""
        held = {target for pid in self.members() for target in open_files(pid).values()}
        ports = set()
        for table in ("/proc/net/tcp", "/proc/net/tcp6"):
            with suppress(OSError), open(table) as file:
                for row in map(str.split, file):
                    if row[3] == _LISTEN and f"socket:[{row[9]}]" in held:
                        ports.add(int(row[1].rpartition(":")[2], 16))
        return sorted(ports)
