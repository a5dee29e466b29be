"""One file as git sees it, and the three-way merge of its versions."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from agent.store.tree import Tree
from agent.transfer.git import run_git

PLAIN, EXECUTABLE, LINK = "100644", "100755", "120000"


class File(NamedTuple):
    mode: str
    data: bytes
    """Its bytes, or a link's target."""

    @property
    def is_text(self) -> bool:
        return self.mode != LINK and b"\0" not in self.data


class Conflict(Exception):
    """A change can't be made. The message says why, and follows the file's name."""


def file_in(tree: Tree, path: str) -> File | None:
    entry = tree.entries.get(path)
    if not entry or entry.kind == "folder":
        return None
    mode = LINK if entry.kind == "link" else EXECUTABLE if entry.mode & 0o100 else PLAIN
    return File(mode, b"".join(tree.chunks(entry)))


def is_same(one: File | None, other: File | None) -> bool:
    """Whether two files differ in no more than their line endings."""
    if one and other and one.is_text and other.is_text:
        return one.mode == other.mode and _with_lf(one.data) == _with_lf(other.data)
    return one == other


def merge_file(base: File | None, ours: File | None, theirs: File | None) -> File | None:
    """The user's file, `ours`, with the run's changes from `base` to `theirs`."""
    if ours == base:
        return theirs
    if is_same(theirs, base) or is_same(theirs, ours):
        return ours
    if not ours:
        raise Conflict("the run changed it, and it is not there")
    if not base:
        raise Conflict("the run made it, and you have another file of that name")
    if not theirs:
        if is_same(ours._replace(mode=base.mode), base):  # Some checkouts don't keep the executable bit.
            return None
        raise Conflict("the run deleted it, and you changed it")
    mode = theirs.mode if ours.mode == base.mode else ours.mode
    if base.is_text and ours.is_text and theirs.is_text:
        return File(mode, _merge_text(base.data, ours.data, theirs.data))
    if LINK not in (base.mode, ours.mode, theirs.mode) and len({base.data, ours.data, theirs.data}) < 3:
        return File(mode, theirs.data if ours.data == base.data else ours.data)
    raise Conflict("you both changed it, and it is not text")


def _merge_text(base: bytes, ours: bytes, theirs: bytes) -> bytes:
    """Checkouts of one commit can differ in their line endings, so the user's are kept."""
    if b"\r\n" not in ours:
        return _merge_lines(_with_lf(base), ours, _with_lf(theirs))
    if ours.count(b"\r\n") == ours.count(b"\n"):
        return _merge_lines(*map(_with_lf, (base, ours, theirs))).replace(b"\n", b"\r\n")
    return _merge_lines(base, ours, theirs)


def _with_lf(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n")


def _merge_lines(base: bytes, ours: bytes, theirs: bytes) -> bytes:
    if ours == base:
        return theirs
    # merge-file reads no attributes, so it runs no merge driver.
    with tempfile.TemporaryDirectory() as folder:
        for name, data in (("ours", ours), ("base", base), ("theirs", theirs)):
            Path(folder, name).write_bytes(data)
        done = run_git(Path(folder), "merge-file", "--stdout", "ours", "base", "theirs", ok=range(128))
    if done.returncode:
        raise Conflict("you both changed the same lines")
    return done.stdout
