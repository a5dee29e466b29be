"""A sandbox's start, its calls and its idle memory.

Each tool is called through its Python API. SWE-ReX gets its server ready-made and runs single commands, not a session.
mini-swe-agent runs `bash -c` without its default `-l`, and reads with `cat`. Memory is that of the container's cgroup.
"""

import asyncio
import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from platformdirs import user_cache_path

from benchmarks.speed import steps
from benchmarks.speed.peer import timed
from benchmarks.speed.table import limit_row, row
from sandbox import Registry, Sandbox
from sandbox.engine import connect_engine
from sandbox.image import ensure_image

PEERS = ("swe-rex==1.4.0", "mini-swe-agent==2.4.6", "aiohttp")
ROUNDS = 9

Samples = dict[str, dict[str, list[float]]]


def install_peers() -> Path:
    home = user_cache_path("hutch") / "peers"
    ready = home / " ".join(PEERS)
    if not ready.exists():
        print("Installing the peers into", home, file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", home], check=True)
        install = [home / "bin/pip", "install", "-qq"]
        subprocess.run([*install, *PEERS], check=True)
        for_the_image = ["--target", home / "server", "--python-version", "3.11", "--only-binary", ":all:"]
        subprocess.run([*install, *for_the_image, PEERS[0]], check=True)
        start = home / "server/start/swerex-remote"
        start.parent.mkdir()
        start.write_text('#!/bin/sh\nPYTHONPATH=/rex exec python3 -c "from swerex.server import main; main()" "$@"\n')
        start.chmod(0o755)
        ready.touch()
    return home


async def hutch_round(workspace: Path) -> dict[str, list[float]]:
    began = time.perf_counter()
    async with Sandbox(workspace) as box:
        assert (await box.run("true")).exit_code == 0
        start = time.perf_counter() - began
        await box.files.write("small", b"localhost\n")
        samples = {"start": [start], "true": await timed(lambda: box.run("true"))}
        samples["read"] = await timed(lambda: box.files.read("small"))
        samples["exec"] = await timed(lambda: docker_exec(box.container_id))
        stats = await asyncio.to_thread(connect_engine().api.stats, box.container_id, stream=False)
        return samples | {"memory": [stats["memory_stats"]["usage"] / 2**20]}


async def docker_exec(container: str) -> None:
    subprocess.run(["docker", "exec", container, "bash", "-c", "true"], check=True)


async def measure(scratch: Path, image: str) -> Samples:
    """The three take turns, so that a change in the machine's load touches them alike. The first round warms up."""
    home, samples = install_peers(), defaultdict(lambda: defaultdict(list))
    quiet = os.environ | {"MSWEA_SILENT_STARTUP": "1", "MSWEA_GLOBAL_CONFIG_DIR": str(scratch)}
    for round in range(ROUNDS + 1):
        results = {"Hutch": await hutch_round(scratch / f"calls-{round}")}
        for peer in ("SWE-ReX", "mini-swe-agent"):
            command = [home / "bin/python", "-P", Path(__file__).with_name("peer.py"), peer, image, home / "server"]
            done = subprocess.run(command, capture_output=True, text=True, env=quiet)
            assert done.returncode == 0, done.stderr
            results[peer] = json.loads(done.stdout.splitlines()[-1])
        for name, result in results.items() if round else ():
            for measure, values in result.items():
                samples[name][measure] += values
    return samples


async def rows(scratch: Path) -> None:
    samples = await measure(scratch, ensure_image(connect_engine().api, None, Registry()))
    ours = samples.pop("Hutch")
    measures = (
        ("Start to first command", "start", 0.9),
        ("`bash -c true`", "true", 0.5),
        ("Read a small file", "read", 0.3),
    )
    for title, key, target in measures:
        row(title, ours[key], {name: values[key] for name, values in samples.items()}, target)
    row("A whole step", await steps.measure(scratch / "step", 30, 0), {"one `docker exec`": ours["exec"]}, 0.5)
    limit_row("An idle sandbox's memory", median(ours["memory"]), 30, "{:.0f} MB".format)
