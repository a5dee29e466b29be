"""Puts approvals, plans and the model's questions to the user. All are in the journal, so any page can show them."""

from typing import Annotated, Any

from pydantic import Field

from agent.context import notices
from agent.control.slot import Slot
from agent.core.changes import Changes
from agent.core.errors import ToolError, UsageError
from agent.core.events import Emit, UserAnswered, UserAsked
from agent.core.state import State
from agent.core.wording import _
from agent.models import Meter
from agent.runtime.tool_context import ToolContext
from agent.tools.tool import Tool

ASK_USER = "ask_user"
APPROVALS = ("yes", "no", "always")
_LONGEST_ANSWER = 10_000

Choice = Annotated[str, Field(pattern=r"\S", max_length=200)]


class Questions:
    def __init__(self, state: State, emit: Emit, slot: Slot | None = None) -> None:
        self.meter = Meter()
        """Its clock stands still while the user thinks."""
        self._state, self._emit, self._slot = state, emit, slot or Slot()
        self._changes = Changes()

        async def ask_user(
            context: ToolContext,
            question: Annotated[str, Field(pattern=r"\S", max_length=500), "Short, and in the user's language."],
            choices: Annotated[tuple[Choice, ...], Field(max_length=6), "Likely answers. Any other may come."] = (),
        ) -> str:
            """Ask the user one question, and wait for the answer. You have one for each request. Use it only for a
            choice that is really theirs and would be costly to guess wrong. Decide all else yourself."""
            if state.waiting:
                return notices.MESSAGE_FOR_ANSWER
            if state.request.user_answer is not None:
                raise ToolError(notices.already_asked(state.request.user_answer))
            answer = await self._ask(kind="question", text=question, choices=choices)
            return notices.answered(answer.text) if answer.text else notices.MESSAGE_FOR_ANSWER

        self.tool = Tool(ask_user, writes=True)  # The calls after it must wait for the answer.

    async def approve(self, command: str, reasons: list[str]) -> UserAnswered:
        return await self._ask(kind="approval", text=command, reasons=reasons, choices=APPROVALS)

    async def allows_removal(self, check: str, quote: str) -> bool:
        text = _("Remove or weaken the project's {check}", check=check)
        return await self.agrees(text, [_("The model reads this as permission: “{quote}”", quote=quote)])

    async def agrees(self, removal: str, reasons: list[str]) -> bool:
        answer = await self._ask(kind="approval", subject="removal", text=removal, reasons=reasons, choices=APPROVALS)
        return answer.choice != "no"

    async def allows_loss(self, losses: list[str]) -> UserAnswered:
        text = _("Nothing is lost yet. If you allow it, the earlier data is kept as a backup.")
        return await self._ask(kind="approval", subject="data", text=text, reasons=losses, choices=APPROVALS)

    async def review_plan(self, plan: str) -> UserAnswered:
        return await self._ask(kind="plan", text=plan, choices=["yes"])

    def answer(self, id: int, choice: str | None, text: str) -> None:
        asked, text = self._state.pending, text.strip()
        if not asked or asked.id != id:
            raise UsageError(_("The run no longer waits for that answer."))
        if asked.kind == "question":
            choice, text = None, ". ".join(filter(None, [(choice or "").strip(), text]))
            if not text:
                raise UsageError(_("The answer is empty."))
        elif asked.kind == "plan":
            if (choice, bool(text)) not in (("yes", False), (None, True)):
                raise UsageError(_("Accept the plan with yes, or say what to change."))
        elif choice not in APPROVALS:
            raise UsageError(_("Answer an approval with yes, no or always."))
        if len(text) > _LONGEST_ANSWER:
            raise UsageError(
                _(
                    "The answer has {size:,} characters, and the limit is {most:,}.",
                    size=len(text),
                    most=_LONGEST_ANSWER,
                )
            )
        self._close(UserAnswered(id=id, choice=choice, text=text.encode(errors="replace").decode()))

    def pass_over(self) -> None:
        """A message takes the place of an answer to a question or a plan. It never counts as consent."""
        if (asked := self._state.pending) and asked.kind != "approval":
            self._close(UserAnswered(id=asked.id))

    def _close(self, answer: UserAnswered) -> None:
        self._emit(answer)
        self._changes.notify()

    async def _ask(self, **fields: Any) -> UserAnswered:
        journal = self._state.events
        await self._changes.until(lambda: not self._state.pending)
        id = len(journal)
        self.meter.stop_clock()
        try:
            self._emit(UserAsked(id=id, **fields))
            await self._slot.release()  # Others can work while the user thinks.
            await self._changes.until(lambda: not self._state.pending)
            await self._slot.take()
        finally:
            self.meter.start_clock()
        return next(event for event in journal[id:] if isinstance(event, UserAnswered))
