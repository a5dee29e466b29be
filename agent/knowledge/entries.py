"""Picks the searchable texts out of a run's events."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from agent.core import events
from agent.core.events import Event

SEARCH_HISTORY = "search_history"

Kind = Literal["request", "answer", "note", "question", "hand-over", "give-up", "message", "call", "result"]
DETAILS: tuple[Kind, ...] = ("message", "call", "result")
"""The steps of the work. Only the run itself searches them."""


class Entry(NamedTuple):
    kind: Kind
    text: str
    time: float
    step: int
    about: str = ""
    """The call that a result belongs to."""


def entries(journal: Sequence[Event]) -> Iterator[Entry]:
    """More events only add entries at the end, so an index can go on from where it stopped."""
    step = 0
    questions: dict[int, str] = {}
    calls: dict[tuple[str, str], events.CallStarted] = {}
    for event in journal:
        match event:
            case events.Started(request=str(text)) | events.Sent(text=text):
                yield Entry("request", text, event.time, step)
            case events.Replied(reply=reply):
                step = event.step
                yield Entry("message" if reply.calls else "answer", reply.text, event.time, step)
                for call in reply.calls:
                    if call.name == "give_up":
                        yield Entry("give-up", _flat(call.arguments), event.time, step)
                    elif call.name != SEARCH_HISTORY:
                        yield Entry("call", _flat(call.arguments), event.time, step, call.name)
            case events.CallStarted():
                calls[event.conversation, event.call_id] = event
            case events.CallFinished():
                begun = calls.get((event.conversation, event.outcome.call_id))
                # What a search found would be found twice, and another run's text would pass for this run's.
                if begun and begun.name != SEARCH_HISTORY:
                    yield Entry("result", event.outcome.text, event.time, step, f"{begun.name} {begun.summary[:100]}")
            case events.Prompted(by="hutch"):
                yield Entry("message", event.text, event.time, step, "from Hutch")
            case events.Proposed():
                yield Entry("note", event.note, event.time, step)
            case events.Asked(kind="question"):
                questions[event.id] = event.text
            case events.Answered() if (question := questions.pop(event.id, None)) and event.text:
                yield Entry("question", f"{question}\n{event.text}", event.time, step)
            case events.HandedOver() if event.conversation != events.ENGINEER:  # The engineer's repeats its answer.
                yield Entry("hand-over", _flat(event.content), event.time, step, event.conversation)


def _flat(value: Any) -> str:
    """The values alone: the keys are the same in every run, and JSON's escapes would join words."""
    if isinstance(value, dict | list):
        return "\n".join(map(_flat, value.values() if isinstance(value, dict) else value))
    return str(value)
