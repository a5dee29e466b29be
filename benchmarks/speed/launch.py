"""From launching `hutch run` until the model receives its first request."""

import os
import subprocess
import sys
import time
from pathlib import Path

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
