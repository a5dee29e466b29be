"""Reads and changes the files in a folder of the user's, following no link."""

import errno
import os
import posixpath
import shutil
import stat
import tempfile
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from agent.core.wording import _
from agent.store.folder import RunFolder
from agent.store.tree import Tree, TreeEntry, folders_above
from agent.transfer.apply.merge import EXECUTABLE, LINK, PLAIN, Changes, Conflict, File

_DRAFT = "unfinished-hutch-apply-"


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._listings: dict[Path, set[str]] = {}

    def read(self, path: str) -> File | None:
        kind, file = self._mode(path), self.root / path
        if stat.S_ISLNK(kind):
            return File(LINK, os.fsencode(os.readlink(file)))
        if stat.S_ISREG(kind):
            return File(EXECUTABLE if kind & 0o100 else PLAIN, file.read_bytes())
        if kind and not stat.S_ISDIR(kind):
            raise Conflict(_("it is no ordinary file here"))
        return None

    def head(self, path: str, size: int) -> bytes:
        if not stat.S_ISREG(self._mode(path)):
            return b""
        with (self.root / path).open("rb") as file:
            return file.read(size)

    def files_under(self, path: str = "") -> Iterator[str]:
        if not path or stat.S_ISDIR(self._mode(path)):
            for name in os.listdir(self.root / path):
                inner = posixpath.join(path, name)
                yield from self.files_under(inner) if stat.S_ISDIR(self._mode(inner)) else [inner]

    def tree(self) -> Tree:
        """Every file and link, held in memory."""
        entries = {}
        for path in self.files_under():
            if file := self.read(path):
                kind: Literal["link", "file"] = "link" if file.mode == LINK else "file"
                entries[path] = TreeEntry(kind, 0o755 if file.mode == EXECUTABLE else 0o644, len(file.data), file.data)
        return replace(Tree.of({}), entries=entries, tracked=frozenset(entries))

    def _mode(self, path: str) -> int:
        """0 if nothing has exactly this path. On a Mac, a name in another case would open the same file."""
        place, mode = self.root, stat.S_IFDIR
        for name in path.split("/"):
            if not stat.S_ISDIR(mode) or unicodedata.normalize("NFC", name) not in self._names(place):
                return 0
            place /= name
            try:
                mode = place.lstat().st_mode
            except FileNotFoundError:
                return 0
        return mode

    def _names(self, folder: Path) -> set[str]:
        if folder not in self._listings:
            if reason := _why_closed(folder):
                raise Conflict(reason)
            self._listings[folder] = {unicodedata.normalize("NFC", name) for name in os.listdir(folder)}
        return self._listings[folder]

    def write(self, changes: Changes, like: "Folder | None" = None) -> None:
        """Make all the changes or none. Even after a kill, each file is whole, and the old ones are in the draft.

        A new file gets the permissions of its namesake in `like`.
        """
        written = {path: file for path, file in changes.items() if file}
        needed = {name.casefold() for path in written for name in (*folders_above(path), path)}
        names = {path.casefold() for path in written}
        removed = [path for path in changes if path not in written]
        in_the_way = {
            path for path in removed if path.casefold() in needed or names.intersection(folders_above(path.casefold()))
        }
        modes = {path: self._mode(path) for path in written}
        draft = Path(tempfile.mkdtemp(prefix=_DRAFT, dir=self.root))
        writer = _Writer(self.root, draft)
        try:
            new = {
                path: writer.prepare(file, modes[path] or (like._mode(path) if like else 0))
                for path, file in written.items()
            }
            for path in in_the_way:
                writer.remove(path)
            for path, file in new.items():
                writer.place(path, file, replaces=bool(modes[path]))
            for path in set(removed) - in_the_way:
                writer.remove(path)
        except BaseException:
            writer.rollback.close()  # If this fails too, the draft stays.
            shutil.rmtree(draft)
            raise
        shutil.rmtree(draft)


def _why_closed(folder: Path) -> str | None:
    if RunFolder(folder).exists:
        return _("it lies in the folder of a run")
    if all(os.path.lexists(folder / name) for name in ("HEAD", "objects", "refs")):
        return _("it lies in a folder where git keeps a repository")
    return None


class _Writer:
    """Each step adds its reverse to `rollback`."""

    def __init__(self, root: Path, draft: Path) -> None:
        self._root, self._draft, self._count = root, draft, 0
        self.rollback = ExitStack()

    def prepare(self, file: File, old_mode: int) -> Path:
        self._count += 1
        new = self._draft / str(self._count)
        if file.mode == LINK:
            os.symlink(file.data, new)
            return new
        new.touch(0o777 if file.mode == EXECUTABLE else 0o666)
        if stat.S_ISREG(old_mode):  # A private file stays private.
            mode = old_mode & 0o666
            new.chmod(mode | 0o600 | ((mode & 0o444) >> 2 if file.mode == EXECUTABLE else 0))
        new.write_bytes(file.data)
        return new

    def place(self, path: str, new: Path, *, replaces: bool) -> None:
        target = self._root / path
        for folder in (self._root / name for name in folders_above(path)):
            # Checked again, as a link that was just made may have this name in another case.
            if not os.path.lexists(folder):
                self._do(folder.mkdir, folder.rmdir)
            elif folder.is_symlink() or _why_closed(folder):
                raise OSError(errno.ENOTDIR, _("It is no folder of the project"), str(folder))
        if target.is_dir() and not target.is_symlink():
            for inner, _folders, _files in os.walk(target, topdown=False):
                self._remove_folder(Path(inner))
        if not os.path.lexists(target):
            self._do(lambda: new.rename(target), target.unlink)
        elif replaces:
            old = self._backup(path)
            shutil.copy2(target, old, follow_symlinks=False)
            self._do(lambda: new.replace(target), lambda: old.replace(target))
        else:
            raise OSError(errno.EEXIST, _("Another file has this name, perhaps in another case"), str(target))

    def remove(self, path: str) -> None:
        target, old = self._root / path, self._backup(path)
        self._do(lambda: target.rename(old), lambda: old.rename(target))
        with suppress(OSError):  # As in git, a folder goes with its last file.
            for folder in reversed(folders_above(path)):
                self._remove_folder(self._root / folder)

    def _remove_folder(self, folder: Path) -> None:
        mode = stat.S_IMODE(folder.lstat().st_mode)
        self._do(folder.rmdir, lambda: folder.mkdir(mode))

    def _backup(self, path: str) -> Path:
        self._count += 1
        (folder := self._draft / f"old-{self._count}").mkdir()
        return folder / path.rpartition("/")[2]

    def _do(self, step: Callable[[], object], reverse: Callable[[], object]) -> None:
        step()
        self.rollback.callback(reverse)
