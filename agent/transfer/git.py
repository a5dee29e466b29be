"""Runs git on a repository of the user's, and asks it what is ignored. Never use this on a workspace."""

import os
import unicodedata
from collections.abc import Container, Mapping
from pathlib import Path

from agent.store.git import run_git
from agent.store.tree import folders_above


def is_repository(folder: Path) -> bool:
    return (folder / ".git").is_file() or (folder / ".git/HEAD").is_file()


def find_repository(folder: Path) -> Path | None:
    """The top of the repository that a folder lies in."""
    return next(filter(is_repository, (folder, *folder.parents)), None)


def prefix_in(top: Path, folder: Path) -> str:
    """What git puts before the paths in `folder`: `apps/web/`, or nothing at the top."""
    return "".join(f"{name}/" for name in folder.relative_to(top).parts)


class GitIgnores:
    """What git ignores under `folder`, which lies in the repository `top`. Paths are relative to `folder`."""

    def __init__(self, top: Path, folder: Path) -> None:
        others = ("ls-files", "-z", "--others", "--exclude-standard")
        self._ignored = _paths(git(top, *others, "--ignored", "--directory", folder=folder))
        # On a Mac, a tracked file's name can differ in case from git's.
        tracked = {path.casefold() for path in _paths(git(top, "ls-files", "-z", folder=folder))}
        self._kept = tracked | {path.casefold() for path in _paths(git(top, *others, folder=folder))}
        self._tracked_folders = {folder for path in tracked for folder in folders_above(path)}

    def ignores(self, path: str, is_folder: bool = False) -> bool:
        path = unicodedata.normalize("NFC", path)
        return path in self._ignored or not (is_folder or path.casefold() in self._kept)

    def tracks_files_in(self, folder: str) -> bool:
        return unicodedata.normalize("NFC", folder).casefold() in self._tracked_folders


def ask_git(folder: Path) -> GitIgnores | None:
    """None if the folder is in no repository, or if that repository ignores the folder itself."""
    top = find_repository(folder)
    return GitIgnores(top, folder) if top and not is_ignored(top, folder) else None


def is_ignored(top: Path, folder: Path) -> bool:
    path = os.fsencode(f"./{folder.relative_to(top)}\0")
    return top != folder and bool(git(top, "check-ignore", "-z", "--stdin", stdin=path, ok=(0, 1)))


def outer_ignore_rules(top: Path, folder: Path) -> dict[str, str]:
    """The rules that apply to `folder` from outside it, by the folder of the repository that they start from."""
    personal = git(top, "config", "--path", "core.excludesFile", ok=(0, 1)).rstrip(b"\n")
    default = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    exclude = git(top, "rev-parse", "--git-path", "info/exclude").rstrip(b"\n")
    files = [("", top / os.fsdecode(personal or default)), ("", top / os.fsdecode(exclude))]
    for above in reversed(folder.relative_to(top).parents):
        files.append(("/".join(above.parts), top / above / ".gitignore"))
    rules: dict[str, str] = {}
    for start, file in files:
        if file.is_file():
            rules[start] = rules.get(start, "") + file.read_text("utf-8-sig", "replace") + "\n"
    return rules


def hooks_folder(folder: Path) -> Path | None:
    """Where the user's settings tell git to find its hooks, if they do."""
    if not (top := find_repository(folder)):
        return None
    *values, _ours = os.fsdecode(git(top, "config", "--path", "--get-all", "core.hooksPath")).splitlines()
    return (top / values[-1]).resolve() if values else None


def _paths(listing: bytes) -> set[str]:
    return {unicodedata.normalize("NFC", path).removesuffix("/") for path in os.fsdecode(listing).split("\0")}


def git(
    top: Path,
    *arguments: str,
    folder: Path | None = None,
    stdin: bytes = b"",
    ok: Container[int] = (0,),
    env: Mapping[str, str] | None = None,
) -> bytes:
    """The output of a git command in the repository `top`. An exit code that is not `ok` is an error."""
    place = (f"--git-dir={top / '.git'}", f"--work-tree={top}")
    return run_git(folder or top, *place, *arguments, stdin=stdin, ok=ok, env=env).stdout
