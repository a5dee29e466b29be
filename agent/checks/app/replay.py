"""Runs a proof against the app, with its typed texts varied, and says whether it held."""

import re
from collections.abc import Sequence
from functools import partial

from agent.checks.app.page import not_loaded, refused_code
from agent.checks.app.running_app import RunningApp
from agent.checks.projects.running import EVIDENCE
from agent.core.actions import Action, Flow
from agent.core.errors import ToolError
from agent.core.proofs import Proof, ProofResult
from agent.core.wording import N_, _
from agent.runtime.browser.report import Visit
from agent.store.pictures import keep_screenshot
from sandbox import clip

_CANNOT_FAIL = N_(
    "Every expectation was true before the actions, or is what the browser does by itself, so a page "
    "that does nothing would pass too. Expect something that only the app's response to an action makes "
    "true."
)
_HARD_CODED = N_(
    "The page shows {text!r} whatever is typed, and not the text that was typed: the output is hard-coded."
)


def result_of(proof: Proof, state: str, evidence: str = "", **fields: object) -> ProofResult:
    known = {name: getattr(proof, name) for name in Proof.model_fields}
    return ProofResult.model_validate(known | {"state": state, "evidence": clip(evidence, EVIDENCE)} | fields)


async def replay_command(app: RunningApp, proof: Proof) -> ProofResult:
    assert proof.command
    try:
        await app.reset()
    except ToolError as error:
        return result_of(proof, "failed", str(error))
    check = await app.run("proof", proof.command)
    return result_of(proof, "held" if check.ok else "failed", check.evidence)


async def replay_flows(app: RunningApp, proofs: Sequence[Proof], seed: int) -> list[tuple[ProofResult, Visit | None]]:
    """A front end keeps no data, so its flows can run at once. Any that does not hold there is tried again alone."""
    plays = [partial(replay_flow, app, proof, seed) for proof in proofs]
    early = await app.side_by_side(plays) if app.is_front_end and len(plays) > 1 else None
    return [early[at] if early and early[at][0].state == "held" else await play() for at, play in enumerate(plays)]


async def replay_flow(app: RunningApp, proof: Proof, seed: int) -> tuple[ProofResult, Visit | None]:
    """Texts that the proof has varied before must be variable still. Otherwise this finds out which are."""
    assert proof.flow
    flow, texts = app.portable(proof.flow), proof.varied
    try:
        if texts:
            played = vary(flow, texts, seed)
            visit = await app.play(played)
            problem = _problem(played, visit)
        else:
            texts, visit, problem = await _first_play(app, flow, seed)
    except ToolError as error:
        return result_of(proof, "failed", str(error), flow=flow), None
    fields = {"flow": flow, "varied": texts, "screenshot": keep_screenshot(app.run_folder, visit.screenshot)}
    if problem:
        return result_of(proof, "failed", problem, **fields), visit
    if any(action.uses_app for action in flow.actions) and not visit.discriminates:
        return result_of(proof, "refused", _(_CANNOT_FAIL), **fields), visit
    return result_of(proof, "held", "", **fields | {"flow": _with_roles(flow, visit, texts)}), visit


async def _first_play(app: RunningApp, flow: Flow, seed: int) -> tuple[tuple[str, ...], Visit, str]:
    """Returns the texts that can be varied, the last visit, and what went wrong."""
    echoed = echoed_texts(flow)
    varied = vary(flow, echoed, seed)
    visit = await app.play(varied)
    if not (problem := _problem(varied, visit)) or not echoed:
        return echoed, visit, problem
    visit = await app.play(flow)
    if problem := _problem(flow, visit):
        return (), visit, problem
    # It holds only as written. Either the app looks a text up, as a user name or a search, or it ignores the text.
    for text in reversed(echoed):
        varied = vary(flow, [text], seed)
        if len(echoed) > 1 and not _problem(varied, other := await app.play(varied)):
            return (text,), other, ""
        if not _problem(flow, await app.play(vary(flow, [text], seed, typing_only=True))):
            return (text,), visit, _(_HARD_CODED, text=text)
    return (), visit, ""


def _problem(flow: Flow, visit: Visit) -> str:
    problems = [_("The page could not be loaded: {failure}", failure=visit.failure)] if visit.failure else []
    if (failed := visit.failed_action) and failed.index < len(flow.actions):
        problems.append(
            _(
                "Step {number}, {action}, failed: {problem}",
                number=failed.index + 1,
                action=flow.actions[failed.index],
                problem=failed.problem,
            )
        )
    problems += [_("Error overlay: {error}", error=visit.overlay)] if visit.overlay else []
    problems += [_("Uncaught error: {error}", error=error) for error in visit.errors[:3]]
    crashes = [request for request in visit.requests if request.own and request.crashed]
    problems += [_("Failed request: {request}", request=request) for request in crashes[:3]]
    return "\n".join([not_loaded(urls), *problems] if problems and (urls := refused_code(visit)) else problems)


def _with_roles(flow: Flow, visit: Visit, varied: tuple[str, ...]) -> Flow:
    """Targets are stored by the role and name that they resolved to, except those that hold a varied text."""
    actions = []
    for action, step in zip(flow.actions, visit.steps, strict=False):
        # The step has the text as it was played, and a varied email address no longer contains the original.
        keeps = any(text in f"{action.name} {action.within} {step.name}" for text in varied)
        actions.append(action if keeps else action.model_copy(update={"role": step.role, "name": step.name}))
    return flow.model_copy(update={"actions": (*actions, *flow.actions[len(actions) :])})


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
