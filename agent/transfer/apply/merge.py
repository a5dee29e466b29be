"""Merges a run's changes with the user's files, and works out what each path becomes. It writes nothing."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

from agent.core.wording import _
from agent.store.data import SQLITE_HEADER, DataFiles, main_file
from agent.store.git import merge_text, with_lf
from agent.store.tree import Tree, folders_above
from agent.transfer.outgoing import Reason
from agent.transfer.patch import changed_paths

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
    if theirs in (base, ours):
        return ours
    if not ours:
        if is_same(theirs, base):
            return None
        raise Conflict(_("the run changed it, and it is not there"))
    if not base:
        if is_same(theirs, ours):
            return ours
        raise Conflict(_("the run made it, and you have another file of that name"))
    if not theirs:
        if is_same(ours._replace(mode=base.mode), base):  # Some checkouts don't keep the executable bit.
            return None
        raise Conflict(_("the run deleted it, and you changed it"))
    mode = theirs.mode if ours.mode == base.mode else ours.mode
    if base.is_text and ours.is_text and theirs.is_text:
        if (merged := merge_text(base.data, ours.data, theirs.data)).has_conflicts:
            raise Conflict(_("you both changed the same lines"))
        return File(mode, merged.data)
    if LINK not in (base.mode, ours.mode, theirs.mode) and len({base.data, ours.data, theirs.data}) < 3:
        return File(mode, theirs.data if ours.data == base.data else ours.data)
    raise Conflict(_("you both changed it, and it is not text"))


Changes = dict[str, File | None]
"""What each path becomes. None deletes it."""


class Target(Protocol):
    """The user's files, in a folder or in a commit."""

    def read(self, path: str) -> File | None:
        """The file or link at a path, reached through no link. Raises Conflict if the path must be left alone."""

    def head(self, path: str, size: int) -> bytes:
        """A file's first bytes. Empty if there is no such file."""

    def files_under(self, path: str) -> Iterable[str]:
        """What a folder holds, at any depth. Nothing, if the path is no folder."""


def _is_database(project: Target, path: str) -> bool:
    """Whether the user has a SQLite file at this path, or one whose journal this would be."""
    with suppress(Conflict):
        return any(project.head(name, len(SQLITE_HEADER)) == SQLITE_HEADER for name in {path, main_file(path)})
    return False


class MergePlan:
    """`data` are the paths where the app stores what users enter. Each of `moves` is made whole, or not at all."""

    def __init__(self, project: Target, data: DataFiles, moves: Collection[set[str]] = ()) -> None:
        self._project, self._data, self._moves = project, data, moves
        self.changes: Changes = {}
        self.conflicts: dict[str, str] = {}
        self.left_out: dict[str, Reason] = {}

    def add(self, versions: Sequence[Tree], later: Sequence[Tree] = ()) -> Changes:
        """Merge in the changes from the first of the run's `versions` to the last. Returns what that changes.

        The user may have taken one of those between, or a `later` one, by other means such as `git apply`.
        """
        paths = sorted({path for version in versions[1:] for path in changed_paths(versions[0], version)})
        step: Changes = {}
        for path in self._without_data(paths, versions):
            try:
                ours = self._read(path)
                if (merged := _merge(path, ours, versions, later)) != ours:
                    step[path] = merged
            except Conflict as conflict:
                self.conflicts[path] = str(conflict)
        for path in paths:
            if path not in step and path not in self.left_out:
                with suppress(Conflict):
                    self._follow_rename(path, versions[0], versions[-1], step)
        self.changes |= step
        for path in (path for path, file in step.items() if file):
            try:
                self._require_room(path)
            except Conflict as conflict:
                self.conflicts[path] = str(conflict)
        return step

    def _without_data(self, paths: list[str], versions: Sequence[Tree]) -> list[str]:
        self.left_out |= {path: "data" for path in paths if self._holds_data(path, versions)}
        for move in self._moves:
            if not move.isdisjoint(self.left_out):
                self.left_out |= dict.fromkeys(move.intersection(paths) - self.left_out.keys(), "moved")
        return [path for path in paths if path not in self.left_out]

    def _holds_data(self, path: str, versions: Sequence[Tree]) -> bool:
        """A seed that is still as the run gave it holds nothing of the user's."""
        with suppress(Conflict):
            if path in self._data:
                return self._read(path) not in (None, *(file_in(version, path) for version in versions))
        return _is_database(self._project, path)

    def _read(self, path: str) -> File | None:
        return self.changes[path] if path in self.changes else self._project.read(path)

    def _follow_rename(self, path: str, before: Tree, after: Tree, step: Changes) -> None:
        """If the run has moved a file, the user's changes move with it. If the user has moved it too, they conflict."""
        if file_in(after, path) or not (base := file_in(before, path)) or not base.data:
            return
        added = {name: file for name, file in step.items() if file and name not in before.entries}
        likeness = {name: _likeness(base, file) for name, file in added.items()}
        best = max(likeness.values(), default=0)
        names = [name for name in added if likeness[name] == best]
        if best < 0.5:
            return
        if not (ours := self._read(path)):
            if not any(map(self._read, names)):
                self.conflicts[path] = _("the run renamed it to {name}, and you renamed or deleted it", name=names[0])
        elif len(names) == 1 and path in self.conflicts:
            step[names[0]], step[path] = merge_file(base, ours, added[names[0]]), None
            del self.conflicts[path]

    def _require_room(self, path: str) -> None:
        for folder in folders_above(path):
            if self._read(folder):
                raise Conflict(_("{folder} is a file or a link, where the run has a folder", folder=folder))
        if any(self.changes.get(inner, True) for inner in self._project.files_under(path)):
            raise Conflict(_("the run made it a file, and your folder of that name holds other files"))


def _merge(path: str, ours: File | None, versions: Sequence[Tree], later: Sequence[Tree]) -> File | None:
    base, *between, theirs = (file_in(version, path) for version in versions)
    if not is_same(ours, base):
        if any(is_same(ours, file_in(version, path)) for version in later):
            return ours
        taken = [file for file in between if is_same(ours, file)]
        taken = taken or [file for file in between if file != base and _has_changes(ours, base, file)]
        base = taken[-1] if taken else base
    return merge_file(base, ours, theirs)


def _has_changes(ours: File | None, base: File | None, theirs: File | None) -> bool:
    with suppress(Conflict):
        return merge_file(base, ours, theirs) == ours
    return False


def _likeness(old: File, new: File) -> float:
    """The share of their lines that two files have in common."""
    if not (old.is_text and new.is_text and old.data):
        return float(old.data == new.data)
    before, after = set(old.data.splitlines()), set(new.data.splitlines())
    return len(before & after) / max(len(before), len(after))
