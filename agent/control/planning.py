"""The `plan` tool, with which the model says how it reads the request, and the user's review of it for --plan."""

from collections.abc import Sequence
from types import MethodType
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from agent.context import notices
from agent.control.asking import Questions
from agent.core.errors import ToolError
from agent.core.events import Planned
from agent.core.plan import Criterion, Fix, Fixable, Kind, Plan, Removable, Removal
from agent.core.proofs import Requirement
from agent.core.request import find_quote
from agent.core.wording import _, one_line
from agent.runtime.tool_context import ToolContext
from agent.store.run_store import RunStore
from agent.tools.tool import Tool
from sandbox import strip_controls

MAX_CRITERIA = 20
"""For one requirement. Each needs a letter."""
_LONGEST_TEXT = 500
Words = Annotated[str, Field(pattern=r"\S", max_length=500)]


class _Declared(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class NewCriterion(_Declared):
    requirement: int
    kind: Kind
    text: Annotated[str, Field(max_length=_LONGEST_TEXT)] = ""


class QuotedRemoval(_Declared):
    check: Removable
    quote: Words


class QuotedFix(_Declared):
    check: Fixable
    quote: Words


class Planner:
    """`questions` is None if there is no user to ask."""

    def __init__(self, store: RunStore, questions: Questions | None) -> None:
        self._state, self._emit, self._questions = store.state, store.emit, questions
        self._refused_at: int | None = None
        """The step in which the user last refused a plan."""
        self.tool = Tool(self.plan, writes=False)

    async def plan(
        self,
        context: ToolContext,
        criteria: Annotated[Sequence[NewCriterion], Field(max_length=200)] = (),
        may_remove: Annotated[
            Sequence[QuotedRemoval],
            Field(max_length=10),
            "Existing checks that the request allows or needs you to remove, in whole or in part.",
        ] = (),
        fix: Annotated[
            Sequence[QuotedFix], Field(max_length=10), "Checks that fail already, and that the request asks to fix."
        ] = (),
        leave: Annotated[Sequence[Fixable], Field(max_length=10), "Checks that fail already, and may stay so."] = (),
        title: Annotated[str, "For the first request: what is built, in a few words of the user's language."] = "",
    ) -> str:
        """Say how you read the request. Split each numbered requirement into criteria: one short sentence, in the
        user's language, for each thing that it asks for. For a vague one, give its core use. Those of requirement 2
        become 2a, 2b and so on. Kinds: `interaction` (the user acts in a page, and sees a result), `appearance` (what
        a page shows), `program` (an API, a command, code or a choice of tools), `constraint` (what must not change or
        be used), `starter` (only a scaffolder's untouched project is wanted), `none` (nothing to build, such as
        thanks, background or a question; it needs no text). A quote is the user's exact words. You can declare the
        rest in a later call, once you have read the code. Until a file changes, new criteria replace those of their
        requirement; after that they are added."""
        problems: list[str] = []
        decided = {it.check for plan in self._state.request.plans for it in plan.may_remove if it.agreed is not None}
        plan = Plan(
            title=one_line(strip_controls(title), 60),
            revises=(revised := self._revised(criteria)),
            criteria=tuple(self._new_criteria(criteria, revised, problems)),
            may_remove=tuple(
                Removal(check=check, quote=found)
                for check, quote in {it.check: it.quote for it in may_remove if it.check not in decided}.items()
                if (found := self._find(quote, problems))
            ),
            fix=tuple(Fix(check=it.check, quote=found) for it in fix if (found := self._find(it.quote, problems))),
            leave=tuple(leave),
        )
        if plan == Plan(title=plan.title) and problems:
            raise ToolError(
                "\n".join([*problems, "Nothing was recorded. You need not plan again: go on with the work."])
            )
        if self._needs_review:
            if refusal := await self._review(plan):
                raise ToolError(refusal)
        else:
            self._emit(Planned(plan=plan.model_copy(update={"may_remove": await self._with_consent(plan.may_remove)})))
        return "\n".join([*self._receipt(self._state.request.plans[-1]), *problems])

    async def refusal(self) -> str | None:
        """Why no file may be written yet. If the model gave no plan, the user is shown the requirements alone."""
        if not self._needs_review:
            return None
        return notices.PLAN_NOT_ACCEPTED if self._refused_at == self._state.replies else await self._review(Plan())

    @property
    def _needs_review(self) -> bool:
        return self._state.started.spec.plan and not self._state.request.plan_accepted

    async def _review(self, plan: Plan) -> str | None:
        """Keep the plan if the user accepts it, which allows its removals too. Otherwise, return what they said."""
        assert self._questions
        if self._state.waiting:
            return notices.plan_not_accepted("")
        answer = await self._questions.review_plan(self._described(plan))
        if answer.choice != "yes":
            self._refused_at = self._state.replies
            return notices.plan_not_accepted(answer.text)
        allowed = tuple(removal.model_copy(update={"agreed": True}) for removal in plan.may_remove)
        self._emit(Planned(plan=plan.model_copy(update={"may_remove": allowed}), accepted=True))
        return None

    def _described(self, plan: Plan) -> str:
        parts = []
        for part in self._requirements():
            new = [criterion for criterion in plan.criteria if criterion.requirement == part.number]
            if new or [(it.kind, it.state) for it in part.criteria] == [(None, "unproven")]:
                parts.append(part.with_proofs((), new))
        lines = []
        for part in parts:
            lines.append(f"{part.number}. {one_line(part.text, 500)}")
            for it in (it for it in part.criteria if it.kind):
                lines.append(
                    f"   {it.label}. {_('Nothing to build.') if it.kind == 'none' else one_line(it.text, 500)}"
                )
        lines += [_("May remove {check}: “{quote}”", check=it.check, quote=it.quote) for it in plan.may_remove]
        lines += [_("Fixes {check}: “{quote}”", check=it.check, quote=it.quote) for it in plan.fix]
        lines += [_("Leaves {check} failing, if it does now.", check=check) for check in plan.leave]
        return "\n".join(filter(None, lines))

    def _requirements(self) -> list[Requirement]:
        """With those that were read as asking for nothing, as the model may have misread them."""
        counted = {part.number: part for part in self._state.requirements}
        return [counted.get(it.number, it) for request in self._state.wanted for it in request.requirements or ()]

    def _revised(self, criteria: Sequence[NewCriterion]) -> tuple[int, ...]:
        """Once the work or its proofs have begun, a criterion that turns out to be hard must not be dropped."""
        request = self._state.request
        if request.changed_files or request.plan_accepted:
            return ()
        untried = {it.number for it in self._requirements() if it.request == request.number and not it.proofs}
        return tuple(
            sorted(untried & {it.requirement for it in criteria} & {it.requirement for it in request.criteria})
        )

    def _new_criteria(
        self, criteria: Sequence[NewCriterion], revised: Sequence[int], problems: list[str]
    ) -> list[Criterion]:
        requirements = {part.number: part for part in self._requirements()}
        if unknown := sorted({it.requirement for it in criteria} - requirements.keys()):
            problems.append(
                f"There is no requirement {', '.join(map(str, unknown))}. Give each criterion the number of its "
                f"requirement in Hutch's list: {', '.join(map(str, requirements)) or 'it is empty'}."
            )
        planned = [criterion for request in self._state.wanted for criterion in request.criteria]
        added: list[Criterion] = []
        for number, part in requirements.items():
            old = [criterion for criterion in planned if criterion.requirement == number and number not in revised]
            given = [it for it in criteria if it.requirement == number]
            new = [Criterion(requirement=number, text=it.text.strip() or part.text, kind=it.kind) for it in given]
            if new and not old and any(proof.state != "refused" for proof in part.proofs):  # They are of the whole.
                new.insert(0, Criterion(requirement=number, text=part.text))
            new = [criterion for criterion in dict.fromkeys(new) if criterion not in old]
            if len(old) + len(new) > MAX_CRITERIA:
                raise ToolError(f"Requirement {number} can have {MAX_CRITERIA} criteria. Join some, and call again.")
            added += new
        return added

    def _find(self, quote: str, problems: list[str]) -> str | None:
        texts = [part.text for part in reversed(self._requirements())]
        texts += [text for request in self._state.wanted for text in (request.text, request.user_answer or "")]
        if not (found := find_quote(quote, texts)):
            problems.append(f"Not recorded, as the user did not write these exact words: {quote!r}")
        return found

    async def _with_consent(self, removals: Sequence[Removal]) -> tuple[Removal, ...]:
        answered = []
        for removal in removals:
            if self._questions and removal.check not in self._state.intent.allowed:
                agreed = await self._questions.allows_removal(removal.check, removal.quote)
                answered.append(removal.model_copy(update={"agreed": agreed}))
            elif removal.check not in self._state.intent.allowed:
                answered.append(removal)
        return tuple(answered)

    def _receipt(self, plan: Plan) -> list[str]:
        numbers, criteria = {criterion.requirement for criterion in plan.criteria}, self._state.criteria
        lines = ["Recorded."]
        if to_prove := [it for it in criteria if it.requirement in numbers and it.state == "unproven"]:
            lines.append(f"Now do the work, and then prove:\n{notices.listed(to_prove, _LONGEST_TEXT)}")
        if left := [it.label for it in criteria if numbers and not it.kind and it.state == "unproven"]:
            lines.append(f"These have no criteria, so prove each as a whole: {', '.join(left)}.")
        for removal in plan.may_remove:
            if removal.agreed is None:
                lines.append(f"Remove only the {removal.check} that the quote covers. The user will confirm it.")
            elif not removal.agreed:
                lines.append(f"The user does not allow you to remove {removal.check}.")
        return lines


PLAN = Tool(MethodType(Planner.plan, Planner), writes=False)
"""For its schema alone, which is needed before there is a run."""
