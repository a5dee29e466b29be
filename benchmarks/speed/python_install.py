"""Start a project and install FastAPI and pytest: in a new sandbox, and on the host with a warm uv cache.

An index that allows caching, as the public one does, saves the host its requests too.
"""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.speed.install import take_turns
from benchmarks.speed.table import row
from sandbox import Options, Registry, Sandbox, users_index

ROUNDS = 15
JOB = "uv init --bare --name app && uv add fastapi pytest"


async def measure(scratch: Path) -> dict[str, list[float]]:
    """The host gets the image's own uv. The first round warms the mirror and the host's cache."""
    options = Options(registry=Registry(index=users_index()))
    async with Sandbox(scratch / "donor", options) as box:
        subprocess.run(["docker", "cp", "-qL", f"{box.container_id}:/opt/hutch/python/bin/uv", scratch], check=True)
        index = box.packages.registry.index.url or ""
    env = os.environ | {"PATH": f"{scratch}:/usr/bin:/bin", "UV_CACHE_DIR": f"{scratch}/cache"}
    env |= {"UV_PYTHON": os.path.realpath(sys.executable), "UV_DEFAULT_INDEX": index}
    return await take_turns(JOB, ROUNDS, scratch, options, env)


async def rows(scratch: Path) -> None:
    installs = await measure(scratch / "python")
    row("Install FastAPI and pytest", installs["Hutch"], {"the host": installs["host"]}, 1.5)
