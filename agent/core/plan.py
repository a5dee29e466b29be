"""What the model declared about a request with the `plan` tool. The checks decide on this, and never read a request."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["interaction", "appearance", "program", "starter", "none"]
"""How a criterion is proven: by using a page, by looking at one, by a command, by a scaffold, or not at all."""
Removable = Literal["tests", "lint", "types", "build"]
Fixable = Literal["tests", "lint", "types", "build", "install", "app"]
"""`app` stands for every check of the running app."""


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
