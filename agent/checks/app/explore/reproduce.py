"""Reproduces a fault from a fresh page and reset data, and finds the fewest steps that show it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, Self
from urllib.parse import urljoin

from agent.checks.app.explore.faults import Fault, Kind, faults_of
from agent.checks.app.explore.moves import takes_away
from agent.core.actions import Action, Flow
from agent.core.errors import ToolError
from agent.runtime.browser import Browser
from agent.runtime.browser.report import Visit
from agent.runtime.browser.survey import Step, Survey


class App(Protocol):
    """What exploring needs of a running app."""

    browser: Browser
    run_folder: Path
    ports: list[int]
    refused_hosts: Counter[str]
    """How often the sandbox has refused each outside host, to the browser or to a server."""

    @property
    def url(self) -> str:
        """The front page's address. Its port may change at a reset, and it is empty while the server is down."""

    async def reset(self) -> None:
        """Put the servers' data back as the checkpoint has it. Raises ToolError if they do not start again."""


async def survey_app(app: App, steps: Sequence[Step] = (), *, start: Flow | None = None, **options: bool) -> Survey:
    """`Browser.survey`, with what only the host can see: the app's ports, and a host refused to its server."""
    before = app.refused_hosts.copy()
    survey = await app.browser.survey(steps, start=start, **options)
    by_server = set(app.refused_hosts - before) - {request.host for request in survey.visit.requests}
    return survey.model_copy(update={"server_was_refused": bool(by_server), "app_ports": tuple(app.ports)})


Part = tuple[Action | Step, ...]


class AppIsDownError(Exception):
    """The first page no longer loads."""


@dataclass(frozen=True)
class Trail:
    """A visit from a new browser: the actions of a flow, if any, and then steps of exploring.

    A part is kept or dropped whole, as a form's fields are of use only together with its button.
    """

    url: str
    parts: tuple[Part, ...] = ()

    @classmethod
    def of(cls, flow: Flow) -> Self:
        parts: list[Part] = []
        for action in flow.actions:
            is_filling = bool(parts) and parts[-1][-1].action in ("type", "select", "upload")
            parts.append((*(parts.pop() if is_filling else ()), action))
        return cls(flow.url, tuple(parts))

    @property
    def steps(self) -> list[Action | Step]:
        return [step for part in self.parts for step in part]

    def then(self, *parts: Part) -> Self:
        return replace(self, parts=(*self.parts, *parts))

    def __str__(self) -> str:
        return "\n".join(f"  {number}. {step}" for number, step in enumerate([f"open {self.url}", *self.steps], 1))


@dataclass(frozen=True)
class Sighting:
    fault: Fault
    trail: Trail
    screenshot: bytes = b""


async def open_fresh(app: App, trail: Trail, *, hurries: bool = True, trees: bool = False) -> Survey:
    """Reset the data, and play the trail's flow in a new browser."""
    try:
        await app.reset()
    except ToolError as error:
        return Survey(visit=Visit(url=trail.url, failure=str(error)[:1000]), missed=True)
    url = app.url if trail.url == "/" else urljoin(app.url, trail.url)
    actions = tuple(step for step in trail.steps if isinstance(step, Action))
    return await survey_app(app, start=Flow(url=url, actions=actions), hurries=hurries, trees=trees)


async def replay(app: App, trail: Trail) -> list[Sighting]:
    """In true time, so that no fault comes of a timer that a walk fired early."""
    opened = await open_fresh(app, trail, hurries=False)
    if opened.visit.failure:
        raise AppIsDownError
    origin = app.url or opened.visit.url
    steps = [step for step in trail.steps if isinstance(step, Step)]
    before = await survey_app(app, steps[:-1]) if len(steps) > 1 else opened
    end = await survey_app(app, [] if before.missed else steps[-1:], final=True)
    faults = [fault for survey in (opened, before) for fault in faults_of(survey, None, origin)]
    faults += faults_of(end, steps[-1] if steps and not before.missed else None, origin)
    return [Sighting(fault, trail, end.visit.screenshot) for fault in dict.fromkeys(faults)]


async def reproduce(app: App, fault: Fault, trails: Sequence[Trail], replays: int) -> Sighting | None:
    """`trails` may lead to the fault; the shortest comes first. At most `replays` more are spent on shortening it."""
    found = None
    try:
        for trail in dict.fromkeys(_without_removals(trail, fault) for trail in trails):
            if found := await _shows(app, trail, fault):
                break
    except AppIsDownError:
        return Sighting(fault, trails[-1]) if fault.kind == Kind.NO_ANSWER else None
    if not found or fault.kind == Kind.NO_ANSWER:
        return found  # Each replay of a hang would cost a whole time limit.
    tried: set[Trail] = set()
    with suppress(AppIsDownError):
        for _ in range(replays):
            shorter = next((trail for trail in _shorter(found.trail) if trail not in tried), None)
            if shorter is None:
                break
            tried.add(shorter)
            found = await _shows(app, shorter, fault) or found
    return found


async def _shows(app: App, trail: Trail, fault: Fault) -> Sighting | None:
    return next((sighting for sighting in await replay(app, trail) if sighting.fault == fault), None)


def _shorter(trail: Trail) -> Iterator[Trail]:
    """The trail without ever smaller pieces. Its last step is nearly always the cause, so that stays."""
    if not trail.parts:
        return
    *before, last = trail.parts
    size = len(before)
    while size:
        for start in range(0, len(before), size):
            yield replace(trail, parts=(*before[:start], *before[start + size :], last))
        size //= 2
    if len(last) > 1:
        yield replace(trail, parts=(*before, last[-1:]))


def _without_removals(trail: Trail, fault: Fault) -> Trail:
    """Going to an item that the visitor has deleted, or to any after logging out, shows no fault of the app."""
    if fault.kind not in (Kind.DEAD_LINK, Kind.NO_ROUTE) and not (trail.parts and trail.steps[-1].action == "goto"):
        return trail
    kept = [part for part in trail.parts[:-1] if not (isinstance(part[-1], Step) and takes_away(part[-1]))]
    return replace(trail, parts=(*kept, *trail.parts[-1:]))
