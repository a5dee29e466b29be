"""Writes Hutch's own request as plain Chat Completions, which `shaping` then fits to the endpoint."""

import asyncio
import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from agent.core.messages import Message, ModelRequest, Prompt, Reply, ToolResult
from agent.models.endpoint import Endpoint
from agent.models.json_values import Json
from agent.models.pictures import data_url, in_user_messages
from agent.models.reasoning import with_payload

# Near the least that a provider counts, so that a picture does not make the prompt look cut.
_PICTURE_TOKENS = 250


def origin(endpoint: Endpoint) -> Json:
    return {"model": endpoint.model, "endpoint": endpoint.public_url}


@dataclass(frozen=True)
class _Encoded:
    """A conversation, as far as it was last sent."""

    source: list[Message] = field(default_factory=list)
    messages: list[Json] = field(default_factory=list)
    size: int = 0
    has_pictures: bool = False


class Encoder:
    """A request mostly extends the one before, so only its new messages are encoded, and a picture is read once."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._model, self._origin = endpoint.model, origin(endpoint)
        self._last = _Encoded()
        self.call_ids: set[str] = set()
        """Kept across requests, because compaction takes calls out of the history."""

    async def encode(self, request: ModelRequest) -> tuple[Json, int, bool]:
        """The body, a rough count of its tokens, and whether it has pictures."""
        source, known = list(request.messages), self._last
        if source[: len(known.source)] != known.source:
            known = _Encoded()
        new = in_user_messages(source[len(known.source) :])
        self.call_ids.update(call.id for message in new if isinstance(message, Reply) for call in message.calls)

        def encode_new() -> list[tuple[Json, int]]:
            return [self._entry(message, request.folder) for message in new]

        has_pictures = any(message.pictures for message in new)
        entries = await asyncio.to_thread(encode_new) if has_pictures else encode_new()
        self._last = now = _Encoded(
            source,
            known.messages + [message for message, _ in entries],
            known.size + sum(size for _, size in entries),
            known.has_pictures or has_pictures,
        )
        tools = [{"type": "function", "function": dict(tool)} for tool in request.tools]
        system = [{"role": "system", "content": request.system}] if request.system else []
        body = {"model": self._model, "tools": tools, "messages": system + now.messages}
        return body, (len(json.dumps(tools)) + len(request.system) + now.size) // 4, now.has_pictures

    def _entry(self, message: Message, folder: Path) -> tuple[Json, int]:
        size = len(message.text)
        if isinstance(message, Prompt):
            pictures = [{"type": "image_url", "image_url": {"url": data_url(folder, it)}} for it in message.pictures]
            size += 4 * _PICTURE_TOKENS * len(pictures)
            content = [*pictures, {"type": "text", "text": message.text}] if pictures else message.text
            return {"role": "user", "content": content}, size
        if isinstance(message, ToolResult):
            return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}, size
        size += sum(len(str(value)) for call in message.calls for value in call.arguments.values())
        same_origin = self._origin.items() <= message.payload.items()
        return with_payload(_assistant(message), message.payload if same_origin else {}), size


def _assistant(reply: Reply) -> Json:
    """Servers refuse a history that has broken JSON or an odd name in a call."""
    calls = [
        {
            "id": call.id,
            "type": "function",
            "function": {
                "name": re.sub(r"[^a-zA-Z0-9_-]", "_", call.name)[:64] or "unnamed",
                "arguments": json.dumps({} if call.problem else call.arguments, ensure_ascii=False),
            },
        }
        for call in reply.calls
    ]
    return {"role": "assistant", "content": reply.text, "tool_calls": calls}
