"""Tells a run's code from its app's data. Patches, exports, undos and the checks all ask here."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from agent.core.events import Checkpointed, Previewed, Serving, Started
from agent.core.state import State
from agent.store.checkpoints import Checkpoints
from agent.store.data import DataFiles, main_file
from agent.store.folder import RunFolder, read_env
from agent.store.tree import Drafts, Tree, TreeEntry
from agent.store.writers import Moment, Writer, Writers, moments

_Changes = dict[str, TreeEntry | None]


@dataclass(frozen=True)
class Write:
    path: str
    old: TreeEntry | None
    new: TreeEntry | None
    by: Writer
    checkpoint: int


@dataclass(frozen=True)
class _Version:
    """What stands for a path's content in the code. `holds_data`: the workspace's file may have the user's rows."""

    code: TreeEntry | None = None
    holds_data: bool = False


@dataclass
class _Step:
    checkpoint: Checkpointed
    writes: list[Write] = field(default_factory=list)
    versions: dict[str, _Version] = field(default_factory=dict)


class CodeHistory:
    """Replays the checkpoints, and asks who made each change.

    The code has a data file as the starting project had it or as the model wrote it, without the rows that came later.
    It never has a change to a database.
    """

    def __init__(self, state: State, checkpoints: Checkpoints, current: Tree | None = None) -> None:
        """`current` is the workspace, if it is newer than the last checkpoint."""
        self.state, self.checkpoints, self.first = state, checkpoints, checkpoints.tree(1)
        self.drafts = Drafts(self.first, *([current] if current else []))
        self._files = dict(self.first.entries)
        self._versions = {path: _Version(entry, holds_data=True) for path, entry in self._files.items()}
        self._seen: dict[tuple[str, TreeEntry | None], _Version] = {}
        self._steps: list[_Step] = []
        stored = checkpoints.changes()
        history = [(it, stored.get(it.checkpoint.id, {})) for it in moments(state.events) if it.checkpoint.id > 1]
        history += [self._pending(current)] if current else []
        self.data_files = self._find_data(history)
        for moment, changes in history:
            self._add(moment, changes)

    @cached_property
    def workspace(self) -> Tree:
        """Every file, code or not."""
        return self._tree(self._files)

    @cached_property
    def latest(self) -> Tree:
        return self._tree({path: version.code for path, version in self._versions.items()}).source()

    @property
    def data(self) -> list[str]:
        """The files that hold the app's data."""
        return [path for path in self.workspace.files() if self.is_data(path)]

    @cached_property
    def env(self) -> dict[str, str]:
        """The app's variables, which are stored beside the checkpoints."""
        return read_env(RunFolder(self.checkpoints.path.parent)) if self.checkpoints.path else {}

    def is_data(self, path: str) -> bool:
        """A seed file that is still as the model wrote it holds nothing but code."""
        is_seed = self._versions.get(path, _Version()).code == self._files.get(path)
        return self.data_files.is_database(path) or (path in self.data_files and not is_seed)

    @property
    def writes(self) -> list[Write]:
        """Every write, oldest first."""
        return [write for step in self._steps for write in step.writes]

    def writes_of(self, request: int) -> list[Write]:
        """What was written during a request, less the steps that an undo to an earlier step has taken back."""
        in_effect, upto = set(), float("inf")
        for checkpoint in reversed(self.state.checkpoints):
            if checkpoint.step <= upto:
                in_effect.add(checkpoint.id)
                upto = upto if checkpoint.undone_to is None else checkpoint.undone_to
        return [write for step in self._steps_of(request) if step.checkpoint.id in in_effect for write in step.writes]

    def _steps_of(self, request: int) -> Iterator[_Step]:
        ids = {checkpoint.id for checkpoint in self.state.requests[request - 1].checkpoints}
        return (step for step in self._steps if step.checkpoint.id in ids)

    def moves(self) -> list[set[str]]:
        """For each file of the starting project that was moved, every path that it has had.

        A file has moved if it went in the step in which another came with its content or its name.
        """
        paths_of: dict[str, set[str]] = {}
        for step in self._steps:
            gone = [(it.path, it.old) for it in step.writes if it.old and it.old.size and not it.new]
            came: dict[str | bytes, set[str]] = {}
            for write in step.writes if gone else ():
                if write.new and write.new.size and not write.old:
                    for sign in (write.new.content, write.path.rpartition("/")[2]):
                        came.setdefault(sign, set()).add(write.path)
            for path, old in gone:
                new = came.get(old.content) or came.get(path.rpartition("/")[2])
                if new and (path in paths_of or path in self.first.entries):
                    (paths := paths_of.setdefault(path, {path})).update(new)
                    paths_of |= dict.fromkeys(new, paths)
        return list({id(paths): paths for paths in paths_of.values()}.values())

    def at(self, checkpoint: int) -> Tree:
        """The code as of a checkpoint."""
        return self._tree(self._code_at(checkpoint)).source()

    def same_as_latest(self, checkpoints: Collection[int]) -> list[int]:
        """Those that hold the latest code. One pass rules out each at which a present file was different."""
        latest = self.latest.entries
        differing = {path for path, entry in latest.items() if self.first.entries.get(path) != entry}
        candidates = [] if differing else [1]
        for step in self._steps:
            for path in step.versions.keys() & latest.keys():
                (differing.discard if step.versions[path].code == latest[path] else differing.add)(path)
            candidates += [] if differing else [step.checkpoint.id]
        return [id for id in candidates if id in checkpoints and self.at(id).entries == latest]

    def _code_at(self, checkpoint: int) -> dict[str, TreeEntry | None]:
        entries: dict[str, TreeEntry | None] = dict(self.first.entries)
        for step in self._steps:
            for path, version in step.versions.items() if step.checkpoint.id <= checkpoint else ():
                entries[path] = version.code
        return entries

    def _tree(self, entries: Mapping[str, TreeEntry | None]) -> Tree:
        """A data file that is gone from the workspace may have taken its folder with it."""
        kept = {path: entry for path, entry in entries.items() if entry}
        return replace(self.first, entries=kept, chunks=self.drafts.chunks).with_folders()

    def _pending(self, current: Tree) -> tuple[Moment, _Changes]:
        """The checkpoint that would be taken now."""
        last = self.state.checkpoints[-1]
        stored = self.checkpoints.tree(last.id).entries
        paths = {*stored, *current.entries}
        pending = last.model_copy(update={"id": last.id + 1, "cause": "step" if self.state.mid_step else "outside"})
        *_, moment = moments([*self.state.events, pending])
        return moment, {path: new for path in paths if (new := current.entries.get(path)) != stored.get(path)}

    def _find_data(self, history: list[tuple[Moment, _Changes]]) -> DataFiles:
        journal = self.state.events
        data, stored = DataFiles(journal), replace(self.first, chunks=self.drafts.chunks)
        is_old = any(isinstance(event, Started) and event.format < 3 for event in journal[:1])
        was_served = is_old and any(
            isinstance(event, Serving) or (isinstance(event, Previewed) and event.urls) for event in journal
        )
        for moment, changes in history:
            writers = Writers(moment, changes) if was_served and moment.checkpoint.cause != "undo" else None
            for path, new in changes.items():
                data.add_if_database(main := main_file(path), self.first.entries.get(main), stored)
                data.add_if_database(path, new, stored)
                if writers and new and new.kind == "file" and writers.of(path) == "user":
                    data.add_if_usual(path)
        return data

    def _add(self, moment: Moment, changes: _Changes) -> None:
        old = {path: self._files.pop(path, None) for path in changes}
        self._files |= {path: entry for path, entry in changes.items() if entry}
        tree = Tree(self._files, self.drafts.chunks, self.first.tracked)
        writers, step, cause = Writers(moment, changes), _Step(moment.checkpoint), moment.checkpoint.cause
        for path, new in changes.items():
            version = self._seen[path, old[path]] = self._versions.get(path, _Version())
            is_data = path in self.data_files and (entry := new or old[path]) is not None and entry.kind == "file"
            # What a build makes is new or ignored.
            is_built = cause == "checks" and not is_data and not (version.code and path in tree.source().entries)
            by = "preview" if is_built else writers.of(path, is_deleted=not new)
            step.writes.append(write := Write(path, old[path], new, by, moment.checkpoint.id))
            if cause == "undo" and (known := self._seen.get((path, new))):
                step.versions[path] = known
            elif is_data:
                step.versions[path] = self._after_data_write(version, write, writers)
            else:
                step.versions[path] = version if is_built else _Version(new)
        self._versions |= step.versions
        if cause == "undo":
            step.versions |= self._seeds_before(moment.checkpoint)
            self._versions |= step.versions
        self._steps.append(step)

    def _seeds_before(self, undo: Checkpointed) -> dict[str, _Version]:
        """A data file keeps its rows through an undo, and its version in the code goes back all the same."""
        if undo.undone_request:
            then, steps = self.state.requests[undo.undone_request - 1].start, list(self._steps_of(undo.undone_request))
        else:
            then, steps = self.state.checkpoint_after(undo.undone_to or 0), self._steps
        paths = {path for step in steps for path in step.versions if self._versions[path].holds_data}
        old = self._code_at(then)
        return {path: _Version(old.get(path), holds_data=True) for path in paths if path in self.data_files}

    def _after_data_write(self, version: _Version, write: Write, writers: Writers) -> _Version:
        if self.data_files.is_database(write.path):
            return version
        if write.path in writers.replaced or (write.by == "model" and not version.holds_data):
            return _Version(write.new)
        if write.path in writers.edited:  # The edit goes to the seed, without the app's rows.
            return replace(version, code=self.drafts.merge(write.old, version.code, write.new)[0])
        return replace(version, holds_data=True)
