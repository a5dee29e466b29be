"""Which named starts are saved, and which flows may begin from a saved one.

A saved start lacks what the servers kept only in memory. Where a page shows that, the browser refuses to restore it.
"""

from dataclasses import dataclass
from itertools import count

from agent.core.actions import Action, Flow
from agent.core.calls import PLACEHOLDER
from agent.store.tree import Tree

_MOST_SAVED = 8
_BEYOND_THE_PAGE = ("request", "clock", "restart", "expect_mail", "follow_mail")
_HELPED_BY_LOSS = ("expect_gone", "expect_count", "expect_enabled", "expect_disabled")
_labels = count(1)


@dataclass(frozen=True)
class Start:
    label: str
    files: Tree


def can_restore(flow: Flow) -> bool:
    """Not if it only looks, needs more than pages and data, or expects what lost data could make true."""
    needs_more = any(it.action in _BEYOND_THE_PAGE or PLACEHOLDER.search(str(it)) for it in flow.actions)
    own = flow.own_actions
    fits = any(it.uses_app for it in own) and all(it.action not in _HELPED_BY_LOSS for it in own)
    return bool(flow.start) and fits and not needs_more


def _key(flow: Flow) -> tuple[str, tuple[Action, ...]]:
    return flow.url, flow.actions[: flow.start]


class Starts:
    def __init__(self) -> None:
        self._met: set[object] = set()
        self._tried: dict[object, Start | None] = {}

    def is_new(self, flow: Flow) -> bool:
        """True once for each start."""
        is_new = _key(flow) not in self._met
        self._met.add(_key(flow))
        return is_new

    def label_to_save(self, flow: Flow) -> str | None:
        """Given once for each start."""
        if _key(flow) in self._tried or len(self._tried) >= _MOST_SAVED:
            return None
        self.give_up(flow)
        return f"start-{next(_labels)}"

    def keep(self, flow: Flow, start: Start) -> None:
        self._tried[_key(flow)] = start

    def give_up(self, flow: Flow) -> None:
        self._tried[_key(flow)] = None

    def saved(self, flow: Flow) -> Start | None:
        return self._tried.get(_key(flow))
