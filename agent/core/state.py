"""A run's state: a pure fold of its events."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from agent.core import events
from agent.core.events import Event
from agent.core.history import History, estimated_tokens
from agent.core.messages import Attachment, Prompt, Usage
from agent.core.outcomes import Check, Grade, Runtime, Server
from agent.core.proofs import Flow, ProofResult, Requirement
from agent.core.undone import Standing, Undo, UndoneRequests, add_proof, proofs_without


@dataclass
class Spent:
    """What counts against the limits. Each request starts it anew. It carries over an interruption or an error."""

    steps: int = 0
    turn_steps: int = 0
    repairs: int = 0
    seconds: float = 0
    usage: Usage = field(default_factory=lambda: Usage(cost=0))


class State:
    started: events.Started

    def __init__(self, past: Iterable[Event] = ()) -> None:
        self.events: list[Event] = []
        self.origin: events.Copied | None = None
        self.conversations: dict[str, History] = {}
        self.step = self.replies = self.calls = 0
        self._usage = Usage(cost=0)
        self.seconds = 0.0
        self.spent = Spent()
        self.finished: events.Finished | None = None
        self.checkpoints: list[events.Checkpointed] = []
        self.checks: list[Check] = []
        self.broken_at_start: list[Check] | None = None
        """The checks that the starting project fails, once it has been checked."""
        self.grade: Grade | None = None
        self.mid_step = False
        """Whether a call may have changed files since the last checkpoint."""
        self.undoing: Undo | None = None
        """An undo that has begun and not ended."""
        self.servers: list[Server] = []
        self.runtimes: list[Runtime] = []
        self.faulty_flows: list[Flow] = []
        """What led to an uncaught error in the model's own browser, during the work on this request."""
        self.proofs: dict[int, ProofResult] = {}
        self.rounds: list[events.Checked] = []
        """The rounds of checks on the last request."""
        self.proofs_requested = False
        self.numbered: list[list[Requirement]] = []
        """The requirements of each request in `asked`."""
        self.asked_at: list[int] = []
        """The checkpoint at each request in `asked`."""
        self.requests: list[str] = []
        """What the user asked for, and the model has not been given yet."""
        self.attached: list[tuple[Attachment, ...]] = []
        """The files of each of `requests`."""
        self.asked: list[str] = []
        self.pending: events.Asked | None = None
        self.answered: str | None = None
        """The user's answer to the model's question on this request."""
        self.previews: list[str] = []
        self.proposed: list[str] = []
        self.handovers: list[events.HandedOver] = []
        """Those of the team's work on the last request."""
        self.turn: str | None = None
        """The conversation that was last briefed, until it hands over."""
        self.baselines: list[int] = []
        """The checkpoints whose checks the project must still have: those of the request and of each round."""
        self._undone = False
        self._undos = UndoneRequests()
        self._last_to_reply: History | None = None
        for event in past:
            self.apply(event)

    @property
    def scanned_folders(self) -> dict[str, bool]:
        return self.origin.scanned_folders if self.origin else {}

    @property
    def usage(self) -> Usage:
        """All that was billed. Until a reply or a price has come, the cost is unknown."""
        return self._usage if self.replies or self._usage.cost else self._usage.model_copy(update={"cost": None})

    @property
    def undone_requests(self) -> frozenset[int]:
        """The requests that the user took back. They count from 1."""
        return self._undos.numbers

    @property
    def wanted(self) -> list[str]:
        """What was `asked`, and not taken back."""
        return [text for number, text in enumerate(self.asked, 1) if number not in self.undone_requests]

    @property
    def requirements(self) -> list[Requirement]:
        """Every requirement that was not taken back, with its proofs and the state that they give it."""
        by_number: dict[int, list[ProofResult]] = {}
        for proof in self.proofs.values():
            by_number.setdefault(proof.requirement, []).append(proof)
        parts = [part.with_proofs(by_number.get(part.number, [])) for parts in self.numbered for part in parts]
        parts = [part for part in parts if part.request not in self.undone_requests]
        if self._undone:  # The proofs last ran on other files.
            return [
                part if part.state == "skipped" else part.model_copy(update={"state": "unproven"}) for part in parts
            ]
        return parts

    def apply(self, event: Event) -> None:
        if self.events and not self.finished and not isinstance(event, events.Started | events.SandboxStarted):
            elapsed = max(0, event.time - self.events[-1].time)
            self.seconds += elapsed
            self.spent.seconds += elapsed
        self.events.append(event)
        match event:
            case events.Started():
                if self.finished and self.finished.status not in ("interrupted", "error"):
                    self.spent = Spent()
                if event.request:
                    self._add_request(event.request, event.attachments)
                self.started, self.finished, self.checks, self.grade, self.pending = event, None, [], None, None
            case events.Sent():
                self._add_request(event.text, event.attachments)
            case events.Asked():
                self.pending = event
            case events.Answered():
                self.pending, self.answered = None, event.text if event.text and not event.choice else self.answered
            case events.Previewed():
                self.previews = event.urls
            case events.Copied():
                self.origin = event
            case events.Opened():
                self.conversations[event.conversation] = History(
                    event.system, new_requirements=self.requirements, broken_at_start=self.broken_at_start or []
                )
            case events.Prompted():
                prompt = Prompt(text=event.text, pinned=event.by != "hutch", attachments=event.attachments)
                self.conversations[event.conversation].add(prompt)
                if event.by in ("user", "team"):
                    self.turn, self.spent.turn_steps = event.conversation, 0
                if event.by == "user" and self.requests:
                    self.spent = Spent(seconds=self.spent.seconds)  # A step that was under way is the last request's.
                    self._undos.begin_request(self._standing())
                    self.asked.append(self.requests.pop(0))
                    self.handovers, self.attached, self.answered = [], self.attached[1:], None
                    self.asked_at.append(self.checkpoints[-1].id if self.checkpoints else 0)
                    # A new request does not excuse a check that was removed or weakened for an earlier one.
                    if self.rounds and all(
                        check.status not in ("failed", "skipped")
                        for check in self.rounds[-1].checks
                        if check.name in ("removed", "tests")
                    ):
                        self.baselines = []
                    self.baselines.append(self.asked_at[-1])
                    self.rounds, self.faulty_flows, self.proofs_requested = [], [], False
            case events.Replied(reply=reply):
                self._last_to_reply = self.conversations[event.conversation]
                self._last_to_reply.add(reply)
                self.step, self.mid_step = event.step, False
                self.replies += 1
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
                self.mid_step = True
            case events.Launched():  # It can change files without any call that Hutch sees.
                self.calls, self.mid_step = self.calls + 1, True
            case events.CallFinished():
                self.conversations[event.conversation].add(event.outcome)
            case events.Compacted():
                history = self.conversations[event.conversation]
                history.messages = [history.messages[it] if isinstance(it, int) else it for it in event.messages]
                history.estimated_tokens = sum(map(estimated_tokens, history.messages))
            case events.Checkpointed():
                self.checkpoints.append(event)
                self.step, self.mid_step = event.step, event.cause == "guard"
                for history in self.conversations.values() if event.cause in ("outside", "undo", "interrupted") else ():
                    history.unseen.append(event)
                if event.cause == "undo":
                    self.checks, self._undone, self.undoing = [], True, None
                    self._after_undo(event)
            case events.Checked():
                self.checks, self._undone = event.checks, False
                self.baselines.append(event.checkpoint)
                self.rounds.append(event)
                self.proofs |= {proof.id: proof for proof in event.proofs}
                self.spent.repairs = self.spent.repairs + 1 if event.failures else 0
            case events.Baselined():
                self.broken_at_start = [check for check in event.checks if not check.ok]
                for history in self.conversations.values():
                    history.broken_at_start = self.broken_at_start
            case events.Required():
                self.numbered.append(event.requirements)
                for history in self.conversations.values():
                    history.new_requirements += [
                        it for it in event.requirements if it.request not in self.undone_requests
                    ]
            case events.Proved():
                add_proof(self.proofs, event)
            case events.ProofsRequested():
                self.proofs_requested = True
            case events.RanOn():
                self.runtimes = event.runtimes
            case events.Serving():
                self.servers = event.servers
            case events.Browsed(faulty=Flow() as flow) if flow not in self.faulty_flows:
                self.faulty_flows.append(flow)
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
                self.handovers[len(self.handovers) - (self.turn is None) :] = [event]
                self.turn, self.spent.turn_steps = None, 0
            case events.Graded():
                self.grade = event.grade
            case events.Finished():
                self.finished, self.mid_step, self.grade, self.pending = event, False, None, None
                if event.undo_to is not None or event.undo_request:
                    self.undoing = Undo(self.step, event.undo_to, event.undo_request)
                    self.checks, self._undone = [], True

    def _add_request(self, text: str, attachments: tuple[Attachment, ...]) -> None:
        self.requests.append(text)
        self.attached.append(attachments)
        self.spent = Spent()

    def _standing(self) -> Standing:
        return Standing(self.step, self.undone_requests, self.servers, list(self.baselines), list(self.rounds))

    def _after_undo(self, event: events.Checkpointed) -> None:
        if back := self._undos.apply(event, self._standing()):
            self.servers, self.baselines, self.rounds = back.servers, list(back.baselines), list(back.rounds)
            self.proofs, self.faulty_flows = proofs_without(self.events, self.undone_requests), []
            for history in self.conversations.values():
                history.new_requirements = self.requirements
