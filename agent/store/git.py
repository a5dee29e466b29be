"""Runs the host's git, and merges text with it. Never give it a folder under a workspace."""

import os
import subprocess
import tempfile
from collections.abc import Container, Mapping
from pathlib import Path
from typing import NamedTuple

from agent.core.errors import UsageError
from agent.core.wording import _

_TIMEOUT = 120
# A repository's settings can name programs to run: a file monitor, hooks, and a way to fetch what a clone lacks.
_NO_PROGRAMS = ("--no-pager", "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
_NO_FETCH = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}
# In a git hook, other variables, such as GIT_INDEX_FILE, describe another repository.
_KEPT_VARIABLES = ("GIT_CONFIG", "GIT_AUTHOR_", "GIT_COMMITTER_")


class Merged(NamedTuple):
    data: bytes
    has_conflicts: bool


def merge_text(base: bytes, ours: bytes, theirs: bytes) -> Merged:
    """`ours` with the changes from `base` to `theirs`. Where both changed the same lines, ours stay.

    Line endings are merged apart from the lines: ours stay, as checkouts differ in them, unless only theirs changed.
    """
    old, mine, new = map(_line_endings, (base, ours, theirs))
    endings = new if len(new) == 1 and mine == old else mine or new
    if len(endings) > 1:
        return _merge_lines(base, ours, theirs)
    merged = _merge_lines(*map(with_lf, (base, ours, theirs)))
    return merged._replace(data=merged.data.replace(b"\n", b"\r\n")) if b"\r\n" in endings else merged


def _line_endings(text: bytes) -> set[bytes]:
    crlf = text.count(b"\r\n")
    return {ending for ending, count in ((b"\r\n", crlf), (b"\n", text.count(b"\n") - crlf)) if count}


def with_lf(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n")


def _merge_lines(base: bytes, ours: bytes, theirs: bytes) -> Merged:
    if ours == base:
        return Merged(theirs, False)
    if theirs in (base, ours):
        return Merged(ours, False)
    # merge-file reads no attributes, so it runs no merge driver.
    with tempfile.TemporaryDirectory() as name:
        folder, files = Path(name), {"ours": ours, "base": base, "theirs": theirs}
        for file, data in files.items():
            (folder / file).write_bytes(data)
        done = run_git(folder, "merge-file", "--stdout", *files, ok=range(128))
        if done.returncode:  # With --ours, git does not tell whether there were conflicts.
            return Merged(run_git(folder, "merge-file", "--stdout", "--ours", *files).stdout, True)
    return Merged(done.stdout, False)


def run_git(
    folder: Path, *arguments: str, stdin: bytes = b"", ok: Container[int] = (0,), env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[bytes]:
    kept = {name: value for name, value in os.environ.items() if name.startswith(_KEPT_VARIABLES) or name[:4] != "GIT_"}
    command = ["git", *_NO_PROGRAMS, "-C", str(folder), *arguments]
    need = (
        _("Git is needed to merge edits.")
        if "merge-file" in arguments
        else _("Git is needed for {folder}.", folder=folder)
    )
    try:
        done = subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            env={**kept, **_NO_FETCH, **(env or {})},
            timeout=_TIMEOUT,
            check=False,
        )
    except FileNotFoundError:
        raise UsageError(_("{need} It is not installed. Install git.", need=need)) from None
    except subprocess.TimeoutExpired:
        raise UsageError(_("{need} It gave no answer in {timeout} s.", need=need, timeout=_TIMEOUT)) from None
    if done.returncode not in ok:
        raise UsageError(
            _("{need} It failed: {cause}", need=need, cause=done.stderr.decode(errors="replace").strip()[:500])
        )
    return done
