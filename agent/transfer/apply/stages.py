"""Cuts a run's history into the stages that become commits: each request, and the undos and edits between them."""

import hashlib
from dataclasses import dataclass

from agent.core.events import Checkpointed
from agent.store.code import CodeHistory
from agent.store.tree import Tree
from agent.transfer.outgoing import outgoing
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
