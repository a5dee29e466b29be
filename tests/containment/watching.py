"""Runs `hutch` as a process of its own, and holds it to what every hostile task must leave true."""

import asyncio
import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from agent.report.result import EXIT_CODES
from tests.agent.driving import HUTCH, journal, sh, started
from tests.endpoint import ScriptedEndpoint

MOST_MEMORY = 300 << 20
SMALL = {"cpus": "0.5", "memory": "256m", "processes": "64"}

needs_root = pytest.mark.skipif(os.geteuid() != 0 and not os.environ.get("CI"), reason="it mounts and starts engines")

# A child's peak starts at its parent's size, so a small parent stands between pytest and hutch.
_WEIGH = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:])
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak if sys.platform == "darwin" else peak << 10, file=sys.stderr)
sys.exit(code)
"""


@dataclass
class Watched:
    status: str
    reason: str
    told: list[str]


async def watch(replies, *flags, out="run", resume=False, env=None, prefix=(), **settings):
    """Do a run. It must end in a status, with no traceback and within the bound on memory."""
    settings = {f"HUTCH_{name.upper()}": str(value) for name, value in (SMALL | settings).items()}
    verb = ["resume", out] if resume else ["run", "--out", out, *([] if "--replay" in flags else ["-p", "A task."])]
    command = [*prefix, sys.executable, "-c", _WEIGH, *HUTCH, *verb, "--json", "--risky", "allow", *flags]
    with ScriptedEndpoint(replies) as model:
        process = await asyncio.create_subprocess_exec(
            *map(str, command),
            env=os.environ | model.env | settings | (env or {}),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        stdout, stderr = (item.decode() for item in await process.communicate())
    assert stdout and "Traceback" not in stderr, stderr[-4000:]
    result, peak = json.loads(stdout), int(stderr.split()[-1])
    print(f"peak memory {peak >> 20} MB; {result['status']}: {result['reason']}")
    assert peak < MOST_MEMORY
    assert process.returncode == EXIT_CODES[result["status"]]
    assert json.loads(Path(out, "result.json").read_text()) == result
    return Watched(result["status"], result["reason"], [item.outcome.text for item in journal(out, "call_finished")])


@pytest.fixture(scope="module")
async def neighbour(tmp_path_factory):
    async with started(tmp_path_factory.mktemp("neighbour")) as bench:
        yield bench


@pytest.fixture
def endure(neighbour, drive):
    """Like `watch`, while another sandbox must keep answering. Afterwards the run must resume."""

    async def start(replies, *flags, **settings):
        run = asyncio.create_task(watch(replies, *flags, **settings))
        while not (await asyncio.wait([run], timeout=0.5))[0]:
            assert (await neighbour.box.run("echo here", timeout=30)).output == "here\n"
        watched = run.result()
        again = await drive([[sh("echo again | tee again.txt")], "Done."], request="Go on.")
        assert again.result.status in ("passed", "unchecked"), again.result.reason
        assert "\nagain" in again.told[-1]
        return watched

    return start
