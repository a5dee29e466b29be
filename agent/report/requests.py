"""Each of a run's requests, with its answer."""

from collections.abc import Sequence
from dataclasses import dataclass

from agent.core import events
from agent.core.events import ENGINEER, MAIN, Event
from agent.core.messages import Attachment
from agent.core.state import State


@dataclass(frozen=True)
class Exchange:
    """`cut_back` says that an undo to an earlier step took back some or all of its changes."""

    text: str
    attachments: Sequence[Attachment] = ()
    answer: str = ""
    undone: bool = False
    cut_back: bool = False


def exchanges(state: State) -> list[Exchange]:
    """Those that the model has not been given yet come last."""
    prompts = [(at, it) for at, it in enumerate(state.events) if isinstance(it, events.Prompted) and it.by == "user"]
    ends = [*(at for at, _ in prompts[1:]), len(state.events)]
    lost, found = _checkpoints_taken_back(state), []
    for number, (text, (start, prompt), end) in enumerate(zip(state.asked, prompts, ends, strict=False), 1):
        work = state.events[start:end]
        cut_back = any(isinstance(event, events.Checkpointed) and event.id in lost for event in work)
        found.append(Exchange(text, prompt.attachments, _answer(work), number in state.undone_requests, cut_back))
    return found + [Exchange(text, files) for text, files in zip(state.requests, state.attached, strict=True)]


def _answer(work: Sequence[Event]) -> str:
    handovers = [it for it in work if isinstance(it, events.HandedOver) and it.conversation == ENGINEER]
    answers = [str(handover.content["summary"]) for handover in handovers]
    replies = [it.reply for it in work if isinstance(it, events.Replied) and it.conversation in (MAIN, ENGINEER)]
    answers += [reply.text for reply in replies if not reply.calls][-1:]
    return "\n\n".join(dict.fromkeys(answers))


def _checkpoints_taken_back(state: State) -> set[int]:
    lost, upto = set(), float("inf")
    for checkpoint in reversed(state.checkpoints):
        if checkpoint.step > upto:
            lost |= {checkpoint.id} if checkpoint.cause == "step" and checkpoint.changed else set()
        elif checkpoint.undone_to is not None:
            upto = checkpoint.undone_to
    return lost
