"""A sandbox's isolation, as the kernel reports it from the inside."""

from dataclasses import dataclass

from sandbox.box import Sandbox
from sandbox.wording import _

_PROBE = r"""
status() { awk -v key="$1:" '$1 == key { print $2 }' /proc/self/status; }
cgroup() { for file; do cat "/sys/fs/cgroup/$file" 2>/dev/null && return; done; }
echo "uid=$(id -u)"
echo "root_is=$(awk '$1 == 0 { print $2 }' /proc/self/uid_map)"
echo "capabilities=$(status CapBnd)"
echo "no_new_privileges=$(status NoNewPrivs)"
echo "seccomp=$(status Seccomp)"
echo "root=$(awk '$2 == "/" { print substr($4, 1, 2) }' /proc/mounts)"
echo "interfaces=$(ip -o address | awk '{ print $2 }' | sort -u | xargs)"
echo "memory=$(cgroup memory.max memory/memory.limit_in_bytes)"
echo "swap=$(cgroup memory.swap.max)"
echo "memory_and_swap=$(cgroup memory/memory.memsw.limit_in_bytes)"
echo "cpu=$(cgroup cpu.max cpu/cpu.cfs_quota_us | cut -d' ' -f1)"
echo "processes=$(cgroup pids.max pids/pids.max)"
echo "sockets=$(find /run /var/run -type s 2>/dev/null | xargs)"
echo "gvisor=$(dmesg 2>/dev/null | grep -c gVisor)"
"""


@dataclass(frozen=True)
class Fact:
    name: str
    holds: bool
    seen: str


async def read_isolation(box: Sandbox) -> list[Fact]:
    output = (await box.run(_PROBE, timeout=30)).output
    seen = {name: value for name, __, value in (line.partition("=") for line in output.splitlines())}
    limits = box.options.limits

    def at_most(name: str, limit: float) -> bool:
        return seen[name].isdigit() and int(seen[name]) <= limit

    facts = [
        # Under rootless Docker, the container's uid 0 is the unprivileged user of the host.
        Fact("user", seen["uid"] != "0" or seen["root_is"] != "0", f"uid {seen['uid']}"),
        Fact("capabilities", set(seen["capabilities"]) == {"0"}, f"bounding set {seen['capabilities']}"),
        Fact("root", seen["root"] == "ro", f"mounted {seen['root']}"),
        Fact("network", seen["interfaces"] == "lo", _("interfaces with an address: {names}", names=seen["interfaces"])),
        Fact("sockets", not seen["sockets"], seen["sockets"] or _("no engine socket")),
    ]
    if seen["gvisor"] != "0":
        return [*facts, Fact("kernel", True, _("gVisor, whose limits are set outside and can't be read from within"))]
    no_swap = seen["swap"] in ("", "0") and seen["memory_and_swap"] in ("", seen["memory"])
    return [
        *facts,
        Fact("privileges", seen["no_new_privileges"] == "1", f"no-new-privileges {seen['no_new_privileges']}"),
        Fact("seccomp", seen["seccomp"] == "2", f"mode {seen['seccomp']}"),
        Fact(
            "memory",
            at_most("memory", limits.memory) and no_swap,
            f"{seen['memory']} bytes, {'no' if no_swap else 'with'} swap",
        ),
        Fact("cpu", at_most("cpu", limits.cpus * 100_000), f"{seen['cpu']} µs in 100000"),
        Fact("processes", at_most("processes", limits.processes), _("at most {count}", count=seen["processes"])),
    ]
