"""Puts a task's reference solution together."""

import asyncio
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from agent.batch.grading.suite import Suite
from agent.checks.clean_room import CleanRoom
from agent.store.checkpoints import restore
from agent.store.textfile import read_text
from agent.store.tree import Tree, TreeEntry
from agent.transfer.source import source_files
from sandbox import Result, Sandbox

SOLVE = "solve.sh"


def solve_script(solution: Path) -> str | None:
    return read_text(solution / SOLVE, 1 << 20) if (solution / SOLVE).is_file() else None


async def lay_over(box: Sandbox, solution: Path, seconds: float, include: Sequence[str] = ()) -> Result | None:
    """Copy a solution into the workspace. Returns the result of its solve.sh, if it has one."""
    await restore(box, Tree.of({}), await asyncio.to_thread(_read, solution, include, SOLVE))
    script = solve_script(solution)
    return None if script is None else await box.run(script, timeout=seconds)


async def reference_tree(room: CleanRoom, suite: Suite, is_left_out: Callable[[str], bool]) -> Tree:
    """It can be read while the room is open. `is_left_out` picks among the files that the solutions add."""
    tree = Tree.of({})
    if suite.start:
        await restore(room.box, tree, await asyncio.to_thread(_read, suite.start, suite.include))
        tree = await room.snapshot()
    for solution in suite.solutions:
        await lay_over(room.box, solution, room.command_timeout, suite.include)
    solved = await room.snapshot()
    entries = {path: entry for path, entry in solved.entries.items() if path in tree.entries or not is_left_out(path)}
    return Tree(entries, solved.chunks, solved.tracked).with_folders()


def _read(folder: Path, include: Sequence[str], without: str | None = None) -> Tree:
    def chunks(entry: TreeEntry) -> Iterator[bytes]:
        if entry.kind == "link":
            yield os.readlink(entry.content)
        elif entry.kind == "file":
            with open(entry.content, "rb") as file:
                yield from iter(lambda: file.read(64 << 10), b"")

    root, entries = folder.resolve(), {}
    for path in source_files(root, include=include):
        if (name := path.relative_to(root).as_posix()) != without:
            status = path.lstat()
            entries[name] = TreeEntry(
                "link" if path.is_symlink() else "folder" if path.is_dir() else "file",
                status.st_mode & 0o777 | 0o600,
                status.st_size,
                bytes(path),
            )
    return Tree(entries, chunks).with_folders()
