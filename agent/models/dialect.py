"""What an endpoint accepts, learnt from its refusals and not from a list of providers."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from agent.core.wording import _
from agent.models.endpoint import Endpoint
from agent.models.failures import ROLE_ORDER, Kind, RequestFailed
from agent.models.json_values import Json, as_dict

CAP_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_FIRST_RAISE = 16_384
_NAMES_CAP = re.compile(r"max.?(completion|output|new)?.?tokens")


@dataclass(frozen=True)
class OutputCap:
    """The limit on a reply's length. Hutch sends none until the provider's default has cut a reply."""

    tokens: int | None = None
    field: str = "max_tokens"
    """DeepSeek silently ignores the newer name, whereas OpenAI refuses this one and says so."""
    cut_at: int = 0
    """The length of the last reply that was cut."""
    highest: int = 65_536

    def raised(self, cut_at: int) -> "OutputCap | None":
        """The cap to send after a reply was cut, or None if it can't be raised."""
        tokens = min(self.highest, max(4 * cut_at, _FIRST_RAISE))
        return replace(self, tokens=tokens, cut_at=cut_at) if tokens > max(cut_at, self.tokens or 0) else None

    def after_refusal(self, failure: RequestFailed) -> "OutputCap | None":
        """The cap to try next, or None if the failure has another cause."""
        if not self.tokens:
            return None
        if failure.kind is Kind.OVERFLOW:  # Several providers count the cap against the window.
            return replace(self, tokens=None)
        if not _NAMES_CAP.search(failure.text):
            return None
        if self.field == "max_tokens" and "max_completion_tokens" in failure.text:
            return replace(self, field="max_completion_tokens")
        named = [int(number) for number in re.findall(r"\b\d{3,6}\b", failure.message)]
        allowed = [number for number in named if self.cut_at <= number < self.tokens]
        highest = max(allowed, default=self.tokens // 2)
        if highest <= max(self.cut_at, 1024):
            return replace(self, tokens=None, highest=0)
        return replace(self, tokens=highest, highest=highest)


_NEEDS_RESPONSES = re.compile(r"function tools with reasoning_effort|v1/responses|responses api")
_REASONING = re.compile(r"reasoning_content|reasoning_details|['\"`.]reasoning['\"`]")
_SCHEMA_KEYWORD = re.compile(r"\$schema|\$defs|\$ref|\bconst\b|additional_?properties")
_SOME_PARAMETER = re.compile(r"param|参数|field|argument|propert", re.IGNORECASE)
# No reply says that marks would have helped, so this one thing goes by name. "qwen/" is how gateways spell Alibaba's.
_CACHES_ON_MARKS = re.compile(r"(?i:claude)|^(anthropic|qwen)/")


@dataclass(frozen=True)
class Dialect:
    api: Literal["chat", "responses"]
    without: frozenset[str] = frozenset()
    reasoning_off: bool = False
    reasoning_fields: Literal["as received", "always", "never"] = "as received"
    signatures: bool = False
    plain_schemas: bool = False
    alternating_roles: bool = False
    cache_marks: bool = False
    output_cap: OutputCap = field(default_factory=OutputCap)

    @classmethod
    def first(cls, endpoint: Endpoint) -> "Dialect":
        api: Literal["chat", "responses"] = "responses" if endpoint.api == "responses" else "chat"
        return cls(api, cache_marks=bool(_CACHES_ON_MARKS.search(endpoint.model)))

    def schema(self, parameters: Json) -> Json:
        return _simplify(parameters, as_dict(parameters.get("$defs"))) if self.plain_schemas else parameters


def adapt(dialect: Dialect, failure: RequestFailed, endpoint: Endpoint) -> tuple[Dialect, str] | None:
    """The dialect to try after a refusal, with a notice. No refusal undoes a change, so this cannot loop."""
    text = failure.text
    if cap := dialect.output_cap.after_refusal(failure):
        if not cap.tokens:
            return replace(dialect, output_cap=cap), _("The endpoint refuses the raised output cap; leaving it out.")
        return replace(dialect, output_cap=cap), _(
            "The endpoint refuses the raised output cap; sending {field} = {tokens}.",
            field=cap.field,
            tokens=cap.tokens,
        )
    if failure.kind not in (Kind.REFUSED, Kind.NO_MODEL):
        return None
    if not dialect.alternating_roles and ROLE_ORDER.search(text):
        return replace(dialect, alternating_roles=True), _("The endpoint wants roles to alternate; joining messages.")
    no_reasoning = replace(dialect, api="chat", reasoning_off=True)
    notice = _("{model} takes tools here only with reasoning off, so reasoning is off.", model=endpoint.model)
    if dialect.api == "responses" and endpoint.api == "auto" and failure.status in (404, 405, 501):
        return no_reasoning, _("The endpoint has no Responses API. {notice}", notice=notice)
    if failure.status not in (None, 400, 404, 422):
        return None
    if dialect.api == "chat" and not dialect.reasoning_off and needs_responses(failure):
        if endpoint.api == "auto":
            return replace(dialect, api="responses"), _(
                "{model} needs the Responses API; switching to it.", model=endpoint.model
            )
        return no_reasoning, notice
    for name in ("temperature", "stream_options", "include", "parallel_tool_calls"):
        if name not in dialect.without and re.search(rf"\b{name}\b", text) and _sends(name, dialect, endpoint):
            return replace(dialect, without=dialect.without | {name}), _(
                "The endpoint refuses {name}; leaving it out.", name=name
            )
    if dialect.reasoning_fields != "never" and _REASONING.search(text):
        if not re.search(r"passed back|missing|required", text):
            return replace(dialect, reasoning_fields="never"), _(
                "The endpoint refuses earlier reasoning; leaving it out."
            )
        if dialect.reasoning_fields != "always":
            return replace(dialect, reasoning_fields="always"), _(
                "The endpoint wants reasoning on every turn; adding it."
            )
    if not dialect.signatures and re.search(r"thought.?signature", text):
        return replace(dialect, signatures=True), _("The endpoint wants every tool call signed; adding placeholders.")
    if not dialect.plain_schemas and _SCHEMA_KEYWORD.search(text):
        return replace(dialect, plain_schemas=True), _(
            "The endpoint refuses part of the tool schemas; simplifying them."
        )
    return None


def without_extras(dialect: Dialect, failure: RequestFailed) -> tuple[Dialect, str] | None:
    """Some refusals name no field. What Hutch added only to save steps or money must not end the run."""
    if dialect.api != "chat" or failure.kind is not Kind.REFUSED or failure.status not in (None, 400, 404, 422):
        return None
    if dialect.cache_marks:
        return replace(dialect, cache_marks=False), _("The endpoint refuses the request; leaving out cache_control.")
    if '"param": "' in failure.text or not _SOME_PARAMETER.search(failure.message):
        return None
    if dialect.output_cap.tokens:
        return replace(dialect, output_cap=OutputCap(highest=0)), _(
            "The endpoint refuses a field; trying no output cap."
        )
    if "parallel_tool_calls" not in dialect.without:
        without = dialect.without | {"parallel_tool_calls"}
        return replace(dialect, without=without), _("The endpoint refuses a field; leaving out parallel_tool_calls.")
    return None


def needs_responses(failure: RequestFailed) -> bool:
    return bool(_NEEDS_RESPONSES.search(failure.text))


def _sends(name: str, dialect: Dialect, endpoint: Endpoint) -> bool:
    if name == "temperature":
        return endpoint.temperature is not None or name in endpoint.extra_body
    return dialect.api == ("responses" if name == "include" else "chat")


def _simplify(schema: Json, definitions: Json) -> Json:
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        # A definition that refers to itself cannot be written out, so the inner reference becomes a plain object.
        rest = {key: value for key, value in definitions.items() if key != name}
        siblings = {key: value for key, value in schema.items() if key != "$ref"}
        return _simplify({**definitions.get(name, {"type": "object"}), **siblings}, rest)
    plain: dict[str, Any] = {}
    for key, value in schema.items():
        if key == "const":
            plain["enum"] = [value]
        elif key == "properties":
            plain[key] = {name: _simplify(item, definitions) for name, item in value.items()}
        elif key == "items":
            plain[key] = _simplify(value, definitions)
        elif key in ("anyOf", "oneOf", "allOf"):
            plain[key] = [_simplify(item, definitions) for item in value]
        elif key not in ("$schema", "$defs", "additionalProperties"):
            plain[key] = value
    return plain
