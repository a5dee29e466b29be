"""Reads a folder of the user's: a project to start from, or documents."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from agent.errors import UsageError
from agent.store.folder import RunFolder, enclosing_run
from agent.store.ignore import Ignores, holds_secrets
from sandbox import Limits

# node_modules may be built for another platform, so it is installed again.
_ALWAYS_SKIPPED = {".git", "node_modules", ".pnpm-store"}
_CREDENTIAL = re.compile(rb"(?im)^[^#;\n]*(_auth|_password|npmAuth)\w*\s*[=:]\s*[\"']?(?!\$\{)[^\s\"']")


def require_folder(path: Path, flag: str) -> None:
    if run := enclosing_run(path):
        raise UsageError(f"{path} is in the workspace of a run. Copy it out first: hutch export {run} DIR")
    if not path.is_dir():
        raise UsageError(f"{flag} needs a folder, and {path} is not one.")


def source_files(root: Path, secrets: list[str] | None = None) -> Iterator[Path]:
    """A project's files, links and empty folders, except what is ignored, secret or Hutch's own.

    No link is followed. The paths left out as secret are added to `secrets`.
    """
    root = root.resolve()
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    ignores = Ignores()
    _add_rules(ignores, top / ".git/info/exclude", "")
    for parent in root.relative_to(top).parents:
        _add_rules(ignores, top / parent / ".gitignore", "/".join(parent.parts))
    if ignores.ignores(_relative(root, top), is_folder=True):  # The user chose an ignored folder: use only its rules.
        top, ignores = root, Ignores()
    folders = [root]
    while folders:
        folder = folders.pop()
        _add_rules(ignores, folder / ".gitignore", _relative(folder, top))
        entries = sorted(folder.iterdir())
        if not entries and folder != root:
            yield folder
        for path in entries:
            is_folder = path.is_dir() and not path.is_symlink()
            if path.name in _ALWAYS_SKIPPED or ignores.ignores(_relative(path, top), is_folder):
                continue
            if is_folder:
                if not (RunFolder(path).exists or ((path / "batch.json").is_file() and (path / "runs").is_dir())):
                    folders.append(path)
            elif holds_secrets(path.name) or _holds_token(path):
                if secrets is not None:
                    secrets.append(_relative(path, root))
            elif path.is_symlink() or path.is_file():
                yield path


def plan_copy(root: Path, limits: Limits, secrets: list[str]) -> list[Path]:
    """What a copy would take, or an error as soon as that is more than a task may store."""
    paths, size = [], 0
    for path in source_files(root, secrets):
        paths.append(path.relative_to(root.resolve()))
        size += path.lstat().st_size
        if size > limits.disk or len(paths) > limits.files:
            raise UsageError(
                f"{root} holds more than a task may store ({limits.disk >> 20} MB, {limits.files} files). "
                "List what is not needed in its .gitignore, or raise HUTCH_DISK or HUTCH_FILES."
            )
    return paths


def copy(root: Path, paths: list[Path], target: Path) -> None:
    for path in paths:
        source, destination = root / path, target / path
        destination.parent.mkdir(parents=True, exist_ok=True)
        if destination.is_symlink() or destination.is_file():  # Left by an earlier copy into the same target.
            destination.unlink()
        if source.is_symlink():
            destination.symlink_to(source.readlink())
        elif source.is_dir():
            destination.mkdir(exist_ok=True)
        else:
            shutil.copyfile(source, destination)
            destination.chmod(0o755 if source.stat().st_mode & 0o100 else 0o644)


def _add_rules(ignores: Ignores, file: Path, folder: str) -> None:
    if file.is_file() and not file.is_symlink():
        ignores.add(folder, file.read_bytes())


def _holds_token(path: Path) -> bool:
    is_config = path.name in (".npmrc", ".yarnrc.yml") and path.is_file() and not path.is_symlink()
    return is_config and bool(_CREDENTIAL.search(path.read_bytes()))


def _relative(path: Path, top: Path) -> str:
    return "/".join(path.relative_to(top).parts)
