"""The routes and the kinds of control that exploring saw, and which of them some flows leave unused."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from agent.checks.app.explore.moves import route_of
from agent.core.actions import Action
from agent.runtime.browser.survey import Control

_FIELDS = ("textbox", "searchbox", "spinbutton", "slider", "combobox")


@dataclass(frozen=True)
class ControlKind:
    """The same component in the same place, such as a list's filters or the Delete of each of its rows."""

    route: str
    """Where it was first seen."""
    role: str
    names: tuple[str, ...]
    leads_to: str = ""
    """A link's route."""

    @property
    def name(self) -> str:
        return self.names[0]

    def __str__(self) -> str:
        return f'{self.role} "{self.name}"'

    def is_used_by(self, action: Action) -> bool:
        """An action does not say on which route it is done, so a namesake on another route counts too."""
        if not (action.acts and action.name) or (action.role and _family(action.role) != _family(self.role)):
            return False
        return any(_plain(action.name) in _plain(name) for name in self.names)


@dataclass(frozen=True)
class Inventory:
    routes: tuple[str, ...] = ()
    controls: tuple[ControlKind, ...] = ()

    @classmethod
    def of(cls, routes: Iterable[str], kinds: Iterable[tuple[str, Iterable[Control]]]) -> Self:
        """`kinds` has the route and the instances of each kind."""
        entries = []
        for route, controls in kinds:
            named = [control for control in controls if control.target.name and control.role]
            if not named:
                continue
            names, leads_to = tuple(dict.fromkeys(one.target.name for one in named)), named[0].href
            # A few neighbours, such as Edit and Delete, may look alike to exploring and still do different things.
            are_apart = len(names) <= 3 and len({one.row for one in named}) == 1 and not leads_to
            for alike in [(name,) for name in names] if are_apart else [names]:
                entries.append(ControlKind(route, named[0].role, alike, leads_to and route_of(leads_to)))
        return cls(tuple(routes), tuple(dict.fromkeys(entries)))

    def unused(self, actions: Iterable[Action], urls: Iterable[str]) -> Self:
        """What is left by flows that did these actions, and that started or ended at these addresses."""
        actions = list(actions)
        used = [kind for kind in self.controls if any(map(kind.is_used_by, actions))]
        opened = [*urls, *(action.value or "" for action in actions if action.action == "goto")]
        reached = {*map(route_of, opened), *(kind.route for kind in used), *(kind.leads_to for kind in used)}
        return replace(
            self,
            routes=tuple(route for route in self.routes if route not in reached),
            controls=tuple(kind for kind in self.controls if kind not in used),
        )


def _family(role: str) -> str:
    """Exploring tells roles apart less finely than the accessibility tree does."""
    return role if role == "link" else "field" if role in _FIELDS else "button"


def _plain(name: str) -> str:
    return re.sub(r"\d+", "0", "".join(name.casefold().split()))
