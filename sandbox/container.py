"""Creates, starts and removes the hardened container. Everything here blocks, and runs in a thread."""

import os
import socket
import ssl
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from docker.errors import APIError

from sandbox.engine import UNPRIVILEGED, Engine, Traits, translated
from sandbox.environment import environment
from sandbox.errors import EngineError
from sandbox.files import WORKSPACE
from sandbox.options import Options
from sandbox.wording import _
from sandbox.worker.frames import SERVICE_DATA

OWNER_LABEL = "hutch.owner"
PROGRAMS = "/opt/programs"

_WORKER = ["python3", "-I", "-S", "-c", "import sys; sys.path.append('/opt/hutch'); import worker.main as m; m.main()"]
_NEVER_STARTED_AFTER = 600
_INSTALLER = UNPRIVILEGED + 1


def host_owner(uid: int, gid: int, traits: Traits) -> tuple[int, int]:
    """Who owns the workspace's files on the host."""
    return (UNPRIVILEGED, UNPRIVILEGED) if uid == 0 and not traits.rootless else (uid, gid)


def configuration(
    image: str,
    workspace: Path | None,
    options: Options,
    traits: Traits,
    owner: tuple[int, int],
    data: Path | None = None,
) -> Any:
    """The request that creates a sandbox's container. Built by hand, as docker-py would add the user's proxies."""
    if traits.unenforced:
        raise EngineError(
            _(
                "This engine can't limit a container's {resources}. A rootless engine needs cgroup v2 with the cpu, "
                "memory and pids controllers delegated to your user.",
                resources=" or ".join(traits.unenforced),
            )
        )
    limits = options.limits
    labels = {OWNER_LABEL: f"{socket.gethostname()}:{os.getpid()}"}
    host: dict[str, Any] = {
        "Mounts": [{"Type": "volume", "Target": "/scratch", "VolumeOptions": {"Labels": labels}}],
        "NetworkMode": "none",
        "ReadonlyRootfs": True,
        "CapDrop": ["ALL"],
        "SecurityOpt": ["no-new-privileges"],
        "Memory": limits.memory,
        "MemorySwap": limits.memory,
        "NanoCpus": int(min(limits.cpus, traits.cpus) * 1e9),
        "PidsLimit": limits.processes,
        "IpcMode": "private",
        "Init": False,
        "AutoRemove": True,
        "LogConfig": {"Type": "none"},  # A log driver would store the whole channel.
        # The worker is the DNS server, on port 53.
        "Sysctls": {"net.ipv4.ip_unprivileged_port_start": "0"}
        | ({"net.ipv6.conf.all.disable_ipv6": "0"} if _has_ipv6() else {}),
        "Runtime": options.runtime or "",
    }
    if workspace is None:
        host["Mounts"].append(host["Mounts"][0] | {"Target": WORKSPACE})
    else:
        _bind(host, workspace, WORKSPACE, traits)
    if data:
        _bind(host, data, SERVICE_DATA, traits)
    host["Mounts"].append({"Type": "volume", "Source": options.programs_volume, "Target": PROGRAMS, "ReadOnly": True})
    if not traits.podman:  # Podman refuses this. It names no server where there is no network, which means loopback.
        host |= {"Dns": ["127.0.0.1"], "DnsSearch": ["."]}
    if traits.rootless and traits.podman:
        host["UsernsMode"] = "keep-id"
    elif traits.rootless:  # Rootless Docker maps only the container's uid 0 to the user. It has no capabilities.
        owner = (0, 0)
    elif traits.remapped:  # With userns-remap, no id in the container would be the user's.
        host["UsernsMode"] = "host"
    return {
        "Image": image,
        "Entrypoint": _WORKER,
        "Cmd": [],
        "User": "{}:{}".format(*owner),
        "Hostname": "localhost",
        "WorkingDir": "/",  # A task can make its workspace impossible to enter.
        "Env": [f"{name}={value}" for name, value in environment(limits, options.registry.index).items()],
        "Labels": dict(labels),
        "StopSignal": "SIGKILL",  # The worker ignores SIGTERM, and a stopping engine would wait ten seconds for it.
        "Healthcheck": {"Test": ["NONE"]},
        # The worker's stdin closes when this process ends, even by SIGKILL.
        "OpenStdin": True,
        "StdinOnce": True,
        "AttachStdin": True,
        "AttachStdout": True,
        "AttachStderr": True,
        "HostConfig": host,
    }


def _bind(host: dict[str, Any], folder: Path, target: str, traits: Traits) -> None:
    # Only the older syntax can relabel the folder. Podman turns the newer one into a list that commas separate.
    if traits.selinux or (traits.podman and "," in str(folder)):
        if ":" in str(folder):
            raise EngineError(
                _("This engine can't mount {workspace}. Use a folder with no colon in its path.", workspace=folder)
            )
        host.setdefault("Binds", []).append(f"{folder}:{target}:{'Z' if traits.selinux else 'rw'}")
    else:
        host["Mounts"].append({"Type": "bind", "Source": str(folder), "Target": target})


def as_installer(config: Any) -> Any:
    """The same container, but able to write the programs, as a user that no task is."""
    mounts = [mount | {"ReadOnly": False} for mount in config["HostConfig"]["Mounts"]]
    return config | {"User": f"{_INSTALLER}:{_INSTALLER}", "HostConfig": config["HostConfig"] | {"Mounts": mounts}}


def remove_programs(engine: Engine, options: Options) -> bool:
    """Delete the fetched programs, which come again at need. False means that a sandbox is using them."""
    with translated(_("remove the services' programs")):
        try:
            engine.api.remove_volume(options.programs_volume)
        except APIError as error:
            if error.status_code not in (404, 409):
                raise
            return bool(error.status_code == 404)
    return True


def _has_ipv6() -> bool:
    """Whether the engine's kernel has IPv6. On macOS and Windows the engine's virtual machine always does."""
    return not Path("/proc/sys/net").exists() or Path("/proc/sys/net/ipv6").exists()


def chown_new_workspace(workspace: Path, owner: tuple[int, int]) -> None:
    """When Hutch runs as root, make the container's user own a new workspace. No link is followed."""
    for __, folders, files, fd in os.fwalk(workspace):
        for name in folders + files:
            os.chown(name, *owner, dir_fd=fd, follow_symlinks=False)
    os.chown(workspace, *owner)


def chown_used_workspace(engine: Engine, config: Any, has_data: bool) -> None:
    """Make the container's user own a used workspace, in which root may have edited or copied files.

    The host opens nothing there, so this runs in a container of its own.
    """
    user = config["User"]
    folders = [WORKSPACE, *([SERVICE_DATA] if has_data else [])]
    fix = ["find", *folders, "!", "-uid", user.partition(":")[0], "-exec", "chown", "-h", user, "{}", "+"]
    host = config["HostConfig"] | {"CapAdd": ["CHOWN", "DAC_OVERRIDE"], "AutoRemove": False}
    config = config | {"Entrypoint": fix, "User": "0", "HostConfig": host}
    with translated(_("change the owner of the workspace")):
        id = engine.api.create_container_from_config(config)["Id"]
        try:
            engine.api.start(id)
            engine.api.wait(id, timeout=600)
        finally:
            remove(engine, id)


def launch(engine: Engine, config: Any) -> tuple[str, socket.socket]:
    """Start a container, and return its id and the socket of its stdin and output."""
    with translated(_("start the sandbox")), ExitStack() as on_failure:
        id = engine.api.create_container_from_config(config)["Id"]
        on_failure.callback(remove, engine, id)
        attached: Any = engine.api.attach_socket(id, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
        with attached._response:
            raw = getattr(attached, "_sock", attached)
            if not isinstance(raw, socket.socket) or isinstance(raw, ssl.SSLSocket):
                raise EngineError(
                    _("Hutch mounts a local folder, so it needs a local engine, not one over TLS or SSH.")
                )
            channel = on_failure.enter_context(socket.socket(fileno=os.dup(raw.fileno())))
        engine.api.start(id)
        on_failure.pop_all()
    return id, channel


def remove(engine: Engine, id: str) -> None:
    """Return once the container is gone, or the engine is."""
    with suppress(OSError):  # docker-py's API errors are among these.
        try:
            engine.api.remove_container(id, v=True, force=True)
        except APIError as error:
            if error.status_code == 409:  # The engine is removing it already.
                engine.api.wait(id, condition="removed", timeout=120)


def kill(engine: Engine, id: str) -> None:
    """Return once the container has stopped. The engine then removes it."""
    try:
        engine.api.kill(id)
        engine.api.wait(id, timeout=120)
    except OSError:  # It may have stopped already.
        remove(engine, id)


def sweep(engine: Engine) -> list[str]:
    """Remove the containers of Hutch processes that died before they could start or remove them."""
    with translated(_("list containers")):
        found = engine.api.containers(all=True, filters={"label": OWNER_LABEL, "status": ["created", "exited"]})
    orphans = [item["Id"] for item in found if _orphaned(item["Labels"][OWNER_LABEL], time.time() - item["Created"])]
    for id in orphans:
        remove(engine, id)
    with translated(_("list volumes")):  # An engine that stops may remove a container but leave its volume.
        volumes = engine.api.volumes({"label": OWNER_LABEL, "dangling": True})["Volumes"]
    for volume in volumes or ():
        with suppress(OSError):
            engine.api.remove_volume(volume["Name"])
    return orphans


def _orphaned(owner: str, age: float) -> bool:
    host, __, pid = owner.rpartition(":")
    if host == socket.gethostname() and pid.isdigit():
        try:
            os.kill(int(pid), 0)
        except ProcessLookupError:
            return True
        except PermissionError:
            pass
    return age > _NEVER_STARTED_AFTER
