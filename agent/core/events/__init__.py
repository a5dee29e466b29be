"""What happens in a run. The journal holds every `Event`; `Live` output is only shown."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from agent.core.events.base import ENGINEER, FORMAT, MAIN, Cause, Status, Timed
from agent.core.events.conversation import (
    Answered,
    Asked,
    CallFinished,
    CallStarted,
    Compacted,
    Described,
    Discarded,
    HandedOver,
    Opened,
    PicturesHidden,
    Prompted,
    Proposed,
    Repeated,
    Replied,
    Sent,
    Waited,
)
from agent.core.events.run import (
    Browsed,
    Checkpointed,
    Copied,
    DataFound,
    Egress,
    Finished,
    Flagged,
    Found,
    Launched,
    Noticed,
    Previewed,
    RanOn,
    SandboxStarted,
    Serving,
    Started,
)
from agent.core.events.verdict import Baselined, Checked, Graded, Planned, ProofsRequested, Proved, Required

__all__ = [
    "ENGINEER",
    "FORMAT",
    "MAIN",
    "Answered",
    "Asked",
    "Baselined",
    "Browsed",
    "CallFinished",
    "CallStarted",
    "Cause",
    "Checked",
    "Checkpointed",
    "Compacted",
    "Copied",
    "DataFound",
    "Described",
    "Discarded",
    "Egress",
    "Emit",
    "Event",
    "Finished",
    "Flagged",
    "Found",
    "Graded",
    "HandedOver",
    "Launched",
    "Live",
    "Noticed",
    "Opened",
    "PicturesHidden",
    "Planned",
    "Previewed",
    "Prompted",
    "ProofsRequested",
    "Proposed",
    "Proved",
    "RanOn",
    "Repeated",
    "Replied",
    "Required",
    "SandboxStarted",
    "Sent",
    "Serving",
    "Started",
    "Status",
    "Timed",
    "Waited",
]

Event = Annotated[
    Started
    | Sent
    | Asked
    | Answered
    | Previewed
    | Copied
    | SandboxStarted
    | Launched
    | Opened
    | Prompted
    | Replied
    | Discarded
    | Described
    | PicturesHidden
    | Waited
    | Repeated
    | CallStarted
    | CallFinished
    | Noticed
    | Flagged
    | Found
    | Browsed
    | Serving
    | DataFound
    | RanOn
    | Required
    | Planned
    | Proved
    | ProofsRequested
    | Compacted
    | Checkpointed
    | Checked
    | Baselined
    | Egress
    | Graded
    | Proposed
    | HandedOver
    | Finished,
    Field(discriminator="type"),
]


@dataclass(frozen=True)
class Live:
    """A piece of the model's text, of a command's output or of the set-up's progress, or the check that begins."""

    kind: Literal["text", "output", "setup", "check"]
    text: str


Emit = Callable[[Event | Live], None]
