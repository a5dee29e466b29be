"""Runs a proof against the app, with its typed texts varied, and says whether it held."""

import re
import shlex
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

from agent.checks.app.page import not_loaded, refused_code
from agent.checks.app.running_app import RunningApp
from agent.checks.app.thinness import after_reload, doubtful_action, without
from agent.checks.projects.running import EVIDENCE
from agent.core.actions import Action, Flow
from agent.core.calls import PLACEHOLDER
from agent.core.errors import ToolError
from agent.core.proofs import Proof, ProofNote, ProofResult
from agent.core.wording import N_, _, one_line
from agent.runtime.browser.report import Visit
from agent.runtime.servers import shows_crash
from agent.store.pictures import keep_screenshot
from sandbox import clip, strip_controls

_CANNOT_FAIL = N_(
    "Every expectation was true before the actions, or is what the browser does by itself, so a page "
    "that does nothing would pass too. Expect something that only the app's response to an action makes "
    "true."
)
_HARD_CODED = N_(
    "The page shows {text!r} whatever is typed, and not the text that was typed: the output is hard-coded."
)
_NEEDS_NO_ACTION = N_("It also holds without its only action, so it would hold if that did nothing.")
_SERVER_LOG = N_("The end of the server's log:")
_TRAIL = "/tmp/hutch-proof-trail"
# Unlike `set -x`, this writes commands as they were given, with no variable's value in them. It keeps `$_` as it was.
_NOTE_COMMAND = f"""{{ printf '%s: %.300s\\0%.0s' "$LINENO" "$BASH_COMMAND" "$_" >>{_TRAIL}; }} 2>&- || :"""
_LOG_END = 1500


def result_of(proof: Proof, state: str, evidence: str = "", **fields: object) -> ProofResult:
    """A proof that has run before keeps its notes."""
    known = {name: value for name, value in proof if name in (*Proof.model_fields, "notes")}
    return ProofResult.model_validate(known | {"state": state, "evidence": clip(evidence, EVIDENCE)} | fields)


async def replay_command(app: RunningApp, proof: Proof) -> ProofResult:
    assert proof.command
    try:
        await start_clean(app)
    except ToolError as error:
        return result_of(proof, "failed", str(error))
    check = await app.run("proof", f": >{_TRAIL}; trap {shlex.quote(_NOTE_COMMAND)} DEBUG; {proof.command}")
    if check.ok:
        return result_of(proof, "held", check.evidence)
    trail = (await app.room.box.run(f"uniq -z {_TRAIL} | tail -zn 3")).stdout
    lines = [_("line {command}", command=one_line(strip_controls(it), 300)) for it in trail.split("\0") if it]
    ending = [_("Its last commands:"), *lines[-3:]] if lines else []
    return result_of(proof, "failed", "\n".join([check.evidence, *ending]) + _server_errors(app))


async def start_clean(app: RunningApp) -> None:
    """With no server that keeps data, a reset restarts nothing, and so leaves what an earlier command wrote."""
    await app.reset()
    if app.is_front_end or not app.url:
        await app.room.scratch.restore()


def _server_errors(app: RunningApp) -> str:
    """The end of what each of the project's servers has logged since the last reset, if some of that was an error."""
    outputs = [it.job.process.read() for it in app.started if it.job and it.launch.kind not in ("static", "site")]
    logs = [it.output.strip() for it in outputs if it.stderr.strip() or shows_crash(it.output)]
    return "".join(f"\n{_(_SERVER_LOG)}\n{log[-_LOG_END // len(logs) :]}" for log in logs)


async def replay_flows(app: RunningApp, proofs: Sequence[Proof], seed: int) -> list[tuple[ProofResult, Visit | None]]:
    """A front end keeps no data, so its flows can run at once. Any that does not hold there is tried again alone."""
    plays = [partial(replay_flow, app, proof, seed) for proof in proofs]
    early = await app.side_by_side(plays) if app.is_front_end and len(plays) > 1 else None
    return [early[at] if early and early[at][0].state == "held" else await play() for at, play in enumerate(plays)]


async def try_flow(app: RunningApp, proof: Proof, seed: int) -> tuple[ProofResult, Visit | None]:
    """Play a new proof, and note what it does not show. That takes time, so no later replay does it."""
    result, visit = await replay_flow(app, proof, seed, probe=True)
    if result.state != "held" or not (result.flow and visit and visit.probe):
        return result, visit
    flow, notes = result.flow, after_reload(result.flow, visit.probe)
    last = doubtful_action(flow, visit.probe)
    if last is not None and await _holds_without(app, vary(flow, result.varied, seed), last):
        if not any(it.acts and it.action != "reload" for it in without(flow, last).own_actions):
            return result.model_copy(update={"state": "refused", "evidence": _(_NEEDS_NO_ACTION)}), visit
        notes.insert(0, ProofNote(kind="untested", step=last + 1))
    return result.model_copy(update={"notes": tuple(notes)}), visit


async def _holds_without(app: RunningApp, flow: Flow, index: int) -> bool:
    if not any(action.is_expectation for action in flow.actions[index + 1 :]):
        return True
    rest = without(flow, index)
    with suppress(ToolError):  # A server that does not start again says nothing about the proof.
        return not problem_in(rest, await app.play(rest))
    return False


async def replay_flow(
    app: RunningApp, proof: Proof, seed: int, *, probe: bool = False
) -> tuple[ProofResult, Visit | None]:
    """Texts that the proof has varied before must be variable still. Otherwise this finds out which are."""
    assert proof.flow
    flow, texts = app.portable(proof.flow), proof.varied
    play = partial(app.play, probe=probe)
    try:
        # A failure that is only to be confirmed is played as it failed.
        if texts or (isinstance(proof, ProofResult) and proof.state == "unconfirmed"):
            played = vary(flow, texts, seed)
            visit = await play(played)
            problem = problem_in(played, visit)
        else:
            texts, visit, problem = await _first_play(play, flow, seed)
    except ToolError as error:
        return result_of(proof, "failed", str(error), flow=flow), None
    fields = {"flow": flow, "varied": texts, "screenshot": keep_screenshot(app.run_folder, visit.screenshot)}
    if problem:
        return result_of(proof, "failed", problem + _server_errors(app), **fields), visit
    if any(action.uses_app for action in flow.own_actions) and not visit.discriminates:
        return result_of(proof, "refused", _(_CANNOT_FAIL), **fields), visit
    return result_of(proof, "held", "", **fields | {"flow": _with_roles(flow, visit, texts)}), visit


async def _first_play(
    play: Callable[[Flow], Awaitable[Visit]], flow: Flow, seed: int
) -> tuple[tuple[str, ...], Visit, str]:
    """Returns the texts that can be varied, the last visit, and what went wrong."""
    echoed = echoed_texts(flow)
    varied = vary(flow, echoed, seed)
    visit = await play(varied)
    if not (problem := problem_in(varied, visit)) or not echoed:
        return echoed, visit, problem
    visit = await play(flow)
    if problem := problem_in(flow, visit):
        return (), visit, problem
    # It holds only as written. Either the app looks a text up, as a user name or a search, or it ignores the text.
    for text in reversed(echoed):
        varied = vary(flow, [text], seed)
        if len(echoed) > 1 and not problem_in(varied, other := await play(varied)):
            return (text,), other, ""
        if not problem_in(flow, await play(vary(flow, [text], seed, typing_only=True))):
            return (text,), visit, _(_HARD_CODED, text=text)
    return (), visit, ""


def problem_in(flow: Flow, visit: Visit) -> str:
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
    for at, (action, step) in enumerate(zip(flow.actions, visit.steps, strict=False)):
        # The step has the text as it was played, and a varied email address no longer contains the original.
        keeps = any(text in f"{action.name} {action.within} {step.name}" for text in varied)
        # A start is known by its steps, and a placeholder stands for another text each day.
        keeps |= at < flow.start or bool(PLACEHOLDER.search(action.name or ""))
        actions.append(action if keeps else action.model_copy(update={"role": step.role, "name": step.name}))
    return flow.model_copy(update={"actions": (*actions, *flow.actions[len(actions) :])})


def echoed_texts(flow: Flow) -> tuple[str, ...]:
    """The free texts that the flow types, and later expects to see."""
    texts, own = [], flow.own_actions
    of_start = {(action.value or "").strip() for action in flow.actions[: flow.start] if action.action == "type"}
    # A count of one may show that a duplicate was refused, and a varied text is no duplicate of what the app has.
    counted = [f"{it.name or ''}\n{it.within or ''}" for it in own if it.action == "expect_count"]
    for at, action in enumerate(own):
        text = (action.value or "").strip()
        if any(text.lower() in names.lower() for names in counted):
            continue
        is_free = sum(map(str.isalpha, text)) >= 2 and text not in of_start and not PLACEHOLDER.search(text)
        if action.action == "type" and is_free and any(text in _awaited(later) for later in own[at:]):
            texts.append(text)
    return tuple(dict.fromkeys(texts))


def _awaited(action: Action) -> str:
    """The texts that a step expects the app to show."""
    if action.call:
        return action.call.holds or ""
    shows = action.action in ("expect", "expect_order", "expect_mail", "expect_clipboard")
    return f"{action.name or ''}\n{action.value or ''}" if shows else ""


def vary(flow: Flow, texts: Sequence[str], seed: int, *, typing_only: bool = False, number: str | None = None) -> Flow:
    """Each text gains a number. That keeps its format, its place in a sorted list, and the searches that find it."""
    if not texts:
        return flow
    number = number or str(23 + seed % 75)
    pattern = re.compile("|".join([PLACEHOLDER.pattern, *map(re.escape, sorted(texts, key=len, reverse=True))]))
    typed = False

    def varied(found: re.Match[str]) -> str:
        if found[0] not in texts:
            return found[0]
        name, at, domain = found[0].partition("@")
        return f"{name}{' ' * (' ' in name)}{number}{at}{domain}"

    def change(action: Action) -> Action:
        nonlocal typed
        typed |= action.action == "type" and (action.value or "").strip() in texts
        if not typed or action.sets_scene or action.action == "remember" or (typing_only and action.action != "type"):
            return action
        fields = {
            field: getattr(action, field) for field in (("value",) if typing_only else ("name", "within", "value"))
        }
        return action.model_copy(update={field: text and pattern.sub(varied, text) for field, text in fields.items()})

    return flow.model_copy(update={"actions": (*flow.actions[: flow.start], *map(change, flow.own_actions))})
