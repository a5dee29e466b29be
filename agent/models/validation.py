"""Validates a raw reply and turns it into a Reply."""

import json
import re
import secrets
from collections.abc import Collection
from dataclasses import dataclass

from agent.core.errors import ContextOverflow, HutchError, ModelFailed
from agent.core.messages import Call, Reply
from agent.models import text_calls
from agent.models.failures import Kind, RequestFailed
from agent.models.json_values import Json, clean_json, fix_surrogates
from agent.models.reader import RawCall, RawReply, check_size

_ABORTED = ("error", "insufficient_system_resource", "aborted", "abort", "network_error")
AT_OUTPUT_CAP = ("length", "max_tokens")
_AT_WINDOW = ("model_context_window_exceeded", "model_length")
_FILTERED = ("content_filter", "sensitive")
_CUT_OFF = (
    "This call was cut off at the output limit, so it was not run. "
    "Send it again in smaller pieces, for example a short file first and edits after it."
)


@dataclass
class UnusableReply(Exception):
    """The model's own output cannot be used. `what` completes "The model ...", and `nudge` is sent to the model."""

    what: str
    nudge: str
    advice: str = "Try another MODEL_NAME, or check that the server has tool calling turned on."
    error: type[HutchError] = ModelFailed
    """What is raised if asking again does not help."""


def malformed() -> UnusableReply:
    return UnusableReply(
        "sent a malformed tool call", "Your last tool call could not be parsed. Send it again as valid JSON."
    )


def validate_reply(reply: RawReply, ended: bool, tools: Collection[str], used_ids: set[str]) -> Reply:
    """`ended` says whether the stream's end marker came. The ids of the reply's calls are added to `used_ids`."""
    finish, text, raw = reply.finish.lower(), fix_surrogates(reply.text), reply.calls
    if finish in _ABORTED:
        raise RequestFailed(f"the server aborted the reply ({finish})", kind=Kind.TRANSIENT)
    cut = finish in (*AT_OUTPUT_CAP, *_AT_WINDOW)
    if not raw and (raw := text_calls.recover(text, tools)):
        check_size(0, len(raw))
        text = ""
    # Without a finish reason, a last call with no arguments may be one whose arguments never came.
    calls = [parse_call(call, (cut or not (finish or ended)) and call is raw[-1]) for call in raw]
    if not finish and (any(call.problem for call in calls) or not (calls or (ended and text.strip()))):
        raise RequestFailed("the reply ended before it was complete", kind=Kind.TRANSIENT)
    if not calls:
        _check_answer(text, finish, tools)
    try:
        payload: Json = clean_json(reply.payload)
        extras = [clean_json(call.extra) for call in raw]
    except ValueError as error:
        raise RequestFailed(f"the reply cannot be stored: {error}", kind=Kind.TRANSIENT) from None
    calls = [call.model_copy(update={"id": unique_id(call.id, used_ids)}) for call in calls]
    if any(extras):
        payload["extra_content"] = {call.id: extra for call, extra in zip(calls, extras, strict=True) if extra}
    return Reply(text=text, calls=tuple(calls), payload=payload)


def _check_answer(text: str, finish: str, tools: Collection[str]) -> None:
    if "malformed" in finish:
        raise malformed()
    shorter = "Your last reply hit the output limit. Think less, and take a smaller step."
    if finish in AT_OUTPUT_CAP:
        advice = "Raise max_tokens in HUTCH_EXTRA_BODY, give the server a larger window, or try another MODEL_NAME."
        raise UnusableReply("was cut off at the output cap (max_tokens)", shorter, advice)
    if finish in _AT_WINDOW:
        advice = "Set HUTCH_CONTEXT_WINDOW to the model's limit."
        raise UnusableReply("was cut off at the end of its window", shorter, advice, ContextOverflow)
    if finish in _FILTERED:
        raise UnusableReply(
            "was stopped by a content filter",
            "A content filter stopped your last reply. Rephrase it.",
            "Reword the request, or try another MODEL_NAME.",
        )
    if not text.strip():
        raise UnusableReply(
            "replied with nothing", "Your last reply was empty. Take the next step, or give your answer."
        )
    if tools and text_calls.attempted(text, tools):
        raise UnusableReply(
            "wrote a tool call as text",
            "Your last reply had a tool call written as text, so nothing ran. Make it a real call, through the "
            f"tool-calling interface, to one of: {', '.join(tools)}. If you are done, answer in plain words.",
        )


def parse_call(raw: RawCall, cut: bool) -> Call:
    name = fix_surrogates(raw.name.strip()[:200])
    if not name:
        return Call(id=raw.id, name="unnamed", problem="This call named no tool, so it was not run. Send it again.")
    try:
        # Some servers send no arguments at all for a tool that needs none.
        arguments = clean_json(json.loads(raw.arguments)) if raw.arguments.strip() or cut else {}
        if isinstance(arguments, dict):
            return Call(id=raw.id, name=name, arguments=arguments)
        reason = "they are another kind of value"
    except (ValueError, RecursionError) as error:
        reason = str(error)
    broken = (
        f"The arguments are not a valid JSON object ({reason}), so the call was not run. "
        "Send it again, in smaller pieces if it was long."
    )
    return Call(id=raw.id, name=name, problem=_CUT_OFF if cut else broken)


def unique_id(call_id: str, used: set[str]) -> str:
    while call_id in used or not re.fullmatch(r"[!-~]{1,256}", call_id):
        call_id = secrets.token_hex(5)[:9]  # Mistral takes only nine letters or digits.
    used.add(call_id)
    return call_id
