"""pass@k and its interval. Attempts that ended in an infrastructure error are not counted."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

from agent.batch.attempt import UNFINISHED, Row
from agent.core.messages import Usage, Value
from agent.core.program import HUTCH, label
from agent.core.wording import _

_Z = 1.959964


class PassAtK(Value):
    k: int
    value: float
    tasks: int
    """The number of tasks with at least k scored attempts. Only these count."""


class Agreement(Value):
    """Hutch's own verdicts on graded attempts, beside the hidden tests. Each attempt is counted once."""

    agreed: int
    false_passes: int
    false_failures: int
    unchecked: int
    limit: int

    def __str__(self) -> str:
        judged = self.agreed + self.false_passes + self.false_failures
        return _(
            "Hutch's own verdict agreed with the hidden tests in {agreed} of {judged} (false passes: "
            "{false_passes}, false failures: {false_failures}). Not counted: {unchecked} unchecked, {limit} "
            "at a limit.",
            agreed=self.agreed,
            judged=judged,
            false_passes=self.false_passes,
            false_failures=self.false_failures,
            unchecked=self.unchecked,
            limit=self.limit,
        )


class Score(Value):
    model: str
    agent: str = HUTCH
    scripted: bool
    counts: dict[str, int]
    scored: int
    """The attempts that ended in neither `error` nor `interrupted`."""
    passed: int
    pass_at: list[PassAtK]
    interval: tuple[float, float] | None
    """95% for pass@1."""
    usage: Usage
    agreement: Agreement | None = None

    @property
    def label(self) -> str:
        return label(self.agent, self.model)


def pass_at_k(attempts: int, passes: int, k: int) -> float:
    """The unbiased estimate of the chance that at least one of k attempts passes."""
    return 1 - math.comb(attempts - passes, k) / math.comb(attempts, k)


def wilson(rate: float, size: int) -> tuple[float, float]:
    centre = rate + _Z**2 / (2 * size)
    spread = _Z * math.sqrt(rate * (1 - rate) / size + _Z**2 / (4 * size**2))
    scale = 1 + _Z**2 / size
    return max(0, (centre - spread) / scale), min(1, (centre + spread) / scale)


def agreement(rows: Sequence[Row]) -> Agreement | None:
    pairs = Counter((row.verdict, row.status == "passed") for row in rows if row.graded and row.verdict)
    if not pairs:
        return None
    return Agreement(
        agreed=pairs["passed", True] + pairs["failed", False],
        false_passes=pairs["passed", False],
        false_failures=pairs["failed", True],
        unchecked=pairs["unchecked", True] + pairs["unchecked", False],
        limit=pairs["limit", True] + pairs["limit", False],
    )


def score(model: str, rows: Sequence[Row], attempts: int, agent: str = HUTCH) -> Score:
    by_task: dict[str, list[bool]] = defaultdict(list)
    for row in rows:
        if row.status not in UNFINISHED:
            by_task[row.task].append(row.status == "passed")
    pass_at = [
        PassAtK(k=k, value=fmean(values), tasks=len(values))
        for k in sorted({1, attempts} | {k for k in (2, 3, 5, 10, 100) if k < attempts})
        if (values := [pass_at_k(len(passes), sum(passes), k) for passes in by_task.values() if len(passes) >= k])
    ]
    return Score(
        model=model,
        agent=agent,
        scripted=any(row.scripted for row in rows),
        counts=Counter(row.status for row in rows),
        scored=sum(map(len, by_task.values())),
        passed=sum(map(sum, by_task.values())),
        pass_at=pass_at,
        # Attempts at one task are not independent, so the sample's size is the number of tasks.
        interval=wilson(pass_at[0].value, len(by_task)) if pass_at else None,
        usage=sum((row.usage for row in rows), Usage(cost=0)),
        agreement=agreement(rows),
    )
