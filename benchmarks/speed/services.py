"""PostgreSQL in a sandbox, beside `docker run` starting the same build the way that the official image does.

PostgreSQL 16 is already fetched. Hutch starts a new sandbox with a new run's data, synced to the disk, and makes the
user and the database. `docker run` takes the same image through `initdb`, a first server that makes the database, and
then the real one. The reset is the clean room's, with 10 tables of 100 rows.
"""

import os
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

from benchmarks.speed.release import RELEASE, ROOT
from benchmarks.speed.table import row
from sandbox import Options, Sandbox, ServiceSetup, ServiceSpec
from sandbox.services.programs import choose

ROUNDS = 9
SPEC = ServiceSpec("db", "postgres", "16", user="app", password="secret", databases=("app",))
# The official entry point makes the database on a first server that only has a socket, and then starts the real one.
OFFICIAL = """
set -e; export PATH=$0/bin:$PATH PGDATA=/scratch/data
initdb -U app --pwfile=<(echo secret)
pg_ctl -o "-c listen_addresses=''" -w start
psql -U app -d postgres -c 'create database app'
pg_ctl -m fast -w stop
echo The real server starts.
exec postgres -h '*' 2>&1
"""
SCHEMA = """psql -q -v ON_ERROR_STOP=1 <<'SQL'
select format('create table t%s (id serial primary key, name text unique)', n),
    format('insert into t%s (name) select generate_series(1, 100)', n) from generate_series(1, 10) n \\gexec
SQL"""
PLAIN_START = """
import asyncio, sys, time
from pathlib import Path
import sandbox

async def start(name):
    folder = Path(sys.argv[1], name)
    more = {"services": sandbox.ServiceSetup(folder / "services")} if hasattr(sandbox, "ServiceSetup") else {}
    began = time.perf_counter()
    async with sandbox.Sandbox(folder / "workspace", **more) as box:
        await box.run("true")
        return time.perf_counter() - began

asyncio.run(start("warm-up"))
print(asyncio.run(start("measured")))
"""


def _docker_run(image: str) -> float:
    name, programs = f"hutch-bench-{os.urandom(6).hex()}", f"{Options().programs_volume}:/opt/programs:ro"
    command = ["docker", "run", "--name", name, "--network", "none", "-u", "10001", "-v", programs, "-v", "/scratch"]
    command += ["--entrypoint", "bash", image, "-c", OFFICIAL, choose(SPEC).prefix]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
        try:
            for awaited in ("The real server starts.", "ready to accept connections"):
                assert any(awaited in line for line in run.stdout), f"PostgreSQL ended before: {awaited}"
            return time.perf_counter() - began
        finally:
            subprocess.run(["docker", "rm", "-fv", name], capture_output=True, check=True)


async def measure(scratch: Path) -> dict[str, list[float]]:
    seconds = defaultdict(list)
    async with Sandbox(None) as room:
        await room.services.start([SPEC])
        assert (await room.run(SCHEMA)).exit_code == 0
        await room.services.save()
        saved = await room.services.inventory()
        for round in range(ROUNDS):
            folder = scratch / str(round)
            began = time.perf_counter()
            async with Sandbox(folder / "workspace", services=ServiceSetup(folder / "services")) as box:
                await box.services.start([SPEC])
                seconds["ready"].append(time.perf_counter() - began)
            seconds["docker"].append(_docker_run(room.image_id))
            assert (await room.run("psql -c 'delete from t1'")).exit_code == 0
            began = time.perf_counter()
            await room.services.reset()
            seconds["reset"].append(time.perf_counter() - began)
            assert await room.services.inventory() == saved
    return seconds


def measure_plain_start(scratch: Path) -> tuple[list[float], list[float]]:
    """From nothing to a first command, with today's code and with that of RELEASE, in turns."""
    (old := scratch / RELEASE).mkdir(parents=True)
    archive = subprocess.run(
        ["git", "archive", RELEASE, "sandbox", "docker"], cwd=ROOT, capture_output=True, check=True
    )
    subprocess.run(["tar", "-x"], cwd=old, input=archive.stdout, check=True)
    seconds: tuple[list[float], list[float]] = [], []
    for round in range(2 * ROUNDS + 1):
        for at, source in ((1, old), (0, ROOT)):
            command = [sys.executable, "-c", PLAIN_START, scratch / f"{round}-{at}"]
            seconds[at].append(float(subprocess.run(command, cwd=source, stdout=subprocess.PIPE, check=True).stdout))
    return seconds


async def rows(scratch: Path) -> None:
    seconds = await measure(scratch / "services")
    peer = {"`docker run`": seconds["docker"]}
    row("A new sandbox with PostgreSQL ready", seconds["ready"], peer, 0.5)
    row("PostgreSQL's reset between proofs", seconds["reset"], peer, 0.1)
    now, before = measure_plain_start(scratch / "plain")
    row("A start with no service", now, {f"at {RELEASE}:": before}, 1.0)
