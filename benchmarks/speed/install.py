"""Scaffold, install and build a Vite project: in a new sandbox, and on the host with a warm pnpm store.

The sandbox has a warm mirror, and the image's store, which holds the versions that were current when it was built.
"""

import os
import subprocess
import time
from pathlib import Path

from benchmarks.speed.table import row
from sandbox import Options, Sandbox

ROUNDS = 7
JOB = "pnpm create vite app --template react-ts --no-interactive && cd app && pnpm install && pnpm build"


async def measure(scratch: Path) -> dict[str, list[float]]:
    """The host gets the image's own Node and pnpm. The first round warms the mirror and the host's store."""
    tools = scratch / "tools"
    tools.mkdir()
    async with Sandbox(scratch / "donor") as box:
        for folder, name in (("/opt/hutch/node/", "node"), ("/opt/hutch/node_modules", "node_modules")):
            subprocess.run(["docker", "cp", "-qL", f"{box.container_id}:{folder}", tools / name], check=True)
    env = os.environ | {"PATH": f"{tools}/node/bin:{tools}/node_modules/.bin:/usr/bin:/bin", "HOME": str(scratch)}
    env |= {"pnpm_config_update_notifier": "false"}
    return await take_turns(JOB, ROUNDS, scratch, Options(), env)


async def take_turns(
    job: str, rounds: int, scratch: Path, options: Options, env: dict[str, str]
) -> dict[str, list[float]]:
    """Time a job in a new sandbox and on the host, in turn. A round that warms the caches comes first."""
    seconds: dict[str, list[float]] = {"Hutch": [], "host": []}
    for round in range(rounds + 1):
        async with Sandbox(scratch / f"sandbox-{round}", options) as box:
            began = time.perf_counter()
            result = await box.run(job)
            seconds["Hutch"].append(time.perf_counter() - began)
            assert result.exit_code == 0, result.output
        (folder := scratch / f"host-{round}").mkdir()
        began = time.perf_counter()
        done = subprocess.run(["bash", "-c", job], cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True)
        seconds["host"].append(time.perf_counter() - began)
        assert done.returncode == 0, done.stdout + done.stderr
    return {name: values[1:] for name, values in seconds.items()}


async def rows(scratch: Path) -> None:
    installs = await measure(scratch)
    row("Scaffold, install and build", installs["Hutch"], {"the host": installs["host"]}, 1.1)
