"""One task of a batch."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path

from agent.core.messages import Value
from sandbox import HostRule

SOLUTIONS = "reference solution"
"""The name that stands for a model where the tasks' own solutions are graded."""
UNTOUCHED = "untouched start"
"""The same, where their starting projects are graded."""
BASELINES = (SOLUTIONS, UNTOUCHED)


STEPS = "steps"
JUDGE_SCRIPT, TEST_SCRIPT = RUNNERS = ("judge.sh", "test.sh")

Expected = Mapping[str, tuple[str, ...]]
"""By a step's hash, the tests that must be reported as passed."""


def digest(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


class Step(Value):
    """One request, and the tests that follow it. `hash` covers those tests and the reference solution."""

    name: str
    prompt: str = ""
    hash: str = ""
    max_steps: int | None = None
    max_time: float | None = None
    max_cost: float | None = None
    grading_time: float = 600
    min_reward: float = 0
    """The task stops here if a smaller share of the tests passes."""
    earlier_tests: tuple[str, ...] = ()
    """The steps whose tests run again."""


class Task(Value):
    """`hash` covers everything that affects a result, and `work_hash` only what affects the work.

    The limits and hosts are those of `task.toml`, if it has any. With `steps`, the prompt is the first one's.
    """

    id: str
    prompt: str
    hash: str
    work_hash: str = ""
    solution_hash: str = ""
    folder: Path | None = None
    max_steps: int | None = None
    max_time: float | None = None
    max_cost: float | None = None
    hosts: tuple[str, ...] | None = None
    grading_time: float = 600
    steps: tuple[Step, ...] = ()
    last_step_decides: bool = False

    @property
    def turns(self) -> tuple[Step, ...]:
        """Its steps. A task that has none is one step without a name."""
        return self.steps or (Step(name="", **self.model_dump(include=set(Step.model_fields))),)

    @property
    def has_tests(self) -> bool:
        return bool(self.steps or self.part("tests"))

    def part(self, name: str, step: Step | None = None) -> Path | None:
        """The `start`, `tests` or `solution` folder of the task or of a step, if it has one."""
        if not self.folder or (step and not step.name):
            return None
        path = self.folder / STEPS / step.name / name if step else self.folder / name
        return path if path.is_dir() else None

    def solutions(self, number: int) -> tuple[Path, ...]:
        """What is laid over `start`, in order, to make the reference solution after a step. They count from 0."""
        steps = [None, *self.steps[: number + 1]] if number >= 0 else []
        return tuple(filter(None, (self.part("solution", step) for step in steps)))

    def tested_in(self, step: Step) -> list[Step]:
        return [*(it for it in self.steps if it.name in step.earlier_tests), step]

    def allowed_hosts(self, allowed: Sequence[str]) -> tuple[str, ...]:
        """Rules for what both the user and the task allow. A task can only narrow the user's rules."""
        if self.hosts is None:
            return tuple(allowed)
        pairs = product(map(HostRule.parse, allowed), map(HostRule.parse, self.hosts))
        return tuple(dict.fromkeys(str(rule) for pair in pairs for rule in _intersection(*pair)))


def _intersection(first: HostRule, second: HostRule) -> Iterator[HostRule]:
    # Two host patterns are either nested or disjoint, but the narrower host may come with the wider ports.
    for wide, narrow in ((first, second), (second, first)):
        if ports := [port for port in narrow.ports if wide.matches(narrow.host, port)]:
            yield narrow if len(ports) == len(narrow.ports) else HostRule(narrow.host, ports[0])
