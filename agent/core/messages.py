"""A conversation in Hutch's own types, and the interface of a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol

from pydantic import BaseModel, ConfigDict, Field

from agent.core.wording import _, dollars

ATTACHMENTS = "/tmp/attachments"
"""Where a sandbox has the user's attachments."""


class Value(BaseModel):
    """An immutable record that is stored as JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Usage(Value):
    """Tokens and money. `input` includes `cached`. A `cost` of None is unknown, which is not zero."""

    input: int = 0
    cached: int = 0
    output: int = 0
    cost: float | None = None

    def __str__(self) -> str:
        if not self.input:
            tokens = _("tokens unknown")
        elif self.cached:
            tokens = _("{input:,} tokens in ({cached:,} cached), {output:,} out", **dict(self))
        else:
            tokens = _("{input:,} tokens in, {output:,} out", **dict(self))
        cost = _("cost unknown") if self.cost is None else dollars(self.cost)
        return _("{tokens}, {cost}", tokens=tokens, cost=cost)

    def __add__(self, other: "Usage") -> "Usage":
        cost = None if self.cost is None or other.cost is None else self.cost + other.cost
        return Usage(
            input=self.input + other.input,
            cached=self.cached + other.cached,
            output=self.output + other.output,
            cost=cost,
        )


class Call(Value):
    """A tool call. One with a `problem` (cut off, not JSON) has no arguments and is never run."""

    id: str
    name: str
    arguments: dict[str, Any] = {}
    problem: str | None = None


class Picture(Value):
    """A picture as a model gets it: scaled down, and encoded by Hutch. `path` is within the run's folder."""

    path: Annotated[str, Field(pattern=r"^pictures/[0-9a-f]+\.(png|jpg)$")]
    width: int
    height: int

    @property
    def media_type(self) -> str:
        return "image/png" if self.path.endswith(".png") else "image/jpeg"

    @property
    def tokens(self) -> int:
        """Estimated high: Qwen and Claude count about one token for 28 by 28 pixels, and most others fewer."""
        return self.width * self.height // 750 + 100


class Attachment(Value):
    """A file from the user. `path` is the unchanged file, within the run's folder."""

    name: str
    kind: Literal["picture", "file"]
    path: Annotated[str, Field(pattern=r"^attachments/[0-9a-f]+/[^/]+$")]
    pictures: tuple[Picture, ...] = ()
    """What the model sees of a picture. A long one is cut into several, from top to bottom."""

    @property
    def sandbox_path(self) -> str:
        return ATTACHMENTS + self.path.removeprefix("attachments")


class Prompt(Value):
    """Words to the model, from the user or from Hutch. A `pinned` one survives compaction."""

    role: Literal["user"] = "user"
    text: str
    pinned: bool = False
    attachments: tuple[Attachment, ...] = ()

    @property
    def pictures(self) -> tuple[Picture, ...]:
        return tuple(picture for attachment in self.attachments for picture in attachment.pictures)


class Reply(Value):
    """What the model said. `payload` holds what its provider wants sent back; only the model client reads it."""

    role: Literal["assistant"] = "assistant"
    text: str = ""
    calls: tuple[Call, ...] = ()
    usage: Usage = Usage()
    payload: dict[str, Any] = {}
    model: str = ""
    """The model's name as the provider answered it, if it did."""
    parameters: dict[str, Any] | None = None
    """The sampling and reasoning parameters of the request as it left. None in a script, and in formats 1 and 2."""

    @property
    def pictures(self) -> tuple[Picture, ...]:
        return ()


class ToolResult(Value):
    """The result of one call. An `interrupted` one was cut short, or never run, because the run was stopped."""

    role: Literal["tool"] = "tool"
    call_id: str
    text: str
    ok: bool = True
    interrupted: bool = False
    pictures: tuple[Picture, ...] = ()


Message = Prompt | Reply | ToolResult


class ToolSchema(Value):
    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True)
class ModelRequest:
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSchema] = ()
    repeated: bool = False
    """Whether the model has been repeating itself, which a temperature of 0 can cause."""
    folder: Path = Path()
    """Where the paths of pictures start."""


class Progress(Protocol):
    """Hears of a reply while it is on its way."""

    def __call__(self, kind: Literal["text", "notice", "retry"], text: str, /) -> None:
        """`text` is a piece of the answer; a `notice` is a sentence for the user, such as the reason for a retry."""


class Model(Protocol):
    name: str

    async def ask(self, request: ModelRequest, progress: Progress) -> Reply:
        """Return a reply that has text or calls, or raise ProviderError, ContextOverflow or ModelFailed."""

    async def aclose(self) -> None: ...
