"""The status of a run whose model has finished, and whose checks and proofs have not failed."""

import re
from collections.abc import Sequence

from agent.core import events
from agent.core.events import Checked, Finished
from agent.core.proofs import Requirement
from agent.core.state import State
from agent.core.wording import counted
from agent.report.labels import one_line
from sandbox import clip

_RUNS_A_PROGRAM = re.compile(r"(^|[;&|(]\s*)(node|p?npm|npx|yarn|bun|deno|tsx|python3?|make|bash|sh|\./\S+)(\s|$)")


def conclude(state: State) -> Finished:
    ran = [check for check in state.checks if check.status == "passed"]
    requirements = state.requirements
    proven = sum(requirement.state == "proven" for requirement in requirements)
    changed = bool(state.asked_at) and state.asked_at[-1] != state.checkpoints[-1].id
    if changed and not ran and not proven and (attempt := _failed_last_attempt(state)):
        reason = f"The model's last attempt to run the project failed ({attempt}), and there was nothing else to check."
        return Finished(status="failed", reason=reason)
    held = [f"{proven} of {counted(len(requirements), 'requirement')} proven."] if proven else []
    held += [f"Checks passed: {', '.join(dict.fromkeys(check.name for check in ran))}."] if ran else []
    gaps = (
        []
        if any(check.name == "check" for check in ran)
        else _missing_proofs(requirements, changed and state.numbered == [[]])
    )
    if gaps and requirements and (agent := state.started.spec.agent):
        gaps = [f"Nothing shows that the request was met: {agent.name} gives no proofs, and there is no --check."]
    gaps += [f"Not checked ({check.name}): {one_line(check.evidence, 300)}" for check in state.checks if check.skipped]
    # What exploring only reports is too long for one sentence.
    noted = sorted(state.checks, key=lambda check: not check.failed_before)
    notes = [
        one_line(note, 300) for check in noted if check.name != "explore" or check.failed_before for note in check.notes
    ]
    notes[5:] = [f"The report has {counted(len(notes) - 5, 'more note')}."] if notes[5:] else []
    reason = " ".join([*gaps, *(held or ["There was nothing to check."]), *notes])
    return Finished(status="unchecked" if gaps else "passed", reason=reason)


def _missing_proofs(requirements: Sequence[Requirement], unstated: bool) -> list[str]:
    states = [requirement.state for requirement in requirements]
    if unproven := [str(part.number) for part in requirements if part.state not in ("proven", "skipped")]:
        return [f"Nothing shows that the request was met: no proof of requirement {', '.join(unproven)}."]
    if states.count("skipped") > states.count("proven"):
        return [f"The model skipped {states.count('skipped')} of {counted(len(states), 'requirement')}."]
    return [] if states else ["No request was stated, so none is proven." if unstated else "No file was changed."]


def _failed_last_attempt(state: State) -> str | None:
    """The last call of this request that ran or opened the project, if it failed."""
    succeeded: dict[str, bool] = {}
    for event in reversed(state.events):
        if isinstance(event, events.Prompted) and event.by == "user":
            break
        if isinstance(event, events.CallFinished):
            succeeded[event.outcome.call_id] = event.outcome.ok or event.outcome.interrupted
        elif isinstance(event, events.CallStarted):
            runs = event.name == "execute_command" and _RUNS_A_PROGRAM.search(event.summary)
            if runs or event.name in ("start_server", "browse"):
                return None if succeeded.get(event.call_id) else f"{event.name} {clip(event.summary, 120)}"
    return None


def best_step(state: State) -> int | None:
    """The step whose files did best in this request's checks, if the last round did worse."""
    best = max(reversed(state.rounds), key=_score, default=None)
    if best is None or best.checkpoint == state.rounds[-1].checkpoint:
        return None
    return next(checkpoint.step for checkpoint in state.checkpoints if checkpoint.id == best.checkpoint)


def _score(round: Checked) -> tuple[int, int]:
    """What held counts first: an install that fails is one failure, but nothing else could run."""
    held = sum(check.held for check in round.checks)
    return held + len({proof.requirement for proof in round.proofs if proof.state == "held"}), -len(round.failures)
