"""The tester's tools. They use the app in a clean room, and record each try as a proof."""

from collections.abc import Collection
from string import ascii_lowercase
from typing import Annotated

from pydantic import Field

from agent.checks.app.replay import result_of
from agent.checks.app.validation import resolved, validated
from agent.checks.verdict import Submission
from agent.control.planning import MAX_CRITERIA
from agent.control.proving import approve_command, require_one_way
from agent.core.actions import Flow
from agent.core.errors import ToolError
from agent.core.events import Planned, Proved
from agent.core.plan import Criterion, Kind, Plan
from agent.core.proof_notes import notes_for_model
from agent.core.proofs import Proof, ProofResult, Requirement
from agent.core.request import find_quote
from agent.drivers.base import Workplace
from agent.drivers.tester.brief import requirements
from agent.runtime.browser.report import Visit
from agent.runtime.tool_context import ToolContext
from agent.store.tree import Tree
from agent.tools.argument_repairs import Actions
from agent.tools.browse import Screenshot, answer
from agent.tools.tool import Function, Shown, Tool
from sandbox import clip

MAX_TRIES = 100
"""For one request."""
MAX_KEPT = 100
"""Each verdict replays the proofs that held. Past this number, only a criterion's first is kept."""

_NOT_VERIFIED = "It is shown to the user as not verified."

Sentence = Annotated[str, Field(pattern=r"\S", max_length=500)]
Label = Annotated[str, Field(max_length=10)]


class TesterTools:
    def __init__(self, place: Workplace, work: Submission) -> None:
        self._state, self._emit, self._checker, self._work = place.store.state, place.store.emit, place.checker, work
        self._has_page = any(check.name == "page" for check in self._state.checks)
        self._replacing: dict[int, int] = {}
        """For a try that failed, the disputed proof whose place it takes if it is reported."""

    def named(self, names: Collection[str]) -> list[Tool]:
        optional: list[Function] = [self.browse, *([] if self._has_page else [self.execute_command])]
        functions: list[Function] = [
            *(it for it in optional if it.__name__ in names),
            self.prove,
            self.report,
            self.withdraw,
        ]
        return [Tool(function, writes=True) for function in functions]  # They share one app, so they take turns.

    async def first_sight(self) -> str:
        if not self._has_page:
            return "It serves no page. Learn its use from its README or --help. If it is an API, use `request` steps."
        return f"Its front page, as browse shows it:\n{await self._browse('/', (), False)}"

    async def browse(
        self,
        context: ToolContext,
        url: Annotated[str | None, Field(max_length=2000), "A path, to start afresh as a proof does."] = None,
        actions: Annotated[Actions, Field(max_length=40), "At most 40."] = (),
        screenshot: Screenshot = False,
    ) -> str | Shown:
        """Take steps in the app, and see the page. With no url, go on where the last browse stopped, unless a proof
        came between."""
        return await self._browse(url, actions, screenshot)

    async def _browse(self, url: str | None, actions: Actions, screenshot: bool) -> str | Shown:
        flow = resolved(Flow(url=url or "/", actions=actions), self._own_proofs)
        app = await self._checker.app(self._work)
        seen = await app.browse(flow.url if url or flow.start else None, flow.actions, screens=3 if screenshot else 1)
        if seen.no_page:
            raise ToolError("No page is open, or a proof has put the data back since. Give a url.")
        return await answer(seen, flow.actions, screenshot)

    async def execute_command(self, context: ToolContext, command: Annotated[str, Field(max_length=20_000)]) -> str:
        """Run bash in a copy of the project, with $APP_URL set if it serves something. A proof puts its files back."""
        await approve_command(context, command)
        check = await (await self._checker.app(self._work)).run("command", command)
        return f"Exit code {check.exit_code}.\n{check.evidence}"

    async def prove(
        self,
        context: ToolContext,
        claim: Annotated[str, Field(max_length=300), "What must be so, in one sentence of the user's language."] = "",
        requirement: Annotated[
            Label, "A criterion (2b); a requirement (2), which gains the claim as a criterion. Omit it if unstated."
        ] = "",
        url: Annotated[str, Field(max_length=2000), "The path at which it starts; / by default."] = "/",
        actions: Annotated[Actions, Field(max_length=40), "At most 40."] = (),
        command: Annotated[str, Field(max_length=20_000), "In place of actions: bash that exits with 0 if so."] = "",
        not_verified: Annotated[str, Field(max_length=500), "In place of actions: why you can't try it."] = "",
        skip: Annotated[str, Field(max_length=500), "In place of actions: why it asks for nothing."] = "",
        replaces: Annotated[int | None, "The disputed proof whose place it takes."] = None,
    ) -> str:
        """Try a claim, with steps that hold only if the app is right. They start in an empty browser, on fresh data.
        A failure counts only once you report it."""
        flow = Flow(url=url or "/", actions=actions) if actions else None
        require_one_way(flow, command, not_verified, skip)
        if len(self._state.request.tester_proofs) >= MAX_TRIES:
            raise ToolError(f"You have had your {MAX_TRIES} tries. Report the faults, and give your answer.")
        old = None if replaces is None else self._disputed(replaces)
        number, criterion = (old.requirement, old.criterion) if old else self._find(requirement)
        proof = Proof(id=0, requirement=number, criterion=criterion, by_tester=True, claim=claim.strip())
        if reason := not_verified.strip() or skip.strip():
            return self._set_aside(proof.model_copy(update={"skip": reason}), is_empty=bool(skip.strip()))
        await approve_command(context, command)
        flow = validated(flow, self._own_proofs) if flow else None
        result, visit = await self._try(proof.model_copy(update={"flow": flow, "command": command.strip() or None}))
        if result.state == "refused":
            self._record(result)
            why = result.evidence if flow else "It also succeeds in an empty folder."
            raise ToolError(f"It holds, but is not kept as a proof. {why}")
        if result.state != "held":
            id = self._record(result.model_copy(update={"state": "unconfirmed"}))
            self._replacing |= {id: old.id} if old else {}
            raise ToolError(self._failure(id, result, visit))
        if number and (old or self._has_room_for(result)):
            id = self._record(self._placed(result), old)
        else:
            id = self._record(result.model_copy(update={"state": "retired"}))
        return f"Proof {id} holds.{notes_for_model(result)}"

    async def report(
        self,
        context: ToolContext,
        proof: int,
        fault: Annotated[Sentence, "What the app does wrong, in the user's language."],
        quote: Annotated[str, Field(max_length=500), "The user's exact words that ask for what fails, if any."] = "",
    ) -> str:
        """Say that a proof failed because the app is wrong, and not because of your steps. Hutch plays it again.
        With a quote, the work fails until it holds. With none, it is a suggestion."""
        tried = self._state.proofs.get(proof)
        if not tried or tried.state != "unconfirmed" or proof not in self._state.request.tester_proofs:
            raise ToolError(f"Proof {proof} is not a failed one of yours that is still to be reported.")
        texts = [text for request in self._state.wanted for text in (request.text, request.user_answer or "")]
        if (quote := quote.strip()) and not find_quote(quote, texts):
            raise ToolError("Nothing was recorded: the user did not write these exact words. Quote fewer, or none.")
        result, __ = await self._try(tried.model_copy(update={"fault": fault, "stated": quote}))
        if result.state != "failed":
            raise ToolError("Nothing was recorded: it did not fail when it was played again.")
        if quote:
            result = self._placed(result.model_copy(update={"requirement": tried.requirement or self._holding(quote)}))
        else:
            result = result.model_copy(update={"requirement": 0, "criterion": 0, "state": "suggested"})
        old = self._state.proofs.get(self._replacing.get(proof, 0))
        self._record(result, old)
        return f"It failed again, and counts as {'a failure of the work' if quote else 'a suggestion'}."

    async def withdraw(self, context: ToolContext, proof: int, reason: Sentence) -> str:
        """Take back a tester's proof that is wrong, whether it holds, is reported or is disputed."""
        old = self._state.proofs.get(proof)
        if not old or not old.by_tester or not old.is_replayed:
            raise ToolError(f"There is nothing to withdraw: proof {proof} is not a tester's that is replayed.")
        # A criterion that the tester added goes with its proof. One of the builder's still needs a proof.
        is_own = bool(old.requirement) and self._part(old.requirement).criteria[old.criterion - 1].by_tester
        blank = Proof(id=0, requirement=old.requirement, criterion=old.criterion, by_tester=True, skip=reason)
        self._record(result_of(blank, "skipped" if is_own else "retired"), old)
        return "It is withdrawn."

    async def _try(self, proof: Proof) -> tuple[ProofResult, Visit | None]:
        result, visit = await self._checker.try_proof(proof, self._work, Tree.of({}))
        if proof.command and self._has_page and result.state == "failed":  # Its output could show the code.
            return result.model_copy(update={"evidence": "The command failed."}), None
        return result, visit

    @property
    def _own_proofs(self) -> list[ProofResult]:
        return [proof for proof in self._state.proofs.values() if proof.by_tester]

    def _failure(self, id: int, result: ProofResult, visit: Visit | None) -> str:
        page = f"\nThe page at that moment:\n{clip(visit.tree, 3500)}" if visit and visit.tree else ""
        return f"Proof {id} failed. Report it if the app is wrong.\n{result.evidence}{page}"

    def _record(self, result: ProofResult, replaced: ProofResult | None = None) -> int:
        """One with the id 0 gets a new id."""
        id = result.id or len(self._state.proofs) + 1
        self._emit(Proved(proof=result.model_copy(update={"id": id}), replaces=[replaced.id] if replaced else []))
        return id

    def _has_room_for(self, result: ProofResult) -> bool:
        part = self._part(result.requirement)
        is_first = part.state == "unproven" or any(it.state == "unproven" for it in part.criteria)
        return is_first or sum(it.is_replayed for it in self._own_proofs) < MAX_KEPT

    def _disputed(self, id: int) -> ProofResult:
        if not (proof := self._state.proofs.get(id)) or proof.state != "disputed":
            raise ToolError(f"Proof {id} is not disputed.")
        return proof

    def _set_aside(self, proof: Proof, *, is_empty: bool) -> str:
        """Not where the builder has a proof, as the tester's words alone must not change a verdict."""
        criteria = self._part(proof.requirement).criteria if proof.requirement else ()
        at = max(proof.criterion, 1) - 1
        if criteria and not (is_empty or proof.criterion) and all(it.by_tester for it in criteria):
            # Its other claims must not stand for this one.
            self._record(self._placed(result_of(proof, "not_verified")))
            return _NOT_VERIFIED
        if not criteria or criteria[at].state != "unproven":
            return "Nothing was recorded, as that needs no proof of yours."
        state = "skipped" if is_empty and not criteria[at].kind else "not_verified"
        self._record(result_of(proof, state, criterion=at + 1))
        return "It is set aside." if state == "skipped" else _NOT_VERIFIED

    # Where a proof belongs

    def _part(self, number: int) -> Requirement:
        return next(part for part in requirements(self._state) if part.number == number)

    def _find(self, label: str) -> tuple[int, int]:
        """The requirement and the criterion. Either is 0 if it is not named."""
        if not (label := label.strip().lower()):
            return 0, 0
        parts = requirements(self._state)
        for part in parts:
            if label == str(part.number):
                return part.number, 0
            for letter, criterion in zip(ascii_lowercase, part.criteria, strict=False):
                if label == f"{part.number}{letter}":
                    return part.number, criterion.number if criterion.kind not in (None, "none") else 0
        raise ToolError(f"There is no requirement or criterion {label}. Give one from the list, or its number alone.")

    def _holding(self, quote: str) -> int:
        parts = requirements(self._state)
        return next((part for part in reversed(parts) if find_quote(quote, [part.text])), parts[-1]).number

    def _placed(self, result: ProofResult) -> ProofResult:
        """A proof that names no criterion gets one, whose text is its claim."""
        if result.criterion:
            return result
        part = self._part(result.requirement)
        planned = [it for request in self._state.wanted for it in request.criteria if it.requirement == part.number]
        texts = [criterion.text for criterion in planned]
        if (text := result.claim or part.text) in texts or len(planned) >= MAX_CRITERIA:
            return result.model_copy(update={"criterion": texts.index(text) + 1 if text in texts else len(planned)})
        new = [Criterion(requirement=part.number, text=text, kind=_kind_of(result), by_tester=True)]
        if not planned and any(it.criterion and it.state != "refused" for it in part.proofs):  # They are of the whole.
            new.insert(0, Criterion(requirement=part.number, text=part.text))
        self._emit(Planned(plan=Plan(criteria=tuple(new))))
        return result.model_copy(update={"criterion": len(planned) + len(new)})


def _kind_of(proof: Proof) -> Kind:
    if not proof.flow:
        return "program"
    return "interaction" if any(action.uses_app for action in proof.flow.own_actions) else "appearance"
