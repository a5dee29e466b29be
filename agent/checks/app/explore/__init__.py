"""Uses an app as a visitor would, with no model, and fails it only for faults that reproduce.

It waits for no timer longer than about a second, and needs ARIA roles to use a custom select or a calendar.
"""

import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from agent.checks.app.explore.faults import Fault, Kind, is_wanted, starter_of
from agent.checks.app.explore.inventory import Inventory
from agent.checks.app.explore.moves import Rank, path_of, route_of
from agent.checks.app.explore.reproduce import (
    App,
    AppIsDownError,
    Sighting,
    Trail,
    open_fresh,
    replay,
    reproduce,
    survey_app,
)
from agent.checks.app.explore.walk import Findings, Walk
from agent.checks.app.page import PLACEHOLDERS, doubts, sort_errors
from agent.checks.projects.running import EVIDENCE, named
from agent.core import plan
from agent.core.actions import Flow
from agent.core.outcomes import Check
from agent.core.wording import N_, _, labelled, ngettext
from agent.runtime.browser.report import Visit
from agent.runtime.browser.survey import Step
from agent.store.pictures import keep_screenshot
from sandbox import clip

# The budget counts moves, so that a busy machine explores as far as an idle one. The clock is only a backstop.
MOVES_FROM_FRONT_PAGE = 80
MOVES_FROM_A_PROOF = 40
MOST_MOVES = 160
MOVES_WITH_NO_DATA = 12
SECONDS = 180
_MOST_SUSPECTS = 5
_MOST_SHOWN = 3
_NOT_BUILT = N_(
    "Nothing that was asked for is on it. If the request asks only for a scaffold, declare that with "
    "`plan`, as a criterion of the kind `starter`."
)
_WHEN_TRANSLATED = N_(
    "The app crashes if the browser has translated the page, at: {steps}. Translating replaces text nodes, so give "
    'text that comes and goes an element of its own, or mark it with translate="no".'
)
_TRANSLATE = Step(action="translate")


@dataclass(frozen=True)
class Exploration:
    check: Check
    buttons: int
    buttons_with_effect: int
    inventory: Inventory
    sightings: Sequence[Sighting] = ()
    other_faults: Sequence[str] = ()

    def described(self, sightings: Sequence[Sighting]) -> Check:
        """The check, with these in place of its sightings."""
        faults = [f"{it.fault.text}\n{_('To reproduce it:')}\n{it.trail}" for it in sightings]
        evidence = clip("\n\n".join([*faults, *self.other_faults]) or self.check.evidence, EVIDENCE)
        return self.check.but(evidence=evidence, findings=[it.fault.finding for it in sightings])


async def explore(
    app: App,
    *,
    project: str,
    proofs: Sequence[tuple[Flow, Visit]],
    suspects: Sequence[Flow],
    links_only: bool,
    kinds: Collection[plan.Kind | None],
) -> Exploration:
    """`proofs` are flows that held, with how they ended. `suspects` are flows on which an uncaught error was seen."""
    deadline = time.monotonic() + SECONDS
    found = Findings(wants_shapes=bool(proofs))
    front = Trail(path_of(app.url))
    first = await Walk(app, front, found, links_only=links_only).run(MOVES_FROM_FRONT_PAGE, deadline)
    for flow, end in proofs:
        budget = min(MOVES_FROM_A_PROOF, MOST_MOVES - found.moves)
        can_go_on = budget > 0 and time.monotonic() < deadline and not found.is_enough
        if can_go_on and _may_play(flow, links_only) and not found.has_seen(flow, end):
            await Walk(app, Trail.of(flow), found, links_only=links_only).run(budget, deadline)
    if found.has_filled and not found.is_enough and time.monotonic() < deadline:
        # Those walks made data first, but a new user meets the app while its lists are empty.
        empty = Findings(candidates=found.candidates, doubtful=found.doubtful, refused_code=found.refused_code)
        walk = Walk(app, front, empty, links_only=links_only, ranks=(Rank.USE, Rank.FOLLOW))
        await walk.run(MOVES_WITH_NO_DATA, deadline)
        found.moves += empty.moves
    not_tried = (
        [_("Exploring stopped at its time limit of {seconds} s.", seconds=SECONDS)]
        if time.monotonic() >= deadline
        else []
    )
    notes = []

    for flow in [flow for flow in dict.fromkeys(suspects) if _may_play(flow, links_only)][-_MOST_SUSPECTS:]:
        with suppress(AppIsDownError):
            for sighting in await replay(app, Trail.of(flow)):
                if sighting.fault.kind == Kind.ERROR:
                    found.candidates.setdefault(sighting.fault, [sighting.trail])
    sightings, passing = await _reproduce_all(app, found)
    faults: list[str] = []

    if not sightings and (translated := await _crashes_when_translated(app, found, deadline)):
        said = _(_WHEN_TRANSLATED, steps=named(str(trail.steps[-1]) for trail in translated))
        notes.append(f"{said}\n{_('To reproduce it:')}\n{translated[0]}")

    if starter := starter_of(first):
        said = _("The front page is {name}'s untouched starter page.", name=starter.name)
        is_elsewhere = any(route_of(end.url) != route_of(first.visit.url) for __, end in proofs)
        if is_wanted(starter, kinds) or is_elsewhere:
            notes.append(said)
        else:
            faults.append(f"{said} {_(_NOT_BUILT)}")
    if links_only:
        not_tried.append(_("Only links were followed: outside hosts are allowed, so a button could do something real."))
    unvisited = _listed({N_("Not tried"): found.unvisited.values()})
    summary = ngettext(
        "No fault in {moves} moves on {count} page.",
        "No fault in {moves} moves on {count} pages.",
        len(found.routes),
        moves=found.moves,
    )
    in_doubt = doubts(found.refused_code, found.doubtful)
    if first.unreadable:
        summary = _("The browser could not read the front page's controls.")
    elif in_doubt:
        summary = "\n".join(in_doubt)
    # With as many faults as it shows, or with one that ends the walk, exploring has not looked for more.
    is_whole = len(sightings) < _MOST_SHOWN and not (found.is_enough or in_doubt)
    check = Check(
        name="explore",
        status="failed" if sightings or faults else "skipped" if first.unreadable or in_doubt else "passed",
        evidence=summary,
        report="none" if not sightings else "whole" if is_whole else "partial",
        project=project,
        screenshot=keep_screenshot(app.run_folder, sightings[0].screenshot) if sightings else None,
        notes=not_tried + notes + _notes(found, passing) + unvisited,
        not_tried=not_tried + unvisited,
    )
    inventory = Inventory.of(found.routes, ((route, seen.values()) for route, seen in found.kinds.values()))
    result = Exploration(check, len(found.buttons), len(found.with_effect), inventory, sightings, faults)
    return replace(result, check=result.described(sightings))


def _may_play(flow: Flow, links_only: bool) -> bool:
    return not links_only or not any(action.acts and action.action != "goto" for action in flow.actions)


async def _reproduce_all(app: App, found: Findings) -> tuple[list[Sighting], list[Fault]]:
    """The faults that reproduce, and those that do not."""
    sightings: list[Sighting] = []
    passing = []
    for fault, trails in found.candidates.items():
        if len(sightings) == _MOST_SHOWN:
            break
        if sighting := await reproduce(app, fault, trails, replays=3 if sightings else 10):
            sightings.append(sighting)
        else:
            passing.append(fault)
    return sightings, passing


async def _crashes_when_translated(app: App, found: Findings, deadline: float) -> list[Trail]:
    """Most React apps have such a crash, and most visitors never meet it, so it fails nothing."""
    crashes = []
    suspects = sorted(found.held_text.values(), key=lambda held: (not held[0].sends_form, held[0].rank))
    for __, direct in suspects[:_MOST_SHOWN]:
        if time.monotonic() >= deadline:
            break
        *before, cause = (step for step in direct.steps if isinstance(step, Step))
        await open_fresh(app, direct)
        if (await survey_app(app, [*before, _TRANSLATE])).missed:
            continue
        if sort_errors((await survey_app(app, [cause])).visit).own:
            crashes.append(replace(direct, parts=(tuple(direct.steps[:-1]), (_TRANSLATE, cause))))
    return crashes


def _notes(found: Findings, passing: list[Fault]) -> list[str]:
    lists: dict[str, Iterable[str]] = {
        N_("Seen once, but not again from a fresh page"): (fault.text for fault in passing),
        N_("No visible effect"): (step for key, step in found.buttons.items() if key not in found.with_effect),
        N_("Scrolls sideways at 390 px"): found.overflowing,
        "console.error": found.console,
        N_("Not reachable from the sandbox"): sorted(found.hosts),
        PLACEHOLDERS: found.placeholders,
        N_("Not counted, as the sandbox may be the cause"): found.excused,
    }
    return _listed(lists)


def _listed(lists: dict[str, Iterable[str]]) -> list[str]:
    notes = []
    for title, items in lists.items():
        if lines := list(dict.fromkeys(item.partition("\n")[0][:160] for item in items)):
            notes.append(labelled(_(title), named(lines, 5)))
    return notes
