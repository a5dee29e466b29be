"""Whole verdicts on three kinds of app, beside those of the last release, and the verdict after a follow-up.

A verdict is `hutch check DIR`, from its launch to its end, with a warm package mirror. Each check of the release must
still be made, and each that failed there must not pass. For the follow-up, a scripted model adds one line to the
checked Lovable app. Each of its replies takes as long as a quick hosted model's, and the time is from its last reply
to the verdict. The Lovable app and the monorepo are cloned from GitHub, and the Next.js app is model-written.
"""

import json
import shutil
import subprocess
import time
from pathlib import Path

from platformdirs import user_cache_path

from benchmarks.speed.release import HUTCH, RELEASE, ROOT, released_hutch
from benchmarks.speed.table import row
from tests.agent.driving import hutch, journal, plan, sh
from tests.endpoint import ScriptedEndpoint

REPLY_SECONDS = 5
DATASET = "timotheeiss/WebTestBench_dataset", "d842588bf214aef741b0e36414cb7d80d26c3937"
LOVABLE = "WebTestBench_0044"
MONOREPO = "CorentinTh/enclosed", "461c3d4"


def _clone(repository: str, commit: str) -> Path:
    """Kept in the user's cache, with nothing checked out."""
    home = user_cache_path("hutch") / "repositories" / repository
    if not home.exists():
        subprocess.run(["git", "clone", "-q", "--bare", f"https://github.com/{repository}", home], check=True)
    return home


def _unpacked(source: tuple[str, str], folder: Path, *paths: str) -> Path:
    folder.mkdir()
    archive = subprocess.run(
        ["git", "archive", source[1], *paths], cwd=_clone(*source), capture_output=True, check=True
    )
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    return folder


def _lovable(scratch: Path) -> Path:
    archive = f"web_applications_zip/{LOVABLE}.zip"
    shutil.unpack_archive(_unpacked(DATASET, scratch / "dataset", archive) / archive, scratch / "lovable")
    return next((scratch / "lovable").glob("*/package.json")).parent


def _check(program: Path, app: Path, run: Path) -> tuple[float, dict[tuple[str, str], bool]]:
    """The seconds, and whether each check passed."""
    began = time.perf_counter()
    done = subprocess.run([program, "check", app, "--out", run], cwd=run.parent, capture_output=True)
    seconds = time.perf_counter() - began
    assert done.returncode in (0, 1), done.stdout + done.stderr
    checks = json.loads((run / "result.json").read_text())["checks"]
    return seconds, {(it["name"], it["project"]): it["ok"] and not it["skipped"] for it in checks}


def _verdicts(title: str, app: Path, runs: Path, rounds: int) -> list[float]:
    """Today's goes first, so a mirror that is still cold counts against it."""
    ours, theirs, release = [], [], released_hutch()
    runs.mkdir()
    for round in range(rounds):
        now, found = _check(HUTCH, app, runs / str(round))
        before, found_before = _check(release, app, runs / f"release-{round}")
        lost = [key for key, passed in found_before.items() if key not in found or (found[key] and not passed)]
        assert not lost, lost
        ours.append(now)
        theirs.append(before)
    row(f"A verdict on {title}", ours, {f"at {RELEASE}:": theirs}, 0.5)
    return ours


def _follow_up(run: Path) -> float:
    edit = "echo 'console.info(\"Started\");' >> src/main.tsx"
    replies = iter([[plan((1, "program", "It logs its start."))], [sh(edit)]])

    def answer(_: object) -> object:
        time.sleep(REPLY_SECONDS)
        return next(replies, "Done.")

    with ScriptedEndpoint(answer) as model:
        done = hutch("resume", run, "-p", "Log the app's start.", "--no-tester", env=model.env)
    first, checked = journal(run, "checked")[:2]
    assert checked.failures == first.failures and len(checked.checks) == len(first.checks), done.stdout
    return checked.time - max(it.time for it in journal(run, "replied") if it.time < checked.time)


async def rows(scratch: Path) -> None:
    first = _verdicts("a Lovable app", _lovable(scratch), scratch / "lovable-runs", 2)
    later = [_follow_up(scratch / "lovable-runs/0")]
    row("Its verdict after a one-line follow-up", later, {"the first": first}, 0.5)
    _verdicts("a Next.js app", ROOT / "benchmarks/faults/apps/next-reading/app", scratch / "next-runs", 2)
    _verdicts("a monorepo", _unpacked(MONOREPO, scratch / "monorepo"), scratch / "monorepo-runs", 1)
