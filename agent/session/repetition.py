"""Notices a model that goes round in circles: the same calls, the same results and the same files."""

import itertools
import re
from collections import deque

from agent.errors import ModelFailed
from agent.messages import Reply, ToolResult
from agent.state import History

_WARN_AT = 3
_STOP_AT = 5
_LONGEST_CYCLE = 6
_PATIENT_WAIT = 5
# These differ from one try to the next without being progress.
_NOISE = re.compile(r"\b\d[\d.:T_-]{0,30} ?(ms|s|Z)\b|\b\d\d?:\d\d:\d\d\b|(?<=[Pp]rocess )\d+|(?<=/tmp/output/)\d+")


class Repetition:
    def __init__(self) -> None:
        self._steps: deque[int] = deque(maxlen=_STOP_AT * _LONGEST_CYCLE)

    def judge(self, history: History, files: int) -> str | None:
        """Take in the step that just ended. Returns a warning, and raises ModelFailed if that did not help."""
        outcomes = list(
            itertools.takewhile(lambda message: isinstance(message, ToolResult), reversed(history.messages))
        )
        reply = history.messages[-len(outcomes) - 1]
        assert isinstance(reply, Reply)
        if _is_waiting(reply) and all(" is running" in outcome.text[:40] for outcome in outcomes):
            return None
        calls = [(call.name, sorted(call.arguments.items())) for call in reply.calls]
        self._steps.append(hash((repr(calls), *(_NOISE.sub("", outcome.text) for outcome in outcomes), files)))
        steps = list(self._steps)
        for length in range(1, _LONGEST_CYCLE + 1):
            cycle, what = steps[-length:], "step" if length == 1 else f"{length} steps"
            if steps[-length * _STOP_AT :] == cycle * _STOP_AT:
                raise ModelFailed(f"The model is stuck: it did the same {what} {_STOP_AT} times, to no effect.")
            if steps[-length * _WARN_AT :] == cycle * _WARN_AT:
                is_news = steps[-length * _WARN_AT - 1 : -length * _WARN_AT] != cycle[-1:]
                warning = (
                    f"[Hutch: you have done the same {what} {_WARN_AT} times with the same result. Find the cause "
                    "or try another way; if you go on like this, the run will be stopped.]"
                )
                return warning if is_news else None
        return None


def _is_waiting(reply: Reply) -> bool:
    waits = [call.arguments.get("wait") if call.name == "read_process" else None for call in reply.calls]
    return all(isinstance(wait, int | float) and wait >= _PATIENT_WAIT for wait in waits)
