"""Walks through an app, making each move once, and gathers what may be faults."""

import re
import time
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field
from datetime import UTC, datetime

from agent.checks.app.explore.faults import Fault, Kind, excused_in, faults_of
from agent.checks.app.explore.moves import TEXT, Move, Rank, moves_of, path_of, route_of, same_origin
from agent.checks.app.explore.reproduce import App, Trail, open_fresh, survey_app
from agent.checks.app.page import placeholders, refused_code, sort_errors
from agent.core.actions import Flow
from agent.core.wording import _
from agent.runtime.browser.report import Visit
from agent.runtime.browser.survey import Control, Step, Survey

_MOST_FAULTS = 6
_MOST_NAMES = 4
_NAMED_CONTROL = re.compile(r'^ *- \'?(button|link|textbox|combobox|tab|menuitem)(?: "(.*?)")?', re.MULTILINE)


@dataclass
class Lead:
    """A move still to make, and the moves by which it first came into view."""

    move: Move
    way: tuple[Move, ...]
    is_retry: bool = False
    is_lost: bool = False
    """It could not be reached in this browser, so it needs a new one."""


@dataclass
class Findings:
    candidates: dict[Fault, list[Trail]] = field(default_factory=dict)
    routes: dict[str, str] = field(default_factory=dict)
    headings: dict[str, str] = field(default_factory=dict)
    shapes: set[tuple[str, str]] = field(default_factory=set)
    kinds: dict[str, tuple[str, dict[str, Control]]] = field(default_factory=dict)
    made: Counter[str] = field(default_factory=Counter)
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
        self._families: Counter[str] = Counter()
        self._renamed: Counter[object] = Counter()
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
        return move.key in self._here or not (move.optional or lead.is_retry)

    def _order(self, lead: Lead) -> tuple[int, ...]:
        move = lead.move
        is_one_of_many = self._families[move.family] >= (8 if move.rank == Rank.FOLLOW else 3) and not move.optional
        is_last = move.rank == Rank.LOG_OUT
        is_away = move.key not in self._here
        is_late = move.rank >= Rank.RELOAD
        # The longest way is what the last move uncovered, such as an open dialog. It may not stay.
        return (lead.is_lost, is_last, is_one_of_many, lead.is_retry, is_late, is_away, move.rank, -len(lead.way))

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
        self._found.made[key] += 1
        self._families[move.family] += 1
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
        if move.gives_password and self._found.made[key] == 1:
            # This may have made the account that an earlier sign-in lacked.
            for earlier in self._sign_ins:
                if self._found.made[earlier.move.key] == 1:
                    self._leads[earlier.move.key] = Lead(earlier.move, (*lead.way, move, *earlier.way))
            self._sign_ins.append(lead)

    async def _go_back(self, lead: Lead) -> None:
        """Take the last part of the lead's way that starts here, or else at the home page."""
        way, was_home = lead.way, False
        while lead.move.key not in self._here:
            usable = [index for index, move in enumerate(way) if move.key in self._here]
            if usable:
                taken = len(lead.way) - len(way) + usable[-1]
                await self._make(self._here[way[usable[-1]].key], lead.way[:taken])
                way = way[usable[-1] + 1 :]
            elif was_home:
                return
            else:
                was_home = True
                await self._make(Move("home", (Step(action="goto", value=self._home),), Rank.FOLLOW), ())

    async def _start_again(self, lead: Lead) -> None:
        await self._restart()
        for index, move in enumerate(lead.way):
            if move.key in self._here:
                await self._make(self._here[move.key], lead.way[:index])

    async def _restart(self) -> Survey:
        self._trail = self._start
        self._found.moves += 1
        survey = await open_fresh(self._app, self._start)
        self._origin = self._app.url or self._origin
        self._take_in(survey, None, (), [self._start])
        return survey

    async def _make(self, move: Move, way: tuple[Move, ...]) -> Survey:
        self._found.moves += 1
        self._trail = self._trail.then(move.steps)
        survey = await survey_app(self._app, move.steps)
        way = () if move.steps[-1].action == "goto" else (*way, move)
        direct = self._start.then(*(earlier.steps for earlier in way))
        self._take_in(survey, move.steps[-1], way, [direct, self._trail])
        return survey

    def _take_in(self, survey: Survey, last: Step | None, way: tuple[Move, ...], trails: list[Trail]) -> None:
        found, seen = self._found, survey.visit
        for fault in faults_of(survey, last, self._origin):
            found.candidates.setdefault(fault, trails)
        found.hosts |= {request.host for request in seen.requests if request.refused}
        self._here = {}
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
        found.shapes |= _shape(seen, [TEXT])
        if survey.overflows:
            found.overflowing.append(route_of(seen.url))
        self._here = moves_of(survey, found.view_of(survey), self._today, links_only=self._links_only)
        for key, move in self._here.items():
            if move.control and move.family:
                found.kinds.setdefault(move.family, (route_of(seen.url), {}))[1].setdefault(key, move.control)
            if key not in self._known and key not in found.made:
                self._known.add(key)
                slot = (move.family, move.control.target.index) if move.control and not move.optional else key
                self._renamed[slot] += 1
                # A button whose text changes at every press would otherwise use up the budget.
                if self._renamed[slot] <= _MOST_NAMES or move.rank in (Rank.FILL, Rank.FOLLOW):
                    self._leads[key] = Lead(move, way)

    def _leave(self, lead: Lead) -> None:
        if not lead.move.optional and not lead.is_retry and lead.move.key not in self._found.buttons:
            self._found.unvisited[lead.move.key] = str(lead.move.steps[-1])
