"""The Responses format, with nothing stored at the provider: reasoning comes encrypted and is sent back."""

import json
from collections.abc import Mapping

from agent.core.messages import Reply
from agent.models.encoder import NO_OUTPUT, Encoder, function_call
from agent.models.json_values import Json, as_dict, as_dicts, as_text
from agent.models.replies import RawCall, RawReply, Reader, check_size

_ENDINGS = ("completed", "incomplete", "failed", "cancelled")


class ResponsesReader(Reader):
    """Deltas are only shown and counted, because the server sends each item again when it is complete."""

    def __init__(self) -> None:
        super().__init__()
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
                self.finish = "content_filter" if filtered else "length"
            else:
                self.finish = "stop" if status == "completed" else "error"
        check_size(self.size, len(self._items))
        if not kind:
            return self.result().text
        return delta if kind == "response.output_text.delta" else ""

    def result(self) -> RawReply:
        texts: list[str] = []
        calls: list[RawCall] = []
        payload: Json = {}
        for item in self._items:
            if item.get("type") == "function_call":
                call_id, name, arguments = (as_text(item.get(key)) for key in ("call_id", "name", "arguments"))
                calls.append(RawCall(call_id, name, arguments))
            elif item.get("type") == "custom_tool_call":  # Its input is free text.
                arguments = json.dumps({"input": as_text(item.get("input"))})
                calls.append(RawCall(as_text(item.get("call_id")), as_text(item.get("name")), arguments))
            elif item.get("type") == "message":
                parts = as_dicts(item.get("content"))
                texts.append("".join(as_text(part.get("text") or part.get("refusal")) for part in parts))
                if phase := as_text(item.get("phase")):
                    payload["phase"] = phase
            elif item.get("type") == "reasoning" and item.get("encrypted_content"):
                thoughts = payload.setdefault("reasoning", [])
                kept = {key: item[key] for key in ("type", "id", "summary", "encrypted_content") if key in item}
                thoughts.append({"position": len(thoughts) + any(texts) + len(calls), "item": kept})
        check_size(sum(map(len, texts)) + sum(len(call.arguments) for call in calls), len(calls))
        return RawReply("\n\n".join(filter(None, texts)), calls, self.finish, payload)


def with_extra_fields(body: Json, extra: Mapping[str, object]) -> Json:
    body = {**body, **extra}
    # After an automatic switch, the user's extra fields still have their Chat Completions names.
    if "reasoning_effort" in body:
        body["reasoning"] = {"effort": body.pop("reasoning_effort"), **as_dict(body.get("reasoning"))}
    for name in ("max_tokens", "max_completion_tokens"):
        if name in body:
            body["max_output_tokens"] = body.pop(name)
    return body


class ResponsesEncoder(Encoder):
    path = "/responses"
    history_field = "input"
    reader = ResponsesReader

    def fields(self, common: Json, tools: list[Json]) -> Json:
        body = {**common, "store": False, "include": ["reasoning.encrypted_content"]}
        if tools:
            # By default, `strict` makes every optional parameter required.
            body["tools"] = [{"type": "function", **tool, "strict": False} for tool in tools]
        return with_extra_fields(body, self.endpoint.extra_body)

    def tool_result(self, call_id: str, text: str) -> Json:
        return {"type": "function_call_output", "call_id": call_id, "output": text}

    def content_parts(self, picture_urls: list[str], text: str) -> list[Json]:
        pictures = [{"type": "input_image", "image_url": url, "detail": "auto"} for url in picture_urls]
        return [*pictures, {"type": "input_text", "text": text}]

    def reply_items(self, reply: Reply, payload: Json) -> list[Json]:
        items: list[Json] = [{"type": "function_call", "call_id": c.id, **function_call(c)} for c in reply.calls]
        if reply.text or not items:
            phase = {"phase": payload["phase"]} if "phase" in payload else {}
            items.insert(0, {"role": "assistant", "content": reply.text or NO_OUTPUT, **phase})
        if self.dialect.reasoning_fields != "never":
            for thought in payload.get("reasoning", ()):
                # Reasoning is refused unless the item that it led to follows it.
                items.insert(min(thought["position"], len(items) - 1), thought["item"])
        return items
