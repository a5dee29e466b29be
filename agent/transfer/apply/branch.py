"""Reads and commits to a branch of the user's, without touching the working tree or the index."""

import io
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from agent.core.errors import UsageError
from agent.core.wording import _
from agent.store.tree import folders_above
from agent.transfer.apply.merge import LINK, Changes, Conflict, File
from agent.transfer.git import find_repository, git, is_ignored, prefix_in

_SUBMODULE = "160000"
_TRAILER = "Hutch-Checkpoint: "
_PARTIAL_CLONE = r"^(extensions\.partialclone|remote\..*\.(promisor|partialclonefilter))$"
_SETTINGS = ("-c", "core.safecrlf=false", "-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false")


class Branch:
    """A new branch starts at HEAD. Nothing is visible until `publish`."""

    def __init__(self, folder: Path, name: str) -> None:
        if not (top := find_repository(folder)) or is_ignored(top, folder):
            raise UsageError(
                _("--branch needs a git repository, and {folder} is in none. Leave the flag out.", folder=folder)
            )
        self._top, self.prefix, self._ref = top, prefix_in(top, folder), f"refs/heads/{name}"
        is_valid = not name.startswith("-") and name != "HEAD" and "\0" not in name
        if not (is_valid and self._ask("check-ref-format", "--normalize", self._ref) == self._ref):
            raise UsageError(_("{name!r} can't be the name of a branch.", name=name))
        if os.fsencode(f"branch {self._ref}") in self._git("worktree", "list", "--porcelain").splitlines():
            raise UsageError(
                _("The branch {name} is checked out. Switch to another, or leave --branch out.", name=name)
            )
        self._old = self._ask("rev-parse", "--quiet", "--verify", self._ref)
        self._tip = self._old or self._ask("rev-parse", "--quiet", "--verify", "HEAD")
        self._entries: dict[str, tuple[str, str]] = {}
        for line in self._git("ls-tree", "-rz", self._tip).split(b"\0")[:-1] if self._tip else ():
            mode, _kind, id, path = re.split(r"[ \t]", os.fsdecode(line), maxsplit=3)
            self._entries[path] = mode, id
        self._folders = {folder for path in self._entries for folder in folders_above(path)}
        self._blobs: dict[str, bytes] = {}
        self._missing: set[str] = set()
        if self._tip and self._ask("config", "--get-regexp", _PARTIAL_CLONE):
            objects = self._git("rev-list", "--objects", "--no-walk", "--missing=print", "--quiet", self._tip, "--")
            self._missing = set(re.findall(r"\?(\w+)", objects.decode()))

    @property
    def exists(self) -> bool:
        return bool(self._old)

    def marks(self) -> set[str]:
        """Those of the commits that Hutch has made in this history."""
        search = ("rev-list", "--format=%B", f"--grep={_TRAILER}", self._tip, "--")
        messages = self._git(*search).decode(errors="replace") if self._tip else ""
        return set(re.findall(rf"{_TRAILER}(\w+)", messages))

    def read(self, path: str) -> File | None:
        name = self.prefix + path
        if any(self._entries.get(place, ("", ""))[0] == _SUBMODULE for place in (*folders_above(name), name)):
            raise Conflict(_("it lies in a submodule: apply it without --branch"))
        if self._is_missing(name):  # Fetching it could run a program that the repository's settings name.
            raise Conflict(_("this clone lacks its content: check its folder out, and apply again"))
        if name not in self._entries:
            return None
        mode, id = self._entries[name]
        if id not in self._blobs:
            self._blobs[id] = self._git("cat-file", "blob", id)
        return File(mode, self._blobs[id])

    def read_ahead(self, paths: Iterable[str]) -> None:
        """One call of git for all of them, in place of one for each `read`."""
        entries = filter(None, (self._entries.get(self.prefix + path) for path in paths))
        ids = {id for mode, id in entries if mode != _SUBMODULE} - self._missing
        output = io.BytesIO(self._git("cat-file", "--batch", stdin="".join(f"{id}\n" for id in ids).encode()))
        while header := output.readline().split():
            if header[2:]:  # A damaged repository may lack it, which `read` then reports.
                self._blobs[header[0].decode()] = output.read(int(header[2]) + 1)[:-1]

    def _is_missing(self, name: str) -> bool:
        """Whether a partial clone lacks the file, or the attributes that say how to store it."""
        needed = [name, *(f"{folder}/.gitattributes" for folder in folders_above(name))]
        return any(self._entries.get(it, ("", ""))[1] in self._missing for it in needed)

    def head(self, path: str, size: int) -> bytes:
        return file.data[:size] if (file := self.read(path)) else b""

    def files_under(self, path: str) -> Iterator[str]:
        for name in self._entries if self.prefix + path in self._folders else ():
            if name.startswith(f"{self.prefix}{path}/"):
                yield name.removeprefix(self.prefix)

    def filtered(self, paths: list[str]) -> list[str]:
        """The files that git would pass through a program, such as Git LFS or one that encrypts them."""
        return self._having("filter", [path for path in paths if not self._is_missing(self.prefix + path)])

    def _having(self, attribute: str, paths: list[str]) -> list[str]:
        names = b"".join(os.fsencode(self.prefix + path) + b"\0" for path in paths)
        values = self._git("check-attr", "-z", "--stdin", attribute, stdin=names).split(b"\0")[2::3]
        return [path for path, value in zip(paths, values, strict=True) if value not in (b"unspecified", b"unset")]

    def commit(self, changes: Changes, message: str, mark: str) -> str:
        """None of the files may be `filtered`. Returns the commit's id."""
        removals = [f"0 {'0' * len(self._tip)}\t{self.prefix}{path}\0" for path, file in changes.items() if not file]
        files = {path: file for path, file in changes.items() if file}
        with tempfile.TemporaryDirectory() as folder:
            ids = self._store(files, Path(folder))
            writes = [f"{file.mode} {ids[path]}\t{self.prefix}{path}\0" for path, file in files.items()]
            index = {"GIT_INDEX_FILE": f"{folder}/index"}
            self._git("read-tree", self._tip or "--empty", env=index)
            self._git("update-index", "-z", "--index-info", stdin=os.fsencode("".join(removals + writes)), env=index)
            tree = self._git("write-tree", "--missing-ok", env=index).decode().strip()
        parents = ("-p", self._tip) if self._tip else ()
        text = f"{message}\n\n{_TRAILER}{mark}\n".encode(errors="replace")
        self._tip = self._git("commit-tree", *parents, tree, stdin=text).decode().strip()
        return self._tip

    def publish(self) -> None:
        """Fails if the branch has moved meanwhile."""
        self._git("update-ref", "-m", "hutch apply", self._ref, self._tip, self._old)

    def _store(self, files: dict[str, File], scratch: Path) -> dict[str, str]:
        """Each file's id. It is converted as by `git add`, which leaves a file alone that was committed with CRLF.

        Git converts only one file in a call, so those that no conversion could change are stored together.
        """
        recoded = {path for name in ("ident", "working-tree-encoding") for path in self._having(name, list(files))}
        ids, plain = {}, {}
        for number, (path, file) in enumerate(files.items()):
            may_change = file.mode != LINK and (path in recoded or b"\r" in file.data)
            if may_change and not ((old := self.read(path)) and b"\r\n" in old.data):
                ids[path] = self._git("hash-object", "-w", "--stdin", f"--path={self.prefix}{path}", stdin=file.data)
            else:
                plain[path] = scratch / str(number)
                plain[path].write_bytes(file.data)
        names = b"".join(bytes(name) + b"\n" for name in plain.values())
        stored = self._git("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=names).split()
        return {path: id.decode().strip() for path, id in (*ids.items(), *zip(plain, stored, strict=True))}

    def _ask(self, *arguments: str) -> str:
        return os.fsdecode(git(self._top, *arguments, ok=(0, 1))).strip()

    def _git(self, *arguments: str, stdin: bytes = b"", env: dict[str, str] | None = None) -> bytes:
        return git(self._top, *_SETTINGS, *arguments, stdin=stdin, env=env)
