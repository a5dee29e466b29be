"""The limit on a reply's length. Hutch sends none until the provider's default has cut a reply."""

import re
from dataclasses import dataclass, replace

from agent.models.failures import Kind, RequestFailed

CAP_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_FIRST_RAISE = 16_384
_NAMES_CAP = re.compile(r"max.?(completion|output|new)?.?tokens")


@dataclass(frozen=True)
class OutputCap:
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
