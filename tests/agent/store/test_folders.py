"""A folder that a killed process left can be used again, and nothing else is ever replaced."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from agent.core.errors import UsageError
from agent.store.journal import is_in_use, lock
from agent.store.run_store import require_unused
from agent.store.tree import Tree
from agent.transfer.destination import write_export
from tests.agent.driving import ROOT

FILES = {"a": b"1", "b": b"2", "c": b"3"}
POLL = """
import sys, pathlib
from agent.store.journal import is_in_use
for _ in range(50_000):
    is_in_use(pathlib.Path(sys.argv[1]))
"""


def killed_at(event, count, code):
    """Run code that dies by SIGKILL at the `count`th audit event that meets the condition `event`."""
    hook = f"""
import os, sys
seen = []
def hook(name, arguments):
    if {event}:
        seen.append(name)
        if len(seen) == {count}:
            os.kill(os.getpid(), 9)
sys.addaudithook(hook)
"""
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, "-c", hook + code], env=env, capture_output=True, text=True)
    assert done.returncode == -signal.SIGKILL, done.stderr


def export(target):
    write_export(Tree.of(FILES), Path(target))


@pytest.mark.parametrize("event", ["name == 'open' and '/files/' in str(arguments[0])", "name == 'os.rename'"])
def test_a_killed_export_is_marked_and_can_be_run_again(event):
    killed_at(event, 2, "from tests.agent.store.test_folders import export; export('out')")
    assert "unfinished-hutch-export" in os.listdir("out")
    Path("out/mine").write_text("by hand")
    with pytest.raises(UsageError, match="not an empty folder"):
        export("out")
    Path("out/mine").unlink()
    export("out")
    assert {path.name: path.read_bytes() for path in Path("out").iterdir()} == FILES


def test_a_workspace_whose_journal_was_emptied_is_not_replaced():
    Path("run/workspace").mkdir(parents=True)
    Path("run/events.jsonl").touch()
    with pytest.raises(UsageError, match="already holds a run"):
        require_unused(Path("run"))


def test_polling_a_run_never_keeps_it_from_being_opened():
    path = Path("events.jsonl")
    with lock(path):
        assert is_in_use(path)
    with subprocess.Popen([sys.executable, "-c", POLL, path]) as poller:
        while poller.poll() is None:
            lock(path).close()
    assert poller.returncode == 0 and not is_in_use(path)


def test_a_closed_lock_is_free_although_a_child_shares_its_file(tmp_path):
    with lock(tmp_path / "lock") as file:
        shared = os.dup(file.fileno())
    assert not is_in_use(tmp_path / "lock")
    os.close(shared)
