"""One file as git sees it, and the three-way merge of its versions."""

from typing import NamedTuple

from agent.store.git import merge_text, with_lf
from agent.store.tree import Tree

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
        return one.mode == other.mode and with_lf(one.data) == with_lf(other.data)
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
        if (merged := merge_text(base.data, ours.data, theirs.data)).has_conflicts:
            raise Conflict("you both changed the same lines")
        return File(mode, merged.data)
    if LINK not in (base.mode, ours.mode, theirs.mode) and len({base.data, ours.data, theirs.data}) < 3:
        return File(mode, theirs.data if ours.data == base.data else ours.data)
    raise Conflict("you both changed it, and it is not text")
