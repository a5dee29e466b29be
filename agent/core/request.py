"""One of the user's requests, with all that belongs to it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from agent.core import events
from agent.core.actions import Flow
from agent.core.messages import Attachment
from agent.core.outcomes import Server
from agent.core.plan import Criterion, Fixable, Plan
from agent.core.proofs import Requirement
from agent.core.wording import _, listed, one_line

UNSTATED = "Work through MCP, for which the client stated no request."
"""The request of a run whose client began without one. It has nothing to prove."""


def request_text(text: str, attached: Sequence[str]) -> str:
    """A message may be only its attachments, and a request needs words to number and prove."""
    return text if text.strip() or not attached else _("Do what the attachment shows: {names}", names=listed(attached))


def find_quote(quote: str, texts: Iterable[str]) -> str | None:
    """The quote with the words around it, as a heading such as "Never:" may reverse its meaning."""
    wanted = " ".join(quote.strip("\"'“”「」`").lower().split())
    for text in map(" ".join, map(str.split, texts)):
        if wanted and (at := text.lower().find(wanted)) >= 0:
            start = max(0, at - 200)
            return "…" * bool(start) + one_line(text[start:], at - start + len(wanted) + 100)
    return None


@dataclass
class Request:
    text: str
    attachments: tuple[Attachment, ...] = ()
    number: int = 0
    """It counts from 1, and is 0 until the model is given the request."""
    step: int = 0
    start: int = 0
    servers: list[Server] = field(default_factory=list)
    """`step`, the checkpoint `start` and `servers` are as the run stood when the model was given the request."""
    checkpoints: list[events.Checkpointed] = field(default_factory=list)
    """Those of the work on it. Undos and edits by hand belong to no request."""
    requirements: list[Requirement] | None = None
    """None until they are listed. `State.requirements` has them with their criteria and proofs."""
    plans: list[Plan] = field(default_factory=list)
    plan_accepted: bool = False
    rounds: list[events.Checked] = field(default_factory=list)
    verdict: events.Finished | None = None
    undone: bool = False
    lost_data: bool = False
    """Whether the user let it delete rows of theirs."""

    reply: str = ""
    """The last words with which the model stopped."""
    handovers: list[events.HandedOver] = field(default_factory=list)
    user_answer: str | None = None
    """What the user said to the model's one question."""
    proofs_requested: bool = False
    faulty_flows: list[Flow] = field(default_factory=list)
    """What led to an uncaught error in the model's own browser."""
    tester_proofs: list[int] = field(default_factory=list)
    """The ids of all that the tester gave while this was the last request."""
    tests: list[events.Tested] = field(default_factory=list)
    tester_steps: int | None = None
    """How many the tester has taken in a turn that is under way."""

    @property
    def answer(self) -> str:
        """What the user is told. A team's engineer says it in parts, one for each turn."""
        parts = [str(it.content["summary"]) for it in self.handovers if it.conversation == events.ENGINEER]
        return "\n\n".join(dict.fromkeys(filter(None, [*parts, self.reply])))

    @property
    def end(self) -> int:
        """The checkpoint that holds the last of its work."""
        return max((it.id for it in self.checkpoints if it.cause != "checks"), default=self.start)

    @property
    def changed_files(self) -> bool:
        return any(it.changed and it.cause != "checks" for it in self.checkpoints)

    @property
    def was_answered(self) -> bool:
        return bool(self.reply) and (not self.verdict or self.verdict.status in ("passed", "unchecked"))

    @property
    def criteria(self) -> list[Criterion]:
        criteria: list[Criterion] = []
        for plan in self.plans:
            criteria = [*(it for it in criteria if it.requirement not in plan.revises), *plan.criteria]
        return criteria

    @property
    def old_failures(self) -> dict[Fixable, Literal["fix", "leave"]]:
        """A `fix` can't be taken back for the same request."""
        left: dict[Fixable, Literal["fix", "leave"]] = {check: "leave" for plan in self.plans for check in plan.leave}
        return left | {fix.check: "fix" for plan in self.plans for fix in plan.fix}

    @property
    def kept_its_checks(self) -> bool:
        """Whether its last round showed that no check or test was removed or weakened."""
        checks = [check for round in self.rounds[-1:] for check in round.checks if check.name in ("removed", "tests")]
        return bool(self.rounds) and not any(check.status in ("failed", "skipped") for check in checks)
