"""Says when many workspaces last changed, from one container that can only read them. The host opens no path there."""

import os
from collections.abc import Sequence
from pathlib import Path

from docker.utils.socket import frames_iter

from sandbox import container
from sandbox.engine import connect_engine, translated
from sandbox.image import image_tag
from sandbox.options import Options
from sandbox.wording import _

_MOST_MOUNTS = 100
_SECONDS = 60
_NEWEST = """
import os, sys
sys.path.append('/opt/hutch')
from worker.generated import is_generated

def fail(error):
    raise error

for root in sys.argv[1:]:
    try:
        newest = 0
        for parent, folders, files in os.walk(root, onerror=fail):
            folders[:] = [name for name in folders if not is_generated(os.path.join(parent, name))]
            newest = max(newest, *(os.lstat(os.path.join(parent, it)).st_ctime_ns for it in ('.', *folders, *files)))
        print(newest, flush=True)
    except (OSError, RecursionError):
        print('?', flush=True)
"""


def last_changes(workspaces: Sequence[Path], options: Options) -> list[int | None]:
    """For each, the time of its last change in nanoseconds, or None if that can't be told.

    Generated folders don't count. This blocks, and raises EngineError if there is no engine or image.
    """
    if len(workspaces) > _MOST_MOUNTS:
        return last_changes(workspaces[:_MOST_MOUNTS], options) + last_changes(workspaces[_MOST_MOUNTS:], options)
    engine = connect_engine()
    owner = container.host_owner(os.geteuid(), os.getegid(), engine.traits)
    config = container.configuration(options.image or image_tag(), None, options, engine.traits, owner)
    targets = [f"/mnt/{index}" for index in range(len(workspaces))]
    config["Entrypoint"] = ["timeout", "-s", "KILL", str(_SECONDS), "python3", "-I", "-S", "-c", _NEWEST, *targets]
    config["HostConfig"]["Mounts"] = [
        {"Type": "bind", "Source": str(path.resolve()), "Target": target, "ReadOnly": True}
        for path, target in zip(workspaces, targets, strict=True)
    ]
    id, attached = container.launch(engine, config)
    try:
        with attached, translated(_("look at the workspaces")):
            lines = b"".join(data for stream, data in frames_iter(attached, tty=False) if stream == 1).split()
    finally:
        container.remove(engine, id)
    times = [int(line) if line.isdigit() else None for line in lines[: len(workspaces)]]
    return times + [None] * (len(workspaces) - len(times))
