"""The versions of a run that the user can go to, each with its request and its verdict."""

from typing import Literal

from agent.core.events import Checkpointed, Replied, Status
from agent.core.messages import Value
from agent.core.state import State

Kind = Literal["start", "request", "edit", "data", "undo"]
"""`edit` is a change to the code by hand. `data` changed only what is not code, such as the app's rows."""
_MOST_PATHS = 20


class Version(Value):
    """`step` is its last, and the one to give to an undo. `paths` names the first of the `changed` paths."""

    step: int
    time: float
    kind: Kind
    request: int | None
    """The request that made it, or that the undo took back."""
    text: str
    to_step: int | None
    """The step that the undo went to."""
    undone: bool
    """Whether the request that made it no longer counts."""
    status: Status | None
    """None if this code was never checked against these requests."""
    reason: str
    changed: int
    paths: list[str]
    current: bool


def versions(state: State) -> list[Version]:
    """Oldest first. The steps of one request make one version, and so does data that was entered in a row."""
    steps: dict[int, list[Checkpointed | Replied]] = {}
    for event in state.events:
        if isinstance(event, Checkpointed | Replied):
            steps.setdefault(event.step, []).append(event)
    groups: list[tuple[Kind, int | None, list[Checkpointed | Replied]]] = []
    starts = {request.step + 1 for request in state.requests}
    for step, happened in steps.items():
        goes_on = isinstance(happened[0], Replied) and step not in starts and groups and groups[-1][0] == "request"
        kind, number = groups[-1][:2] if goes_on else _origin(state, step, happened[0])
        if kind in ("request", "data") and groups and groups[-1][:2] == (kind, number):
            groups[-1][2].extend(happened)
        else:
            groups.append((kind, number, happened))
    return [_version(state, *group) for group in groups]


def _origin(state: State, step: int, first: Checkpointed | Replied) -> tuple[Kind, int | None]:
    match first:
        case Checkpointed(cause="start"):
            return "start", None
        case Checkpointed(cause="undo"):
            return "undo", first.undone_request
        case Checkpointed(cause="outside"):
            return "edit" if first.changed_code else "data", None
    return "request", max(state.wanted_after(step), default=None)


def _version(state: State, kind: Kind, number: int | None, happened: list[Checkpointed | Replied]) -> Version:
    first, last = happened[0], happened[-1]
    taken = [it for it in happened if isinstance(it, Checkpointed) and it.cause != "checks"]
    named = [path for it in taken for path in it.paths]
    paths = list(dict.fromkeys(named))
    request = state.requests[number - 1] if number else None
    verdict = state.verdicts.find(state.wanted_after(last.step), state.checkpoint_after(last.step))
    finished = verdict.finished if verdict else None
    return Version(
        step=last.step,
        time=last.time,
        kind=kind,
        request=number,
        text=request.text if request else "",
        to_step=first.undone_to if isinstance(first, Checkpointed) else None,
        undone=kind == "request" and bool(request and request.undone),
        status=finished.status if finished else None,
        reason=finished.reason if finished else "",
        changed=sum(it.changed for it in taken) - len(named) + len(paths),
        paths=paths[:_MOST_PATHS],
        current=last.step == state.step,
    )
