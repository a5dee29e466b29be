"""The demo's whole verdict, beside the checks of the first release, which loaded only the front page."""

import json
import subprocess
import sys
import venv
from pathlib import Path

from platformdirs import user_cache_path

from benchmarks.speed.table import row

RELEASE = "10be60c"
ROOT = Path(__file__).parents[2]


def _release() -> Path:
    home = user_cache_path("hutch") / f"release-{RELEASE}"
    if not (home / "bin/hutch").exists():
        venv.create(home, with_pip=True)
        subprocess.run([home / "bin/pip", "install", "-qq", f"git+file://{ROOT}@{RELEASE}"], check=True)
    return home / "bin/hutch"


def _seconds(hutch: Path, folder: Path) -> float:
    """From the model's answer to the stored status."""
    subprocess.run(
        [hutch, "run", "--replay", "demo", "--out", folder], cwd=folder.parent, capture_output=True, check=True
    )
    last = {event["type"]: event for event in map(json.loads, (folder / "events.jsonl").read_text().splitlines())}
    assert last["finished"]["status"] == "passed", last["finished"]["reason"]
    return last["finished"]["time"] - last["replied"]["time"]


def measure(scratch: Path, rounds: int = 3) -> tuple[list[float], list[float]]:
    programs = Path(sys.executable).with_name("hutch"), _release()
    turns = [[_seconds(hutch, scratch / f"demo-{n}-{at}") for at, hutch in enumerate(programs)] for n in range(rounds)]
    return [ours for ours, _ in turns], [theirs for _, theirs in turns]


async def rows(scratch: Path) -> None:
    verdicts, old_checks = measure(scratch)
    row("The demo's whole verdict", verdicts, {f"the checks of {RELEASE}": old_checks}, 2.5)
