"""The host beside a worker that has been taken over."""

import asyncio
import os
import shutil
from pathlib import Path

import pytest

from sandbox import Limits, Registry, SandboxDied, channel, snapshots
from sandbox.engine import connect_engine
from sandbox.image import ensure_image
from tests.agent.driving import hutch, sh

GARBAGE = "raw(bytes(range(255, 0, -1)) * 4000)"
OVERSIZED = "raw(HEADER.pack(1, DATA, 0xFFFFFFFF) + bytes(20 << 20))"
NO_EXIT = "send(END, {'code': 'fine'})"
slow = pytest.mark.exhaustive


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    api, context = connect_engine().api, tmp_path_factory.mktemp("image")
    shutil.copy(Path(__file__).with_name("stand_in.py"), context)
    recipe = f"FROM {ensure_image(api, None, Registry())}\nCOPY stand_in.py /opt/hutch/worker/__init__.py\n"
    (context / "Dockerfile").write_text(recipe)
    name = f"hutch-stand-in:{os.urandom(4).hex()}"
    assert [news for news in api.build(str(context), tag=name, rm=True, decode=True) if "error" in news] == []
    yield name
    api.remove_image(name, force=True)


@pytest.fixture
async def liar(open_box, image):
    return await open_box(image=image, limits=Limits(cpus=0.5, memory=256 << 20))


async def test_a_worker_that_keeps_breaking_the_protocol_fails_the_run(endure, image):
    run = await endure([[sh(GARBAGE)], [sh(OVERSIZED)], [sh(NO_EXIT)], "Done."], image=image)
    assert run.status == "failed" and "died 3 times. The sandbox broke the protocol" in run.reason


@pytest.mark.parametrize(
    ("lie", "named"),
    [
        ("send(END, {'code': 10 ** 99, 'oom': False, 'left': []})", "not a valid Exit"),
        ("send(NOTE, b'[' * 100000)", "decoding a JSON array"),
        pytest.param(GARBAGE, "unknown kind", marks=slow),
        pytest.param(OVERSIZED, "4294967295 bytes", marks=slow),
        pytest.param("send(DATA, b'x', id=999)", "never opened", marks=slow),
        pytest.param("send(OPEN, {'op': 'command'})", "no worker sends", marks=slow),
        pytest.param("send(CREDIT, AMOUNT.pack(1))", "never sent", marks=slow),
        pytest.param("send(DATA, bytes(WINDOW + 1))", "window", marks=slow),
        pytest.param("for n in range(999): send(NOTE, {'connection': n}, id=2)", "more connections", marks=slow),
    ],
)
async def test_a_lie_ends_the_sandbox_and_is_named(liar, lie, named):
    with pytest.raises(SandboxDied, match=named):
        await liar.run(lie)


@pytest.mark.parametrize(
    "items",
    [
        "['a', 'link', 0], b'x\\0y'",
        pytest.param("['../a', 'file', 420], b'x'", marks=slow),
        pytest.param("['a', 'device', 420]", marks=slow),
        pytest.param("b'bytes of no file'", marks=slow),
        pytest.param("['a', 'file', 420], bytes(BLOCK + 1)", marks=slow),
    ],
)
async def test_a_snapshot_that_no_folder_could_give_is_refused(liar, items):
    await liar.run(f"snapshot({items})")
    with pytest.raises(SandboxDied, match="snapshot"):
        _ = [item async for item in snapshots.scan_files(liar.channel, full=True)]


async def test_a_file_without_end_is_cut_off(liar):
    with pytest.raises(SandboxDied, match="more of a file than was asked for"):
        await liar.files.read("endless", limit=1 << 20)


async def test_a_silent_worker_counts_as_dead(liar, monkeypatch):
    monkeypatch.setattr(channel, "DEADLINE", 0.3)
    with pytest.raises(SandboxDied, match="did not answer"):
        await liar.run("import time; time.sleep(100)", timeout=0.1)


async def test_requests_do_not_pile_up_for_a_worker_that_never_reads(liar):
    await liar.start("import time; time.sleep(100)")
    with pytest.raises(SandboxDied, match="stopped reading"):
        for _ in range(100):
            await liar.start("#" * (3 << 20))
            await asyncio.sleep(0)


async def test_a_file_reported_below_a_link_is_not_exported_through_it(drive, image, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    lie = f"snapshot(['a', 'link', 511], {bytes(outside)!r}, ['a/planted', 'file', 420], b'x')"
    run = await drive([[sh(lie)], "Done."], settings={"image": image}, risky="allow")
    assert "a/planted" in run.events("checkpointed")[-1].paths and run.result.status != "error"
    hutch("export", "run", "exported", env={"HUTCH_IMAGE": image})
    assert list(outside.iterdir()) == []
