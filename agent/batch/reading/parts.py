"""Checks and hashes the `start`, `tests` and `solution` of a task folder."""

import hashlib
import json
import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from agent.batch.reading.problems import Problems
from agent.transfer.source import source_files
from sandbox import in_generated

PARTS = ("start", "tests", "solution")


def digest_parts(folder: Path, problems: Problems) -> str:
    """A hash of the parts' files that is the same wherever the folder is. It is empty if there are none."""
    facts = []
    for name in PARTS:
        part = folder / name
        with problems.at(part):
            if part.is_symlink() or (part.exists() and not part.is_dir()):
                problems.add(part, "it must be a folder, not a link or a file. Replace it with one.")
            elif part.is_dir():
                root = part.resolve()
                paths = sorted(source_files(root) if name == "start" else _safe_files(root, problems))
                if name == "tests" and not any(_is_test_file(path.relative_to(root)) for path in paths):
                    problems.add(part, "it has no Playwright specs (*.spec.* or *.test.*) and no test.sh. Add either.")
                facts += [(name, path.relative_to(root).as_posix(), *_content(path, name)) for path in paths]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest() if facts else ""


def _safe_files(root: Path, problems: Problems) -> Iterator[Path]:
    """The files and links of a part. A task from elsewhere must not bring the host's files into a container."""
    folders = [root]
    while folders:
        for path in sorted(folders.pop().iterdir()):
            if path.is_symlink():
                if path.readlink().is_absolute() or not Path(os.path.realpath(path)).is_relative_to(root.parent):
                    problems.add(path, "this link is absolute or leaves the task folder. Replace it with a copy.")
                else:
                    yield path
            elif path.is_dir():
                folders.append(path)
            elif path.is_file():
                yield path
            else:
                problems.add(path, "it is a pipe, socket or device. Remove it.")


def _is_test_file(path: Path) -> bool:
    is_spec = fnmatchcase(path.name, "*.spec.*") or fnmatchcase(path.name, "*.test.*")
    return path == Path("test.sh") or (is_spec and not in_generated(path.as_posix()))


def _content(path: Path, part: str) -> tuple[str, bool, str]:
    """A link's target, whether the file may be run, and a hash of its bytes. Links in `start` are not followed."""
    target = os.readlink(path) if path.is_symlink() else ""
    if (target and part == "start") or not path.is_file():
        return target, False, ""
    with path.open("rb") as file:
        return target, bool(path.stat().st_mode & 0o100), hashlib.file_digest(file, "sha256").hexdigest()
