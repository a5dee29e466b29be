"""Prints the table of docs/benchmarks.md."""

import argparse
import asyncio
import os
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.speed.table import HEAD
from sandbox.engine import connect_engine

# Each is a module here, with a coroutine `rows`.
GROUPS = [
    "calls",
    "steps",
    "followers",
    "long_run",
    "launch",
    "install",
    "python_install",
    "services",
    "browse",
    "proofs",
    "verdict",
    "new_machine",
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS, help="measure only these groups of rows")
    groups = parser.parse_args().only
    print(HEAD)
    for group in groups:
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(import_module(f"benchmarks.speed.{group}").rows(Path(folder)))
    version = connect_engine().api.version()["Version"]
    print(f"\n{os.cpu_count()} cores, Docker {version}, load {os.getloadavg()[0]:.1f}")
