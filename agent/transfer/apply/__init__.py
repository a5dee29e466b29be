"""Brings a run's changes into a folder or a branch of the user's, and takes them back. The changes are untrusted.

The run remembers what each folder was given, so an apply never brings back a change that the user has removed by hand.
After a revert, which needs no sandbox, the next apply brings the changes again. On a branch, an undo of something that
is already committed gets a commit of its own, and so do edits by hand in the workspace.
"""

import hashlib
import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from agent.core.errors import UsageError
from agent.core.events import Checkpointed
from agent.core.state import State
from agent.core.wording import _
from agent.store.code import CodeHistory
from agent.store.data import DataFiles
from agent.store.folder import RunFolder, enclosing_run
from agent.store.journal import lock
from agent.store.tree import Tree
from agent.transfer.apply.backup import Backup
from agent.transfer.apply.branch import Branch
from agent.transfer.apply.folder import Folder
from agent.transfer.apply.merge import Changes, Conflict, File, MergePlan, Target, file_in
from agent.transfer.git import hooks_folder, is_repository
from agent.transfer.hazards import Hazard, host_hazards
from agent.transfer.masking import placeholders, secrets_by_placeholder, unmasked
from agent.transfer.outgoing import REASONS, deliver, delivered, explain
from agent.transfer.patch import changed_paths
from sandbox import clip, strip_controls

_SUBJECT = 72
_BODY = 4000


@dataclass(frozen=True)
class Stage:
    checkpoint: Checkpointed
    message: str
    tree: Tree


def mark_of(checkpoint: Checkpointed, place: str) -> str:
    """Names a checkpoint as applied to a place. It holds if the run is moved, and differs between runs."""
    return hashlib.sha256(f"{checkpoint.time!r} {checkpoint.id} {place!a}".encode()).hexdigest()[:20]


def stages_since(code: CodeHistory, applied: Checkpointed) -> list[Stage]:
    """The stage that was applied last, and those after it."""
    state = code.state
    requests = {request.checkpoints[-1].id: request.text for request in state.requests if request.checkpoints}
    ends = {applied.id, *requests, *(request.start for request in state.requests), state.checkpoints[-1].id}
    stages: list[Stage] = []
    has_undo = False
    for checkpoint in (checkpoint for checkpoint in state.checkpoints if checkpoint.id >= applied.id):
        has_undo |= checkpoint.cause == "undo"
        if checkpoint.id in ends:
            other = "Undo earlier changes" if has_undo else "Take over edits made by hand"
            tree = delivered(code, checkpoint.id)
            stages.append(Stage(checkpoint, commit_message(requests.get(checkpoint.id, other)), tree))
            has_undo = False
    return stages


def without_undone(stages: list[Stage]) -> list[Stage]:
    """Without the stages after which the files went back to what they had been."""
    kept: list[Stage] = []
    for stage in stages:
        same = next((at for at, earlier in enumerate(kept) if earlier.tree.entries == stage.tree.entries), None)
        kept = [*kept, stage] if same is None else kept[: same + 1]
    return kept


def commit_message(request: str) -> str:
    text = strip_controls(request).strip()
    first = " ".join(text.partition("\n")[0].split())
    subject = first if len(first) <= _SUBJECT else f"{first[: _SUBJECT - 1].rstrip()}…"
    return subject if subject == text else f"{subject}\n\n{clip(text, _BODY)}"


@dataclass(frozen=True)
class Commit:
    id: str
    subject: str


@dataclass
class Applied:
    """What `apply` did. The paths are the run's: strip their control characters.

    With `conflicts`, an apply did nothing, and a revert left those files as they were.
    """

    folder: Path
    branch: str | None = None
    added: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    commits: list[Commit] = field(default_factory=list)
    conflicts: dict[str, str] = field(default_factory=dict)
    """Each file that could not be merged, and why."""
    left_out: dict[str, str] = field(default_factory=dict)
    """Each file that stays in the run, and why."""
    hazards: list[Hazard] = field(default_factory=list)
    """The applied files that can run code on the host by themselves."""
    warnings: list[str] = field(default_factory=list)
    reverted: bool = False
    backup: Path | None = field(default=None, compare=False)
    """The folder that holds the files which the apply replaced or deleted."""


def apply_code(code: CodeHistory, run: RunFolder, result: Applied) -> None:
    result.left_out = explain(deliver(code))
    if changed_paths(code.at(code.state.checkpoints[-1].id), code.latest):
        result.warnings.append(_("The run is in use. What has changed since its last step comes with a later apply."))
    if result.branch is None:
        _to_folder(code, run, result)
    else:
        _to_branch(code, Branch(result.folder, result.branch), result)


def _to_folder(code: CodeHistory, run: RunFolder, result: Applied) -> None:
    project, place = Folder(result.folder), str(result.folder)
    with lock(run.applied) as record:
        marks = run.applied.read_text().split()
        stages = stages_since(code, _last_applied(code.state, marks, place) or code.state.checkpoints[0])
        plan = MergePlan(project, code.data_files, code.moves())
        plan.add(_with_secrets(code, stages, project, result))
        if _describe(code, plan, project, stages, result):
            if plan.changes:
                backup = Backup.make(run, project, plan.changes, len(marks))
                try:
                    project.write(plan.changes)
                except OSError:
                    backup.discard()
                    raise
                result.backup = backup.before
            try:
                record.write(f"{mark_of(stages[-1].checkpoint, place)}\n".encode())
            except OSError as error:
                result.warnings.append(_("The run could not record this apply: {cause}.", cause=error.strerror))


def revert_apply(state: State, run: RunFolder, result: Applied) -> None:
    """Take back the last apply to a folder. What the user has changed since is merged, or else left alone."""
    project, place = Folder(result.folder), str(result.folder)
    with lock(run.applied) as record:
        if not (backup := Backup.last(run, project)):
            raise UsageError(_("This run has no apply to {folder} that could be reverted.", folder=result.folder))
        before, after = Folder(backup.before), Folder(backup.after)
        plan = MergePlan(project, DataFiles(state.events))
        plan.add([after.tree(), before.tree()])
        changes = {path: file for path, file in plan.changes.items() if path not in plan.conflicts}
        _list_changes(changes, project, result)
        project.write(changes, like=before)
        result.conflicts = dict.fromkeys(sorted({*plan.conflicts, *plan.left_out}), _("it has changed since the apply"))
        result.reverted, result.backup = True, backup.before
        marks, earlier = run.applied.read_text().split(), backup.record.earlier_marks
        own = {mark_of(checkpoint, place) for checkpoint in state.checkpoints}
        record.truncate(0)
        record.write("".join(f"{mark}\n" for at, mark in enumerate(marks) if at < earlier or mark not in own).encode())
        backup.retire()


def _to_branch(code: CodeHistory, branch: Branch, result: Applied) -> None:
    applied = _last_applied(code.state, branch.marks(), branch.prefix)
    if branch.exists and not applied:
        raise UsageError(
            _("The branch {name} exists, and has no commit of this run. Choose another name.", name=result.branch)
        )
    stages = without_undone(stages_since(code, applied or code.state.checkpoints[0]))
    branch.read_ahead(path for stage in stages[1:] for path in changed_paths(stages[0].tree, stage.tree))
    trees, plan = _with_secrets(code, stages, branch, result), MergePlan(branch, code.data_files, code.moves())
    steps = [plan.add(trees[at - 1 : at + 1], trees[at + 1 :]) for at in range(1, len(trees))]
    for path in branch.filtered(sorted({path for step in steps for path in step} | plan.conflicts.keys())):
        plan.conflicts[path] = _("git stores it through a filter, which Hutch does not run: apply it without --branch")
    if _describe(code, plan, branch, stages, result):
        for stage, changes in zip(stages[1:], steps, strict=True):
            if changes:
                id = branch.commit(changes, stage.message, mark_of(stage.checkpoint, branch.prefix))
                result.commits.append(Commit(id, stage.message.partition("\n")[0]))
        if result.commits:
            branch.publish()


def _last_applied(state: State, marks: Collection[str], place: str) -> Checkpointed | None:
    return next((taken for taken in reversed(state.checkpoints) if mark_of(taken, place) in marks), None)


def _with_secrets(code: CodeHistory, stages: list[Stage], project: Target, result: Applied) -> list[Tree]:
    """The stages' files, with the secrets for their placeholders. A branch gets only those that it has committed."""
    if not (origin := code.state.origin) or not origin.masked:
        return [stage.tree for stage in stages]
    first, last, files = stages[0].tree, stages[-1].tree, []
    for path in {*origin.masked, *changed_paths(code.first, first)}:
        with suppress(Conflict):
            files += [(path, file.data)] if (file := project.read(path)) else []
    for path in changed_paths(first, last):
        if _placeholders_in(file_in(last, path)) - _placeholders_in(file_in(first, path)):
            result.warnings.append(_("The run has copied or moved one of your secrets into {path!r}.", path=path))
    secrets = secrets_by_placeholder(files, origin.salt)
    return [unmasked(stage.tree, secrets) for stage in stages]


def _placeholders_in(file: File | None) -> set[bytes]:
    return placeholders(file.data) if file else set()


def _list_changes(changes: Changes, project: Target, result: Applied) -> None:
    for path, file in sorted(changes.items()):
        if (old := project.read(path)) != file:
            (result.changed if old and file else result.added if file else result.deleted).append(path)


def _describe(code: CodeHistory, plan: MergePlan, project: Target, stages: list[Stage], result: Applied) -> bool:
    """Put the plan into the result. Returns whether it can be carried out."""
    for path, file in plan.changes.items() if code.state.origin and code.state.origin.masked else ():
        if _placeholders_in(file) and _placeholders_in(file) - _placeholders_in(project.read(path)):
            plan.conflicts[path] = _("it needs a secret that was masked, and that your files no longer hold")
    result.conflicts = dict(sorted(plan.conflicts.items()))
    if result.conflicts:
        return False
    result.left_out |= {path: _(REASONS[reason]) for path, reason in plan.left_out.items()}
    _list_changes(plan.changes, project, result)
    hazards = {hazard.path: hazard for hazard in host_hazards(stages[-1].tree, stages[0].tree)}
    hooks = hooks_folder(result.folder)
    for path in sorted(result.added + result.changed):
        if hooks and hooks != result.folder and hooks in (result.folder / path).parents:
            result.hazards.append(Hazard(path, _("your settings make git run the hooks in this folder")))
        elif path in hazards:
            result.hazards.append(hazards[path])
    return True


def project_folder(state: State, given: Path | str | None) -> Path:
    if not state.checkpoints:
        raise UsageError(_("The run has no checkpoint yet."))
    folder = Path(given if given is not None else _start_of(state))
    if run := enclosing_run(folder):
        raise UsageError(
            _("{folder} is in the workspace of the run {run}. Name your own project.", folder=folder, run=run)
        )
    if not folder.is_dir():
        raise UsageError(_("{folder} is not a folder. Name the project's folder: hutch apply RUN DIR", folder=folder))
    if state.origin and state.origin.repository and is_repository(folder) and (folder / state.origin.prefix).is_dir():
        folder /= state.origin.prefix  # The top of a repository was named, and the run had a part of it.
    return folder.resolve()


def _start_of(state: State) -> str:
    if state.origin:
        return state.origin.folder
    spec = state.started.spec
    if spec.start and os.path.isabs(spec.start):
        return spec.start
    # Format 1 has --from as it was typed. Its full path is the run's project, unless --project named another.
    if spec.start and spec.project and os.path.isabs(spec.project):
        typed = "".join(f"/{name}" for name in Path(spec.start).parts if name != "..")
        if spec.project.endswith(typed):
            return spec.project
    raise UsageError(_("This run names no project to go back to. Give the folder: hutch apply RUN DIR"))
