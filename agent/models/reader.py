"""A reply as the server sent it, before it is validated."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from agent.core.errors import ModelFailed
from agent.models.json_values import Json

MAX_CHARACTERS = 2_000_000
MAX_CALLS = 256


@dataclass(frozen=True)
class RawCall:
    id: str
    name: str
    arguments: str
    extra: Json = field(default_factory=dict)


@dataclass(frozen=True)
class RawReply:
    text: str
    calls: list[RawCall]
    finish: str
    """The finish reason as Chat Completions names it; empty if none came."""
    payload: Json
    """What the provider wants sent back."""


class Reader(ABC):
    """Collects one reply. Each wire format is a subclass."""

    def __init__(self) -> None:
        self.size = 0
        self.usage: Json = {}
        self.finish = ""
        self.began = False  # Whether any part of a reply came.
        self.done = False  # Whether the stream's end marker came.

    @abstractmethod
    def feed(self, event: Json) -> str:
        """Take a streamed event or a whole reply, and return the answer text that it adds."""

    @abstractmethod
    def result(self) -> RawReply: ...


def check_size(characters: int, calls: int) -> None:
    if characters > MAX_CHARACTERS or calls > MAX_CALLS:
        raise ModelFailed(
            f"The model's reply passed the limit of {MAX_CHARACTERS:,} characters or {MAX_CALLS} tool calls. "
            "It is probably repeating itself: try another MODEL_NAME or a higher HUTCH_TEMPERATURE."
        )
