"""`make demo` on a new machine, and the size of the image that it builds: for HEAD and for the last release.

Each gets a clean clone, empty caches for pip and the mirror, and a Docker engine of its own that has only the base
image, so the base's download is not timed. The base is the one that Hutch uses on this machine: Node's own image, or
the larger stand-in `hutch-base` (341 MB) where that can't be pulled. The size includes it. There is one round, as the
release takes minutes. Starting an engine needs root, on Linux.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from docker.errors import DockerException
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

import docker
from benchmarks.speed.release import RELEASE, ROOT
from benchmarks.speed.table import limit_row, row
from sandbox.engine import connect_engine
from sandbox.image import FALLBACK_BASE


@retry(retry=retry_if_exception_type(DockerException), stop=stop_after_delay(60), wait=wait_fixed(0.2), reraise=True)
def _connect(address: str) -> docker.APIClient:
    return docker.APIClient(address, timeout=600)


@contextmanager
def _new_engine(folder: Path) -> Iterator[tuple[str, docker.APIClient]]:
    """Its address and a client. It shares the default bridge: told to have none, it would delete the machine's."""
    (folder / "daemon.json").write_text("{}")
    with tempfile.TemporaryDirectory(dir="/run") as run, (folder / "dockerd.log").open("w") as log:
        address, name = f"unix://{run}/docker.sock", f"hutch-bench-{os.getpid()}"  # A socket's path must be short.
        command = ["dockerd", f"--host={address}", f"--exec-root={run}", f"--pidfile={run}/pid"]
        command += [f"--data-root={folder}/engine", f"--config-file={folder}/daemon.json"]
        command += [f"--containerd-namespace={name}", f"--containerd-plugins-namespace={name}-plugins"]
        command += ["--iptables=false", "--ip-forward=false", "--ip-masq=false"]
        with subprocess.Popen(command, stdout=log, stderr=log) as engine:
            try:
                with closing(_connect(address)) as api:
                    yield address, api
            finally:
                engine.terminate()
                engine.wait()
                subprocess.run(["umount", "--quiet", f"{run}/netns/default"], check=False)  # The engine leaves it.


def _base() -> str:
    if connect_engine().api.images(FALLBACK_BASE):
        return FALLBACK_BASE
    return str(re.findall(r"(?m)^ARG BASE_IMAGE=(.*)", (ROOT / "docker/Dockerfile").read_text())[0])


def measure(folder: Path, commit: str) -> tuple[float, float]:
    """The seconds of `make demo`, and the image's bytes."""
    clone = folder / "hutch"
    subprocess.run(["git", "clone", "-q", "--no-checkout", ROOT, clone], check=True)
    subprocess.run(["git", "checkout", "-q", commit], cwd=clone, check=True)
    with _new_engine(folder) as (address, api):
        api.load_image(connect_engine().api.get_image(_base()))
        ours = ("HUTCH_CACHE_DIR", "HUTCH_IMAGE", "DOCKER_CONTEXT", "MAKEFLAGS", "ARGS", "PYTHONDONTWRITEBYTECODE")
        env = {name: value for name, value in os.environ.items() if name not in ours} | {"DOCKER_HOST": address}
        env |= {name: str(folder / name) for name in ("XDG_CACHE_HOME", "XDG_DATA_HOME", "PIP_CACHE_DIR")}
        began = time.perf_counter()
        done = subprocess.run(["make", "demo"], cwd=clone, env=env, stdin=subprocess.DEVNULL, capture_output=True)
        seconds = time.perf_counter() - began
        assert done.returncode == 0, (done.stdout + done.stderr).decode()[-3000:]  # So the run has passed.
        return seconds, api.inspect_image("hutch:latest")["Size"]


async def rows(scratch: Path) -> None:
    if os.geteuid() != 0 or not shutil.which("dockerd"):
        print("new_machine is left out: it starts dockerd, which needs root.", file=sys.stderr)
        return
    (seconds, size), (old_seconds, __) = (measure(scratch / commit, commit) for commit in ("HEAD", RELEASE))
    row("`make demo` on a new machine", [seconds], {f"at {RELEASE}:": [old_seconds]}, 0.5)
    limit_row("The image's size", size, 1.2e9, lambda size: f"{size / 1e9:.2f} GB")
