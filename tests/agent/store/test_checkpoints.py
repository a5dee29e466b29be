import os
import random
import shutil
import subprocess
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.store.checkpoints import Checkpoints, restore
from agent.store.tree import Tree
from agent.transfer.patch import changed_paths, file_patch

LISTING = r"""find . -name node_modules -prune -o -printf '%p %y %m %l\n' -type f -readable -exec md5sum {} + | sort"""


@pytest.fixture
def store(tmp_path):
    with closing(Checkpoints(tmp_path / "checkpoints.db", 0)) as store:
        yield store


async def shell(box, command):
    result = await box.run(f"set -e; {command}")
    assert result.exit_code == 0, result.output
    return result.output


async def test_any_checkpoint_can_be_put_back_exactly(box, store):
    steps = [
        r"""mkdir -p a/b empty app/node_modules; echo 1 > a/b/f; echo dist > .gitignore; echo x > dist; ln -s /etc link
            printf x > $'bad\xff\nname'; : > zero; seq 100000 > big; chmod +x big; git init -q""",
        "rm -r a link; echo file > a; mkdir link; echo in > link/f; chmod 500 link; chmod 0 zero; seq 9 >> big",
        "rm a; ln -s /tmp a; chmod 700 link; rm -rf app .git link; rmdir empty",
    ]
    listings = []
    for step in steps:
        await shell(box, step)
        await store.take(box)
        listings.append(await shell(box, LISTING))
    for id in (1, 3, 2, 1, 2, 3):
        await restore(box, store.latest, store.tree(id))
        assert await shell(box, LISTING) == listings[id - 1]
        await store.take(box)


async def test_the_bytes_stored_follow_what_changed(box, store, tmp_path):
    def stored():
        store._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return (tmp_path / "checkpoints.db").stat().st_size

    await box.files.write("data", random.Random(1).randbytes(8 << 20))
    await store.take(box)
    first = stored()
    assert await store.take(box) == {} and store.last == 1
    await shell(box, "cp data copy; echo more >> data; mkdir node_modules; head -c 1M /dev/urandom > node_modules/x")
    assert set(await store.take(box)) == {"copy", "data"}
    assert first > 8 << 20 and stored() - first < 100_000


async def test_a_quick_change_of_the_same_size_and_time_is_seen(box, store):
    for number in range(10):
        await shell(box, f"echo {number} > f; touch -d @0 f")
        await store.take(box)
        assert store.latest.read("f") == b"%d\n" % number


LINES = st.sampled_from([b"a\n", b"b\n", b"c\r\n", b"\n", b"-- x\n", "中".encode(), b"\xff\n", b"\r", b"\0" * 70])
NAMES = st.sampled_from(["a", "d/b c", '中 "q".txt', "-x\\y", "t\tab", os.fsdecode(b"\xfe")])
FILES = st.dictionaries(NAMES, st.lists(LINES, max_size=25).map(b"".join), max_size=4)


@settings(max_examples=80)
@given(FILES, FILES)
def test_git_applies_the_patch_between_any_two_trees(tmp_path_factory, old, new):
    root = tmp_path_factory.mktemp("project")
    for name, data in old.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(data)
    trees = Tree.of(old), Tree.of(new)
    patch = b"".join(piece for path in changed_paths(*trees) for piece in file_patch(*trees, path))
    subprocess.run(["git", "apply", "--allow-empty", "--whitespace=nowarn"], input=patch, cwd=root, check=True)
    assert {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()} == new
    shutil.rmtree(root)
