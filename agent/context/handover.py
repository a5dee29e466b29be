"""The text that another agent's program starts from. It remembers nothing, so the text holds all that counts."""

from collections.abc import Container, Sequence

from agent.context.notices import allowed_hosts
from agent.core.history import History
from agent.core.messages import Prompt, Reply
from sandbox import clip

_ANSWER = 2000


def task_text(history: History, undone: Container[int], hosts: Sequence[str]) -> str:
    """`undone` are the numbers of the requests that the user took back."""
    earlier: list[str] = []
    now: list[Prompt] = []
    number = 0
    for message in history.messages:
        if isinstance(message, Prompt):
            number += message.pinned
            if not (message.pinned and number in undone):
                now.append(message)
        elif isinstance(message, Reply) and not message.calls:
            earlier += [f"## The user asked\n{_with_files(prompt)}" for prompt in now if prompt.pinned]
            earlier += [f"## You answered\n{clip(message.text, _ANSWER)}"] if number not in undone else []
            now = []
    parts = [history.system, *([allowed_hosts(hosts)] if hosts else [])]
    if earlier:
        parts += ["# So far\nYour work on this is in /workspace. These requests still count.", *earlier]
    parts += ["# Your task now", *map(_with_files, now)]
    if _was_cut_short(history):
        parts.append("You have begun this already, so look at /workspace first.")
    return "\n\n".join(parts).replace("\0", "")


def _with_files(prompt: Prompt) -> str:
    return "\n".join([prompt.text, *(f"Attached: {it.sandbox_path}" for it in prompt.attachments)])


def _was_cut_short(history: History) -> bool:
    return next((bool(it.calls) for it in reversed(history.messages) if isinstance(it, Reply)), False)
