"""Every verdict of a run, kept by what it was about: a content of the code, and the requests that counted."""

from collections.abc import Mapping
from dataclasses import dataclass

from agent.core.events import Checkpointed, Finished
from agent.core.outcomes import Check, Grade, Server
from agent.core.proofs import ProofResult


@dataclass
class Verdict:
    """How a stretch of work ended, with the evidence. `checkpoint` holds the code that it is about."""

    checkpoint: int
    requests: frozenset[int]
    finished: Finished
    checks: list[Check]
    proofs: Mapping[int, ProofResult]
    servers: list[Server]
    grade: Grade | None = None


class Verdicts:
    def __init__(self) -> None:
        self.all: list[Verdict] = []
        self._code = {0: 0}
        """For each checkpoint, a number that it shares with those that are known to hold the same code."""
        self._last = 0

    def add_checkpoint(self, checkpoint: Checkpointed) -> None:
        same = [*checkpoint.same_code_as, *([] if checkpoint.changed_code else [self._last])]
        joined = {self._code[id] for id in same}
        shared = min(joined, default=checkpoint.id)
        if len(joined) > 1:
            self._code |= {id: shared for id, code in self._code.items() if code in joined}
        self._code[checkpoint.id], self._last = shared, checkpoint.id

    def is_present(self, checkpoint: int) -> bool:
        """Whether the last checkpoint has the same code as this one."""
        return self._code.get(checkpoint) == self._code[self._last]

    def find(self, requests: frozenset[int], checkpoint: int | None = None) -> Verdict | None:
        """The last one on a checkpoint's code, by default the present. Work that was cut short voids no judgement."""
        code = self._code[self._last if checkpoint is None else checkpoint]
        found = [it for it in self.all if it.requests == requests and self._code.get(it.checkpoint) == code]
        return max(reversed(found), key=lambda it: it.finished.judges_files, default=None)
