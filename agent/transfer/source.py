"""Reads a folder of the user's: a project to start from, or documents.

In a repository git says what is ignored, so the user's global ignore file counts and a tracked file is never ignored.
Elsewhere, the `.gitignore` files inside the folder apply.
"""

import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from agent.core.errors import UsageError
from agent.core.events import Copied
from agent.core.wording import N_, _, listed
from agent.store.folder import RunFolder, enclosing_run
from agent.store.ignore import Ignores
from agent.store.tree import folders_above
from agent.transfer.git import (
    GitIgnores,
    ask_git,
    find_repository,
    is_ignored,
    is_repository,
    outer_ignore_rules,
    prefix_in,
)
from agent.transfer.masking import mask
from agent.transfer.secrets import SEARCHED, find_secrets, is_secret_file, is_secret_name, is_text, preload_rules
from sandbox import INSTALLED, Limits, is_generated, is_installed

_ALWAYS_SKIPPED = {".git", *INSTALLED}
_MOST_SHARED = 100  # Each costs a search of every file.


def require_folder(path: Path, flag: str) -> None:
    if run := enclosing_run(path):
        raise UsageError(
            _("{path} is in the workspace of a run. Copy it out first: hutch export {run} DIR", path=path, run=run)
        )
    if not path.is_dir():
        raise UsageError(_("{flag} needs a folder, and {path} is not one.", flag=flag, path=path))


def is_in(path: str, folders: Sequence[Path | str | None]) -> bool:
    return any(os.path.lexists(Path(folder, path)) for folder in folders if folder)


def require_included(include: Sequence[str], folders: Sequence[Path | str | None]) -> None:
    for path in include:
        if _ALWAYS_SKIPPED.intersection(path.split("/")):
            raise UsageError(
                _(
                    "--include can't take {path}: {names} are never read.",
                    path=path,
                    names=listed(sorted(_ALWAYS_SKIPPED)),
                )
            )
        if not is_in(path, folders):
            raise UsageError(
                _("--include needs a path inside the folder of --from or --docs, and {path} is in neither.", path=path)
            )


def is_included(name: str, include: Sequence[str]) -> bool:
    """Whether the user asked for this path, or for a folder above it."""
    return any(f"{name}/".startswith(f"{path}/") for path in include)


def project_files(root: Path, include: Sequence[str] = ()) -> Iterator[tuple[str, Path]]:
    """A project's files, links and empty folders, except what is ignored or Hutch's own. No link is followed.

    Each comes with its name, which is its path from the root.
    """
    root = root.resolve()
    # A folder, its name, its rules (None if all of it is ignored), and its path as those rules know it.
    folders: list[tuple[Path, str, Ignores | GitIgnores | None, str]] = [(root, "", ask_git(root) or Ignores(), "")]
    while folders:
        folder, prefix, rules, inner = folders.pop()
        if rules and folder != root and is_repository(folder):
            rules, inner = GitIgnores(folder, folder), ""
        if isinstance(rules, Ignores) and (file := folder / ".gitignore").is_file() and not file.is_symlink():
            rules.add(inner.removesuffix("/"), file.read_bytes())
        entries = sorted(folder.iterdir())
        if not entries and folder != root:
            yield prefix.removesuffix("/"), folder
        for path in entries:
            # A repository may track such a folder further down, as a test's fixture.
            tracked = prefix and isinstance(rules, GitIgnores) and rules.tracks_files_in(inner + path.name)
            if path.name == ".git" or (is_installed(path) and not tracked):
                continue
            name, is_folder = prefix + path.name, path.is_dir() and not path.is_symlink()
            ignored = not rules or rules.ignores(inner + path.name, is_folder)
            if ignored and not (is_included(name, include) or any(is_included(wanted, [name]) for wanted in include)):
                continue
            if is_folder:
                if not (RunFolder(path).exists or ((path / "batch.json").is_file() and (path / "runs").is_dir())):
                    folders.append((path, f"{name}/", None if ignored else rules, f"{inner}{path.name}/"))
            elif path.is_symlink() or path.is_file():
                yield name, path


def source_files(root: Path, secrets: list[str] | None = None, include: Sequence[str] = ()) -> Iterator[Path]:
    """`project_files`, without those that are there for their secrets. Their names are added to `secrets`."""
    for name, path in project_files(root, include):
        if is_included(name, include) or not _is_secret(name, path):
            yield path
        elif secrets is not None:
            secrets.append(name)


def plan_copy(root: Path, limits: Limits, secrets: list[str], include: Sequence[str] = ()) -> list[Path]:
    """What a copy would take, or an error as soon as that is more than a task may store."""
    preload_rules()
    paths, size, top = [], 0, root.resolve()
    for path in source_files(root, secrets, include):
        paths.append(path.relative_to(top))
        size += path.lstat().st_size
        if size > limits.disk or len(paths) > limits.files:
            raise UsageError(
                _(
                    "{folder} holds more than a task may store ({size} MB, {files} files). "
                    "List what is not needed in its .gitignore, or raise HUTCH_DISK or HUTCH_FILES.",
                    folder=root,
                    size=limits.disk >> 20,
                    files=limits.files,
                )
            )
    return paths


def describe_copy(root: Path, paths: list[Path], secrets: list[str], *, with_git: bool = True) -> Copied:
    root = root.resolve()
    folders = {
        folder for path in paths for folder in folders_above(f"{path}/" if (root / path).is_dir() else str(path))
    }
    top = find_repository(root) if with_git else None
    repository = top is not None and not is_ignored(top, root)
    return Copied(
        folder=_printable(str(root)),
        repository=repository,
        prefix=_printable(prefix_in(top, root)) if top else "",
        ignore_rules=outer_ignore_rules(top, root) if top and repository else {},
        held_back=list(map(_printable, secrets)),
        generated=sorted(_printable(folder) for folder in folders if _only_looks_generated(root, folder)),
    )


def _only_looks_generated(root: Path, folder: str) -> bool:
    """A real build cache lies beside its project's manifest, and git does not track it."""
    if not is_generated(root / folder):
        return False
    if not (root / folder).with_name("package.json").exists():
        return True
    return (rules := ask_git((root / folder).parent)) is not None and rules.tracks_files_in(folder.rpartition("/")[2])


def _printable(name: str) -> str:
    """The journal is UTF-8, and a file's name need not be."""
    return os.fsencode(name).decode(errors="replace")


def mask_secrets(origin: Copied, paths: list[Path], target: Path, include: Sequence[str] = ()) -> Copied:
    """Put placeholders in place of the secrets in a fresh copy. Returns the origin with a record of that."""
    files = {str(path): file for path in paths if stat.S_ISREG((file := target / path).lstat().st_mode)}
    found = {name: find_secrets(name, _start_of(it)) for name, it in files.items() if not is_included(name, include)}
    # A secret that is known by its name in one file may stand bare in another.
    shared = {secret for secrets in found.values() for secret in secrets}
    shared = shared if len(shared) <= _MOST_SHARED else set()
    salt, masked = os.urandom(16).hex(), []
    for name, own in found.items():
        start = _start_of(files[name]) if own or shared else b""
        if is_text(start) and (data := mask(start, own | shared, salt)) != start:
            files[name].write_bytes(data + files[name].read_bytes()[SEARCHED:])
            masked.append(_printable(name))
    return origin.model_copy(update={"masked": masked, "salt": salt}) if masked else origin


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(min(SEARCHED, os.fstat(file.fileno()).st_size))


def notes_on(origin: Copied) -> list[str]:
    """What the user is told of the secrets."""
    notes = {
        N_("Not copied, as they may hold secrets (--include PATH copies one): {names}"): origin.held_back,
        N_("Copied with placeholders for their secrets (--include PATH copies one as it is): {names}"): origin.masked,
    }
    return [_(note, names=listed(names)) for note, names in notes.items() if names]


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


def _is_secret(name: str, path: Path) -> bool:
    if path.is_dir():
        return False
    if is_secret_name(name) or path.is_symlink():  # A link is copied without its target, so only its name counts.
        return is_secret_name(name)
    return is_secret_file(name, _start_of(path))
