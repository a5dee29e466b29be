"""The Chat Completions format."""

from agent.core.messages import Reply
from agent.models.chat_reader import ChatReader
from agent.models.encoder import NO_OUTPUT, Encoder, function_call
from agent.models.json_values import Json

_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class ChatEncoder(Encoder):
    path = "/chat/completions"
    history_field = "messages"
    reader = ChatReader
    takes_cache_marks = True

    def fields(self, common: Json, tools: list[Json]) -> Json:
        body = {**common, "stream_options": {"include_usage": True}}
        if tools:
            body["tools"] = [{"type": "function", "function": tool} for tool in tools]
            body["parallel_tool_calls"] = True  # DashScope's default is one call in a reply.
        body.update(self.endpoint.extra_body)
        if self.dialect.reasoning_off:
            body["reasoning_effort"] = "none"
        return body

    def tool_result(self, call_id: str, text: str) -> Json:
        return {"role": "tool", "tool_call_id": call_id, "content": text}

    def content_parts(self, picture_urls: list[str], text: str) -> list[Json]:
        pictures = [{"type": "image_url", "image_url": {"url": url}} for url in picture_urls]
        return [*pictures, {"type": "text", "text": text}]

    def reply_items(self, reply: Reply, payload: Json) -> list[Json]:
        # Some servers refuse empty text in a reply with calls. Others refuse null in a reply without calls.
        blank = None if reply.calls else NO_OUTPUT
        item: Json = {"role": "assistant", "content": reply.text if reply.text.strip() else blank}
        if self.dialect.reasoning_fields == "always":
            item["reasoning_content"] = ""
        if self.dialect.reasoning_fields != "never":
            item.update(payload.get("fields", {}))
        extras = payload.get("extra_content", {})
        for call in reply.calls:
            entry = {"id": call.id, "type": "function", "function": function_call(call)}
            if extra := extras.get(call.id, _UNSIGNED if self.dialect.signatures and not extras else None):
                entry["extra_content"] = extra
            item.setdefault("tool_calls", []).append(entry)
        return [item]
