"""What the user, the model and the tools say to each other."""

from typing import Annotated, Any, Literal

from pydantic import Field

from agent.core.events.base import Timed
from agent.core.messages import Attachment, Message, Reply, ToolResult, Usage


class Sent(Timed):
    """A message to an open run. It is a request like that of `Started`, and the model has it at the next `Prompted`."""

    type: Literal["sent"] = "sent"
    text: str
    attachments: tuple[Attachment, ...] = ()


class Asked(Timed):
    """The run waits for the user, until `Answered` or the end of the work. An approval's `text` is what it is for."""

    type: Literal["asked"] = "asked"
    id: int
    kind: Literal["approval", "question", "plan"]
    subject: Literal["command", "removal"] = "command"
    """What an approval is for."""
    text: str
    reasons: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()


class Answered(Timed):
    """`choice` is consent or its refusal. Any other answer is `text`, which is empty if a message came in its place."""

    type: Literal["answered"] = "answered"
    id: int
    choice: str | None = None
    text: str = ""


class Opened(Timed):
    """A conversation begins. Its system prompt is stored, so that it stays the same for the provider's cache."""

    type: Literal["opened"] = "opened"
    conversation: str
    system: str


class Prompted(Timed):
    type: Literal["prompted"] = "prompted"
    conversation: str
    text: str
    by: Literal["user", "hutch", "team", "agent"]
    attachments: tuple[Attachment, ...] = ()


class Replied(Timed):
    type: Literal["replied"] = "replied"
    conversation: str
    step: int
    reply: Reply


class Discarded(Timed):
    """A request was billed, and gave no reply that is kept. `estimated`: the server sent no token counts."""

    type: Literal["discarded"] = "discarded"
    conversation: str
    usage: Usage
    estimated: bool

    @property
    def counted(self) -> Usage:
        """An estimate may have no price although the replies have. It must not make their total unknown."""
        return self.usage.model_copy(update={"cost": self.usage.cost or 0.0})


class Described(Timed):
    """The vision model put a picture into words. `picture` is its path."""

    type: Literal["described"] = "described"
    conversation: str
    picture: str
    model: str
    text: str
    usage: Usage

    @property
    def counted(self) -> Usage:
        return self.usage


class PicturesHidden(Timed):
    """An endpoint refused pictures. From here on, this model is sent at most `most`, and none of those in `paths`."""

    type: Literal["pictures_hidden"] = "pictures_hidden"
    model: str
    endpoint: str
    most: int | None = None
    paths: list[str] = []


class Waited(Timed):
    """Time spent waiting for the provider, the user or a free slot. It does not count against the time limit."""

    type: Literal["waited"] = "waited"
    seconds: float


class Repeated(Timed):
    """The model that replied last is warned that it repeats itself."""

    type: Literal["repeated"] = "repeated"


class CallStarted(Timed):
    type: Literal["call_started"] = "call_started"
    conversation: str
    call_id: str
    name: str
    summary: str
    writes: bool | None = None
    """Whether the tool can write. It is not known of another agent's tools, nor in formats 1 and 2."""


class CallFinished(Timed):
    type: Literal["call_finished"] = "call_finished"
    conversation: str
    outcome: ToolResult


class Compacted(Timed):
    """From here on, the conversation consists of these messages. A number keeps the message that had that index."""

    type: Literal["compacted"] = "compacted"
    conversation: str
    messages: list[int | Annotated[Message, Field(discriminator="role")]]


class Proposed(Timed):
    """A note that the model would like remembered. This alone keeps nothing."""

    type: Literal["proposed"] = "proposed"
    note: str


class HandedOver(Timed):
    """A role ended its turn."""

    type: Literal["handed_over"] = "handed_over"
    conversation: str
    content: dict[str, Any]
