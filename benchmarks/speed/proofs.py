"""Replaying 20 proofs, against Playwright's test runner on the same proofs as `hutch export --proofs` writes them.

The apps are two of benchmarks/faults, with their builder's and tester's flows, repeated up to 20. Each side has a
sandbox of its own with the same Chromium, and starts the app's server anew for each proof. Installing, building and
starting Chromium are left out: Playwright's time runs from the end of one more test, which comes first, to the end of
the last. It has one worker, which is its default on two cores. Only Hutch takes screenshots.
"""

import json
import time
from contextlib import aclosing
from datetime import datetime
from itertools import cycle, islice
from pathlib import Path

from agent.checks.app.deploying import deploy_recipe
from agent.checks.app.replay import replay_flows
from agent.checks.app.running_app import RunningApp
from agent.checks.clean_room import CleanRoom
from agent.runtime.audit import NetworkAudit
from agent.session.proof_export import proof_files
from agent.transfer.export import write_tree
from benchmarks.faults.cases import App, load_apps
from benchmarks.speed.table import row
from sandbox import Options, Sandbox

ROUNDS = 3
PROOFS = 20
APPS = {"react-cart": "a front end", "express-notes": "an app with a server"}
RUN = """ln -sfn /opt/hutch/node_modules node_modules
CHROMIUM_PATH=/usr/bin/chromium-headless-shell node node_modules/.bin/playwright test --reporter json"""


async def _playwright(box: Sandbox) -> float:
    report = json.loads((await box.run(RUN, cwd="proofs", keep=5_000_000, timeout=900)).stdout)
    assert report["stats"]["expected"] == PROOFS + 1, report["errors"] or report["stats"]
    _, first, *__, last = (spec["tests"][0]["results"][0] for spec in report["suites"][0]["specs"])
    between = datetime.fromisoformat(last["startTime"]) - datetime.fromisoformat(first["startTime"])
    return between.total_seconds() + float(last["duration"]) / 1000


async def measure(case: App, scratch: Path) -> tuple[list[float], list[float]]:
    tree, room = case.tree(), CleanRoom(Options(), 300, scratch, NetworkAudit(lambda _: None))
    async with aclosing(room):
        await room.open()
        app = await deploy_recipe(room, tree, ())
        assert isinstance(app, RunningApp), app
        tried = await replay_flows(app, [proof for proof in (*case.proofs, *case.tester_proofs) if proof.flow], 0)
        proofs = list(islice(cycle(result for result, _ in tried if result.state == "held"), PROOFS))
        titled = {str(at): proof for at, proof in enumerate([proofs[0], *proofs])}
        tests = await proof_files(app, tree, (), titled, "..")
        write_tree(tree, scratch / case.name)
        write_tree(tests, scratch / case.name / "proofs")
        ours, theirs = [], []
        async with Sandbox(scratch / case.name, Options()) as box:
            for _ in range(ROUNDS):
                began = time.perf_counter()
                played = await replay_flows(app, proofs, 0)
                ours.append(time.perf_counter() - began)
                assert [result.state for result, _ in played] == ["held"] * PROOFS
                theirs.append(await _playwright(box))
    return ours, theirs


async def rows(scratch: Path) -> None:
    cases = {case.name: case for case in load_apps()}
    for name, what in APPS.items():
        ours, theirs = await measure(cases[name], scratch)
        row(f"Replaying {PROOFS} proofs of {what}", ours, {"Playwright on the exported tests": theirs}, 0.5)
