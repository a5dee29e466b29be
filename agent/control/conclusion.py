"""A run's status, and the reason for it."""

import errno
import sqlite3
import traceback
from collections.abc import Iterable, Sequence
from pathlib import Path

from agent.checks.projects.ecosystems import find_projects
from agent.checks.projects.running import TIMED_OUT
from agent.checks.projects.unsupported import Unsupported
from agent.core import events
from agent.core.errors import (
    AccessError,
    AgentError,
    ContextOverflow,
    LimitReached,
    ModelFailed,
    ProviderError,
    UsageError,
)
from agent.core.events import Checked, Finished
from agent.core.outcomes import Check
from agent.core.proofs import CriterionResult, ProofResult
from agent.core.state import State
from agent.core.wording import N_, _, listed, ngettext, one_line
from agent.report.labels import check_name, tester_sentences
from agent.store.run_store import ListenerFailed
from agent.store.tree import Tree
from sandbox import (
    DiskLimitExceeded,
    EngineError,
    OperationError,
    RegistryError,
    ServiceError,
    ServiceUnavailable,
    clip,
)

_BAD_DISK = (errno.EIO, errno.EROFS, errno.EACCES)
_WHAT_THE_APP_DOES = {
    "build": N_("builds"),
    "server": N_("answers requests"),
    "page": N_("loads"),
    "start": N_("starts"),
    "entry": N_("can be imported"),
    "explore": N_("was explored with no fault"),
}
_ABOUT_THE_CODE = ("lint", "types", "tests", "removed")
"""These can fail although the app runs."""


def conclude(state: State) -> Finished:
    """The status of a run whose model has finished, and whose checks and proofs have not failed."""
    ran = [check for check in state.checks if check.status == "passed"]
    requirements, criteria = state.requirements, state.criteria
    proven = sum(requirement.state == "proven" for requirement in requirements)
    has_proof = any(criterion.state == "proven" for criterion in criteria)
    if state.request.changed_files and not ran and not has_proof and (attempt := _failed_last_attempt(state)):
        reason = _(
            "The model's last attempt to run the project failed ({attempt}), and there was nothing else to check.",
            attempt=attempt,
        )
        return Finished(status="failed", reason=reason)
    asking = sum(any(criterion.kind != "none" for criterion in part.criteria) for part in requirements)
    tally = ngettext(
        "{proven} of {count} requirement proven.",
        "{proven} of {count} requirements proven.",
        max(asking, proven),
        proven=proven,
    )
    held = [tally] * bool(proven) + _passed(ran)
    disputed = [
        (part.criteria[proof.criterion - 1].label, proof)
        for part in requirements
        for proof in part.proofs
        if proof.state == "disputed"
    ]
    gaps = [
        _(
            "Disputed ({label}). The tester says: {fault} The builder says: {reason}",
            label=label,
            fault=one_line(proof.fault or proof.claim, 300),
            reason=one_line(proof.dispute, 300),
        )
        for label, proof in disputed
    ]
    gaps += [
        _(
            "Not verified ({label}, {text}): {reason}",
            label=it.label,
            text=one_line(it.text, 100),
            reason=one_line(it.reason, 300),
        )
        for it in criteria
        if it.state == "not_verified" and it.label not in dict(disputed)
    ]
    gaps += _left_by_tester(state)
    if not any(check.name == "check" for check in ran):
        gaps += _missing_proofs(state, criteria)
    gaps += _not_checked(state.checks)
    # What exploring only reports is too long for one sentence.
    old_first = sorted(state.checks, key=lambda check: check.status != "failed_before")
    noted = [check for check in old_first if check.name != "explore" or check.status == "failed_before"]
    notes = [one_line(note, 300) for check in noted for note in check.notes]
    notes[5:] = (
        [ngettext("The report has {count} more note.", "The report has {count} more notes.", len(notes) - 5)]
        if notes[5:]
        else []
    )
    held = held or [_("There was nothing to check.")]
    reason = " ".join(
        [*gaps, *held, *tester_sentences(state.tester), *_dropped_proofs(state), *_set_aside(state, criteria), *notes]
    )
    return Finished(status="unchecked" if gaps else "passed", reason=reason)


def _left_by_tester(state: State) -> list[str]:
    """Where its criteria are the only ones, those that it did not come to are missing."""
    alone = [part.number for part in state.requirements if all(criterion.by_tester for criterion in part.criteria)]
    if not (alone and state.tester and state.tester.cut_short):
        return []
    return [_("Requirement {labels} may be proven only in part, as the tester did not finish.", labels=listed(alone))]


def _missing_proofs(state: State, criteria: Sequence[CriterionResult]) -> list[str]:
    states = [criterion.state for criterion in criteria]
    if unproven := [criterion.label for criterion in criteria if criterion.state in ("unproven", "failed")]:
        if (agent := state.started.spec.agent) and not state.tester:
            return [
                _(
                    "Nothing shows that the request was met: {agent} gives no proofs, and there is no --check.",
                    agent=agent.name,
                )
            ]
        return [
            _("Nothing shows that the request was met: no proof of requirement {labels}.", labels=_joined(unproven))
        ]
    # A greeting and thanks may outnumber the one sentence that asks for something, but they are short.
    balance = sum(len(it.text.encode()) * (1 if it.state == "skipped" else -1) for it in state.requirements)
    if states.count("skipped") > states.count("proven") and balance > 0:
        return [
            ngettext(
                "The model skipped {skipped} of {count} requirement.",
                "The model skipped {skipped} of {count} requirements.",
                len(states),
                skipped=states.count("skipped"),
            )
        ]
    if states:
        return []
    changed = any(request.changed_files for request in state.wanted)
    return [_("No request was stated, so none is proven.") if changed else _("No file was changed.")]


def _releases(state: State) -> list[tuple[CriterionResult, ProofResult]]:
    """Each proof or skip that took the place of a proof that had held, unless its request was undone."""
    parts = [(part, proof) for part in state.requirements for proof in part.proofs if proof.quote or proof.agreed]
    return [(part.criteria[proof.criterion - 1], proof) for part, proof in parts if proof.state != "retired"]


def _dropped_proofs(state: State) -> list[str]:
    said = []
    for criterion, proof in _releases(state):
        names = {"label": criterion.label, "text": one_line(criterion.text, 100), "quote": proof.quote}
        if proof.state == "skipped" and proof.quote:
            said.append(_("Requirement {label} ({text}) is no longer checked, as you later wrote: “{quote}”", **names))
        elif proof.state == "skipped":
            said.append(_("Requirement {label} ({text}) is no longer checked, as you agreed.", **names))
        elif proof.quote:
            said.append(_("Requirement {label} ({text}) has a new proof, as you later wrote: “{quote}”", **names))
        else:
            said.append(_("Requirement {label} ({text}) has a new proof, as you agreed.", **names))
    return list(dict.fromkeys(said))


def _set_aside(state: State, criteria: Sequence[CriterionResult]) -> list[str]:
    """Only the model says that these need no new work, so the user must hear of it."""
    dropped = {criterion.label for criterion, __ in _releases(state)}
    skipped = [it.label for it in criteria if it.state == "skipped" and it.label not in dropped]
    said = [_("The model saw nothing to prove in requirement {labels}.", labels=_joined(skipped))] if skipped else []
    if constraints := [criterion.label for criterion in criteria if criterion.kind == "constraint"]:
        said.append(
            _(
                "The model read requirement {labels} as a constraint, which needs no change.",
                labels=_joined(constraints),
            )
        )
    last = state.request
    if last.requirements and all(it.request != last.number for it in state.requirements):
        said.append(_("The model read the last request as asking for no change."))
    return said


def _failed_last_attempt(state: State) -> str | None:
    """The last call of this request that served or opened the project, if it failed."""
    succeeded: dict[str, bool] = {}
    for event in reversed(state.events):
        if isinstance(event, events.Prompted) and event.by == "user":
            break
        if isinstance(event, events.CallFinished):
            succeeded[event.outcome.call_id] = event.outcome.ok or event.outcome.interrupted
        elif isinstance(event, events.CallStarted) and event.name in ("start_server", "browse"):
            return None if succeeded.get(event.call_id) else f"{event.name} {clip(event.summary, 120)}"
    return None


def conclude_check(round: Checked, tree: Tree) -> Finished:
    """The status of a project that was checked with no request. Where none of its code ran, a check is skipped."""
    checks = round.checks
    if round.failures:
        return Finished(status="failed", reason=failure_reason(round))
    gaps = _not_checked(checks)
    # A run only notes such a part if the model left it alone. Here the verdict is on the whole project.
    if not any(check.status == "skipped" and check.name == "language" for check in checks):
        parts = [project for project in find_projects(tree) if isinstance(project, Unsupported)]
        gaps += [
            _(
                "Not checked ({folder}): Hutch can't check {language}.",
                folder=one_line(part.folder),
                language=part.language,
            )
            for part in parts
        ]
    if not checks:
        gaps.append(_("Hutch found no Node or Python project, and no page."))
    held = _passed([check for check in checks if check.status == "passed"])
    if gaps:
        return Finished(status="unchecked", reason=" ".join([*gaps, *held]))
    left_out = [one_line(note, 300) for check in checks if check.name != "explore" for note in check.not_tried]
    left_out[3:] = [_("The report names more.")] if left_out[3:] else []
    meaning = _("The project's code ran. With no requirements, this does not show that it does what you want.")
    return Finished(status="passed", reason=" ".join([*held, meaning, *left_out]))


def failure_reason(round: Checked) -> str:
    """It leads with what the app does, so that a fault of style is not mistaken for a crash."""
    failed = [check for check in round.checks if check.status == "failed"]
    names = [check_name(check.name) for check in failed]
    names += [_("requirement {number}", number=it.requirement) for it in round.proofs if it.state == "failed"]
    parts = [_("These checks fail: {names}.", names=_joined(names))]
    if any(
        check.name in (*_WHAT_THE_APP_DOES, "install", "manifest", "production", "services", "migrate")
        for check in failed
    ):
        parts.insert(0, _("The app is broken."))
    elif set(round.failures).issubset(_ABOUT_THE_CODE):
        doubtful = {check.name for check in round.checks if check.status != "passed"}
        held = {check.name for check in round.checks} - doubtful
        if does := [_(words) for name, words in _WHAT_THE_APP_DOES.items() if name in held]:
            all_of_it = _("{first} and {last}", first=listed(does[:-1]), last=does[-1]) if does[1:] else does[0]
            parts.insert(0, _("The app {does}.", does=all_of_it))
        if round.failures == ["lint"]:
            parts[-1] = _("Only the project's own lint fails.")
    if faults := [one_line(it.fault, 200) for it in round.proofs if it.state == "failed" and it.fault]:
        parts.append(_("The tester found: {faults}", faults=" ".join([*faults[:3], *["…"] * bool(faults[3:])])))
    if slow := [check for check in failed if TIMED_OUT in check.findings]:
        parts.append(_("Timed out: {names}. HUTCH_COMMAND_TIMEOUT sets the limit.", names=_names(slow)))
    return " ".join(parts)


def _not_checked(checks: Sequence[Check]) -> list[str]:
    skipped = [(check_name(check.name), one_line(check.evidence, 500)) for check in checks if check.skipped]
    return [_("Not checked ({name}): {reason}", name=name, reason=reason) for name, reason in skipped]


def _passed(checks: Sequence[Check]) -> list[str]:
    return [_("Checks passed: {names}.", names=_names(checks))] if checks else []


def _names(checks: Sequence[Check]) -> str:
    return _joined(check_name(check.name) for check in checks)


def _joined(names: Iterable[str]) -> str:
    return listed(dict.fromkeys(names))


def verdict_for(error: Exception, *, task_has_run: bool) -> Finished:
    """The status of a run that an error ended. It says who is at fault."""
    if isinstance(error, ServiceUnavailable):
        return Finished(status="error", reason=str(error))
    if isinstance(error, ModelFailed | ContextOverflow | OperationError | ServiceError):
        return Finished(status="failed", reason=str(error))
    if isinstance(error, LimitReached | DiskLimitExceeded):
        return Finished(
            status="limit", reason=str(error), limit=error.limit if isinstance(error, LimitReached) else None
        )
    if isinstance(error, UsageError | AgentError | ProviderError | EngineError | RegistryError | ListenerFailed):
        return Finished(status="error", reason=str(error), fatal=isinstance(error, AccessError | UsageError))
    trace = "".join(traceback.format_exception(error))
    if isinstance(error, sqlite3.OperationalError) or getattr(error, "errno", None) in _BAD_DISK:
        reason = _("The run's folder can't be written: {error}. Fix that, then run `hutch resume RUN`.", error=error)
        return Finished(status="error", reason=reason, traceback=trace)
    where = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{Path(where.filename).name}:{where.lineno}"
    reason = _(
        "Hutch could not go on: {error!r:.300} at {place}. The traceback is in log.jsonl.", error=error, place=place
    )
    # The task may be the cause, and a model must not be able to earn itself a retry.
    return Finished(status="failed" if task_has_run else "error", reason=reason, traceback=trace)


def best_step(state: State) -> int | None:
    """The step whose files did best in this request's checks, if the last round did worse."""
    best = max(reversed(state.rounds), key=_score, default=None)
    if best is None or best.checkpoint == state.rounds[-1].checkpoint:
        return None
    return next(checkpoint.step for checkpoint in state.checkpoints if checkpoint.id == best.checkpoint)


def _score(round: Checked) -> tuple[int, int]:
    """What held counts first: an install that fails is one failure, but nothing else could run."""
    held = sum(check.held for check in round.checks)
    proven = {(proof.requirement, proof.criterion) for proof in round.proofs if proof.state == "held"}
    return held + len(proven), -len(round.failures)
