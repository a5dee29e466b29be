"""Tells a failure that the starting project already had from one that the work caused."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace

from agent.checks.projects.running import EVIDENCE, MOST_FINDINGS, TIMED_OUT, error_lines, named, without_numbers
from agent.core.outcomes import Check
from agent.core.plan import Fixable, Intent
from sandbox import clip

# These go on past a fault, so the rest of what they look at was still checked.
_GO_ON = ("tests", "types", "lint", "page", "production", "explore")
# These name each fault once, so the same line once more is a new fault.
_COUNTED = ("types", "lint")
_FIXABLE: dict[Fixable, tuple[str, ...]] = {
    "install": ("manifest", "install"),
    "lint": ("lint",),
    "build": ("build", "syntax"),
    "types": ("types",),
    "tests": ("tests",),
    "app": ("server", "start", "entry", "page", "production", "explore"),
}
_UNDECLARED = "Nothing tells whether the request was to fix this check."


@dataclass(frozen=True)
class Baseline:
    """The checks of the starting project. `intent` says which of their failures were to be fixed."""

    checks: Sequence[Check] = ()
    intent: Intent = field(default_factory=Intent)

    def narrowed(self, later: Sequence[Check]) -> "Baseline":
        """What an earlier request's work has fixed is no longer excused."""
        checks = []
        for check in self.checks:
            now = _counterpart(later, check)
            checks.append(now if now and now.status not in ("failed", "skipped") else check)
        return replace(self, checks=checks)

    def compare(self, check: Check) -> Check:
        """A failed check, which is excused if it failed in the same way at the start."""
        old = _counterpart(self.checks, check)
        kind = fixable_of(check.name)
        wish = self.intent.old_failures.get(kind) if kind else None
        if check.ok or not old or not old.is_broken or wish == "fix":
            return check
        before, now = _findings(old), _findings(check)
        if before and not now and check.name == "tests":  # They no longer get as far as the old failure.
            return check
        comparable = max(len(before), len(now)) < MOST_FINDINGS
        if comparable and (new := _new(before, now, check.name)):
            head = f"This check failed before your work too, which you need not fix. These are new: {named(new)}"
            return check.model_copy(update={"evidence": clip(f"{head}\n{check.evidence}", EVIDENCE)})
        said = f"failed before the run too{f': {named(now)}' if now else ''}."
        if wish and comparable and now and check.name in _GO_ON and TIMED_OUT not in now:
            return check.but(
                status="failed_before", findings=now, notes=[f"The check {check.name} {said}", *check.notes]
            )
        head = f"It {said}" if wish else f"{_UNDECLARED} It {said}"
        return check.but(status="inconclusive", findings=now, evidence=clip(f"{head}\n{check.evidence}", EVIDENCE))


LazyBaseline = Callable[[], Awaitable[Baseline]]
"""Waits for the baseline, which only a failure needs."""


async def no_baseline() -> Baseline:
    return Baseline()


def fixable_of(name: str) -> Fixable | None:
    """The name under which `plan` declares a check's old failure. None for a check that is never excused."""
    return next((kind for kind, names in _FIXABLE.items() if name in names), None)


def undeclared_failures(checks: Sequence[Check], intent: Intent) -> list[Fixable]:
    """The old failures that remain in these checks, of which no plan says whether to fix or to leave them."""
    remaining = {fixable_of(check.name) for check in checks if check.failed_before}
    return [kind for kind in _FIXABLE if kind in remaining and kind not in intent.old_failures]


def _counterpart(checks: Sequence[Check], check: Check) -> Check | None:
    """A folder can have several checks of one name, as for a page and its API. Their commands tell them apart."""
    same = [other for other in checks if (other.name, other.project) == (check.name, check.project)]
    exact = [other for other in same if other.command == check.command]
    if exact:
        return next((other for other in exact if other.is_broken), exact[0])
    return same[0] if len(same) == 1 else None


def _findings(check: Check) -> list[str]:
    return check.findings or ([] if check.name == "tests" else error_lines(check.evidence))


def _new(before: list[str], now: list[str], name: str) -> list[str]:
    if name == "tests":  # Two tests may differ by a number alone.
        old = set(before)
        return [label for label in now if label not in old]
    left, new = Counter(map(without_numbers, before)), []
    for line in now:
        if left[key := without_numbers(line)] <= 0:
            new.append(line)
        left[key] -= name in _COUNTED
    return new
