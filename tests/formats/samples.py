"""Reads the stored samples, and runs the `hutch` command on copies of them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

FORMATS = Path(__file__).parent


def copy_samples(stored, folder):
    shutil.copytree(stored, folder, symlinks=True, dirs_exist_ok=True)
    for path in folder.rglob("*"):  # A checkout's modes follow its umask, and would count as edits by hand.
        if not path.is_symlink():
            path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)


def hutch(*arguments, env=None, exit_code=0):
    command = [Path(sys.executable).with_name("hutch"), *arguments]
    done = subprocess.run(command, env=os.environ | (env or {}), stdin=subprocess.DEVNULL, capture_output=True)
    assert done.returncode == exit_code, (done.stdout + done.stderr).decode()
    return done.stdout.decode()


def files(folder):
    """Each link's target, and each file's bytes and whether it is executable."""
    return {
        str(path.relative_to(folder)): (
            path.readlink() if path.is_symlink() else (path.read_bytes(), bool(path.stat().st_mode & 0o100))
        )
        for path in Path(folder).rglob("*")
        if path.is_symlink() or path.is_file()
    }


def load(path):
    return json.loads(Path(path).read_bytes())


def events(run):
    return [json.loads(line) for line in Path(run, "events.jsonl").read_bytes().splitlines()]


def known_part(new, old):
    """`new` without the keys that `old` lacks, at any depth: a later release may add fields."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: known_part(new[key], old[key]) for key in old if key in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return [known_part(*pair) for pair in zip(new, old, strict=True)]
    return new


def assert_history_is_kept(stored, run):
    old = events(stored / run)
    assert known_part(events(run)[: len(old)], old) == old
    assert files(stored / run / "screenshots").items() <= files(f"{run}/screenshots").items()
