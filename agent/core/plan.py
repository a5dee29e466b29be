"""What the model declared about a request with the `plan` tool. The checks decide on this, and never read a request."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from agent.core.messages import Value

Kind = Literal["interaction", "appearance", "program", "constraint", "starter", "none"]
"""What a criterion is about, which decides how it can be proven. The tool `plan` describes each."""
Removable = Literal["tests", "lint", "types", "build"]
Fixable = Literal["tests", "lint", "types", "build", "install", "app"]
"""`app` stands for every check of the running app."""


class Criterion(Value):
    """One thing that must be shown of a requirement. A requirement that has no plan is its own, and has no `kind`."""

    requirement: int
    text: str
    kind: Kind | None = None
    by_tester: bool = False


class Removal(Value):
    """The model says that `quote` allows a check to be removed. `agreed` is None if the user could not be asked."""

    check: Removable
    quote: str
    agreed: bool | None = None


class Fix(Value):
    """The model says that `quote` asks for a check to be fixed, which the starting project may fail."""

    check: Fixable
    quote: str


class Plan(Value):
    """One call of `plan`. Its criteria replace those that the requirements in `revises` had, and all else adds up."""

    title: str = ""
    revises: tuple[int, ...] = ()
    criteria: tuple[Criterion, ...] = ()
    may_remove: tuple[Removal, ...] = ()
    fix: tuple[Fix, ...] = ()
    leave: tuple[Fixable, ...] = ()


@dataclass(frozen=True)
class Intent:
    """The plans of the requests that count, added up. Empty means that nothing was declared."""

    kinds: frozenset[Kind | None] = frozenset()
    """The kinds of the criteria. None stands for a requirement that has no plan."""
    allowed: frozenset[Removable] = frozenset()
    """The user agreed that these checks may be removed, in whole or in part."""
    claimed: Mapping[Removable, str] = field(default_factory=dict)
    """The model says that these may be removed, and quotes the request. The user was not asked."""
    old_failures: Mapping[Fixable, Literal["fix", "leave"]] = field(default_factory=dict)
    """What is to become of the checks that the starting project fails."""
