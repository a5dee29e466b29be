"""Keeps a conversation inside the model's window.

Old steps become one line each. No model is asked for a summary: the workspace holds what they produced.
"""

from agent.context.notices import COMPACTED
from agent.messages import Message, Prompt, Reply, ToolResult
from agent.state import History, estimated_tokens
from agent.tools.toolbox import summary
from sandbox import clip

ASSUMED_WINDOW = 128_000
_TOOL_SCHEMAS = 1500


class Window:
    def __init__(self, tokens: int) -> None:
        self._tokens = tokens
        self._ceiling = float("inf")

    def fit(self, history: History) -> list[Message] | None:
        """Shorter messages, if the window is nearly full. It is half emptied, as each change costs the cache."""
        room = min(self._ceiling, 0.85 * self._tokens - len(history.system.encode()) // 3 - _TOOL_SCHEMAS)
        return _shorter(history, room / 2) if history.estimated_tokens > room else None

    def narrow(self, history: History) -> bool:
        """Learn from an overflow. Returns whether there is anything left to cut."""
        self._ceiling = 0.8 * history.estimated_tokens
        return self.fit(history) is not None


def _shorter(history: History, target: float) -> list[Message] | None:
    messages = history.messages
    starts = [at for at, message in enumerate(messages) if isinstance(message, Reply)]
    if not starts:
        return None
    # A cut just before a reply keeps each call with its result.
    cut, kept = starts[-1], sum(map(estimated_tokens, messages[starts[-1] :]))
    for start in reversed(starts[:-1]):
        kept += sum(map(estimated_tokens, messages[start:cut]))
        if kept > 0.7 * target:
            break
        cut = start
    old, recent = messages[:cut], messages[cut:]
    if sum(map(estimated_tokens, recent)) > 0.7 * target:
        recent = [_clipped(message, max(200, int(target / len(recent)))) for message in recent]
    pinned: list[Message] = [message for message in old if isinstance(message, Prompt) and message.pinned]
    if lines := _digest(old):
        pinned.append(Prompt(text=f"{COMPACTED}\n{clip(lines, max(300, int(target * 0.6)))}"))
    shorter = pinned + recent
    return shorter if sum(map(estimated_tokens, shorter)) < 0.95 * history.estimated_tokens else None


def _digest(messages: list[Message]) -> str:
    results = {m.call_id: m.text.partition("\n")[0][:80] for m in messages if isinstance(m, ToolResult)}
    lines = []
    for message in messages:
        if isinstance(message, Prompt) and message.text.startswith(COMPACTED):
            lines.append(message.text.removeprefix(COMPACTED).strip())
        elif isinstance(message, Reply):
            lines += [f"- you said: {' '.join(message.text.split())[:300]}"] if message.text.strip() else []
            for call in message.calls:
                lines.append(f"- {call.name} {' '.join(summary(call).split())[:120]} => {results.get(call.id)}")
    return "\n".join(lines)


def _clipped(message: Message, keep: int) -> Message:
    if isinstance(message, Prompt) and message.pinned:
        return message
    changes: dict[str, object] = {"text": clip(message.text, keep)}
    if isinstance(message, Reply):
        changes["calls"] = tuple(
            call.model_copy(
                update={"arguments": {k: clip(v, keep) if isinstance(v, str) else v for k, v in call.arguments.items()}}
            )
            for call in message.calls
        )
    return message.model_copy(update=changes)
