"""Tasks that store all they can, and a host whose disk fills up."""

import os
import shutil
import subprocess

import pytest

from sandbox import DiskLimitExceeded, Limits
from tests.agent.driving import hutch, sh, write
from tests.containment.watching import needs_root, watch

# Each filler stops by itself, so that a broken guard fails a test and not the machine.
FILL = "for n in $(seq 2000); do head -c 1M /dev/zero > $n; done; sleep 100"
UNLINKED = "for n in $(seq 500); do exec {fd}> $n; rm $n; head -c 1M /dev/zero >&$fd; done; sleep 100"


async def test_filling_the_workspace_ends_the_run_at_its_limit(endure, tmp_path):
    run = await endure([[sh(FILL)], "Done."], disk="30m")
    assert run.status == "limit" and "over the limit of 30 MB" in run.reason
    assert sum(path.stat().st_size for path in (tmp_path / "run/workspace").iterdir()) < 1 << 30


async def test_a_million_files_are_stopped_at_the_limit(endure, tmp_path):
    run = await endure([[sh("mkdir node_modules && cd node_modules && seq 1000000 | xargs touch")]], files=2000)
    assert run.status == "limit" and "more than 2000 files" in run.reason
    assert len(os.listdir(tmp_path / "run/workspace/node_modules")) < 200_000


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param([f"cd /tmp; {FILL}"], id="tmp"),
        pytest.param([UNLINKED], id="deleted-but-open"),
        pytest.param([f"head -c {n}M /dev/zero | tr '\\0' x" for n in (7, 8)] + ["sleep 100"], id="command-logs"),
        pytest.param([f"head -c 4M /dev/urandom > noise # {n}" for n in range(4)], id="checkpoints"),
        pytest.param([f"cd ~; ({FILL}) &", "sleep 100"], id="background", marks=pytest.mark.exhaustive),
    ],
)
async def test_every_other_store_counts_against_the_limit(drive, steps):
    run = await drive([[sh(step)] for step in steps], settings={"disk": "10m", "cpus": 0.5}, risky="allow")
    assert run.result.status == "limit" and "10 MB" in run.result.reason
    assert (await drive([[write("a.txt", "a")], "Done."])).result.status == "unchecked"


async def test_a_task_whose_files_cannot_be_measured_is_stopped(open_box):
    box = await open_box(limits=Limits(cpus=0.5, disk=10 << 20))
    with pytest.raises(DiskLimitExceeded, match="can't be measured"):
        await box.run(f"cd /tmp; for n in $(seq 25); do mkdir {'d' * 200}; cd {'d' * 200}; done; {FILL}")


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m,nr_inodes=500", "small", folder], check=True)
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@needs_root
@pytest.mark.parametrize(
    "filler",
    [
        pytest.param("while :; do cat /dev/zero >> fill; sleep 0.01; done 2>&- & sleep 1; seq 2000", id="files"),
        pytest.param("head -c 10M /dev/urandom > fill", id="checkpoint", marks=pytest.mark.exhaustive),
    ],
)
async def test_a_task_that_fills_the_hosts_disk_meets_a_limit_and_earns_no_error(small_disk, drive, filler):
    run = await watch([[write("a.txt", "a")], [sh(filler)], "Done."], out=small_disk / "run")
    assert run.status == "limit" and "is full. Free some space" in run.reason
    (small_disk / "run/workspace/fill").unlink()
    assert (await drive(["Done."], name="disk/run")).result.status == "unchecked"


@needs_root
async def test_a_task_on_a_disk_that_another_has_filled_ends_in_an_error(small_disk, drive):
    def replies(request):
        if request["messages"][-1]["role"] == "user":
            return [write("a.txt", "a")]
        (small_disk / "other").write_bytes(bytes(shutil.disk_usage(small_disk).free))
        return [sh("seq 5000")]

    run = await drive(replies, name="disk/run")
    assert run.result.status == "error" and "is full" in run.result.reason
    (small_disk / "other").unlink()
    assert (await drive(["Done."], name="disk/run")).result.status == "unchecked"


@needs_root
async def test_the_verdict_is_stored_when_a_task_has_taken_every_inode(small_disk, drive):
    run = await drive([[sh("seq 1000 | xargs touch")], "Done."], name="disk/run")
    assert run.result.status == "unchecked" and '"unchecked"' in (run.folder / "result.json").read_text()


@needs_root
@pytest.mark.parametrize("room", [8, *(pytest.param(n, marks=pytest.mark.exhaustive) for n in (0, 40, 100, 200))])
def test_a_disk_that_is_full_from_the_start_is_named(small_disk, room):
    (small_disk / "other").write_bytes(bytes((16 << 20) - (room << 10)))
    done = hutch("run", "--replay", "demo", "--out", small_disk / "run")
    assert done.returncode in (2, 3)
    assert "full" in done.stdout + done.stderr or "No space left" in done.stderr
