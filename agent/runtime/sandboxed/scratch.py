"""Saves the files of some folders, or puts them back: `save|restore STORE FOLDER... -- KEPT...`."""

import json
import os
import shutil
import sys
from collections import deque
from contextlib import suppress
from fnmatch import fnmatch

# An install may have left a whole toolchain. A program's data lies nearer to the top, so that is what is copied.
MOST_FILES = 500
MOST_BYTES = 64 << 20

State = dict[str, list[int]]
"""The size and the time of each file. A folder has neither."""


def scan(folders: list[str], kept: list[str]) -> State:
    """Outer entries come first. Sockets and pipes are left out: they belong to programs that are running."""
    state: State = {}
    queue = deque(folders)
    while queue:
        with suppress(OSError), os.scandir(queue.popleft()) as entries:
            for entry in entries:
                if any(fnmatch(entry.path, pattern) for pattern in kept):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    state[entry.path] = []
                    queue.append(entry.path)
                elif entry.is_symlink() or entry.is_file():
                    with suppress(FileNotFoundError):
                        found = entry.stat(follow_symlinks=False)
                        state[entry.path] = [found.st_size, found.st_mtime_ns]
    return state


def save(store: str, now: State) -> None:
    shutil.rmtree(store, ignore_errors=True)
    os.makedirs(store)
    copies: dict[str, str] = {}
    room = MOST_BYTES
    for path, marks in now.items():
        if marks and marks[0] <= room and len(copies) < MOST_FILES:
            with suppress(OSError):
                copies[path] = shutil.copy2(path, f"{store}/{len(copies)}", follow_symlinks=False)
                room -= marks[0]
    with open(f"{store}/index.json", "w") as index:
        json.dump([now, copies], index)


def restore(store: str, now: State) -> None:
    with open(f"{store}/index.json") as index:
        saved, copies = json.load(index)
    for path, marks in reversed(now.items()):
        if path not in saved or (saved[path] != marks and (path in copies or not saved[path])):
            with suppress(OSError):  # A folder may hold something that is kept.
                (os.remove if marks else os.rmdir)(path)
    for path, marks in saved.items():
        if now.get(path) != marks:
            with suppress(OSError):
                if not marks:
                    os.mkdir(path)
                elif path in copies:
                    shutil.copy2(copies[path], path, follow_symlinks=False)


if __name__ == "__main__":
    operation, store, *paths = sys.argv[1:]
    divide = paths.index("--")
    {"save": save, "restore": restore}[operation](store, scan(paths[:divide], paths[divide + 1 :]))
