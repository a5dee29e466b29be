"""The Chat Completions format."""

from agent.messages import Message, Prompt, Request, ToolResult
from agent.models.accumulator import Accumulator
from agent.models.dialect import Dialect
from agent.models.endpoint import Endpoint
from agent.models.shapes import Json
from agent.models.wire import NO_OUTPUT, function

_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class Chat:
    path = "/chat/completions"
    history_field = "messages"

    def fields(self, request: Request, endpoint: Endpoint, dialect: Dialect) -> Json:
        body: Json = {"model": endpoint.model, "stream": True, "stream_options": {"include_usage": True}}
        if endpoint.temperature is not None:
            body["temperature"] = endpoint.temperature
        if request.tools:
            body["tools"] = [
                {
                    "type": "function",
                    "function": {
                        "name": t.name,
                        "description": t.description,
                        "parameters": dialect.schema(t.parameters),
                    },
                }
                for t in request.tools
            ]
        body.update(endpoint.extra_body)
        if dialect.reasoning_off:
            body["reasoning_effort"] = "none"
        return body

    def system(self, text: str) -> Json:
        return {"role": "system", "content": text}

    def items(self, message: Message, payload: Json, dialect: Dialect) -> list[Json]:
        if isinstance(message, Prompt):
            return [{"role": "user", "content": message.text}]
        if isinstance(message, ToolResult):
            text = message.text if message.text.strip() else NO_OUTPUT
            return [{"role": "tool", "tool_call_id": message.call_id, "content": text}]

        # Beside calls some servers refuse an empty string, and without calls others refuse null.
        blank = None if message.calls else NO_OUTPUT
        item: Json = {"role": "assistant", "content": message.text if message.text.strip() else blank}
        if dialect.reasoning_fields == "always":
            item["reasoning_content"] = ""
        if dialect.reasoning_fields != "never":
            item.update(payload.get("fields", {}))
        extras = payload.get("extra_content", {})
        for call in message.calls:
            entry = {"id": call.id, "type": "function", "function": function(call)}
            if extra := extras.get(call.id, _UNSIGNED if dialect.signatures and not extras else None):
                entry["extra_content"] = extra
            item.setdefault("tool_calls", []).append(entry)
        return [item]

    def reader(self) -> Accumulator:
        return Accumulator()
