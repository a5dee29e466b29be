"""Which of a run's new files go back to the user's project, in a patch or through `hutch apply`."""

import re
import unicodedata
from dataclasses import replace

from agent.core.events import Copied
from agent.store.code import CodeHistory
from agent.store.ignore import Ignores
from agent.store.tree import Tree, folders_above
from agent.transfer.secrets import is_secret_name

_IGNORE_WORK = 2e9
# Windows drops dots and spaces at a name's end, knows it by a short name too, and reads `:` as the start of a stream.
_GIT_FOLDER = re.compile(r"(^|[/\\])(\.git|git~\d+)[. ]*([:/\\]|\Z)")


def outgoing(tree: Tree, first: Tree, origin: Copied | None) -> tuple[Tree, dict[str, str]]:
    """The files of `tree` that go back, and why each of the others does not. Ignored files are left out unnamed."""
    files = {path: entry for path, entry in tree.source().entries.items() if path not in first.entries}
    ignored = _ignored_from_outside(tree, origin, list(files)) if origin and origin.ignore_rules else set()
    held_back = set(origin.held_back if origin else ())
    left_out = {}
    for path in files.keys() - ignored:
        if is_in_git_folder(path):
            left_out[path] = "git may take it for a part of .git"
        elif path in held_back:
            left_out[path] = "your own was not copied, so the run never saw it"
        elif is_secret_name(path):
            left_out[path] = "it may hold secrets"
    dropped = ignored | left_out.keys()
    kept = {path: entry for path, entry in tree.source().entries.items() if path not in dropped}
    return replace(tree, entries=kept), dict(sorted(left_out.items()))


def delivered(code: CodeHistory) -> Tree:
    """The starting project as `apply` would leave it. The checks start from these files."""
    files, _ = outgoing(code.latest, code.first, code.state.origin)
    now, first = code.workspace.entries, code.first.entries
    unseen = first.keys() - code.first.source().entries.keys()  # Git sees no folder, and no nested .git.
    kept = {path: now[path] for path in unseen if path in now and now[path].kind == first[path].kind}
    return replace(files, entries={**kept, **files.entries}).with_folders()


def withheld(code: CodeHistory) -> list[str]:
    """The workspace's files that `delivered` lacks, or has in an older version. Data comes first."""
    now, given = code.workspace, delivered(code).entries
    paths = [path for path in now.files() if now.entries[path] != given.get(path) and not is_in_git_folder(path)]
    return sorted(paths, key=lambda path: (not code.is_data(path), path.count("/")))


def is_in_git_folder(path: str) -> bool:
    """Whether some file system reads a part of the path as `.git`. A Mac's skips invisible letters."""
    visible = "".join(letter for letter in path if unicodedata.category(letter) != "Cf")
    return bool(_GIT_FOLDER.search(visible.casefold()))


def _ignored_from_outside(tree: Tree, origin: Copied, paths: list[str]) -> set[str]:
    """A subfolder's `dist` is often ignored at the top of its repository, where the run can't see the rule."""
    ignores = Ignores(_IGNORE_WORK)
    for folder, rules in origin.ignore_rules.items():
        ignores.add(folder, rules.encode())
    for path in tree.entries:
        folder, _, name = (origin.prefix + path).rpartition("/")
        if name == ".gitignore":  # A rule inside the project can take a file back in.
            ignores.add(folder, tree.read(path) or b"")
    folders = {folder for path in paths for folder in folders_above(path)}
    closed = {folder for folder in folders if ignores.ignores(origin.prefix + folder, True)}
    return {path for path in paths if closed.intersection(folders_above(path)) or ignores.ignores(origin.prefix + path)}
