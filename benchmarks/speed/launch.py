"""From launching `hutch run` until the model receives its first request."""

import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.speed.table import row
from tests.endpoint import ScriptedEndpoint

ROUNDS = 11


def measure(folder: Path) -> tuple[list[float], list[float]]:
    """Hutch's seconds and those of `import openai`, in turns. The first round writes the bytecode."""
    folder.mkdir()
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    command = [Path(sys.executable).with_name("hutch"), "run", "-p", "Build a counter.", "--max-steps", "1"]
    arrivals, ours, theirs = [], [], []

    def reply(_):
        arrivals.append(time.perf_counter())
        return [("execute_command", {"command": "true"})]

    with ScriptedEndpoint(reply) as model:
        env |= model.env | {"HUTCH_DATA_DIR": str(folder / "data")}
        for round in range(ROUNDS + 1):
            began = time.perf_counter()
            done = subprocess.run(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True)
            assert len(arrivals) == round + 1, done.stdout + done.stderr
            ours.append(arrivals[-1] - began)
            began = time.perf_counter()
            subprocess.run([sys.executable, "-c", "import openai"], env=env, check=True)
            theirs.append(time.perf_counter() - began)
    return ours[1:], theirs[1:]


def _help() -> list[list[float]]:
    # An installed copy has its bytecode, so this one may write its own.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    commands = [Path(sys.executable).with_name("hutch"), "--help"], [sys.executable, "-c", "import openai"]
    seconds: list[list[float]] = [[], []]
    for _ in range(ROUNDS):
        for command, samples in zip(commands, seconds, strict=True):
            began = time.perf_counter()
            subprocess.run(command, stdout=subprocess.DEVNULL, env=env, check=True)
            samples.append(time.perf_counter() - began)
    return seconds


async def rows(scratch: Path) -> None:
    help, sdk = _help()
    row("`hutch --help`", help, {"`import openai`": sdk}, 0.25)
    first, sdk = measure(scratch / "launch")
    row("Launch to the first model request", first, {"`import openai`": sdk}, 1.5)
