"""Writes a checkpoint out as ordinary files."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agent.core.errors import UsageError
from agent.store.folder import enclosing_run, require_free
from agent.store.journal import lock
from agent.store.tree import Tree

_DRAFT = "unfinished-hutch-export"


def require_exportable(target: Path) -> None:
    require_free(target, () if enclosing_run(target) else _leftovers(target))


def _leftovers(target: Path) -> set[str]:
    """The names that an export made in `target`, if it was killed."""
    with suppress(OSError, ValueError):
        return {_DRAFT, *json.loads((target / _DRAFT / "names").read_bytes())}
    return {_DRAFT}


@contextmanager
def exporting(target: Path) -> Iterator[Path]:
    """A folder to fill, whose content moves to `target` once it is whole. Until then, its name marks the export.

    It lies inside `target`, which may be a mount point or the user's current folder, and so can't be replaced.
    """
    require_exportable(target)
    draft = target / _DRAFT
    files = draft / "files"
    draft.mkdir(parents=True, exist_ok=True)
    with lock(draft / "names") as names:
        for name in _leftovers(target).intersection(os.listdir(target)) - {_DRAFT}:
            (target / name).rename(draft / f"old-{os.urandom(8).hex()}")
        names.truncate(0)
        with suppress(FileNotFoundError):
            shutil.rmtree(files)
        files.mkdir()
        yield files
        made = os.listdir(files)
        names.write(json.dumps(made).encode())
        for name in made:
            (files / name).rename(target / name)
        shutil.rmtree(draft)


def write_tree(tree: Tree, target: Path) -> None:
    """Links come last, and only into folders made here, so that nothing is ever written through one."""
    target.mkdir(parents=True, exist_ok=True)
    made = {""}
    for path, entry in sorted(tree.entries.items(), key=lambda item: (item[1].kind == "link", item[0])):
        if path.rpartition("/")[0] not in made:
            raise UsageError(f"The checkpoint is damaged: {path!r} is in no folder.")
        if entry.kind == "folder":
            (target / path).mkdir()
            made.add(path)
        elif entry.kind == "link":
            os.symlink(b"".join(tree.chunks(entry)), target / path)
        else:
            with open(os.open(target / path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, entry.mode | 0o600), "wb") as file:
                file.writelines(tree.chunks(entry))
