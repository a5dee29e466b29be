"""Brings a run's changes into a folder or a branch of the user's. The changes are untrusted."""

import hashlib
import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from agent.core.errors import UsageError
from agent.core.events import Checkpointed
from agent.core.state import State
from agent.store.code import CodeHistory
from agent.store.folder import RunFolder, enclosing_run
from agent.store.journal import lock
from agent.store.tree import Tree
from agent.transfer.apply.branch import Branch
from agent.transfer.apply.folder import Folder
from agent.transfer.apply.merge import MergePlan, Target
from agent.transfer.git import hooks_folder, is_repository
from agent.transfer.hazards import Hazard, host_hazards
from agent.transfer.outgoing import outgoing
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
            tree, _ = outgoing(code.at(checkpoint.id), code.first, state.origin)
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
    """What `apply` did. With `conflicts`, it did nothing. The paths are the run's: strip their control characters."""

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


def apply_code(code: CodeHistory, run: RunFolder, result: Applied) -> None:
    result.left_out = {
        path: "it is the app's data" if code.is_data(path) else "it was built for the preview" for path in code.left_out
    }
    result.left_out |= outgoing(code.latest, code.first, code.state.origin)[1]
    if changed_paths(code.at(code.state.checkpoints[-1].id), code.latest):
        result.warnings.append("The run is in use. What has changed since its last step comes with a later apply.")
    if result.branch is None:
        _to_folder(code, run, result)
    else:
        _to_branch(code, Branch(result.folder, result.branch), result)


def _to_folder(code: CodeHistory, run: RunFolder, result: Applied) -> None:
    project, place = Folder(result.folder), str(result.folder)
    with lock(run.applied) as record:
        marks = run.applied.read_text().split()
        stages = stages_since(code, _last_applied(code.state, marks, place) or code.state.checkpoints[0])
        plan = MergePlan(project)
        plan.add([stage.tree for stage in stages])
        if _describe(plan, project, stages, result):
            if plan.changes:
                project.write(plan.changes)
            try:
                record.write(f"{mark_of(stages[-1].checkpoint, place)}\n".encode())
            except OSError as error:
                result.warnings.append(f"The run could not record this apply: {error.strerror}.")


def _to_branch(code: CodeHistory, branch: Branch, result: Applied) -> None:
    applied = _last_applied(code.state, branch.marks(), branch.prefix)
    if branch.exists and not applied:
        raise UsageError(f"The branch {result.branch} exists, and has no commit of this run. Choose another name.")
    stages = without_undone(stages_since(code, applied or code.state.checkpoints[0]))
    trees, plan = [stage.tree for stage in stages], MergePlan(branch)
    steps = [plan.add(trees[at - 1 : at + 1], trees[at + 1 :]) for at in range(1, len(trees))]
    for path in branch.filtered(sorted({path for step in steps for path in step} | plan.conflicts.keys())):
        plan.conflicts[path] = "git stores it through a filter, which Hutch does not run: apply it without --branch"
    if _describe(plan, branch, stages, result):
        for stage, changes in zip(stages[1:], steps, strict=True):
            if changes:
                id = branch.commit(changes, stage.message, mark_of(stage.checkpoint, branch.prefix))
                result.commits.append(Commit(id, stage.message.partition("\n")[0]))
        if result.commits:
            branch.publish()


def _last_applied(state: State, marks: Collection[str], place: str) -> Checkpointed | None:
    return next((taken for taken in reversed(state.checkpoints) if mark_of(taken, place) in marks), None)


def _describe(plan: MergePlan, project: Target, stages: list[Stage], result: Applied) -> bool:
    """Put the plan into the result. Returns whether it can be carried out."""
    result.conflicts = dict(sorted(plan.conflicts.items()))
    if result.conflicts:
        return False
    for path, file in sorted(plan.changes.items()):
        if (old := project.read(path)) != file:
            (result.changed if old and file else result.added if file else result.deleted).append(path)
    hazards = {hazard.path: hazard for hazard in host_hazards(stages[-1].tree, stages[0].tree)}
    hooks = hooks_folder(result.folder)
    for path in sorted(result.added + result.changed):
        if hooks and hooks != result.folder and hooks in (result.folder / path).parents:
            result.hazards.append(Hazard(path, "your settings make git run the hooks in this folder"))
        elif path in hazards:
            result.hazards.append(hazards[path])
    return True


def project_folder(state: State, given: Path | str | None) -> Path:
    if not state.checkpoints:
        raise UsageError("The run has no checkpoint yet.")
    folder = Path(given if given is not None else _start_of(state))
    if run := enclosing_run(folder):
        raise UsageError(f"{folder} is in the workspace of the run {run}. Name your own project.")
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder. Name the project's folder: hutch apply RUN DIR")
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
    raise UsageError("This run names no project to go back to. Give the folder: hutch apply RUN DIR")
