"""A run's project as ordinary files, for `hutch export` and for a download."""

import json
import os
import shlex
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from agent.core.errors import UsageError
from agent.core.events import Copied
from agent.core.outcomes import Runtime, Server
from agent.core.wording import _, listed
from agent.store.code import CodeHistory
from agent.store.example_env import example_files
from agent.store.folder import enclosing_run, require_free
from agent.store.journal import lock
from agent.store.tree import Tree, TreeEntry
from agent.transfer.dumps import DumpFile, free_name, with_dumps
from agent.transfer.masking import placeholders, secrets_by_placeholder, unmasked
from agent.transfer.outgoing import Delivery, Reason, deliver, explain
from agent.transfer.patch import changed_paths
from agent.transfer.secrets import MASK, SEARCHED, gained_secret, is_secret_name, secret_variables
from agent.transfer.source import is_included

_DRAFT = "unfinished-hutch-export"
_MOST_NAMED = 100


@dataclass(frozen=True)
class Export:
    tree: Tree
    data: list[str]
    """The run's files that hold the app's data, whether they are in `tree` or not."""
    secrets: list[str]
    """Likewise, those that may hold secrets."""
    left_out: dict[str, str]
    """Each file or folder that `tree` lacks or has in an older version, and why."""
    how_to_run: str
    contents: str
    """What the user should know of what it holds and lacks."""

    def with_instructions(self) -> Tree:
        """With a file that says what a terminal would show."""
        name = free_name("HOW-TO-RUN", ".txt", {path.casefold() for path in self.tree.entries})
        text = "\n\n".join(filter(None, [self.how_to_run, self.contents])).encode(errors="replace") + b"\n"
        note = TreeEntry("file", 0o644, len(text))
        entries = {**self.tree.entries, name: note}
        return Tree(entries, lambda entry: iter([text]) if entry is note else self.tree.chunks(entry))


def export_of(
    code: CodeHistory,
    commands: Callable[[Tree, Sequence[Server]], list[str]],
    *,
    data: bool = False,
    secrets: bool = False,
    rest: bool = False,
    dumps: Sequence[DumpFile] | None = (),
) -> Export:
    """The files that were checked. `data` and `secrets` add those kinds, and `rest` every other file.

    `commands` gives those that run a project. The checks know them, and they are a layer above.
    `dumps` are those of the services' databases. None says that there are services, whose data is left out.
    """
    delivery, now, origin = deliver(code), code.workspace, code.state.origin
    files, reasons = dict(delivery.tree.entries), dict(delivery.left_out)
    if rest:  # Git never sees a nested repository's own files, so they are not named.
        reasons |= {path: "git" for path in now.entries if ".git" in path.split("/")}
    include, variables = code.state.started.spec.include, secret_variables(code.env)

    def is_wanted(reason: Reason) -> bool:
        return {"data": data, "secret": secrets}.get(reason, rest)

    def holds_secret(path: str) -> bool:
        return is_secret_name(path) or gained_secret(path, b"", now.read(path, SEARCHED) or b"", variables)

    for move in code.moves():  # Its halves go together here too.
        if asked := [reasons[path] for path in move & reasons.keys() if is_wanted(reasons[path])]:
            reasons |= {path: asked[0] for path in move if reasons.get(path) == "moved"}
    # A delivery has not searched what it leaves out, or what --include brought in.
    for path in now.files():
        unsearched = is_wanted(reasons[path]) if path in reasons else is_included(path, include)
        if unsearched and not code.data_files.is_database(path) and holds_secret(path):
            reasons[path] = "secret"
            if is_included(path, include):
                files.pop(path, None)
    for path in (path for path, reason in reasons.items() if is_wanted(reason)):
        files.pop(path, None)
        files |= {path: now.entries[path]} if path in now.entries else {}
    if rest:
        files = {path: entry for path, entry in now.entries.items() if entry.kind == "folder"} | files
    tree = replace(now, entries=files).with_folders()
    if secrets and origin:
        tree = unmasked(tree, _secrets_of(origin))
    candidates = {*origin.masked, *changed_paths(code.first, tree)} if origin and origin.masked else set()
    masked = [path for path in sorted(candidates) if placeholders(tree.read(path, SEARCHED) or b"")]
    left_out = explain(Delivery(tree, {path: reason for path, reason in reasons.items() if not is_wanted(reason)}))
    secret_files = sorted(path for path, reason in reasons.items() if reason == "secret")
    tree, loads = with_dumps(tree, dumps or ())
    parts = {
        _("These hold the app's data, such as accounts. Check them before you share the folder:"): [
            path for path in tree.files() if path in code.data_files and (data or path in code.first.entries)
        ]
        + list(loads),
        _("These may hold secrets. Don't share them:"): secret_files if secrets else [],
        _("In these, put your secrets back in place of {prefix}…:", prefix=MASK): masked,
        _("Left out, or as they were at the start:"): [f"{path}: {why}" for path, why in left_out.items()],
    }
    contents = "\n".join(titled(title, lines) for title, lines in parts.items() if lines)
    if dumps is None:
        contents = f"{contents}\n{_('The data in its databases was left out, so they start empty.')}".lstrip()
    steps = [shlex.join(["cp", "--", example, env]) for env, example in example_files(tree).items()]
    instructions = _instructions(steps + commands(tree, code.state.servers), list(code.env), code.state.runtimes)
    if loads:
        title = _("To load its data, enter these once the databases run, and before any migration or seed:")
        instructions = f"{instructions}\n{titled(title, list(loads.values()))}".lstrip()
    return Export(tree, code.data, sorted({*secret_files, *masked}), left_out, instructions, contents)


def _secrets_of(origin: Copied) -> dict[bytes, bytes]:
    files = []
    for path in origin.masked:
        with suppress(OSError):  # Its placeholders stay, and are named.
            files.append((path, Path(origin.folder, path).read_bytes()))
    return secrets_by_placeholder(files, origin.salt)


def _instructions(commands: list[str], variables: list[str], runtimes: Sequence[Runtime]) -> str:
    parts = [titled(_("To run it, outside any sandbox, enter these in its folder:"), commands)] if commands else []
    if variables:
        parts.append(_("Set these variables first, as the run had them: {names}", names=listed(variables)))
    # Folders are named only where they differ.
    differ = len({(it.name, it.version) for it in runtimes}) > len({it.name for it in runtimes})
    if names := dict.fromkeys(f"{it.name} {it.version}" + f" ({it.folder})" * differ for it in runtimes):
        parts.append(_("It ran on {names}. On other versions, its packages may fail or crash.", names=listed(names)))
    return "\n".join(parts)


def titled(title: str, lines: Sequence[str]) -> str:
    """A list of bounded length, in which no name can act on a terminal."""
    shown = [line if line.isprintable() else repr(line) for line in lines[:_MOST_NAMED]]
    if (more := len(lines) - _MOST_NAMED) > 0:
        shown.append(_("and {count} more", count=more))
    return "\n  ".join([title, *shown])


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
            raise UsageError(_("The checkpoint is damaged: {path!r} is in no folder.", path=path))
        if entry.kind == "folder":
            (target / path).mkdir()
            made.add(path)
        elif entry.kind == "link":
            os.symlink(b"".join(tree.chunks(entry)), target / path)
        else:
            with open(os.open(target / path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, entry.mode | 0o600), "wb") as file:
                file.writelines(tree.chunks(entry))
