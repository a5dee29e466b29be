"""Which files a run delivers. The checks, patches, `apply`, exports and downloads all start from these."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from agent.core.events import Copied
from agent.core.wording import N_, _
from agent.store.code import CodeHistory
from agent.store.ignore import Ignores
from agent.store.tree import Tree, TreeEntry, folders_above
from agent.transfer.patch import changed_paths
from agent.transfer.secrets import SEARCHED, gained_secret, is_secret_name, secret_variables

Reason = Literal["data", "secret", "held back", "ignored", "built", "moved", "git"]

REASONS: dict[Reason, str] = {
    "secret": N_("it may hold secrets"),
    "data": N_("it is the app's data"),
    "moved": N_("it was moved, and the other half of the move is left out"),
    "held back": N_("your own was not copied, so the run never saw it"),
    "git": N_("git may take it for a part of .git"),
    "ignored": N_("git ignores it"),
    "built": N_("it was built for the preview"),
}

_IGNORE_WORK = 2e9
# Windows drops dots and spaces at a name's end, knows it by a short name too, and reads `:` as the start of a stream.
_GIT_FOLDER = re.compile(r"(^|[/\\])(\.git|git~\d+)[. ]*([:/\\]|\Z)")


@dataclass(frozen=True)
class Delivery:
    tree: Tree
    """The starting project, with the changes that go back to the user."""
    left_out: dict[str, Reason]
    """Each file that the workspace has otherwise. It is as the starting project had it, or missing."""


def deliver(code: CodeHistory, checkpoint: int | None = None) -> Delivery:
    """What the run delivers now, or did at a checkpoint."""
    first, origin = code.first, code.state.origin
    tree = code.latest if checkpoint is None else code.at(checkpoint)
    now = code.workspace if checkpoint is None else code.checkpoints.tree(checkpoint)
    had, has, source = _files(first), _files(now), now.source().entries
    changed = changed_paths(first, tree)
    new = [path for path in changed if path not in had]
    ignored = _ignored_from_outside(tree, origin, new) if origin and origin.ignore_rules else set()
    held_back, variables = set(origin.held_back if origin else ()), secret_variables(code.env)

    def why_refused(path: str) -> Reason | None:
        if path in had:
            if path in code.data_files:
                return "data"
        elif is_in_git_folder(path):
            return "git"
        elif is_secret_name(path):
            return "secret"
        elif path in held_back:
            return "held back"
        elif path in ignored:
            return "ignored"
        before, after = (side.read(path, SEARCHED) or b"" for side in (first, tree))
        return "secret" if gained_secret(path, before, after, variables) else None

    def why_not_code(path: str) -> Reason:
        if path in code.data_files:
            return "data"
        return "secret" if is_secret_name(path) else "built" if path in source or path not in has else "ignored"

    refused = {path: reason for path in changed if (reason := why_refused(path))}
    files = _taken_back(tree.entries, refused, had)
    for paths in code.moves():
        gone, came = paths & (had.keys() - has.keys()), paths & (has.keys() - had.keys())
        if gone and came and (gone & files.keys() or not came & files.keys()):
            refused |= {path: "moved" for path in gone | came if files.get(path) != had.get(path)}
    files = _taken_back(files, refused, had)
    differing = (path for path in {*has, *files} if has.get(path) != files.get(path) and ".git" not in path.split("/"))
    left_out = {path: refused.get(path) or why_not_code(path) for path in sorted(differing)}
    return Delivery(_with_folders(replace(tree, entries=files), first, now), left_out)


def delivered(code: CodeHistory, checkpoint: int | None = None) -> Tree:
    return deliver(code, checkpoint).tree


def withheld(code: CodeHistory) -> dict[str, str]:
    """What the checks ran without, and why, in words for the model. The likeliest causes of a failure come first."""
    named, order = _by_folder(deliver(code)), list(REASONS)
    paths = sorted(named, key=lambda path: (order.index(named[path]), path.count("/")))
    return {path: REASONS[named[path]] for path in paths}


def explain(delivery: Delivery) -> dict[str, str]:
    """What is left out, and why, in words for the user."""
    return {path: _(REASONS[reason]) for path, reason in _by_folder(delivery).items()}


def _by_folder(delivery: Delivery) -> dict[str, Reason]:
    """A build can have thousands of files, so a folder of which nothing is delivered stands for them."""
    named: dict[str, Reason] = {}
    for path, reason in delivery.left_out.items():
        folders = folders_above(path) if reason in ("ignored", "built") else []
        named[next((f"{folder}/" for folder in folders if folder not in delivery.tree.entries), path)] = reason
    return named


def _files(tree: Tree) -> dict[str, TreeEntry]:
    return {path: entry for path, entry in tree.entries.items() if entry.kind != "folder"}


def _taken_back(
    files: Mapping[str, TreeEntry], paths: Collection[str], first: Mapping[str, TreeEntry]
) -> dict[str, TreeEntry]:
    kept = {path: entry for path, entry in files.items() if path not in paths}
    return kept | {path: first[path] for path in paths if path in first}


def _with_folders(files: Tree, first: Tree, now: Tree) -> Tree:
    """As with git, no empty folder is delivered. Those that the starting project had stay."""
    filled = {path.rpartition("/")[0] for path in first.entries}
    empty = {path: entry for path, entry in first.entries.items() if entry.kind == "folder" and path not in filled}
    tree = replace(files, entries={**empty, **files.entries}).with_folders()
    folders = {path for path, entry in tree.entries.items() if entry.kind == "folder"}
    modes = {path: entry for path in folders if (entry := now.entries.get(path)) and entry.kind == "folder"}
    return replace(tree, entries={**tree.entries, **modes})


def is_in_git_folder(path: str) -> bool:
    """Whether some file system reads a part of the path as `.git`. A Mac's skips invisible letters."""
    visible = "".join(letter for letter in path if unicodedata.category(letter) != "Cf")
    return bool(_GIT_FOLDER.search(visible.casefold()))


def _ignored_from_outside(tree: Tree, origin: Copied, paths: Collection[str]) -> set[str]:
    """A subfolder's `dist` is often ignored at the top of its repository, where the run can't see the rule."""
    ignores = Ignores(_IGNORE_WORK)
    for folder, rules in origin.ignore_rules.items():
        ignores.add(folder, rules.encode())
    for path in tree.entries:
        folder, __, name = (origin.prefix + path).rpartition("/")
        if name == ".gitignore":  # A rule inside the project can take a file back in.
            ignores.add(folder, tree.read(path) or b"")
    folders = {folder for path in paths for folder in folders_above(path)}
    closed = {folder for folder in folders if ignores.ignores(origin.prefix + folder, True)}
    return {path for path in paths if closed.intersection(folders_above(path)) or ignores.ignores(origin.prefix + path)}
