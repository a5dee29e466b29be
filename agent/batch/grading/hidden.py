"""Reads a task's `tests` folder, and tells which kind of tests it holds."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from agent.batch.task import Task
from agent.core.errors import UsageError
from sandbox import Sandbox, is_installed

SCRIPT = "test.sh"
MAX_FILES = 1000
MAX_BYTES = 50 << 20
_SPEC = re.compile(r".*\.(spec|test)\.(js|ts|mjs)")


@dataclass(frozen=True)
class HiddenTests:
    """With no `specs`, the files include `test.sh`."""

    files: dict[str, bytes]
    executables: list[str]
    specs: list[str]

    async def copy_to(self, box: Sandbox, folder: str) -> None:
        for name, data in self.files.items():
            await box.files.write(f"{folder}/{name}", data, anywhere=True)
        if self.executables:
            await box.run(shlex.join(["chmod", "+x", *(f"{folder}/{name}" for name in self.executables)]))


def read_tests(task: Task) -> HiddenTests:
    """Raises UsageError if there is nothing to grade with. This blocks, and needs no container."""
    root = task.part("tests")
    if not root:
        raise UsageError(f"The task {task.id} has no tests folder. Add one with Playwright specs or a {SCRIPT}.")
    files: dict[str, bytes] = {}
    executables, size = [], 0
    try:
        for path in _walk(root):
            name, status = path.relative_to(root).as_posix(), path.stat()
            size += status.st_size
            if size > MAX_BYTES or len(files) == MAX_FILES:
                raise UsageError(f"{root} holds more than {MAX_FILES} files or {MAX_BYTES >> 20} MB. Remove some.")
            files[name] = path.read_bytes()
            if status.st_mode & 0o100:
                executables.append(name)
    except OSError as error:
        raise UsageError(f"The tests of {task.id} can't be read: {error}") from error
    specs = [name for name in files if _SPEC.fullmatch(name)]
    # test.sh may use another test runner whose files are also named *.spec.js or *.test.js.
    if SCRIPT in files and not any(b"@playwright/test" in data for data in files.values()):
        specs = []
    if not specs and SCRIPT not in files:
        raise UsageError(f"{root} holds no tests. Add a Playwright spec such as app.spec.js, or a {SCRIPT}.")
    return HiddenTests(files, executables, specs)


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name == ".git" or is_installed(path):
            continue
        # A link in someone else's task could carry any file of the host into a container.
        if path.is_symlink() or not (path.is_dir() or path.is_file()):
            raise UsageError(f"{path} is a link or a special file. Replace it with a regular file.")
        yield from _walk(path) if path.is_dir() else [path]
