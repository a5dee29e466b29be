"""Puts a request into an endpoint's dialect. Another agent's may hold null, or nothing, in any place."""

import json
from typing import Any

from agent.models import reasoning, responses
from agent.models.dialect import CAP_FIELDS, Dialect, Request
from agent.models.endpoint import Endpoint
from agent.models.json_values import Json, as_dict, as_dicts, as_text

NO_OUTPUT = "(no output)"
_BETWEEN_ROLES = {"role": "assistant", "content": "I have the results."}
_NOT_PARAMETERS = {
    *("model", "messages", "input", "instructions", "tools", "tool_choice", "parallel_tool_calls"),
    *("stream", "stream_options", "store", "include", "prompt_cache_key"),
}
_LONGEST_PARAMETER = 500
_AFTER_REASONING = (None, "message", "function_call", "custom_tool_call")
_BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}


def shape(request: Request, dialect: Dialect, endpoint: Endpoint) -> Request:
    """The request as it is sent, with the user's settings. Chat Completions may become Responses."""
    api, body = request.api, {name: value for name, value in request.body.items() if name not in CAP_FIELDS}
    if endpoint.temperature is not None and not endpoint.default_temperature:
        body["temperature"] = endpoint.temperature
    if endpoint.extra_body.keys().isdisjoint(CAP_FIELDS) and (tokens := dialect.output_cap.tokens(request.cap)):
        body[dialect.output_cap.field] = tokens
    if api == "chat":
        body = _chat(body, dialect)
        if dialect.api == "responses":
            api, body = "responses", responses.from_chat(body)
    elif dialect.refused_reasoning and request.history:
        body["input"] = _items(request.history, dialect)
    if api == "chat":
        body |= {"stream_options": {"include_usage": True}, **endpoint.extra_body}
        body |= {"reasoning_effort": "none"} if dialect.reasoning_off else {}
    else:
        body = responses.with_extra_fields(body | {"store": False}, endpoint.extra_body)
    # The history goes last, so that each request's bytes extend those of the one before.
    names = sorted(body, key=lambda name: name in ("messages", "input"))
    return Request(api, {name: body[name] for name in names if name not in dialect.without})


def parameters(sent: Request) -> Json:
    """What steers the sampling and the reasoning, for the record. A long value is cut."""
    texts = {name: json.dumps(value) for name, value in sent.body.items() if name not in _NOT_PARAMETERS}
    return {
        name: sent.body[name] if len(text) <= _LONGEST_PARAMETER else f"{text[:_LONGEST_PARAMETER]}…"
        for name, text in texts.items()
        if text != "null"
    }


def _items(items: list[Json], dialect: Dialect) -> list[Json]:
    """An item that keeps its id is refused without the reasoning that led to it."""
    return [
        {name: value for name, value in item.items() if name != "id" or item.get("type") not in _AFTER_REASONING}
        for item in items
        if reasoning.fingerprint(item) not in dialect.refused_reasoning
    ]


def _chat(body: Json, dialect: Dialect) -> Json:
    messages = [_message(message, dialect) for message in as_dicts(body.get("messages"))]
    if dialect.alternating_roles:
        messages = _alternating(messages)
    if dialect.cache_marks and dialect.api == "chat":
        for index in _cache_points(messages):
            messages[index] = _marked(messages[index])
    body = body | {"stream": True, "messages": messages}  # Some of DashScope's models answer only in a stream.
    if not (tools := as_dicts(body.get("tools"))):
        return {name: it for name, it in body.items() if name not in ("tools", "tool_choice", "parallel_tool_calls")}
    if dialect.plain_schemas:
        body["tools"] = list(map(_Simplifier().tool, tools))
    return {"parallel_tool_calls": True} | body  # DashScope's default is one call in a reply.


def _message(message: Json, dialect: Dialect) -> Json:
    role, content = message.get("role"), message.get("content")
    if role in ("assistant", "tool") and not (content.strip() if isinstance(content, str) else content):
        # Some servers refuse empty text in a reply with calls. Others refuse null in a reply without calls.
        message = message | {"content": None if message.get("tool_calls") else NO_OUTPUT}
    if role != "assistant":
        return message
    is_refused = bool(dialect.refused_reasoning) and reasoning.fingerprint(message) in dialect.refused_reasoning
    if is_refused or dialect.reasoning_fields == "never":
        message = reasoning.without_fields(message)
    if dialect.reasoning_fields == "always":
        message = message | {"reasoning_content": as_text(message.get("reasoning_content"))}
    if (is_refused and reasoning.signatures(message)) or (dialect.signatures and not reasoning.signatures(message)):
        message = reasoning.with_placeholders(message)
    unsent = [reasoning.ITEMS, reasoning.PHASE] if dialect.api == "chat" else []
    unsent += [] if message.get("tool_calls") else ["tool_calls"]
    if message.keys().isdisjoint(unsent):
        return message
    return {name: value for name, value in message.items() if name not in unsent}


def _parts(message: Json) -> list[Json]:
    content = message.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else as_dicts(content)


def _alternating(messages: list[Json]) -> list[Json]:
    """Joins user messages that follow each other, and puts a reply between a tool result and a user message."""
    groups: list[list[Json]] = []
    for message in messages:
        last = groups[-1][0].get("role") if groups and message.get("role") == "user" else None
        if last == "user":
            groups[-1].append(message)
        else:
            groups += [[_BETWEEN_ROLES], [message]] if last == "tool" else [[message]]
    return [_joined(group) if group[1:] else group[0] for group in groups]


def _joined(messages: list[Json]) -> Json:
    parts = [part for message in messages for part in _parts(message)]
    text = "\n\n".join(as_text(part.get("text")) for part in parts if part.get("type") == "text")
    others = [part for part in parts if part.get("type") != "text"]
    return {"role": "user", "content": [*others, {"type": "text", "text": text}] if others else text}


def _cache_points(messages: list[Json]) -> set[int]:
    """The system prompt and the ends of this request and the last: providers look back only 20 blocks from a mark."""
    roles = [message.get("role") for message in messages]
    replies = [index for index, role in enumerate(roles) if role == "assistant"]
    ends = {end - 1 for end in (*replies[-1:], len(roles)) if end and roles[end - 1] != "assistant"}
    return ends | {0} if roles[:1] == ["system"] else ends


def _marked(message: Json) -> Json:
    """Only text takes a mark."""
    parts = _parts(message)
    if not (texts := [index for index, part in enumerate(parts) if part.get("text")]):
        return message
    parts[texts[-1]] = parts[texts[-1]] | {"cache_control": {"type": "ephemeral"}}
    return message | {"content": parts}


class _Simplifier:
    """Rewrites schemas without the keywords that Gemini refuses."""

    _DEEPEST = 40

    def __init__(self) -> None:
        self._definitions: dict[str, tuple[Json, int]] = {}
        self._room = 2**20  # References can multiply a small schema without end.

    def tool(self, tool: Json) -> Json:
        function = as_dict(tool.get("function"))
        if not (schema := as_dict(function.get("parameters"))):
            return tool
        definitions = as_dict(schema.get("$defs")).items()
        self._definitions = {name: (as_dict(it), len(json.dumps(it))) for name, it in definitions}
        return tool | {"function": function | {"parameters": self._schema(schema, ())}}

    def _schema(self, schema: Any, path: tuple[str, ...]) -> Any:
        """`path` has a name for each reference on the way here, and a blank for each other level."""
        if not isinstance(schema, dict):
            return schema
        if "$ref" in schema:
            name = as_text(schema["$ref"]).rpartition("/")[2]
            definition, size = self._definitions.get(name, ({"type": "object"}, 0))
            self._room -= size
            # A definition that refers to itself cannot be written out, so the inner reference becomes a plain object.
            if name in path or len(path) > self._DEEPEST or self._room < 0:
                definition = {"type": "object"}
            return self._schema(definition | {key: it for key, it in schema.items() if key != "$ref"}, (*path, name))
        plain: Json = {}
        for key, value in schema.items():
            if key == "const":
                plain["enum"] = [value]
            elif key == "properties":
                plain[key] = {name: self._schema(item, (*path, "")) for name, item in as_dict(value).items()}
            elif key == "items":
                plain[key] = self._schema(value, (*path, ""))
            elif key in ("anyOf", "oneOf", "allOf"):
                plain[key] = [self._schema(item, (*path, "")) for item in as_dicts(value)]
            elif key in _BOUNDS:
                plain[_BOUNDS[key]] = value
            elif key not in ("$schema", "$defs", "additionalProperties"):
                plain[key] = value
        return plain
