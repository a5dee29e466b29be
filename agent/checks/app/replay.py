"""Runs one proof against the app, and says whether it held."""

from collections.abc import Sequence
from functools import partial

from agent.checks.app.running_app import RunningApp
from agent.checks.app.variation import echoed_texts, vary
from agent.checks.projects.running import EVIDENCE
from agent.core.errors import ToolError
from agent.core.proofs import Flow, Proof, ProofResult
from agent.runtime.browser.report import Visit
from agent.store.screenshots import keep_screenshot
from sandbox import clip

_CANNOT_FAIL = (
    "Every expectation was true before the actions, or is what the browser does by itself, so a page that does "
    "nothing would pass too. Expect something that only the app's response to an action makes true."
)
_HARD_CODED = "The page shows {text!r} whatever is typed, and not the text that was typed: the output is hard-coded."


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
        return result_of(proof, "refused", _CANNOT_FAIL, **fields), visit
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
            return (text,), visit, _HARD_CODED.format(text=text)
    return (), visit, ""


def _problem(flow: Flow, visit: Visit) -> str:
    problems = [f"The page could not be loaded: {visit.failure}"] if visit.failure else []
    if (failed := visit.failed_action) and failed.index < len(flow.actions):
        problems.append(f"Step {failed.index + 1}, {flow.actions[failed.index]}, failed: {failed.problem}")
    problems += [f"Error overlay: {visit.overlay}"] if visit.overlay else []
    problems += [f"Uncaught error: {error}" for error in visit.errors[:3]]
    crashes = [request for request in visit.requests if request.own and request.crashed]
    return "\n".join(problems + [f"Failed request: {request}" for request in crashes[:3]])


def _with_roles(flow: Flow, visit: Visit, varied: tuple[str, ...]) -> Flow:
    """Targets are stored by the role and name that they resolved to, except those that hold a varied text."""
    actions = []
    for action, step in zip(flow.actions, visit.steps, strict=False):
        # The step has the text as it was played, and a varied email address no longer contains the original.
        keeps = any(text in f"{action.name} {action.within} {step.name}" for text in varied)
        actions.append(action if keeps else action.model_copy(update={"role": step.role, "name": step.name}))
    return flow.model_copy(update={"actions": (*actions, *flow.actions[len(actions) :])})
