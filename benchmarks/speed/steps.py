"""A whole step with an instant model: request, command, journal and checkpoint.

The request goes over HTTP to a scripted model, and the one command writes a file. The two projects take turns.
"""

import itertools
import multiprocessing
import time
from multiprocessing.connection import Connection
from pathlib import Path

from agent import Host, Settings, Spec, run
from benchmarks.speed.table import row
from tests.agent.driving import sh
from tests.endpoint import ScriptedEndpoint

LAST, ROUNDS = 20, 2


def _serve(parent: Connection, steps: int) -> None:
    replies = [[sh(f"echo {n} > step.txt; seq {n} {n + 100}")] for n in range(steps)]
    with ScriptedEndpoint([*replies, "done"]) as endpoint:
        parent.send(endpoint.env)
        parent.recv()


async def measure(folder: Path, steps: int, files: int) -> list[float]:
    """The seconds that each of a run's last steps took. The model is another process, as a real one is."""
    project = folder / "project"
    project.mkdir(parents=True)
    for n in range(files):
        (project / f"part{n // 50}").mkdir(exist_ok=True)
        (project / f"part{n // 50}/{n}.txt").write_text(f"{n}\n")
    ours, theirs = multiprocessing.Pipe()
    model = multiprocessing.get_context("spawn").Process(target=_serve, args=(theirs, steps))
    model.start()
    marks = []

    def mark(event) -> None:
        if getattr(event, "cause", "") == "step":
            marks.append(time.perf_counter())

    try:
        settings = Settings(
            **{name.lower(): value for name, value in ours.recv().items()}, context_window=10**6, tester=False
        )
        spec = Spec(prompt="Count.", start=str(project), max_steps=steps + 1, memory=False)
        result = await run(spec, folder / "run", Host(settings, mark))
    finally:
        ours.send(None)
        model.join()
    assert result.status == "unchecked" and len(marks) == steps, result.reason
    return [after - before for before, after in itertools.pairwise(marks[-LAST - 1 :])]


async def rows(scratch: Path) -> None:
    early, late = await measure(scratch / "early", 30, 0), await measure(scratch / "late", 300, 0)
    row("A step at 300 steps of history", late, {"at 30:": early}, None)
    some, many = [], []
    for round in range(ROUNDS):
        some += await measure(scratch / f"some-{round}", 30, 1000)
        many += await measure(scratch / f"many-{round}", 30, 10_000)
    row("A step at 10,000 files", many, {"at 1,000:": some}, 1.5)
