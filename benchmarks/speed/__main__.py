"""Prints the table of docs/benchmarks.md. Every figure is a median."""

import argparse
import asyncio
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.speed import browse, calls, followers, install, launch, python_install, services, steps, verdict
from sandbox import Registry
from sandbox.engine import connect_engine
from sandbox.image import ensure_image


def ms(seconds: list[float]) -> str:
    value = 1000 * median(seconds)
    return f"{value:,.{2 if value < 1 else 1 if value < 100 else 0}f} ms"


def row(measure: str, ours: list[float], peers: dict[str, list[float]], target: float | None) -> None:
    ratio = median(ours) / min(map(median, peers.values()))
    beside = "; ".join(f"{name} {ms(values)}" for name, values in peers.items())
    met = f"{target}×, {'met' if ratio <= target else 'missed'}" if target else ""
    print(f"| {measure} | {ms(ours)} | {beside} | {ratio:.2f}× | {met} |", flush=True)


def launches() -> list[list[float]]:
    # An installed copy has its bytecode, so this one may write its own.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    commands = [Path(sys.executable).with_name("hutch"), "--help"], [sys.executable, "-c", "import openai"]
    seconds: list[list[float]] = [[], []]
    for _ in range(11):
        for command, samples in zip(commands, seconds, strict=True):
            began = time.perf_counter()
            subprocess.run(command, stdout=subprocess.DEVNULL, env=env, check=True)
            samples.append(time.perf_counter() - began)
    return seconds


async def python_row(scratch: Path) -> None:
    installs = await python_install.measure(scratch / "python")
    row("Install FastAPI and pytest", installs["Hutch"], {"the host": installs["host"]}, 1.5)


async def follower_rows(scratch: Path) -> None:
    seconds = await followers.measure(scratch / "followers")
    row("A step with 20 followers", seconds["20"], {"with none": seconds["none"]}, 1.1)
    row("A step with a stalled follower", seconds["stalled"], {"with none": seconds["none"]}, 1.1)


async def service_rows(scratch: Path) -> None:
    seconds = await services.measure(scratch / "services")
    peer = {"`docker run`": seconds["docker"]}
    row("A new sandbox with PostgreSQL ready", seconds["ready"], peer, 0.5)
    row("PostgreSQL's reset between proofs", seconds["reset"], peer, 0.1)
    now, before = services.measure_plain_start(scratch / "plain")
    row("A start with no service", now, {f"at {services.RELEASE}:": before}, 1.0)


async def main(scratch: Path) -> None:
    samples = await calls.measure(scratch, ensure_image(connect_engine().api, None, Registry()))
    ours = samples.pop("Hutch")
    print("| Measure | Hutch | Beside | Ratio to the fastest | Target |\n|---|---|---|---|---|")
    for measure, key, target in (("Start to first command", "start", 0.9), ("`bash -c true`", "true", 0.6)):
        row(measure, ours[key], {name: values[key] for name, values in samples.items()}, target)
    row("Read a small file", ours["read"], {name: values["read"] for name, values in samples.items()}, 0.3)
    early = await steps.measure(scratch / "early", 30, 0)
    row("A whole step", early, {"one `docker exec`": ours["exec"]}, 0.5)
    await follower_rows(scratch)
    installs = await install.measure(scratch)
    row("Scaffold, install and build", installs["Hutch"], {"the host": installs["host"]}, 1.5)
    await python_row(scratch)
    await service_rows(scratch)
    browsing, playwright = await browse.measure(scratch / "browse")
    row("`browse`: load, click, tree, screenshot", browsing, {"a warm Playwright": playwright}, 1.5)
    help, sdk = launches()
    row("`hutch --help`", help, {"`import openai`": sdk}, 0.25)
    first, sdk = launch.measure(scratch / "launch")
    row("Launch to the first model request", first, {"`import openai`": sdk}, 1.5)
    verdicts, old_checks = verdict.measure(scratch)
    row("The demo's whole verdict", verdicts, {f"the checks of {verdict.RELEASE}": old_checks}, 2.5)
    memory = median(ours["memory"])
    print(f"| An idle sandbox's memory | {memory:.0f} MB | | | 30 MB, {'met' if memory <= 30 else 'missed'} |")
    row("A step at 300 steps of history", await steps.measure(scratch / "late", 300, 0), {"at 30:": early}, None)
    some = await steps.measure(scratch / "some", 30, 1000)
    row("A step at 10,000 files", await steps.measure(scratch / "many", 30, 10_000), {"at 1,000:": some}, None)
    print(
        f"\n{os.cpu_count()} cores, Docker {connect_engine().api.version()['Version']}, load {os.getloadavg()[0]:.1f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    alone = {"python": python_row, "followers": follower_rows, "services": service_rows}
    parser.add_argument("only", nargs="?", choices=alone, help="measure only these rows")
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(alone.get(only, main)(Path(folder)))
