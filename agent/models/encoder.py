"""Encodes a request. Each wire format is a subclass of `Encoder`."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from agent.core.messages import Call, Message, ModelRequest, Prompt, Reply, ToolResult
from agent.models.dialect import Dialect
from agent.models.endpoint import Endpoint
from agent.models.json_values import Json
from agent.models.pictures import PicturePrompt, data_url, in_user_messages
from agent.models.replies import Reader

NO_OUTPUT = "(no output)"
# Near the least that a provider counts, so that a picture does not make the prompt look cut.
_PICTURE_TOKENS = 250
_BETWEEN_ROLES = Reply(text="I have the results.")


def origin(endpoint: Endpoint) -> Json:
    return {"model": endpoint.model, "endpoint": endpoint.public_url}


def function_call(call: Call) -> Json:
    """A call's name and arguments. Servers refuse a history that has broken JSON or an odd name in it."""
    return {
        "name": re.sub(r"[^a-zA-Z0-9_-]", "_", call.name)[:64] or "unnamed",
        "arguments": json.dumps({} if call.problem else call.arguments, ensure_ascii=False),
    }


class Encoder(ABC):
    """Encodes each message once, so that a long history costs little more than a short one."""

    path: str
    history_field: str
    reader: type[Reader]
    takes_cache_marks = False

    def __init__(self, endpoint: Endpoint, dialect: Dialect) -> None:
        self.endpoint, self.dialect, self._origin = endpoint, dialect, origin(endpoint)
        # The cache keeps each message alive, so that no other object can get its id.
        self._known: dict[int, tuple[Message, bytes, int]] = {}

    @abstractmethod
    def fields(self, common: Json, tools: list[Json]) -> Json:
        """The body without the history. `common` has the fields that all formats share."""

    @abstractmethod
    def tool_result(self, call_id: str, text: str) -> Json: ...

    @abstractmethod
    def content_parts(self, picture_urls: list[str], text: str) -> list[Json]:
        """A user message's pictures, and then its text. The text is last because only text takes a cache mark."""

    @abstractmethod
    def reply_items(self, reply: Reply, payload: Json) -> list[Json]: ...

    def encode(self, request: ModelRequest) -> tuple[bytes, int]:
        """The body, and a rough count of its tokens."""
        messages = in_user_messages(request.messages)
        messages = _alternating(messages) if self.dialect.alternating_roles else messages
        entries = [self._known.get(id(message)) or self._entry(message, request.folder) for message in messages]
        self._known = {id(entry[0]): entry for entry in entries}
        common: Json = {"model": self.endpoint.model, "stream": True}
        if self.endpoint.temperature is not None:
            common["temperature"] = self.endpoint.temperature
        if (cap := self.dialect.output_cap).tokens:
            common[cap.field] = cap.tokens
        tools = [
            {"name": tool.name, "description": tool.description, "parameters": self.dialect.schema(tool.parameters)}
            for tool in request.tools
        ]
        fields = self.fields(common, tools)
        head = _dump({name: value for name, value in fields.items() if name not in self.dialect.without})
        items = [_dump({"role": "system", "content": request.system})] if request.system else []
        items += [entry[1] for entry in entries]
        if self.dialect.cache_marks and self.takes_cache_marks:
            for index in _cache_points(messages, bool(request.system)):
                items[index] = _marked(items[index])
        body = b'%b,"%b":[%b]}' % (head[:-1], self.history_field.encode(), b",".join(items))
        return body, (len(head) + len(request.system) + sum(entry[2] for entry in entries)) // 4

    def _entry(self, message: Message, folder: Path) -> tuple[Message, bytes, int]:
        size = len(message.text)
        if isinstance(message, Prompt):
            urls = [data_url(folder, picture) for picture in message.pictures]
            size += 4 * _PICTURE_TOKENS * len(urls)
            items: list[Json] = [
                {"role": "user", "content": self.content_parts(urls, message.text) if urls else message.text}
            ]
        elif isinstance(message, ToolResult):
            items = [self.tool_result(message.call_id, message.text if message.text.strip() else NO_OUTPUT)]
        else:
            size += sum(len(str(value)) for call in message.calls for value in call.arguments.values())
            same_origin = self._origin.items() <= message.payload.items()
            items = self.reply_items(message, message.payload if same_origin else {})
        return message, b",".join(map(_dump, items)), size


def _alternating(messages: Sequence[Message]) -> list[Message]:
    """Joins user messages that follow each other, and puts a reply between a tool result and a user message."""
    joined: list[Message] = []
    for message in messages:
        last = joined[-1] if joined and isinstance(message, Prompt) else None
        if isinstance(last, Prompt):
            joined[-1] = PicturePrompt(text=f"{last.text}\n\n{message.text}", shown=last.pictures + message.pictures)
        else:
            joined += [_BETWEEN_ROLES, message] if isinstance(last, ToolResult) else [message]
    return joined


def _cache_points(messages: Sequence[Message], has_system: bool) -> set[int]:
    """The system prompt and the ends of this request and the last: providers look back only 20 blocks from a mark."""
    replies = [index for index, message in enumerate(messages) if isinstance(message, Reply)]
    ends = [end - 1 for end in (*replies[-1:], len(messages)) if end and not isinstance(messages[end - 1], Reply)]
    return {0, *(end + 1 for end in ends)} if has_system else set(ends)


def _marked(item: bytes) -> bytes:
    message = json.loads(item)
    content = message["content"]
    *pictures, text = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return _dump({**message, "content": [*pictures, {**text, "cache_control": {"type": "ephemeral"}}]})


def _dump(value: Json) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
