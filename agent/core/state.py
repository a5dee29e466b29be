"""A run's state: a pure fold of its events."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self, cast

from agent.core import events
from agent.core.actions import Flow
from agent.core.events import Event
from agent.core.history import History, estimated_tokens
from agent.core.language import Language
from agent.core.messages import Prompt, Usage, Value
from agent.core.outcomes import Check, Grade, Runtime, Server
from agent.core.plan import Criterion, Intent
from agent.core.proofs import CriterionResult, ProofResult, Requirement
from agent.core.request import Request
from agent.core.testing import TesterReport
from agent.core.verdicts import Verdict, Verdicts
from agent.core.wording import _, listed, one_line, using_language

_TITLE = 100
_MOST_NAMED = 5


def killed() -> events.Finished:
    """The status of a run whose journal ends in the middle of the work, and that no process has open."""
    reason = _("Its process was killed, or the machine stopped. The files are kept: resume it to go on.")
    return events.Finished(status="interrupted", reason=reason)


@dataclass
class Spent:
    """What counts against the limits. Each request starts it anew. It carries over an interruption or an error."""

    steps: int = 0
    turn_steps: int = 0
    repairs: int = 0
    seconds: float = 0
    usage: Usage = field(default_factory=lambda: Usage(cost=0))


@dataclass(frozen=True)
class Undo:
    """It goes to a step, or takes back a request."""

    from_step: int
    to_step: int | None
    request: int | None
    data: bool = False


@dataclass(frozen=True)
class _BeforeUndo:
    """What an undo replaced. Going to a step before that undo brings it back."""

    step: int
    undone: frozenset[int]
    servers: list[Server]


class State:
    started: events.Started

    def __init__(self, past: Iterable[Event] = ()) -> None:
        self.events: list[Event] = []
        self.origin: events.Copied | None = None
        self.requests: list[Request] = []
        """Those that the model was given."""
        self.waiting: list[Request] = []
        """Those that it was not given yet."""
        self.message_ids: set[str] = set()
        self.conversations: dict[str, History] = {}
        self.turn: str | None = None
        """The conversation that was last briefed, until it hands over."""
        self.pending: events.UserAsked | None = None
        self.proposed: list[str] = []

        self.step = self.replies = self.calls = 0
        self.seconds = 0.0
        self.spent = Spent()

        self.checkpoints: list[events.Checkpointed] = []
        self.mid_step = False
        """Whether a call may have changed files since the last checkpoint."""
        self.undoing: Undo | None = None
        """An undo that has begun and not ended."""
        self.backups: list[events.BackedUp] = []
        self.restoring: str | None = None
        """The backup that an undo has yet to give the services."""
        self.servers: list[Server] = []
        self.runtimes: list[Runtime] = []
        self.previews: list[str] = []

        self.start_checks: list[Check] | None = None
        """The checks of the starting project, once it has been checked."""
        self.checks: list[Check] = []
        self.proofs: dict[int, ProofResult] = {}
        self.held_at: dict[int, int] = {}
        """For each proof that ever held, the last checkpoint on which it did."""
        self.promised: set[tuple[int, int]] = set()
        """The requirement and criterion of each proof that held before the present work began."""
        self.finished: events.Finished | None = None
        """The status of the files as they were last stored. It is None during the work."""
        self.grade: Grade | None = None
        self.verdicts = Verdicts()
        self.checked_at: int | None = None
        """The checkpoint of the last round of checks, until the work goes on."""

        self._usage = Usage(cost=0)
        self._no_request = Request("", requirements=[])
        """It holds the rounds of checks that came before any request, as those of `hutch check` do."""
        self._before_undos: list[_BeforeUndo] = []
        self._proof_events: list[tuple[int, events.Proved | events.Checked]] = []
        """Each with the number of the request that it was for."""
        self._proofs_are_stale = self._grade_withdrawn = False
        self._edited: list[str] = []
        """The paths of the code that were changed by hand since the last verdict or undo."""
        self._users_checkpoint = 0
        """The user made it out of work that had kept its checks, so no earlier checkpoint is a baseline."""
        self._last_to_reply: History | None = None
        for event in past:
            self.apply(event)

    def copy(self) -> Self:
        """One that later events don't change, for a thread to read. It shares the events themselves."""
        return cast(Self, _copied(self, {}))

    @property
    def scanned_folders(self) -> dict[str, bool]:
        return self.origin.scanned_folders if self.origin else {}

    @property
    def usage(self) -> Usage:
        """All that was billed. Until a reply or a price has come, the cost is unknown."""
        return self._usage if self.replies or self._usage.cost else self._usage.model_copy(update={"cost": None})

    @property
    def request(self) -> Request:
        """The last one that the model was given and that counts, or else a blank one."""
        return next((request for request in reversed(self.requests) if not request.undone), self._no_request)

    @property
    def tester(self) -> TesterReport | None:
        return TesterReport.of(self.wanted, self.proofs)

    @property
    def ungraded(self) -> bool:
        """Hidden tests decide its result, and have not yet."""
        return (self.started.spec.hidden_tests or self._grade_withdrawn) and not self.grade

    @property
    def graded(self) -> events.Graded | None:
        """The event that gave it its present grade."""
        found = (it for it in reversed(self.events) if isinstance(it, events.Graded) and it.grade is self.grade)
        return next(found, None) if self.grade else None

    @property
    def task_steps(self) -> list[events.StepResult]:
        """What the grade was made of, if the task has steps."""
        return self.graded.steps if self.graded else []

    @property
    def is_testing(self) -> bool:
        return self.request.tester_steps is not None

    @property
    def title(self) -> str:
        """The first that a plan gave, or else the start of the task."""
        titles = (plan.title for request in self.requests for plan in request.plans)
        return one_line(next(filter(None, titles), self.started.spec.prompt[: 10 * _TITLE]), _TITLE)

    @property
    def language(self) -> Language:
        return (self.started.spec.language if hasattr(self, "started") else None) or "en"

    @property
    def wanted(self) -> list[Request]:
        """The requests that the user has not taken back."""
        return [request for request in self.requests if not request.undone]

    @property
    def undone_requests(self) -> frozenset[int]:
        return frozenset(request.number for request in self.requests if request.undone)

    def wanted_after(self, step: int) -> frozenset[int]:
        """The numbers of the requests that counted after a step."""
        undone = self._as_after(step).undone
        return frozenset(it.number for it in self.requests if it.step < step and it.number not in undone)

    def checkpoint_after(self, step: int) -> int:
        return max((taken.id for taken in self.checkpoints if taken.step <= step), default=0)

    @property
    def rounds(self) -> list[events.Checked]:
        """The rounds of checks on the last request that counts."""
        return self.request.rounds

    @property
    def under_review(self) -> list[Request]:
        """The requests whose work must keep the project's checks. A new one excuses no loss of an earlier one."""
        requests = [self._no_request, *self.wanted]
        first = max((at + 1 for at, request in enumerate(requests[:-1]) if request.kept_its_checks), default=0)
        return requests[first:]

    @property
    def baselines(self) -> list[int]:
        """The checkpoints whose checks the project must still have: those of each request and round under review."""
        ids = (id for it in self.under_review for id in [it.start, *(round.checkpoint for round in it.rounds)])
        return list(dict.fromkeys(max(id, self._users_checkpoint) for id in ids if id))

    @property
    def requirements(self) -> list[Requirement]:
        """Every requirement that counts, with its criteria, its proofs and the state that they give it.

        A request has none if it changed no file and its plan says that it asks for nothing, as a question does.
        """
        proofs: dict[int, list[ProofResult]] = {}
        for proof in self.proofs.values():
            proofs.setdefault(proof.requirement, []).append(proof)
        planned: dict[int, list[Criterion]] = {}
        for criterion in (criterion for request in self.wanted for criterion in request.criteria):
            planned.setdefault(criterion.requirement, []).append(criterion)
        found, stale = [], self._proofs_are_stale and bool(self.finished)  # Work ends with a replay of them all.
        for request in self.wanted:
            parts = [
                it.with_proofs(proofs.get(it.number, ()), planned.get(it.number, ()), stale=stale)
                for it in request.requirements or ()
            ]
            if request.changed_files or any(it.kind != "none" for part in parts for it in part.criteria):
                found += parts
        return found

    @property
    def criteria(self) -> list[CriterionResult]:
        return [criterion for requirement in self.requirements for criterion in requirement.criteria]

    @property
    def intent(self) -> Intent:
        removals = [it for request in self.under_review for plan in request.plans for it in plan.may_remove]
        last_word = {removal.check: removal for removal in removals}.values()
        return Intent(
            kinds=frozenset(criterion.kind for criterion in self.criteria if criterion.state != "skipped"),
            allowed=frozenset([*self.started.spec.may_remove, *(it.check for it in last_word if it.agreed)]),
            claimed={it.check: it.quote for it in last_word if it.agreed is None},
            old_failures={check: fate for it in self.wanted for check, fate in it.old_failures.items()},
        )

    def apply(self, event: Event) -> None:
        if self.events and not self.finished and not isinstance(event, events.Started | events.SandboxStarted):
            elapsed = max(0, event.time - self.events[-1].time)
            self.seconds += elapsed
            self.spent.seconds += elapsed
        self.events.append(event)
        match event:
            case events.Started():
                if event.request or (self.finished and self.finished.status not in ("interrupted", "error")):
                    self.spent = Spent()
                if self.finished and self.finished.status == "unchecked":  # To go on is to prove the rest.
                    self.request.proofs_requested = False
                if event.request:
                    self.waiting.append(Request(event.request, event.attachments))
                self.started, self.finished, self.checks, self.grade, self.pending = event, None, [], None, None
                self.message_ids |= {event.message_id} if event.message_id else set()
                self.checked_at, self._grade_withdrawn = None, False
            case events.Sent():
                self.waiting.append(Request(event.text, event.attachments))
                self.message_ids |= {event.message_id} if event.message_id else set()
                self.spent = Spent()
            case events.Withdrawn():
                self.waiting.pop()
                if not self.waiting:
                    with using_language(self.language):
                        self._settle(_("The request was withdrawn, and the files have not been checked as they are."))
            case events.UserAsked():
                self.pending = event
            case events.UserAnswered():
                if self.pending and self.pending.kind == "question" and event.text:
                    self.request.user_answer = event.text
                self.pending = None
            case events.Previewed():
                self.previews = event.urls
            case events.Copied():
                self.origin = event
            case events.Opened():
                numbers = {requirement.number for requirement in self.requirements}
                self.conversations[event.conversation] = History(
                    event.system, new_requirements=numbers, broken_at_start=self._broken_at_start()
                )
            case events.Prompted():
                pinned = event.by != "hutch" or event.briefs_tester
                prompt = Prompt(text=event.text, pinned=pinned, attachments=event.attachments)
                self.conversations[event.conversation].add(prompt)
                if event.briefs_tester:
                    self.request.tester_steps = 0
                if event.by in ("user", "team"):
                    self.turn, self.spent.turn_steps = event.conversation, 0
                if event.by == "user" and self.waiting:
                    self._begin(self.waiting.pop(0))
            case events.Replied(reply=reply):
                self._last_to_reply = self.conversations[event.conversation]
                self._last_to_reply.add(reply)
                if not reply.calls and event.conversation in (events.MAIN, events.ENGINEER):
                    self.request.reply = reply.text
                self.step, self.mid_step = event.step, False
                self.replies += 1
                if event.conversation == events.TESTER and self.request.tester_steps is not None:
                    self.request.tester_steps += 1
                else:
                    self.request.tester_steps = None  # After an interruption, the builder may have more to do.
                    self.spent.steps += 1
                    self.spent.turn_steps += 1
                self.spent.usage += reply.usage
                self._usage += reply.usage
            case events.Discarded() | events.Described():
                self.spent.usage += event.counted
                self._usage += event.counted
            case events.Waited():
                self.spent.seconds = max(0, self.spent.seconds - event.seconds)
            case events.Repeated() if self._last_to_reply:
                self._last_to_reply.repeated = True
            case events.CallStarted():
                self.conversations[event.conversation].in_flight.add(event.call_id)
                self.calls += 1
                self.mid_step = not event.in_clean_room
            case events.Launched():  # It can change files without any call that Hutch sees.
                self.calls, self.mid_step = self.calls + 1, True
            case events.CallFinished():
                self.conversations[event.conversation].add(event.outcome)
            case events.Compacted():
                history = self.conversations[event.conversation]
                history.messages = [history.messages[it] if isinstance(it, int) else it for it in event.messages]
                history.estimated_tokens = sum(map(estimated_tokens, history.messages))
            case events.Checkpointed():
                self._after_checkpoint(event)
            case events.Checked():
                self.checks, self._proofs_are_stale = event.checks, False
                self.rounds.append(event)
                self.proofs |= {proof.id: proof for proof in event.proofs}
                self.held_at |= {proof.id: event.checkpoint for proof in event.proofs if proof.state == "held"}
                self._proof_events.append((self.request.number, event))
                self.checked_at = event.checkpoint
                self.spent.repairs = self.spent.repairs + 1 if event.failures else 0
            case events.Baselined():
                self.start_checks = event.checks
                for history in self.conversations.values():
                    history.broken_at_start = self._broken_at_start()
            case events.RequirementsListed():
                unlisted = next(it for it in (*self.requests, *self.waiting) if it.requirements is None)
                unlisted.requirements = event.requirements
                for history in self.conversations.values():
                    history.new_requirements |= {requirement.number for requirement in event.requirements}
            case events.Planned():
                self.request.plans.append(event.plan)
                self.request.plan_accepted |= event.accepted
                for history in self.conversations.values():
                    if history is not self._last_to_reply:
                        history.new_requirements |= {criterion.requirement for criterion in event.plan.criteria}
            case events.Proved():
                _add_proof(self.proofs, event)
                if event.proof.by_tester and event.proof.id not in self.request.tester_proofs:
                    self.request.tester_proofs.append(event.proof.id)
                self.held_at |= {event.proof.id: self._last_checkpoint} if event.proof.state == "held" else {}
                self._proof_events.append((self.request.number, event))
            case events.ProofsRequested():
                self.request.proofs_requested = True
            case events.Tested():
                self.request.tests.append(event)
                self.request.tester_steps = None
            case events.BackedUp():
                self.backups.append(event)
                self.request.lost_data |= event.cause == "loss" and not self.finished
            case events.DataRestored():
                self.restoring = None
            case events.RanOn():
                self.runtimes = event.runtimes
            case events.Serving():
                self.servers = event.servers
            case events.Browsed(faulty=Flow() as flow) if flow not in self.request.faulty_flows:
                self.request.faulty_flows.append(flow)
            case events.SandboxStarted():
                self.previews = []
                for history in self.conversations.values():
                    history.new_sandbox = bool(self.calls)
            case events.Egress(allowed=False, to_registry=False) if self._last_to_reply:
                self._last_to_reply.refused.append(event)
            case events.Proposed():
                self.proposed.append(event.note)
            case events.HandedOver():
                # A model may call hand_over twice in one reply. The second call corrects the first.
                handovers = self.request.handovers
                handovers[len(handovers) - (self.turn is None) :] = [event]
                self.turn, self.spent.turn_steps = None, 0
            case events.Graded():
                self.grade = event.grade
                for verdict in self.verdicts.all[-1:]:
                    verdict.grade = event.grade
            case events.GradeWithdrawn():
                self.grade, self._grade_withdrawn = None, True
                for verdict in self.verdicts.all:
                    verdict.grade = None
            case events.Finished():
                self.finished, self.mid_step, self.grade, self.pending = event, False, None, None
                if event.undo_to is not None or event.undo_request:
                    self.undoing = Undo(self.step, event.undo_to, event.undo_request, event.undo_data)
                    self.restoring = event.undo_backup
                    self.checks, self._proofs_are_stale = [], True
                elif not self.waiting:
                    self._after_verdict(event)

    @property
    def _last_checkpoint(self) -> int:
        return self.checkpoints[-1].id if self.checkpoints else 0

    @property
    def _wanted_numbers(self) -> frozenset[int]:
        return frozenset(request.number for request in self.wanted)

    def _broken_at_start(self) -> list[Check]:
        return [check for check in self.start_checks or () if check.status == "failed"]

    def _begin(self, request: Request) -> None:
        self.spent = Spent(seconds=self.spent.seconds)  # A step that was under way is the last request's.
        self.requests.append(request)
        request.number, request.step, request.servers = len(self.requests), self.step, self.servers
        request.start = self._last_checkpoint
        self._promise()

    def _promise(self) -> None:
        self.promised |= {(it.requirement, it.criterion) for it in self.proofs.values() if it.id in self.held_at}

    def _after_verdict(self, finished: events.Finished) -> None:
        self.request.verdict = finished
        about = self.checked_at or self._last_checkpoint
        self.verdicts.all.append(
            Verdict(about, self._wanted_numbers, finished, self.checks, dict(self.proofs), self.servers)
        )
        if finished.judges_files:
            self._promise()
        if self.verdicts.is_present(about):
            self._edited = []
        else:  # The code was edited while it was checked.
            self._after_edit()

    def _after_checkpoint(self, checkpoint: events.Checkpointed) -> None:
        cause = checkpoint.cause
        self.checkpoints.append(checkpoint)
        self.verdicts.add_checkpoint(checkpoint)
        self.step, self.mid_step = checkpoint.step, cause == "guard"
        for history in self.conversations.values() if cause in ("outside", "undo", "interrupted") else ():
            history.unseen.append(checkpoint)
        if cause not in ("start", "outside", "undo"):
            self.request.checkpoints.append(checkpoint)
        if cause == "undo":
            self._after_undo(checkpoint)
        elif cause not in ("outside", "checks"):
            self.checked_at = None
        elif checkpoint.code_paths or (cause == "outside" and checkpoint.changed_code):
            self._edited += checkpoint.changed_code
            self._after_edit()
        if cause == "undo" or (cause == "outside" and checkpoint.changed_code):
            self._trust(checkpoint)

    def _trust(self, checkpoint: events.Checkpointed) -> None:
        """A test that the user removes is not the model's loss, unless the model's work may have come with it."""
        request = self.request
        if request.kept_its_checks and all(
            it.id <= request.rounds[-1].checkpoint for it in request.checkpoints if it.cause != "checks"
        ):
            self._users_checkpoint = checkpoint.id
        elif checkpoint.cause == "undo":
            self._users_checkpoint = 0

    def _after_edit(self) -> None:
        self._proofs_are_stale = True
        if not self.finished or self.undoing:
            return
        if self.waiting or not self.finished.judges_files:
            self.checks = []
            return
        paths = list(dict.fromkeys(self._edited))
        with using_language(self.language):
            names = listed([*paths[:_MOST_NAMED], *["…"] * bool(paths[_MOST_NAMED:])])
            self._settle(_("Changed since the last check: {names}. Check it again for a verdict.", names=names))

    def _settle(self, reason: str) -> None:
        """Take the verdict that the present code has had with the requests that count. `reason` is for none."""
        if verdict := self.verdicts.find(self._wanted_numbers):
            later = {id: proof.model_copy(update={"state": "retired"}) for id, proof in self.proofs.items()}
            self.finished, self.checks, self.grade = verdict.finished, verdict.checks, verdict.grade
            self.proofs, self.servers = later | dict(verdict.proofs), verdict.servers
            self._proofs_are_stale, self._edited = not verdict.checks and not verdict.finished.judges_files, []
        else:
            can_check = bool(self.wanted) or not self.requests
            time = self.events[-1].time
            self.finished = events.Finished(time=time, status="unchecked", reason=reason, changed_since=can_check)
            self.checks, self.grade, self._proofs_are_stale = [], None, True

    def _as_after(self, step: int) -> _BeforeUndo:
        now = _BeforeUndo(self.step, self.undone_requests, self.servers)
        return next((before for before in self._before_undos if before.step > step), now)

    def _after_undo(self, undo: events.Checkpointed) -> None:
        """Requests after an undone one go with it. Going to a step brings back the requests that counted then."""
        self.checks, self._proofs_are_stale, self.undoing, self._edited = [], True, None, []
        now, numbers = self._as_after(self.step), frozenset(request.number for request in self.requests)
        if undo.undone_request:
            undone = now.undone | {number for number in numbers if number >= undo.undone_request}
            servers = self.requests[undo.undone_request - 1].servers
        else:
            step = undo.undone_to or 0
            undone = numbers - self.wanted_after(step)
            later = (it.servers for it in self.requests if it.step >= step and not it.undone)
            servers = next(later, self._as_after(step).servers)
        if undone != now.undone:
            self._before_undos.append(now)
            for request in self.requests:
                request.undone, request.faulty_flows = request.number in undone, []
            self.servers, self.proofs = servers, _proofs_without(self._proof_events, undone)
            for history in self.conversations.values():
                history.new_requirements = {requirement.number for requirement in self.requirements}
        if self.finished and not self.waiting:
            self._settle(self.finished.reason)


def _copied(value: Any, copies: dict[int, object]) -> Any:
    match value:
        case list():
            return value[:] if value and isinstance(value[0], Value) else [_copied(it, copies) for it in value]
        case dict():
            return {key: it if isinstance(it, int) else _copied(it, copies) for key, it in value.items()}
        case set():
            return set(value)
        case State() | Request() | History() | Spent() | Verdicts() | Verdict():
            if id(value) not in copies:
                copies[id(value)] = new = copy.copy(value)
                vars(new).update(_copied(vars(value), copies))
            return copies[id(value)]
    return value


def _proofs_without(
    past: Iterable[tuple[int, events.Proved | events.Checked]], undone: frozenset[int]
) -> dict[int, ProofResult]:
    """Every proof, as if these requests had not been made: theirs are retired, and those that they replaced count."""
    proofs: dict[int, ProofResult] = {}
    for request, event in past:
        match event:
            case events.Proved() if request in undone:
                proofs[event.proof.id] = event.proof.model_copy(update={"state": "retired"})
            case events.Proved():
                _add_proof(proofs, event)
            case events.Checked() if request not in undone:
                proofs |= {proof.id: proof for proof in event.proofs if proofs.get(proof.id, proof).state != "retired"}
    return proofs


def _add_proof(proofs: dict[int, ProofResult], event: events.Proved) -> None:
    fate = "retired" if event.proof.state == "skipped" else "replaced"
    proofs |= {id: proofs[id].model_copy(update={"state": fate}) for id in event.replaces}
    proofs[event.proof.id] = event.proof
