"""Tells a run's code from its app's data. Patches, exports, undos and the checks all ask here."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from agent.core.events import Checkpointed
from agent.core.state import State
from agent.store.checkpoints import Checkpoints
from agent.store.stores import Stores, is_database, main_file
from agent.store.tree import Drafts, Tree, TreeEntry
from agent.store.writers import Moment, Writer, Writers, moments


@dataclass(frozen=True)
class RequestChange:
    """The code before and after a request. `number` counts from 1."""

    number: int
    text: str
    before: Tree
    after: Tree
    undone: bool


@dataclass(frozen=True)
class Write:
    path: str
    old: TreeEntry | None
    new: TreeEntry | None
    by: Writer


@dataclass(frozen=True)
class _Version:
    """What stands for a path's content in the code, and in the checks."""

    code: TreeEntry | None = None
    checked: TreeEntry | None = None
    holds_data: bool = False


@dataclass
class _Step:
    checkpoint: Checkpointed
    writes: list[Write] = field(default_factory=list)
    versions: dict[str, _Version] = field(default_factory=dict)


class CodeHistory:
    """Replays the checkpoints, and asks who made each change.

    Once the app has written a file, that file is data. The code keeps it as it was until then, so a seed file stays
    a seed. A database is code only if the starting project had it.
    """

    def __init__(self, state: State, checkpoints: Checkpoints, current: Tree | None = None) -> None:
        """`current` is the workspace, if it is newer than the last checkpoint."""
        self.state, self.first = state, checkpoints.tree(1)
        self.databases: set[str] = set()
        self.drafts = Drafts(self.first, *([current] if current else []))
        self._files = dict(self.first.entries)
        self._versions = {path: _Version(entry, entry) for path, entry in self._files.items()}
        self._seen: dict[tuple[str, TreeEntry | None], _Version] = {}
        self._steps: list[_Step] = []
        self._stores = Stores()
        for moment in moments(state.events):
            if moment.checkpoint.id > 1:
                self._add(moment, checkpoints.changes(moment.checkpoint.id))
        if current:
            self._add_current(current)
        self.workspace = self._tree(self._files)
        """Every file, code or not."""

    @property
    def latest(self) -> Tree:
        return self._tree({path: version.code for path, version in self._versions.items()}).source()

    @property
    def to_check(self) -> Tree:
        """The workspace without what the app has stored. A database that the model's commands set up is in it."""
        return self._tree({path: version.checked for path, version in self._versions.items()})

    @property
    def data(self) -> list[str]:
        """The files that hold the app's data."""
        return sorted(path for path in self._files if self.is_data(path))

    @property
    def left_out(self) -> list[str]:
        """The files whose changes git would see, and that `latest` lacks."""
        now, code = self.workspace.source().entries, self.latest.entries
        return sorted(path for path in {*now, *code} if now.get(path) != code.get(path))

    @property
    def not_checked(self) -> list[str]:
        """The files that `to_check` lacks, or has in an older version."""
        return [path for path in self.data if self._versions[path].checked != self._files[path]]

    def is_data(self, path: str) -> bool:
        version = self._versions.get(path, _Version())
        return version.holds_data or (path in self.databases and path not in self.first.entries)

    def requests(self) -> list[RequestChange]:
        changes = []
        for request in self.state.requests:
            number, text, start = request.number, request.text, request.start
            taken = [step.checkpoint for step in self._steps_of(number)]
            end = max((checkpoint.id for checkpoint in taken if checkpoint.cause != "checks"), default=start)
            undone = number in self.state.undone_requests
            changes.append(RequestChange(number, text, self.at(start), self.at(end), undone))
        return changes

    def writes_of(self, request: int) -> list[Write]:
        """What was written during a request, less the steps that an undo to an earlier step has taken back."""
        in_effect, upto = set(), float("inf")
        for checkpoint in reversed(self.state.checkpoints):
            if checkpoint.step <= upto:
                in_effect.add(checkpoint.id)
                upto = upto if checkpoint.undone_to is None else checkpoint.undone_to
        return [write for step in self._steps_of(request) if step.checkpoint.id in in_effect for write in step.writes]

    def _steps_of(self, request: int) -> Iterator[_Step]:
        start, end = [*(it.start for it in self.state.requests), float("inf")][request - 1 : request + 1]
        for step in self._steps:
            if start < step.checkpoint.id <= end and step.checkpoint.cause not in ("outside", "undo"):
                yield step

    def at(self, checkpoint: int) -> Tree:
        """The code as of a checkpoint."""
        entries: dict[str, TreeEntry | None] = dict(self.first.entries)
        for step in self._steps:
            if step.checkpoint.id <= checkpoint:
                entries |= {path: version.code for path, version in step.versions.items()}
        return self._tree(entries).source()

    def _tree(self, entries: Mapping[str, TreeEntry | None]) -> Tree:
        """A data file that is gone from the workspace may have taken its folder with it."""
        kept = {path: entry for path, entry in entries.items() if entry}
        return replace(self.first, entries=kept, chunks=self.drafts.chunks).with_folders()

    def _add_current(self, current: Tree) -> None:
        paths = {*self._files, *current.entries}
        changes = {path: new for path in paths if (new := current.entries.get(path)) != self._files.get(path)}
        last = self.state.checkpoints[-1]
        pending = last.model_copy(update={"id": last.id + 1, "cause": "step" if self.state.mid_step else "outside"})
        *_, moment = moments([*self.state.events, pending])
        self._add(moment, changes)

    def _add(self, moment: Moment, changes: Mapping[str, TreeEntry | None]) -> None:
        old = {path: self._files.pop(path, None) for path in changes}
        self._files |= {path: entry for path, entry in changes.items() if entry}
        tree = replace(self.first, entries=self._files, chunks=self.drafts.chunks)
        files = [path for path in changes if (entry := changes[path] or old[path]) and entry.kind == "file"]
        self.databases.update(path for path in files if main_file(path) in self.databases or is_database(tree, path))
        stores = self._stores.among(files, tree)
        writers, step = Writers(moment, changes), _Step(moment.checkpoint)
        for path, new in changes.items():
            version = self._seen[path, old[path]] = self._versions.get(path, _Version())
            if path in self.databases or path in stores or version.holds_data:
                by = writers.of_store(path, is_database=path in self.databases, holds_data=version.holds_data)
            else:
                is_built = moment.checkpoint.cause == "checks" and not (version.code and path in tree.source().entries)
                by = writers.of_source(path, is_built=is_built)
            step.writes.append(write := Write(path, old[path], new, by))
            known = self._seen.get((path, new)) if moment.checkpoint.cause == "undo" else None
            step.versions[path] = known or self._after(version, write, writers.replaces(path))
        self._versions |= step.versions
        for main in {main_file(path) for path in changes if path in self.databases}:
            self._join_journals(main, step)
        self._steps.append(step)

    def _join_journals(self, main: str, step: _Step) -> None:
        """A database and its journals make sense only as they were at one moment."""
        paths = [path for path in self.databases if main_file(path) == main]
        holds_data = any(self._versions[path].holds_data for path in paths)
        is_set_up = any(write.by == "model" and write.path in paths for write in step.writes)
        for path in paths:
            checked = self._files.get(path) if is_set_up else self._versions[path].checked
            self._versions[path] = replace(self._versions[path], checked=checked, holds_data=holds_data)

    def _after(self, version: _Version, write: Write, is_whole: bool) -> _Version:
        new = write.new
        if write.by == "app":
            return replace(version, holds_data=True)
        if write.by == "preview":
            return replace(version, checked=new)
        if write.path in self.databases:
            is_code = write.path in self.first.entries and not version.holds_data
            return replace(version, code=new if is_code else version.code, checked=new)
        if version.holds_data and new and not is_whole:  # The model's edit goes to the seed, without the app's rows.
            seed, _ = self.drafts.merge(write.old, version.code, new)
            return _Version(seed, seed, holds_data=True)
        return _Version(new, new)
