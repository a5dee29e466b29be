"""Notices a model that repeats itself: the same calls, the same results and the same files."""

import itertools
import re
from collections import deque

from agent.context import notices
from agent.core.errors import ModelFailed
from agent.core.history import History
from agent.core.messages import Call, Reply, ToolResult
from agent.core.wording import ngettext
from agent.tools.argument_repairs import renamed

_WARN_AT = 3
_STOP_AT = 5
_LONGEST_CYCLE = 6
_LONG_WAIT = 5
# These differ from one try to the next without being progress.
_NOISE = re.compile(r"\b\d[\d.:T_-]{0,30} ?(ms|s|Z)\b|\b\d\d?:\d\d:\d\d\b|(?<=[Pp]rocess )\d+|(?<=/tmp/output/)\d+")


class Repetition:
    def __init__(self) -> None:
        self._steps: deque[int] = deque(maxlen=_STOP_AT * _LONGEST_CYCLE)

    def add_step(self, history: History, files: int, running: set[int]) -> str | None:
        """Returns a warning if one is due, and raises ModelFailed if it did not help. `running` holds process ids."""
        outcomes = list(itertools.takewhile(lambda last: isinstance(last, ToolResult), reversed(history.messages)))
        reply = history.messages[-len(outcomes) - 1]
        assert isinstance(reply, Reply)
        if all(_is_waiting(call, running) for call in reply.calls):
            return None
        calls = [(call.name, sorted(call.arguments.items())) for call in reply.calls]
        self._steps.append(hash((repr(calls), *(_NOISE.sub("", outcome.text) for outcome in outcomes), files)))
        steps = list(self._steps)
        for length in range(1, _LONGEST_CYCLE + 1):
            cycle, what = steps[-length:], "step" if length == 1 else f"{length} steps"
            if steps[-length * _STOP_AT :] == cycle * _STOP_AT:
                raise ModelFailed(
                    ngettext(
                        "The model is stuck: it did the same step {times} times, to no effect.",
                        "The model is stuck: it did the same {count} steps {times} times, to no effect.",
                        length,
                        times=_STOP_AT,
                    )
                )
            if steps[-length * _WARN_AT :] == cycle * _WARN_AT:
                is_first_warning = steps[-length * _WARN_AT - 1 : -length * _WARN_AT] != cycle[-1:]
                return notices.repeating(what, _WARN_AT) if is_first_warning else None
        return None


def _is_waiting(call: Call, running: set[int]) -> bool:
    id, wait = str(renamed(call.arguments, ["id"]).get("id")), call.arguments.get("wait")
    is_long = isinstance(wait, int | float) and wait >= _LONG_WAIT
    return call.name == "read_process" and is_long and id in map(str, running)
