"""Pictures in a request: where they stand, and what an endpoint's refusal says about them."""

import base64
import itertools
import re
from collections.abc import Sequence
from pathlib import Path

from agent.core.errors import PicturesRefused
from agent.core.messages import Message, Picture, Prompt, ToolResult
from agent.models.failures import Kind, RequestFailed

_NAMES_PICTURES = re.compile(
    r"image.(url|input)|input_image|(support|accept)\w* (for )?(image|vision)|not a (multi-?modal|vlm)|mmproj"
    r"|item type in content|content\.type|content must be a string|\d image|不支持.{0,9}图"
)
_MOST = re.compile(r"(?:at most|up to|maximum of|more than) (\d{1,4}) image")


class PicturePrompt(Prompt):
    """A user message that is made for one request, and never stored."""

    shown: tuple[Picture, ...]

    @property
    def pictures(self) -> tuple[Picture, ...]:
        return self.shown


def in_user_messages(messages: Sequence[Message]) -> list[Message]:
    """Puts the pictures of a step's results into a user message after the last of them.

    Chat Completions takes none in a tool message. Responses does, but several gateways then silently lose them.
    """
    placed: list[Message] = []
    for _, neighbours in itertools.groupby(messages, type):
        placed += (group := list(neighbours))
        if results := [message for message in group if isinstance(message, ToolResult) and message.pictures]:
            sources = ", then ".join(f"{len(result.pictures)} from {result.call_id}" for result in results)
            text = f"[Hutch: these pictures are from your calls, and not from the user: {sources}.]"
            placed.append(PicturePrompt(text=text, shown=tuple(it for result in results for it in result.pictures)))
    return placed


def data_url(folder: Path, picture: Picture) -> str:
    return f"data:{picture.media_type};base64,{base64.b64encode((folder / picture.path).read_bytes()).decode()}"


def names_pictures(failure: RequestFailed) -> bool:
    """Ollama and llama.cpp refuse pictures with a 500, and OpenRouter does with a 404."""
    return failure.kind in (Kind.REFUSED, Kind.TRANSIENT, Kind.NO_MODEL) and bool(_NAMES_PICTURES.search(failure.text))


def refusal(failure: RequestFailed, description: str) -> PicturesRefused:
    most = _MOST.search(failure.text)
    return PicturesRefused(description, None if failure.kind is Kind.CONTENT else int(most[1]) if most else 0)
