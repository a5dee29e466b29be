"""The Responses format, with nothing stored at the provider: reasoning comes encrypted and is sent back."""

from agent.messages import Message, Prompt, Request, ToolResult
from agent.models.dialect import Dialect
from agent.models.draft import Draft, RawCall, check_size
from agent.models.endpoint import Endpoint
from agent.models.shapes import Json, as_dict, as_dicts, as_text
from agent.models.wire import NO_OUTPUT, function

_ENDINGS = ("completed", "incomplete", "failed", "cancelled")


class Responses:
    path = "/responses"
    history_field = "input"

    def fields(self, request: Request, endpoint: Endpoint, dialect: Dialect) -> Json:
        body: Json = {"model": endpoint.model, "stream": True, "store": False}
        body["include"] = ["reasoning.encrypted_content"]
        if endpoint.temperature is not None:
            body["temperature"] = endpoint.temperature
        if request.tools:
            # Left to its default, `strict` makes every optional parameter required.
            body["tools"] = [
                {
                    "type": "function",
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": dialect.schema(tool.parameters),
                    "strict": False,
                }
                for tool in request.tools
            ]
        body.update(endpoint.extra_body)
        # After an automatic switch, the user's extra fields still have their Chat Completions names.
        if "reasoning_effort" in body:
            body["reasoning"] = {"effort": body.pop("reasoning_effort"), **as_dict(body.get("reasoning"))}
        for name in ("max_tokens", "max_completion_tokens"):
            if name in body:
                body["max_output_tokens"] = body.pop(name)
        return body

    def system(self, text: str) -> Json:
        return {"role": "system", "content": text}

    def items(self, message: Message, payload: Json, dialect: Dialect) -> list[Json]:
        if isinstance(message, Prompt):
            return [{"role": "user", "content": message.text}]
        if isinstance(message, ToolResult):
            text = message.text if message.text.strip() else NO_OUTPUT
            return [{"type": "function_call_output", "call_id": message.call_id, "output": text}]

        items: list[Json] = [{"type": "function_call", "call_id": c.id, **function(c)} for c in message.calls]
        if message.text or not items:
            phase = {"phase": payload["phase"]} if "phase" in payload else {}
            items.insert(0, {"role": "assistant", "content": message.text or NO_OUTPUT, **phase})
        if dialect.reasoning_fields != "never":
            for thought in payload.get("reasoning", ()):
                # Reasoning is refused unless the item that it led to follows it.
                items.insert(min(thought["position"], len(items) - 1), thought["item"])
        return items

    def reader(self) -> "ResponseReader":
        return ResponseReader()


class ResponseReader:
    """Deltas are only shown and counted, because each item comes again whole."""

    def __init__(self) -> None:
        self.size = 0
        self.usage: Json = {}
        self.done = False
        self._finish = ""
        self._items: list[Json] = []

    def feed(self, event: Json) -> str:
        kind, delta = as_text(event.get("type")), as_text(event.get("delta"))
        self.size += len(delta)
        if kind == "response.output_item.done":
            self._items.append(as_dict(event.get("item")))
        response = as_dict(event.get("response")) if kind else event
        status = kind.removeprefix("response.") or response.get("status")
        if status in _ENDINGS:
            self.done = True
            self.usage = as_dict(response.get("usage"))
            self._items = as_dicts(response.get("output")) or self._items
            if status == "incomplete":
                filtered = as_dict(response.get("incomplete_details")).get("reason") == "content_filter"
                self._finish = "content_filter" if filtered else "length"
            else:
                self._finish = "stop" if status == "completed" else "error"
        check_size(self.size, len(self._items))
        if not kind:
            return self.draft().text
        return delta if kind == "response.output_text.delta" else ""

    def draft(self) -> Draft:
        texts: list[str] = []
        calls: list[RawCall] = []
        echo: Json = {}
        for item in self._items:
            if item.get("type") == "function_call":
                call_id, name, arguments = (as_text(item.get(key)) for key in ("call_id", "name", "arguments"))
                calls.append(RawCall(call_id, name, arguments))
            elif item.get("type") == "message":
                parts = as_dicts(item.get("content"))
                texts.append("".join(as_text(part.get("text") or part.get("refusal")) for part in parts))
                if phase := as_text(item.get("phase")):
                    echo["phase"] = phase
            elif item.get("type") == "reasoning" and item.get("encrypted_content"):
                thoughts = echo.setdefault("reasoning", [])
                kept = {key: item[key] for key in ("type", "id", "summary", "encrypted_content") if key in item}
                thoughts.append({"position": len(thoughts) + any(texts) + len(calls), "item": kept})
        check_size(sum(map(len, texts)) + sum(len(call.arguments) for call in calls), len(calls))
        return Draft("\n\n".join(filter(None, texts)), calls, self._finish, echo)
