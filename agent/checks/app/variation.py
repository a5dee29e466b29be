"""Changes the text that a flow types and expects back, which exposes output that is hard-coded."""

import re
from collections.abc import Sequence

from agent.core.proofs import Action, Flow


def echoed_texts(flow: Flow) -> tuple[str, ...]:
    """The free texts that the flow types, and later expects to see."""
    texts = []
    for at, action in enumerate(flow.actions):
        text = (action.value or "").strip()
        expected = [
            f"{later.name or ''}\n{later.value or ''}" for later in flow.actions[at:] if later.action == "expect"
        ]
        is_free = sum(map(str.isalpha, text)) >= 2
        if action.action == "type" and is_free and any(text in seen for seen in expected):
            texts.append(text)
    return tuple(dict.fromkeys(texts))


def vary(flow: Flow, texts: Sequence[str], seed: int, *, typing_only: bool = False) -> Flow:
    """Each text gains a number. That keeps its format, its place in a sorted list, and the searches that find it."""
    if not texts:
        return flow
    number = str(23 + seed % 75)
    pattern = re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))))
    typed = False

    def varied(found: re.Match[str]) -> str:
        name, at, domain = found[0].partition("@")
        return f"{name}{' ' * (' ' in name)}{number}{at}{domain}"

    def change(action: Action) -> Action:
        nonlocal typed
        typed |= action.action == "type" and (action.value or "").strip() in texts
        if not typed or (typing_only and action.action != "type"):
            return action
        fields = {
            field: getattr(action, field) for field in (("value",) if typing_only else ("name", "within", "value"))
        }
        return action.model_copy(update={field: text and pattern.sub(varied, text) for field, text in fields.items()})

    return flow.model_copy(update={"actions": tuple(map(change, flow.actions))})
