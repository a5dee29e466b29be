"""The `prove` tool."""

from collections.abc import Sequence
from string import ascii_lowercase
from types import MethodType
from typing import Annotated, TypeVar

from pydantic import Field

from agent.checks.app.replay import result_of
from agent.checks.app.validation import validated
from agent.checks.verdict import Submission
from agent.context.notices import listed, production_fails
from agent.control.asking import Questions
from agent.control.judge import Judge
from agent.core.actions import Flow
from agent.core.errors import ToolError
from agent.core.events import Proved
from agent.core.proof_notes import notes_for_model
from agent.core.proofs import CriterionResult, Proof, ProofResult, Requirement
from agent.core.request import find_quote
from agent.core.wording import _
from agent.runtime.tool_context import ToolContext
from agent.store.run_store import RunStore
from agent.store.tree import Tree
from agent.tools.argument_repairs import Actions
from agent.tools.tool import Tool
from sandbox import clip

MAX_PROOFS = 200
_OLD_PROOF_STANDS = "The proof that held before stands, so make it hold again."
_TESTERS_PROOF_FAILS = (
    "A proof of this criterion fails that is the tester's, and none of yours can take its place. Only fixing the app "
    "helps, or the tool `dispute` if that proof is wrong."
)

P = TypeVar("P", bound=Proof)


class Prover:
    """A proof that has held is the user's. `questions` is None if there is no user to ask whether it may go."""

    def __init__(self, store: RunStore, judge: Judge, questions: Questions | None) -> None:
        self._store, self._state, self._judge, self._questions = store, store.state, judge, questions
        self._refusals: set[tuple[int, int]] = set()
        """The request and the proof, for each time that the user would not let one go."""
        self._steps: dict[int, int] = {}
        """The step in which each proof was given."""
        self.tool = Tool(self.prove, writes=True)

    async def prove(
        self,
        context: ToolContext,
        requirement: Annotated[str, Field(max_length=10), "Its number, and its letter if it has one: 3 or 2b."],
        url: Annotated[str, Field(max_length=2000), "The path at which a flow starts; / by default."] = "/",
        actions: Annotated[Actions, Field(max_length=40), "As for browse, and at most 40."] = (),
        command: Annotated[str, Field(max_length=20_000), "Bash, in the project, with the built app at $APP_URL."] = "",
        not_verified: Annotated[str, Field(max_length=500), "Why you could not try it. The user reads it."] = "",
        skip: Annotated[str, Field(max_length=500), "Which later request replaced it. The user reads it."] = "",
        quote: Annotated[
            str, Field(max_length=500), "To skip or replace a proof that held: the later request's exact words."
        ] = "",
    ) -> str:
        """Show that a criterion is met, with one of: `actions` that use the page and expect what it asks for; or a
        `command` that exits with 0 only if it is met. Hutch runs it on a copy of your files that it serves itself, in
        a new browser. Each proof starts afresh, with a server's data too, so it must create what it needs and sign in,
        by itself or `from` a start. It must fail if the feature is missing: after an action, expect something that was
        not so before. Put all your proofs into one reply. A criterion may have several, and a new one replaces those
        that failed."""
        part, criterion = self._find(requirement)
        is_contested = any(
            it.by_tester and it.state == "failed" and it.criterion == criterion.number for it in part.proofs
        )
        ending = f"\n{_TESTERS_PROOF_FAILS}" if is_contested else ""
        flow = Flow(url=url or "/", actions=actions) if actions else None
        try:
            return await self._prove(context, part, criterion, flow, command, not_verified, skip, quote) + ending
        except ToolError as error:
            raise ToolError(f"{error}{ending}") from None

    async def _prove(
        self,
        context: ToolContext,
        part: Requirement,
        criterion: CriterionResult,
        flow: Flow | None,
        command: str,
        not_verified: str,
        skip: str,
        quote: str,
    ) -> str:
        command, reason = command.strip(), not_verified.strip() or skip.strip()
        require_one_way(flow, command, not_verified, skip)
        flow = validated(flow, self._state.proofs.values()) if flow else None
        proof = Proof(
            id=len(self._state.proofs) + 1,
            requirement=part.number,
            criterion=criterion.number,
            flow=flow,
            command=command or None,
            skip=reason or None,
        )
        if skip.strip() and self._later_requests(part) and (held := self._held(part, criterion.number)):
            self._record(part, result_of(await self._with_consent(part, proof, held, quote), "skipped"), held)
            return f"Requirement {criterion.label} is skipped, and the user is shown why. {self._rest()}"
        if reason:
            state = "skipped" if skip.strip() and self._may_skip(part, criterion) else "not_verified"
            self._record(part, result_of(proof, state))
            said = "is skipped" if state == "skipped" else "is shown to the user as not verified, so the run can't pass"
            return f"Requirement {criterion.label} {said}. {self._rest()}"
        acts = flow and _uses_app(flow)
        if flow and not acts and not criterion.kind:
            raise ToolError(
                "The proof is refused: it only looks. Use the page before you expect a result, or, if the requirement "
                "is only about what a page or an API shows, give it the kind `appearance` or `program` with plan."
            )
        if criterion.kind == "interaction" and not acts:
            raise ToolError(
                f"The proof is refused: {criterion.label} is an interaction, so it needs `actions` that use the page."
            )
        await approve_command(context, command)
        return await self._try(part, criterion, proof, quote)

    async def _try(self, part: Requirement, criterion: CriterionResult, proof: Proof, quote: str) -> str:
        work = await self._judge.submit()
        if len(work.proofs) >= MAX_PROOFS:
            raise ToolError(f"A run takes at most {MAX_PROOFS} proofs.")
        # A constraint held before the request too, so its command need only fail where there is no project.
        is_constraint = criterion.kind == "constraint"
        before = Tree.of({}) if is_constraint else self._tree_before(part)
        result, visit = await self._judge.checker.try_proof(proof, work, before)
        replaced = self._to_replace(part, result, bool(quote))
        if replaced:
            await self._require_as_strong(result, replaced, work)
            result = await self._with_consent(part, result, [it for it in replaced if it.state != "retired"], quote)
        self._record(part, result, [it for it in replaced if it.state != "retired"])
        if result.state == "refused" and is_constraint and proof.command:
            raise ToolError("The proof is refused: it also succeeds in an empty folder. Test what must be there, too.")
        if result.state == "refused":
            raise ToolError(f"The proof is refused. {result.evidence}")
        production = production_fails(problem) if (problem := self._judge.checker.production_problem()) else ""
        if result.state == "failed":
            page = f"\n\nThe page at that moment:\n{clip(visit.tree, 5000)}" if visit and visit.tree else ""
            raise ToolError(
                f"The proof failed. Fix the app, or give a corrected proof.\n{result.evidence}{production}{page}"
            )
        kept = ", and is kept" if result.notes else ""
        return f"The proof holds for {criterion.label}{kept}. {self._rest()}{notes_for_model(result)}{production}"

    def _rest(self) -> str:
        left = [criterion.label for criterion in self._state.criteria if criterion.state in ("unproven", "failed")]
        return f"Still to prove: {', '.join(left)}." if left else "Nothing is left to prove."

    def _find(self, label: str) -> tuple[Requirement, CriterionResult]:
        requirements, label = self._state.requirements, label.strip().lower()
        for part in requirements:
            for letter, criterion in zip(ascii_lowercase, part.criteria, strict=False):
                if label in (criterion.label, f"{part.number}{letter}"):
                    return part, criterion
            if label == str(part.number):
                raise ToolError(f"Requirement {label} has these criteria. Name one.\n{listed(part.criteria)}")
        labels = ", ".join(criterion.label for part in requirements for criterion in part.criteria)
        raise ToolError(
            f"There is no requirement {label}. {f'They are {labels}.' if labels else 'None needs a proof.'}"
        )

    def _tree_before(self, part: Requirement) -> Tree:
        """A client may state its first request late. The work that it has done until then belongs to that request."""
        requests = self._state.requests
        is_late = part.request == 2 and not requests[0].requirements
        return self._store.checkpoints.tree(requests[0 if is_late else part.request - 1].start)

    def _may_skip(self, part: Requirement, criterion: CriterionResult) -> bool:
        """What a plan or a proof has shown to ask for something can be replaced only by a later request that does."""
        is_empty = criterion.kind in (None, "none") and not self._ever_held(part, criterion.number)
        return is_empty or bool(self._later_requests(part))

    def _later_requests(self, part: Requirement) -> list[str]:
        """The user's words in those that ask for something."""
        later = [it for it in self._state.requirements if it.request > part.request]
        asking = {it.request for it in later if any(criterion.kind != "none" for criterion in it.criteria)}
        requests = [it for it in self._state.wanted if it.number in asking]
        return [text for it in reversed(requests) for text in (it.text, it.user_answer or "")]

    def _ever_held(self, part: Requirement, criterion: int) -> list[ProofResult]:
        return [it for it in _builders(part, criterion) if it.id in self._state.held_at]

    def _held(self, part: Requirement, criterion: int) -> list[ProofResult]:
        """Those that have held and are still replayed."""
        return [it for it in self._ever_held(part, criterion) if it.state in ("held", "failed")]

    def _to_replace(self, part: Requirement, new: ProofResult, has_quote: bool) -> list[ProofResult]:
        """The proofs that have held, and whose place a new one would take. That of a skipped one is still taken."""
        if new.state != "held":
            return []
        held = self._held(part, new.criterion)
        if not held and any(it.criterion == new.criterion and it.state == "skipped" for it in part.proofs):
            held = [it for it in self._ever_held(part, new.criterion) if it.state == "retired"][-1:]
        elif failing := [it for it in held if it.state == "failed"]:
            held = failing
        elif not has_quote:
            return []
        return [] if any(_is_same(new, old) for old in held) else held

    async def _require_as_strong(self, new: ProofResult, replaced: Sequence[ProofResult], work: Submission) -> None:
        """One that holds both here and where the old one last held can't see what has changed between the two."""
        for old in replaced:
            if old.flow and not new.flow:
                raise ToolError(f"The proof is refused: a command can't replace actions. {_OLD_PROOF_STANDS}")
            if old.flow and new.flow and _expectations(old.flow) <= _expectations(new.flow):
                continue
            if await self._judge.holds_at(self._state.held_at[old.id], new, work):
                raise ToolError(
                    "The proof is refused: it holds both where the old proof held and where that fails, so it would "
                    f"not notice this break. {_OLD_PROOF_STANDS}"
                )

    async def _with_consent(self, part: Requirement, new: P, replaced: Sequence[ProofResult], quote: str) -> P:
        """The proof, with why those may go. Before any verdict or later request, one that is as strong needs no why."""
        if not replaced or not (new.skip or (part.number, new.criterion) in self._state.promised):
            return new
        if found := find_quote(quote, self._later_requests(part)):
            return new.model_copy(update={"quote": found})
        asked = self._state.request.number, replaced[0].id
        if self._questions and asked not in self._refusals:
            text = _("Drop a proof that held for: {criterion}", criterion=part.criteria[new.criterion - 1].text)
            reasons = [_("The proof: {proof}", proof=_steps(old)) for old in replaced]
            reasons += [_("The model says: {reason}", reason=new.skip)] if new.skip else []
            reasons += [] if new.skip else [_("In its place: {proof}", proof=_steps(new))]
            if await self._questions.agrees(text, reasons):
                return new.model_copy(update={"agreed": True})
            self._refusals.add(asked)
        if asked in self._refusals:
            raise ToolError(f"The user does not agree. {_OLD_PROOF_STANDS}")
        raise ToolError(
            f"Nothing was recorded. {_OLD_PROOF_STANDS} Only if a later request really changes what it shows, call "
            "again with that request's exact words in `quote`. The user is shown them."
        )

    def _record(self, part: Requirement, new: ProofResult, released: Sequence[ProofResult] = ()) -> None:
        """`released` are the proofs that have held and may go."""
        current = [
            proof
            for proof in _builders(part, new.criterion)
            if proof.state in ("held", "failed", "skipped", "not_verified")
        ]
        replaces = [old.id for old in current if old in released or self._replaces(part, new, old)]
        self._store.emit(Proved(proof=new, replaces=replaces))
        self._steps[new.id] = self._state.replies

    def _replaces(self, part: Requirement, new: ProofResult, old: ProofResult) -> bool:
        """A proof that fails stays until a later reply corrects it. So it counts once the app is fixed."""
        if old.id in self._state.held_at:
            return new.state == "held" and _is_same(new, old)
        match new.state:
            case "refused":
                return False
            case "skipped":
                return True
            case "not_verified":  # It must not hide a feature that broke.
                return bool(old.skip) or not self._ever_held(part, new.criterion)
            case "failed" if old.state == "skipped" and self._ever_held(part, new.criterion):
                return False
        return _is_same(new, old) or self._steps.get(old.id) != self._state.replies


PROVE = Tool(MethodType(Prover.prove, Prover), writes=True)
"""For its schema alone, which is needed before there is a run."""


def require_one_way(flow: Flow | None, command: str, not_verified: str, skip: str) -> None:
    if sum(map(bool, (flow, command.strip(), not_verified.strip(), skip.strip()))) != 1:
        raise ToolError("Give exactly one of actions, command, not_verified and skip.")


async def approve_command(context: ToolContext, command: str) -> None:
    """For a command that runs beside the app. Raises ToolError if it may not run."""
    if command.strip() and context.approve:
        await context.approve(f"APP_URL=http://localhost; {command}", ".")  # So that it counts as local.


def _builders(part: Requirement, criterion: int) -> list[ProofResult]:
    """The proofs of a criterion that `prove` may replace or retire: all but the tester's."""
    return [it for it in part.proofs if it.criterion == criterion and not it.by_tester]


def _uses_app(flow: Flow) -> bool:
    """After a start that used it, a second visitor, a later time or a restart asks something new of the app too."""
    goes_on = any(action.action in ("as", "clock", "restart") for action in flow.own_actions)
    return any(action.uses_app for action in (flow.actions if goes_on else flow.own_actions))


def _is_same(one: Proof, other: Proof) -> bool:
    return (one.flow, one.command) == (other.flow, other.command)


def _expectations(flow: Flow) -> set[tuple[str, str | None, str | None]]:
    return {(action.action, action.name, action.value) for action in flow.actions if action.is_expectation}


def _steps(proof: Proof) -> str:
    return clip("; ".join(proof.flow.steps) if proof.flow else proof.command or "", 800)
