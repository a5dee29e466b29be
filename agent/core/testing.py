"""What the tester did in a run."""

from collections.abc import Mapping, Sequence
from typing import Self

from agent.core.messages import Value
from agent.core.proofs import ProofResult
from agent.core.request import Request


class TesterReport(Value):
    """It covers the requests that count. The proofs of what they state are under their requirements."""

    tried: int
    faults: int
    """How many it reported against a request's words, fixed or not."""
    suggestions: list[ProofResult]
    """Faults of which no request speaks. Those that were fixed have the state `held`."""
    summary: str
    """Its own words on the last request, a paragraph for each turn."""
    cut_short: str
    """Why it did not finish with the last request, if it did not."""

    @classmethod
    def of(cls, requests: Sequence[Request], proofs: Mapping[int, ProofResult]) -> Self | None:
        """None if it has had no turn on the last request that asks for anything."""
        last = next((request for request in reversed(requests) if request.requirements), None)
        own = [proofs[id] for request in requests for id in request.tester_proofs]
        if not (last and last.tests):
            return None
        return cls(
            tried=sum(not (it.skip or it.dispute) for it in own),
            faults=sum(bool(it.stated) and it.state not in ("replaced", "retired") for it in own),
            suggestions=[it for it in own if it.is_suggestion and it.is_replayed],
            summary="\n\n".join(test.summary for test in last.tests if test.summary),
            cut_short=last.tests[-1].cut_short,
        )

    @property
    def open_suggestions(self) -> list[ProofResult]:
        return [proof for proof in self.suggestions if proof.state == "suggested"]
