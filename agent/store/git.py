"""Asks git what a repository of the user's ignores. Never use this on a workspace."""

import os
import subprocess
import unicodedata
from pathlib import Path

from agent.errors import UsageError

_TIMEOUT = 120
# A repository's settings can name programs to run: a file monitor, hooks, and a way to fetch what a clone lacks.
_NO_PROGRAMS = ("--no-pager", "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
_NO_FETCH = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}


def is_repository(folder: Path) -> bool:
    return (folder / ".git").is_file() or (folder / ".git/HEAD").is_file()


class GitIgnores:
    """What git ignores under `folder`, which lies in the repository `top`. Paths are relative to `folder`."""

    def __init__(self, top: Path, folder: Path) -> None:
        listing = ("ls-files", "-z", "--others", "--exclude-standard")
        self._ignored = _paths(_git(top, folder, *listing, "--ignored", "--directory"))
        # On a Mac, a tracked file's name can differ in case from git's.
        self._kept = {path.casefold() for path in _paths(_git(top, folder, *listing, "--cached"))}

    def ignores(self, path: str, is_folder: bool = False) -> bool:
        path = unicodedata.normalize("NFC", path)
        return path in self._ignored or not (is_folder or path.casefold() in self._kept)


def ask_git(folder: Path) -> GitIgnores | None:
    """None if the folder is in no repository, or if that repository ignores the folder itself."""
    top = next(filter(is_repository, (folder, *folder.parents)), None)
    if not top or (top != folder and _git(top, top, "check-ignore", "-z", "--stdin", path=folder)):
        return None
    return GitIgnores(top, folder)


def _paths(listing: bytes) -> set[str]:
    return {unicodedata.normalize("NFC", path).removesuffix("/") for path in os.fsdecode(listing).split("\0")}


def _git(top: Path, folder: Path, *arguments: str, path: Path | None = None) -> bytes:
    # In a git hook, variables such as GIT_INDEX_FILE describe another repository.
    env = {name: value for name, value in os.environ.items() if name.startswith("GIT_CONFIG") or name[:4] != "GIT_"}
    command = ["git", *_NO_PROGRAMS, f"--git-dir={top / '.git'}", f"--work-tree={top}", "-C", str(folder), *arguments]
    stdin = os.fsencode(f"./{path.relative_to(top)}\0") if path else b""
    problem = f"Git must say which files of {folder} it ignores, but"
    try:
        done = subprocess.run(
            command, input=stdin, capture_output=True, env=env | _NO_FETCH, timeout=_TIMEOUT, check=False
        )
    except FileNotFoundError:
        raise UsageError(f"{problem} it is not installed. Install git.") from None
    except subprocess.TimeoutExpired:
        raise UsageError(f"{problem} it gave no answer in {_TIMEOUT} s.") from None
    if done.returncode not in (0, 1):  # 1 is check-ignore's "no".
        raise UsageError(f"{problem} it failed: {done.stderr.decode(errors='replace').strip()[:500]}")
    return done.stdout
