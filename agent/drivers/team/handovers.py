"""What each role of a team hands to the next. The schema of its `hand_over` tool is the type."""

import json
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field
from pydantic_core import to_jsonable_python

from agent.core.events import ENGINEER, HandedOver
from agent.runtime.tool_context import ToolContext
from agent.tools.tool import Function, Tool
from sandbox import clip

MANAGER, ARCHITECT, REVIEWER = "product-manager", "architect", "reviewer"
FIX_ROUNDS = 2

Sentence = Annotated[str, Field(pattern=r"\S", max_length=2000)]


class PlannedFile(BaseModel):
    path: Sentence
    purpose: Sentence


class ReviewFinding(BaseModel):
    kind: Literal["bug", "security", "quality"]
    path: Sentence
    problem: Sentence
    fix: Sentence


def _hand_over(context: ToolContext, role: str, **content: Any) -> str:
    context.emit(HandedOver(conversation=role, content=to_jsonable_python(content)))
    return "Handed over."


async def _criteria(context: ToolContext, criteria: Annotated[tuple[Sentence, ...], Field(max_length=30)] = ()) -> str:
    """End your turn. The team gets what you gave to `plan`, so list only the criteria that are not in it."""
    return _hand_over(context, MANAGER, criteria=criteria)


async def _plan(
    context: ToolContext, approach: Sentence, files: Annotated[list[PlannedFile], Field(max_length=60)]
) -> str:
    """End your turn with the design, and the files to create or change."""
    return _hand_over(context, ARCHITECT, approach=approach, files=files)


async def _reviewed(context: ToolContext, findings: Annotated[list[ReviewFinding], Field(max_length=20)]) -> str:
    """End your turn with what the engineer must fix. An empty list approves the work."""
    return _hand_over(context, REVIEWER, findings=findings)


_FUNCTIONS: dict[str, Function] = {MANAGER: _criteria, ARCHITECT: _plan, REVIEWER: _reviewed}
HAND_OVER = {role: Tool(function, writes=False, name="hand_over") for role, function in _FUNCTIONS.items()}


def open_findings(done: Sequence[HandedOver]) -> list[dict[str, str]]:
    """The findings since the engineer's last turn."""
    last = max((at for at, handover in enumerate(done) if handover.conversation == ENGINEER), default=0)
    return [finding for handover in done[last:] for finding in handover.content.get("findings", ())]


def next_role(done: Sequence[HandedOver]) -> str | None:
    """Whose turn it is after these hand-overs; None once the work is through."""
    order = (MANAGER, ARCHITECT, ENGINEER, REVIEWER)
    done = [it for it in done if it.conversation in order]  # In formats 1 and 2, the tester handed over too.
    if len(done) < len(order):
        return order[len(done)]
    if done[-1].conversation == ENGINEER:
        return REVIEWER
    return ENGINEER if open_findings(done) and len(done) < len(order) + 2 * FIX_ROUNDS else None


def brief(role: str, request: str, done: Sequence[HandedOver]) -> str:
    """What a role has not seen yet: the request on its first turn, and the hand-overs since its last."""
    own = [at for at, handover in enumerate(done) if handover.conversation == role]
    parts = [] if own else [f"The user's request:\n{request}"]
    for handover in done[own[-1] + 1 if own else 0 :]:
        text = clip(json.dumps(handover.content, ensure_ascii=False), 20_000) if handover.content else "nothing"
        parts.append(f"From the {handover.conversation}:\n{text}")
    if own:
        parts.append("Fix these findings." if role == ENGINEER else "Check that the findings are fixed.")
    return "\n\n".join(parts)
