"""Asks before a risky command. This prevents accidents only: the container is the security boundary."""

from collections.abc import Awaitable, Callable

from agent.core.errors import ToolError
from agent.core.events import Answered, Emit, Flagged
from agent.runtime.risk.commands import assess
from sandbox import clip

Ask = Callable[[str, list[str]], Awaitable[Answered]]
"""Shows the user a command and why it is risky."""


class Approval:
    def __init__(self, policy: str | None, ask: Ask | None, checkpoint: Callable[[], Awaitable[None]], emit: Emit):
        self._policy, self._ask, self._checkpoint, self._emit = policy, ask, checkpoint, emit
        self._always: set[str] = set()

    async def __call__(self, command: str, cwd: str) -> None:
        """Return if the command may run, and raise ToolError if not."""
        if not (risks := assess(command, cwd)):
            return
        reasons, refusal = list(dict.fromkeys(risk.detail for risk in risks))[:5], None
        if self._policy == "allow" or {risk.kind for risk in risks} <= self._always:
            pass
        elif self._policy == "deny":
            refusal = "The user allows no risky commands."
        elif self._ask:
            answer = await self._ask(command, reasons)
            self._always |= {risk.kind for risk in risks if answer.choice == "always"}
            refusal = f"The user said no. {answer.text}".strip() if answer.choice == "no" else None
        elif self._policy == "ask" or not all(risk.undoable for risk in risks):
            refusal = "It needs the user's consent, and nobody is there to ask."
        self._emit(Flagged(kind="risky_command", detail=f"{'refused' if refusal else 'allowed'}: {clip(command, 500)}"))
        if refusal:
            raise ToolError(f"The command was not run ({'; '.join(reasons)}). {refusal} Go on without it.")
        await self._checkpoint()
