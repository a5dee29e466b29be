"""Encodes a request. Each wire format is a subclass of `Encoder`."""

import json
import re
from abc import ABC, abstractmethod

from agent.messages import Call, Message, Prompt, Reply, Request, ToolResult
from agent.models.dialect import Dialect
from agent.models.endpoint import Endpoint
from agent.models.json_values import Json
from agent.models.reader import Reader

NO_OUTPUT = "(no output)"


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
    def reply_items(self, reply: Reply, payload: Json) -> list[Json]: ...

    def encode(self, request: Request) -> tuple[bytes, int]:
        """The body, and a rough count of its tokens."""
        entries = [self._known.get(id(message)) or self._entry(message) for message in request.messages]
        self._known = {id(entry[0]): entry for entry in entries}
        common: Json = {"model": self.endpoint.model, "stream": True}
        if self.endpoint.temperature is not None:
            common["temperature"] = self.endpoint.temperature
        tools = [
            {"name": tool.name, "description": tool.description, "parameters": self.dialect.schema(tool.parameters)}
            for tool in request.tools
        ]
        fields = self.fields(common, tools)
        head = _dump({name: value for name, value in fields.items() if name not in self.dialect.without})
        items = [_dump({"role": "system", "content": request.system})] if request.system else []
        items += [entry[1] for entry in entries]
        body = b'%b,"%b":[%b]}' % (head[:-1], self.history_field.encode(), b",".join(items))
        return body, (len(head) + len(request.system) + sum(entry[2] for entry in entries)) // 4

    def _entry(self, message: Message) -> tuple[Message, bytes, int]:
        size = len(message.text)
        if isinstance(message, Prompt):
            items = [{"role": "user", "content": message.text}]
        elif isinstance(message, ToolResult):
            items = [self.tool_result(message.call_id, message.text if message.text.strip() else NO_OUTPUT)]
        else:
            size += sum(len(str(value)) for call in message.calls for value in call.arguments.values())
            same_origin = self._origin.items() <= message.payload.items()
            items = self.reply_items(message, message.payload if same_origin else {})
        return message, b",".join(map(_dump, items)), size


def _dump(value: Json) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
