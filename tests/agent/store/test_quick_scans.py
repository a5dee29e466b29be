"""A quick scan must find what a whole one would."""

from contextlib import closing

import pytest

from agent.store.checkpoints import Checkpoints
from sandbox import scan_files
from sandbox.worker.inotify import is_local

MAPPED = """python3 -c "
import ctypes, mmap, os, sys
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
fd = os.open('src/7', os.O_RDWR)
at = libc.mmap(None, 1, mmap.PROT_WRITE, mmap.MAP_SHARED, fd, 0)
os.close(fd)
ctypes.memset(at, 88, 1)
open('/tmp/mapped', 'w').close()
sys.stdin.read()" < <(sleep 600) &
until [ -e /tmp/mapped ]; do sleep 0.01; done"""
CHANGES = [
    ("echo more >> src/1; chmod +x src/2; rm src/3; mv src/4 moved", {"src/1", "src/2", "src/3", "src/4", "moved"}),
    (r"sed -i s/5/five/ src/5; ln -s src link; echo x > $'bad\xff\nname'", {"src/5", "link", "bad\udcff\nname"}),
    ("mkdir -p a/b; echo 1 > a/b/f", {"a", "a/b", "a/b/f"}),
    ("mv a c", {"a", "a/b", "a/b/f", "c", "c/b", "c/b/f"}),
    ("echo 2 > c/b/f", {"c/b/f"}),
    ("ln src/6 brief; echo through >> brief; rm brief", {"src/6"}),
    ("ln src/6 second; echo through >> second", {"src/6", "second"}),
    ("echo again >> second", {"src/6", "second"}),
    ("ln src/8 node_modules/other; echo through >> node_modules/other", {"src/8"}),
    ("touch c/pyvenv.cfg", {"c", "c/b", "c/b/f"}),
    ("touch c/main.py", {"c", "c/b", "c/b/f", "c/pyvenv.cfg", "c/main.py"}),
    ("touch moved; n=$(cat /proc/sys/fs/inotify/max_queued_events); "
     "for ((i = 0; i < n && i < 100000; i += 2)); do : > src/10; : > src/11; done; echo last > src/12",
     {"src/10", "src/11", "src/12"}),
    (MAPPED, {"src/7"}),
]  # fmt: skip


async def test_quick_scans_miss_no_change_and_look_at_little_else(box):
    await box.run("mkdir src node_modules; for n in {1..600}; do echo $n > src/$n; done")
    with closing(Checkpoints(None, 0)) as store:
        await store.take(box)
        for command, paths in CHANGES:
            await store.take(box, quick=True)
            assert (await box.run(command)).exit_code == 0
            assert set(await store.take(box, quick=True)) == paths, command
        (box.workspace / "src/13").write_text("by hand")
        assert set(await store.take(box, quick=True)) == {"src/13"}
        assert await store.take(box) == {}
    await box.run("echo new > src/new")
    sent = {item.path async for item in scan_files(box.channel, full=False, quick=True) if not isinstance(item, bytes)}
    is_watched = is_local((await box.run("cat /proc/self/mounts")).stdout)
    assert "src/new" in sent and ("src" not in sent) == is_watched  # Only a whole scan sees the folder's new time.


@pytest.mark.parametrize(
    ("mounts", "expected"),
    [
        ("overlay / overlay rw 0 0\n/dev/vda /workspace ext4 rw 0 0", True),
        ("/run/host_mark/Users /workspace fakeowner rw 0 0", False),
        ("none /workspace 9p rw 0 0", False),
        ("/dev/vda /workspace ext4 rw 0 0\nnas:/x /workspace/shared nfs4 rw 0 0", False),
        ("/dev/vda /workspace2 ext4 rw 0 0", False),
    ],
)
def test_events_are_trusted_only_on_local_file_systems(mounts, expected):
    assert is_local(mounts) == expected
