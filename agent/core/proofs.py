"""Requirements, the browser's actions, and the proofs that join them. All are stored in the journal."""

import re
from collections.abc import Sequence
from string import ascii_lowercase
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from agent.core.messages import Value
from agent.core.plan import Criterion

Text = Annotated[str, Field(max_length=2000)]

CriterionState = Literal["failed", "not_verified", "proven", "skipped", "unproven"]
# The first of these that any of its proofs has is a criterion's state.
_STATES: dict[str, CriterionState] = {
    "failed": "failed",
    "not_verified": "not_verified",
    "held": "proven",
    "skipped": "skipped",
}
_EXPECTATIONS = ("expect", "expect_gone", "expect_style", "download")
_NEED_TARGET = ("click", "double_click", "select", "check", "uncheck", "hover", "drag", "download", "wait")
NEED_VALUE = ("type", "press", "select", "drag", "upload", "goto", "viewport", "expect_style")


def _is_viewport(text: str) -> bool:
    size = re.fullmatch(r"([0-9]+) ?[x×] ?([0-9]+)", text)
    return size is not None and all(200 <= int(side) <= 4000 for side in size.groups())


class Action(Value):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    action: Literal[
        "click",
        "double_click",
        "type",
        "press",
        "select",
        "check",
        "uncheck",
        "hover",
        "drag",
        "upload",
        "download",
        "goto",
        "reload",
        "viewport",
        "wait",
        "expect",
        "expect_gone",
        "expect_style",
    ]
    role: Text | None = Field(None, description="The element's ARIA role, as the tree shows it.")
    name: Text | None = Field(None, description="Its name; with no role, its text, label or placeholder.")
    within: Text | None = Field(None, description="Text of the row, card or section that holds it.")
    value: Text | None = Field(None, description="What to type, press, select or expect.")

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.action in (*_NEED_TARGET, "expect", "expect_gone") and not (self.role or self.name):
            raise ValueError(f"{self.action} needs a role or a name")
        if self.action in NEED_VALUE and self.value is None:
            raise ValueError(f"{self.action} needs a value")
        if self.action == "viewport" and not _is_viewport(self.value or ""):
            raise ValueError("viewport needs a width and a height from 200 to 4000, such as 390x844")
        if self.action == "expect_style" and not re.fullmatch(r"\s*[\w-]+\s*:\s*[^\s;].*", self.value or "", re.S):
            raise ValueError('expect_style needs a property and a value, such as "color: red"')
        return self

    @property
    def is_expectation(self) -> bool:
        return self.action in _EXPECTATIONS

    @property
    def acts(self) -> bool:
        """Whether it does something to the app, and does not only look at it."""
        return self.action not in ("wait", "expect", "expect_gone", "expect_style")

    @property
    def uses_app(self) -> bool:
        """A change of the window's size only looks at the app in another way."""
        return self.acts and self.action != "viewport"

    def __str__(self) -> str:
        words = [self.action, self.role, self.name and f'"{self.name}"', self.within and f'within "{self.within}"']
        return " ".join(filter(None, words)) + ("" if self.value is None else f": {self.value}")


class Flow(Value):
    """What a visitor does, from a new browser. `url` is a path on the app's page server, or a full address."""

    url: str = "/"
    actions: tuple[Action, ...] = ()

    @property
    def steps(self) -> list[str]:
        return [f"open {self.url}", *map(str, self.actions)]


class Proof(Value):
    """The model's evidence for a criterion: a flow, a command, or in `skip` the reason why it gives neither."""

    id: int
    requirement: int
    criterion: int = 1
    flow: Flow | None = None
    command: str | None = None
    skip: str | None = None
    varied: tuple[str, ...] = ()
    """The typed texts that each replay changes."""
    quote: str = ""
    """The words of a later request for which it takes the place of a proof that had held."""
    agreed: bool = False
    """The user agreed that it takes that place."""


class ProofResult(Proof):
    """A proof, and what happened when it last ran. `screenshot` is a path within the run.

    A `refused` proof can't fail, so it shows nothing. A `replaced` or `retired` one is no longer replayed.
    """

    state: Literal["held", "failed", "refused", "skipped", "not_verified", "replaced", "retired"]
    evidence: str = ""
    screenshot: str | None = None


class CriterionResult(Criterion):
    """A criterion, and what its proofs show. `number` counts within the requirement, from 1."""

    number: int
    label: str
    """What it is called in a sentence: "2a", or "2" if it is the only one of requirement 2."""
    state: CriterionState
    reason: str = ""
    """Why it was skipped or not verified, in the model's words."""


class Requirement(Value):
    """A numbered part of the user's requests. `request` counts those from 1."""

    number: int
    text: str
    request: int
    state: Literal["proven", "failed", "skipped", "unproven"] = "unproven"
    criteria: tuple[CriterionResult, ...] = ()
    proofs: tuple[ProofResult, ...] = ()

    def is_stale(self, proof: ProofResult) -> bool:
        """Whether a proof that held or failed did so on other files."""
        return any(it.number == proof.criterion and it.state == "unproven" for it in self.criteria)

    def with_proofs(
        self, proofs: Sequence[ProofResult], planned: Sequence[Criterion] = (), *, stale: bool = False
    ) -> Self:
        """`stale` says that the proofs last ran on other files, so that none of them holds or fails."""
        planned = planned or [Criterion(requirement=self.number, text=self.text)]
        current = [proof for proof in proofs if proof.state in _STATES and (proof.skip or not stale)]
        criteria = []
        for number, criterion in enumerate(planned, 1):
            own: dict[str, ProofResult] = {proof.state: proof for proof in current if proof.criterion == number}
            deciding = next((own[state] for state in _STATES if state in own), None)
            without_proof: CriterionState = "skipped" if criterion.kind == "none" else "unproven"
            criteria.append(
                CriterionResult(
                    **dict(criterion),
                    number=number,
                    label=f"{self.number}{ascii_lowercase[number - 1] if planned[1:] else ''}",
                    state=_STATES[deciding.state] if deciding else without_proof,
                    reason=(deciding and deciding.skip) or "",
                )
            )
        states = {"unproven" if it.state == "not_verified" else it.state for it in criteria}
        state = next(state for state in ("failed", "unproven", "proven", "skipped") if state in states)
        return self.model_copy(update={"state": state, "criteria": tuple(criteria), "proofs": tuple(proofs)})
