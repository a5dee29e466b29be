"""Walks through an app, making each move once, and gathers what may be faults."""

import re
import time
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Self

from agent.checks.app.explore.faults import Fault, Kind, excused_in, faults_of
from agent.checks.app.explore.moves import ESCAPE, TEXT, Move, Rank, kind_of, moves_of, path_of, route_of, same_origin
from agent.checks.app.explore.reproduce import App, Trail, open_fresh, survey_app
from agent.checks.app.page import placeholders, refused_code, sort_errors
from agent.core.actions import Flow
from agent.core.wording import _
from agent.runtime.browser.report import Visit
from agent.runtime.browser.survey import Control, Step, Survey, Target

_MOST_FAULTS = 6
_MOST_NAMES = 4
_MOST_STEPS = 12
_NAMED_CONTROL = re.compile(r'^ *- \'?(button|link|textbox|combobox|tab|menuitem)(?: "(.*?)")?', re.MULTILINE)


@dataclass(frozen=True)
class Screen:
    """What tells one step of a wizard from the next."""

    titles: frozenset[str] = frozenset()
    controls: frozenset[tuple[str, str]] = frozenset()

    @classmethod
    def of(cls, survey: Survey) -> Self:
        controls = [one.target for one in survey.controls if re.search(r"[^\W\d]", one.target.name) and not one.row]
        return cls(frozenset(survey.titles), frozenset((target.place, target.name) for target in controls))


@dataclass
class Lead:
    """A move still to make, and the moves by which it first came into view."""

    move: Move
    way: tuple[Move, ...]
    is_retry: bool = False
    was_refused: bool = False
    """It sent a form that then stayed as it was, so the form may need one of its other controls first."""
    is_lost: bool = False
    """It could not be reached in this browser, so it needs a new one."""


@dataclass
class Findings:
    candidates: dict[Fault, list[Trail]] = field(default_factory=dict)
    routes: dict[str, str] = field(default_factory=dict)
    headings: dict[str, str] = field(default_factory=dict)
    shapes: set[tuple[str, str]] = field(default_factory=set)
    wants_shapes: bool = False
    """They take time to read, and only `has_seen` needs them."""
    kinds: dict[str, tuple[str, dict[str, Control]]] = field(default_factory=dict)
    made: Counter[str] = field(default_factory=Counter)
    screens: set[Screen] = field(default_factory=set)
    held_text: dict[str, tuple[Move, Trail]] = field(default_factory=dict)
    """By kind, a move that may throw if the browser has translated the page."""
    buttons: dict[str, str] = field(default_factory=dict)
    with_effect: set[str] = field(default_factory=set)
    unvisited: dict[str, str] = field(default_factory=dict)
    overflowing: list[str] = field(default_factory=list)
    console: list[str] = field(default_factory=list)
    excused: list[str] = field(default_factory=list)
    refused_code: list[str] = field(default_factory=list)
    placeholders: list[str] = field(default_factory=list)
    doubtful: list[str] = field(default_factory=list)
    hosts: set[str] = field(default_factory=set)
    moves: int = 0
    has_filled: bool = False

    def view_of(self, survey: Survey) -> str:
        """The first route with this page's heading. A list's filters often have routes of their own."""
        route = route_of(survey.visit.url)
        if route not in self.routes:
            self.routes[route] = self.headings.setdefault(survey.heading or route.partition("#")[0], route)
        return self.routes[route]

    def has_seen(self, flow: Flow, end: Visit) -> bool:
        typed = [action.value for action in flow.actions if action.action == "type" and action.value]
        return route_of(end.url) in self.routes and _shape(end, typed) <= self.shapes

    @property
    def is_enough(self) -> bool:
        return len(self.candidates) >= _MOST_FAULTS or any(fault.kind == Kind.NO_ANSWER for fault in self.candidates)


def _slot(move: Move) -> object:
    return (move.kind, move.control.target.index) if move.control and not move.optional else move.key


def _shape(seen: Visit, typed: list[str]) -> set[tuple[str, str]]:
    """The controls in the accessibility tree, without the numbers and typed text in their names."""
    controls = _NAMED_CONTROL.findall(seen.tree)
    return {(role, re.sub(r"\d+", "", name)) for role, name in controls if not any(text in name for text in typed)}


class Walk:
    """One walk from `start`. Nothing in it is random or timed, so the same app is walked in the same way."""

    def __init__(
        self, app: App, start: Trail, findings: Findings, *, links_only: bool, ranks: Container[Rank] = tuple(Rank)
    ) -> None:
        self._ranks = ranks
        self._app, self._start, self._found, self._links_only = app, start, findings, links_only
        self._today = datetime.now(UTC).date()
        self._leads: dict[str, Lead] = {}
        self._known: set[str] = set()
        self._kinds: Counter[str] = Counter()
        self._steps: Counter[Target] = Counter()
        self._page = Survey(visit=Visit(url=""))
        self._way: tuple[Move, ...] = ()
        self._last: Move | None = None
        self._renamed: Counter[object] = Counter()
        self._menu: list[Lead] = []
        self._sign_ins: list[Lead] = []
        self._here: dict[str, Move] = {}
        self._trail = start
        self._origin, self._home = app.url, path_of(app.url)
        self._has_acted = False

    async def run(self, budget: int, deadline: float) -> Survey:
        """Make at most about `budget` moves. Returns the first page."""
        end = self._found.moves + budget
        first = await self._restart()
        if self._start.parts and not first.posted and same_origin(first.visit.url, self._origin):
            self._home = path_of(first.visit.url)
        while self._found.moves < end and time.monotonic() < deadline and not self._found.is_enough:
            open_leads = [lead for lead in self._leads.values() if self._is_open(lead)]
            if not open_leads:
                break
            await self._follow(min(open_leads, key=self._order))
        for lead in self._leads.values():
            self._leave(lead)
        return first

    def _is_open(self, lead: Lead) -> bool:
        move = lead.move
        if move.rank not in self._ranks or (move.rank == Rank.RELOAD and not self._has_acted):
            return False
        if lead.was_refused and self._last and self._last.key == move.key:
            return False
        return move.key in self._here or not (move.optional or lead.is_retry)

    def _order(self, lead: Lead) -> tuple[int, ...]:
        """The first of each kind goes before any second one, and a few of each go before the rest."""
        move = lead.move
        used = 0 if move.optional or lead.is_retry else self._kinds[move.kind]
        is_one_of_many = used >= (8 if move.rank == Rank.FOLLOW else 3)
        is_again = used > 0 or (lead.is_retry and not lead.was_refused and move.rank != Rank.FOLLOW)
        is_last = move.rank == Rank.LOG_OUT or (lead.is_lost and is_again)
        # A reload or a removal may take away what another move needs. A second look at a page waits for more data.
        is_late = move.rank >= Rank.RELOAD or (lead.is_retry and move.rank == Rank.FOLLOW)
        is_away = move.key not in self._here
        rank = Rank.SEND_AGAIN if lead.was_refused else move.rank
        # The longest way is what the last move uncovered, such as an open dialog. It may not stay.
        return (is_last, is_one_of_many, is_again, lead.is_lost, is_late, is_away, rank, -len(lead.way))

    async def _follow(self, lead: Lead) -> None:
        key = lead.move.key
        if key not in self._here:
            await (self._start_again(lead) if lead.is_lost else self._go_back(lead))
        if key not in self._here and not lead.is_lost:
            lead.is_lost = True
            return
        del self._leads[key]
        if key not in self._here:
            self._leave(lead)
            return
        move = self._here[key]
        self._found.made[key] += not lead.was_refused
        screens = set(self._found.screens)
        self._kinds[move.kind] += 1
        before, earlier_moves = self._page, self._here
        survey = await self._make(move, lead.way)
        if survey.missed:
            self._leave(lead)
            return
        self._found.unvisited.pop(key, None)
        self._found.has_filled |= move.rank == Rank.FILL
        self._has_acted = move.rank != Rank.RELOAD and (self._has_acted or move.rank <= Rank.USE)
        if move.is_button or (move.may_be_button and survey.effect):
            self._found.buttons[key] = str(move.steps[-1])
            if survey.effect:
                self._found.with_effect.add(key)
            elif not lead.is_retry:
                # It may work in another state, as "Clear" does once there is something to clear.
                self._leads[key] = Lead(move, lead.way, is_retry=True)
        self._note_what_follows(lead, move, before, earlier_moves, is_new=Screen.of(survey) not in screens)

    def _note_what_follows(
        self, lead: Lead, move: Move, before: Survey, earlier_moves: Container[str], *, is_new: bool
    ) -> None:
        """Some moves make an earlier one worth making again."""
        key, survey = move.key, self._page
        if move.rank == Rank.RELOAD and not lead.is_retry:
            self._leads[key] = Lead(move, lead.way, is_retry=True)
        if move.control and move.control.kind in ("button", "clickable") and not (move.optional or move.control.opens):
            if is_new and move.rank <= Rank.USE:
                self._go_on(lead, move.control, before, earlier_moves)
            may_be_refused = (move.sends_form or self._steps[move.control.target]) and not lead.is_retry
            if may_be_refused and Screen.of(survey) == Screen.of(before) and not survey.moved:
                self._leads[key] = Lead(move, lead.way, is_retry=True, was_refused=True)
        if move.rank == Rank.FOLLOW and move.control and move.control.shared and not lead.is_retry:
            self._menu.append(lead)
        if move.sends_form and survey.effect:
            # The pages in the menu may now list what the form has made.
            self._leads |= {old.move.key: Lead(old.move, old.way, is_retry=True) for old in self._menu}
            self._menu = []
        if move.gives_password and self._found.made[key] == 1 and not lead.was_refused:
            # This may have made the account that an earlier sign-in lacked.
            for earlier in self._sign_ins:
                if self._found.made[earlier.move.key] == 1:
                    self._leads[earlier.move.key] = Lead(earlier.move, (*lead.way, move, *earlier.way))
                    self._kinds[earlier.move.kind] = 0
            self._sign_ins.append(lead)

    def _go_on(self, lead: Lead, button: Control, before: Survey, earlier: Container[str]) -> None:
        """A button that stays while the page around it is replaced is a wizard's Next. Each step is explored anew."""
        old, new, route = Screen.of(before), Screen.of(self._page), route_of(self._page.visit.url)
        alike = [one.target for one in self._page.controls if kind_of(one, route) == kind_of(button, route)]
        is_replaced = old.controls - new.controls and new.controls - old.controls
        if button.target not in alike or len(alike) > 2 or not (is_replaced or old.titles - new.titles):
            return
        # A calendar's next month also changes only a title, and has no end.
        self._steps[button.target] += 1 if is_replaced else 3
        if self._steps[button.target] > _MOST_STEPS:
            return
        way = (*lead.way, lead.move)
        # While it is disabled, it needs another move like the one that first enabled it.
        for move in way[-1:] if lead.move.key in self._here else way[-2:]:
            self._known.discard(move.key)
            self._found.made.pop(move.key, None)
            self._renamed.pop(_slot(move), None)
            self._kinds[move.kind] = 0
        for move in self._here.values():
            if move.key not in earlier:
                self._kinds[move.kind] = 0
        self._note_leads(way)

    async def _go_back(self, lead: Lead) -> None:
        """Take the last part of the lead's way that starts here, or else at the home page."""
        way, was_home = lead.way, False
        while lead.move.key not in self._here:
            usable = [index for index, move in enumerate(way) if move.key in self._here]
            if usable:
                taken = len(lead.way) - len(way) + usable[-1]
                await self._make(self._here[way[usable[-1]].key], lead.way[:taken])
                way = way[usable[-1] + 1 :]
            elif self._page.is_modal and self._last != ESCAPE:
                await self._make(ESCAPE, ())
            elif was_home:
                return
            else:
                was_home = True
                await self._make(Move("home", (Step(action="goto", value=self._home),), Rank.FOLLOW), ())

    async def _start_again(self, lead: Lead) -> None:
        await self._restart()
        for index, move in enumerate(lead.way):
            if move.key in self._here or move == ESCAPE:
                await self._make(self._here.get(move.key, move), lead.way[:index])

    async def _restart(self) -> Survey:
        self._trail, self._way = self._start, ()
        self._found.moves += 1
        survey = await open_fresh(self._app, self._start, trees=self._found.wants_shapes)
        self._origin = self._app.url or self._origin
        self._take_in(survey, None, (), [self._start])
        return survey

    async def _make(self, move: Move, way: tuple[Move, ...]) -> Survey:
        self._found.moves += 1
        self._trail, self._last = self._trail.then(move.steps), move
        survey = await survey_app(self._app, move.steps)
        if move == ESCAPE or (move.control and move.control.shared and move.control.kind != "link"):
            way = self._way  # It is on every page, and what it uncovers may be only on this one.
        way = () if move.steps[-1].action == "goto" else (*way, move)
        self._way = way[:-1] if move.optional else way
        direct = self._start.then(*(earlier.steps for earlier in way))
        self._take_in(survey, move.steps[-1], way, [direct, self._trail])
        if survey.held_text and move.control and not survey.visit.errors:
            self._found.held_text.setdefault(move.kind, (move, direct))
        return survey

    def _take_in(self, survey: Survey, last: Step | None, way: tuple[Move, ...], trails: list[Trail]) -> None:
        found, seen = self._found, survey.visit
        for fault in faults_of(survey, last, self._origin):
            found.candidates.setdefault(fault, trails)
        found.hosts |= {request.host for request in seen.requests if request.refused}
        self._here, self._page = {}, survey
        if survey.unreadable:
            step = last or _("opening it")
            found.unvisited[f"after {last}"] = _("a page that could not be read, after {step}", step=step)
        if not same_origin(seen.url, self._origin) or seen.failure:
            return
        found.console += seen.console
        found.excused += excused_in(survey)
        found.doubtful += sort_errors(seen).doubtful
        found.refused_code += refused_code(seen)
        found.placeholders += placeholders(seen)
        found.screens.add(Screen.of(survey))
        found.shapes |= _shape(seen, [TEXT])
        if survey.overflows:
            found.overflowing.append(route_of(seen.url))
        self._here = moves_of(survey, found.view_of(survey), self._today, links_only=self._links_only)
        for key, move in self._here.items():
            if move.control and move.kind and not move.control.is_option:
                found.kinds.setdefault(move.kind, (route_of(seen.url), {}))[1].setdefault(key, move.control)
        self._note_leads(way)

    def _note_leads(self, way: tuple[Move, ...]) -> None:
        for key, move in self._here.items():
            if key not in self._known and key not in self._found.made:
                self._known.add(key)
                self._renamed[_slot(move)] += 1
                # A button whose text changes at every press would otherwise use up the budget.
                if self._renamed[_slot(move)] <= _MOST_NAMES or move.rank in (Rank.FILL, Rank.FOLLOW):
                    self._leads[key] = Lead(move, way)

    def _leave(self, lead: Lead) -> None:
        if not lead.move.optional and not lead.is_retry and lead.move.key not in self._found.buttons:
            self._found.unvisited[lead.move.key] = str(lead.move.steps[-1])
