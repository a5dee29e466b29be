"""An engine that restarts, gVisor, and users other than root, all on a private engine."""

import asyncio
import os
import shlex
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from agent.runtime import supervisor
from sandbox.container import OWNER_LABEL
from sandbox.removal import remove_tree
from tests.agent.driving import ROOT, hutch, journal, sh, until, write
from tests.containment.private_engine import GROUP, PrivateEngine
from tests.containment.watching import needs_root, watch
from tests.registry import MockRegistry

pytestmark = needs_root
ROOMY = {"cpus": 2, "memory": "4g", "processes": 1024}


@pytest.fixture(scope="module")
def open_folder():
    """Other users can't enter pytest's own folders, and those are too long for a socket's path."""
    folder = Path(tempfile.mkdtemp(prefix="hutch-"))
    folder.chmod(0o755)
    yield folder
    remove_tree(folder)


@pytest.fixture(scope="module")
def private(open_folder):
    with PrivateEngine(open_folder) as engine:
        yield engine


async def stop_during_a_command(private, run):
    await asyncio.to_thread(until, lambda: run.done() or Path("run/workspace/began").exists())
    await asyncio.to_thread(private.stop)


async def test_a_run_outlasts_a_restart_of_the_engine(private):
    run = asyncio.create_task(watch([[sh("touch began; sleep 200")], [sh("ls")], "Done."], env=private.env))
    await stop_during_a_command(private, run)
    private.start()
    watched = await run
    assert watched.status == "unchecked"
    assert "The sandbox died" in watched.told[0] and watched.told[1].endswith("began")
    assert (await watch(["Done."], "-p", "Go on.", resume=True, env=private.env)).status == "unchecked"
    until(
        lambda: not private.api.containers(all=True) and not private.api.volumes({"label": OWNER_LABEL})["Volumes"], 30
    )


async def test_the_model_is_not_blamed_when_the_engine_takes_its_last_sandbox(private, drive, monkeypatch):
    monkeypatch.setattr(supervisor, "RESTARTS", 0)
    for name, value in private.env.items():
        monkeypatch.setenv(name, value)
    run = asyncio.create_task(drive([[sh("touch began; sleep 200")]]))
    await stop_during_a_command(private, run)
    try:
        result = (await run).result
    finally:
        private.start()
    assert result.status == "error" and "Docker could not be reached" in result.reason


@pytest.mark.exhaustive
async def test_an_engine_that_stays_away_is_an_error_and_the_run_resumes(private):
    run = asyncio.create_task(watch([[sh("touch began; sleep 200")]], env=private.env))
    await stop_during_a_command(private, run)
    try:
        watched = await run
    finally:
        private.start()
    assert watched.status == "error" and "Docker could not" in watched.reason
    assert (await watch(["Done."], resume=True, env=private.env)).status == "unchecked"


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("command", "statuses"),
    [
        ("for n in $(seq 500); do head -c 1M /dev/zero > $n; done; sleep 100", {"limit"}),
        ("tail /dev/zero", {"unchecked"}),
        ("chmod 0 /workspace; kill -9 1; kill -9 -1", {"unchecked", "failed"}),
    ],
)
async def test_hogs_under_gvisor_earn_no_error(private, command, statuses):
    replies = [[write("a.txt", "a"), sh(command)], "Done."]
    run = await watch(replies, env=private.env, runtime="runsc", memory="1g", processes=512, disk="30m")
    assert run.status in statuses


def test_an_unknown_runtime_is_named_before_the_model_is_asked(private):
    done = hutch("run", "--replay", "demo", "--out", "run", env=private.env | {"HUTCH_RUNTIME": "absent"})
    assert done.returncode == 3 and "absent" in done.stdout and not journal("run", "replied")


def become(uid, home):
    """A command's prefix. In a mount namespace of its own, Python and the checkout are shown past closed folders."""
    needed = [Path(path).resolve() for path in (sys.base_prefix, sys.prefix, ROOT)]
    closed = {path: up for path in needed for up in path.parents if not up.stat().st_mode & stat.S_IXOTH}
    script = [f"exec {3 + n}< {shlex.quote(str(path))}" for n, path in enumerate(closed)]
    script += [shlex.join(["mount", "-t", "tmpfs", "-o", "mode=755", "open", str(up)]) for up in {*closed.values()}]
    script += [
        shlex.join(["mount", "--no-canonicalize", "-o", "bind,X-mount.mkdir", f"/proc/self/fd/{3 + n}", str(path)])
        for n, path in enumerate(closed)
    ]
    user = ["setpriv", f"--reuid={uid}", f"--regid={uid}", f"--groups={GROUP}"]
    places = ["env", "-C", home, f"HOME={home}", f"HUTCH_DATA_DIR={home}/data", f"HUTCH_CACHE_DIR={home}/cache"]
    return ["unshare", "--mount", "bash", "-ec", "\n".join([*script, 'exec "$@"']), "-", *user, *places]


@pytest.fixture
def home(open_folder, uid):
    folder = Path(tempfile.mkdtemp(dir=open_folder))
    os.chown(folder, uid, uid)
    return folder


@pytest.mark.parametrize("uid", [1000, pytest.param(12345, marks=pytest.mark.exhaustive)])
async def test_a_users_files_are_theirs_to_change_and_delete(private, home, uid):
    work = "chmod +x run.sh && ./run.sh && pnpm init && pnpm add left && git init && git add . && git commit -m first"
    with MockRegistry() as registry:
        registry.publish("left")
        replies = [[write("run.sh", "echo ran"), write("src/a.txt", "a"), sh(f"{work} && id -u")], "Done."]
        options = {"out": home / "run", "env": private.env, "prefix": become(uid, home), **ROOMY}
        run = await watch(replies, "--max-steps", 1, npm_registry=registry.url, **options)
    assert run.told[2].startswith("Exit code 0.") and run.told[2].endswith(f"\n{uid}")
    workspace = home / "run/workspace"
    assert {(path.lstat().st_uid, path.lstat().st_gid) for path in workspace.rglob("*")} == {(uid, uid)}
    modes = [stat.S_IMODE((workspace / name).stat().st_mode) for name in ("run.sh", "src", "src/a.txt")]
    assert modes == [0o755, 0o755, 0o644]
    subprocess.run([*become(uid, home), "rm", "-rf", "run"], check=True)
    assert not workspace.exists()


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("uid", "runtime"),
    [
        (12345, "runc"),
        *(pytest.param(*case, marks=pytest.mark.exhaustive) for case in [(1000, "runc"), (12345, "runsc")]),
    ],
)
async def test_the_demo_passes_for_a_user_who_is_not_root_and_under_gvisor(private, home, uid, runtime):
    options = {"out": home / "run", "env": private.env, "prefix": become(uid, home), **ROOMY}
    run = asyncio.create_task(watch([], "--replay", "demo", runtime=runtime, **options))
    await asyncio.to_thread(until, lambda: run.done() or journal(home / "run", "sandbox_started"))
    runtimes = [private.api.inspect_container(item)["HostConfig"]["Runtime"] for item in private.api.containers()]
    assert (await run).status == "passed" and set(runtimes) == {runtime}
    assert {path.lstat().st_uid for path in (home / "run").rglob("*")} == {uid}
