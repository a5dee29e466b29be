"""What is required, proven, checked and graded."""

from typing import Literal

from agent.core.events.base import Timed
from agent.core.outcomes import Check, Grade
from agent.core.plan import Plan
from agent.core.proofs import ProofResult, Requirement


class Required(Timed):
    """One request, cut into requirements."""

    type: Literal["required"] = "required"
    requirements: list[Requirement]


class Planned(Timed):
    """The model declared how it reads the request. `accepted` says that the user was shown it, and agreed."""

    type: Literal["planned"] = "planned"
    plan: Plan
    accepted: bool = False


class Proved(Timed):
    """The model offered a proof. It takes the place of those whose ids are in `replaces`."""

    type: Literal["proved"] = "proved"
    proof: ProofResult
    replaces: list[int] = []


class ProofsRequested(Timed):
    """The model stopped with a proof or a declaration missing, and is asked for it, once for a request."""

    type: Literal["proofs_requested"] = "proofs_requested"


class Checked(Timed):
    type: Literal["checked"] = "checked"
    checkpoint: int
    checks: list[Check]
    proofs: list[ProofResult] = []

    @property
    def failures(self) -> list[str]:
        """The names of the checks and requirements that failed."""
        names = [check.name for check in self.checks if not check.ok]
        names += [f"requirement {proof.requirement}" for proof in self.proofs if proof.state == "failed"]
        return list(dict.fromkeys(names))


class Baselined(Timed):
    """The checks of the starting project."""

    type: Literal["baselined"] = "baselined"
    checks: list[Check]


class Graded(Timed):
    type: Literal["graded"] = "graded"
    grade: Grade
