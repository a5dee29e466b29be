"""The part of a run's state that says which requests were taken back, and what holds without them."""

from collections.abc import Iterable
from dataclasses import dataclass

from agent.core import events
from agent.core.outcomes import Server
from agent.core.proofs import ProofResult


@dataclass(frozen=True)
class Undo:
    """It goes to a step, or takes back a request."""

    from_step: int
    to_step: int | None
    request: int | None


@dataclass(frozen=True)
class Standing:
    """What later verdicts depend on, as it was at a step."""

    step: int
    undone: frozenset[int]
    servers: list[Server]
    baselines: list[int]
    rounds: list[events.Checked]


class UndoneRequests:
    def __init__(self) -> None:
        self.numbers: frozenset[int] = frozenset()
        self._before_request: list[Standing] = []
        self._before_undo: list[Standing] = []

    def begin_request(self, now: Standing) -> None:
        self._before_request.append(now)

    def apply(self, undo: events.Checkpointed, now: Standing) -> Standing | None:
        """What holds after an undo, if it changes which requests count.

        Requests after the undone one changed no file, and go with it. Going to a step before an undo reverts that undo.
        """
        if undo.undone_request:
            back = self._before_request[undo.undone_request - 1]
            numbers = self.numbers.union(range(undo.undone_request, len(self._before_request) + 1))
        else:
            step = undo.undone_to or 0
            back = next((then for then in self._before_undo if then.step > step), now)
            numbers = back.undone | {n for n in self.numbers if self._before_request[n - 1].step >= step}
        if numbers == self.numbers:
            return None
        self.numbers = numbers
        self._before_undo.append(now)
        return back


def proofs_without(journal: Iterable[events.Event], undone: frozenset[int]) -> dict[int, ProofResult]:
    """Every proof, as if these requests had not been made: theirs are retired, and those that they replaced count."""
    proofs: dict[int, ProofResult] = {}
    request = 0
    for event in journal:
        match event:
            case events.Prompted(by="user"):
                request += 1
            case events.Proved() if request in undone:
                proofs[event.proof.id] = event.proof.model_copy(update={"state": "retired"})
            case events.Proved():
                add_proof(proofs, event)
            case events.Checked() if request not in undone:
                proofs |= {proof.id: proof for proof in event.proofs if proofs.get(proof.id, proof).state != "retired"}
    return proofs


def add_proof(proofs: dict[int, ProofResult], event: events.Proved) -> None:
    fate = "retired" if event.proof.skip else "replaced"
    proofs |= {id: proofs[id].model_copy(update={"state": fate}) for id in event.replaces}
    proofs[event.proof.id] = event.proof
