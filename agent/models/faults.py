"""Sorts an endpoint's failures by what to do about them. Providers agree on few codes, so this reads their words."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from functools import cached_property

from agent.models.shapes import as_count, as_dict, as_text

_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum context length|exceeds the (available )?context"
    r"|context length is only|range of input length|prompt is too long|input token count.{0,40}exceeds"
    r"|request too large for"
)
_SPENT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|billing_not_active|spend_limit_exceeded|arrearage"
    r"|credit balance is too low|free allocated quota"
)
_BAD_KEY = re.compile(r"invalid_api_key|api_key_invalid|api key not valid|authentication_error")
_NO_MODEL = re.compile(r"model_not_found|model not exist|not a valid model|(invalid|unknown) model")
_BAD_OUTPUT = re.compile(r"failed to parse tool call|error parsing tool call|tool_use_failed|malformed_function_call")
# A model can bring these about, so they must not count as the provider's failure, nor stop a batch as a 403 would.
_CONTENT = re.compile(
    r"data_?inspection_?failed|content exists risk|content_filter|content_policy|invalid_prompt|input was flagged"
    r"|(messages|input)\[\d+\]\S*\.name'"
)


class Kind(Enum):
    TRANSIENT = auto()
    UNREACHABLE = auto()
    RATE_LIMIT = auto()
    OVERFLOW = auto()
    BAD_KEY = auto()
    NO_MODEL = auto()
    SPENT = auto()
    BAD_OUTPUT = auto()
    CONTENT = auto()
    REFUSED = auto()


class Fault(Exception):
    """A failed attempt. Its text is the server's and may hold the key, so it never leaves the client as it is."""

    def __init__(
        self,
        body: object,
        status: int | None = None,
        headers: Mapping[str, str] | None = None,
        kind: Kind | None = None,
    ) -> None:
        super().__init__()
        body = body[0] if isinstance(body, list) and body else body
        error = as_dict(body).get("error") or body
        whole = error if isinstance(error, str) else json.dumps(error, ensure_ascii=False)
        self.message = as_text(as_dict(error).get("message")) or (whole if error else "no details")
        self.words = whole.lower()
        # An error inside a 200 carries its status as its code, if at all.
        code = as_count(as_dict(error).get("code"))
        self.status = status or (code if 400 <= code < 600 else None)
        self._headers = headers or {}
        self.kind = kind or self._classify()

    @cached_property
    def wait(self) -> float:
        """The seconds that the server asks for, or 0."""
        with suppress(ValueError):
            return max(0.0, float(self._headers.get("retry-after-ms", "")) / 1000)
        after = self._headers.get("retry-after", "")
        with suppress(ValueError):
            return max(0.0, float(after))
        with suppress(ValueError, OverflowError):
            return max(0.0, parsedate_to_datetime(after).timestamp() - time.time())
        found = re.search(r'(?:retrydelay": "|retry in )(\d{1,9}(?:\.\d+)?)s', self.words)
        return float(found[1]) if found else 0.0

    def _classify(self) -> Kind:
        said, status = self.words, self.status
        if _BAD_OUTPUT.search(said):
            # Hutch sends only valid JSON as arguments, so what the server could not parse came from the model.
            return Kind.BAD_OUTPUT
        if _CONTENT.search(said):
            return Kind.CONTENT
        if status == 413 or _OVERFLOW.search(said):
            return Kind.OVERFLOW
        if status == 402:
            return Kind.RATE_LIMIT if "retry-after" in self._headers else Kind.SPENT
        # DashScope gives its per-minute limit the code that OpenAI gives an empty account.
        if "#token-limit" in said and "free allocated quota" not in said:
            return Kind.RATE_LIMIT
        if _SPENT.search(said) or (status == 429 and "perday" in said):
            return Kind.SPENT
        if status in (401, 403) or _BAD_KEY.search(said):
            return Kind.BAD_KEY
        if status == 404 or _NO_MODEL.search(said):
            return Kind.NO_MODEL
        if status == 429 or (status is None and "rate_limit" in said):
            return Kind.RATE_LIMIT
        if status is None:
            return Kind.REFUSED if "invalid_request_error" in said else Kind.TRANSIENT
        passing = status in (408, 409) or (status >= 500 and status != 501)
        return Kind.TRANSIENT if passing and self._headers.get("x-should-retry") != "false" else Kind.REFUSED
