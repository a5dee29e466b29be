"""What each role hands to the next. The schema of its `hand_over` tool is the type."""

import json
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field
from pydantic_core import to_jsonable_python

from agent.events import ENGINEER, HandedOver
from agent.runtime.workbench import Workbench
from agent.session.team.roles import ARCHITECT, MANAGER, REVIEWER, TESTER
from agent.tools.tool import Function, Tool
from sandbox import clip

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


def _passed_on(bench: Workbench, role: str, **content: Any) -> str:
    bench.emit(HandedOver(conversation=role, content=to_jsonable_python(content)))
    return "Handed over."


async def _criteria(bench: Workbench, criteria: Annotated[list[Sentence], Field(min_length=1, max_length=30)]) -> str:
    """End your turn with the acceptance criteria."""
    return _passed_on(bench, MANAGER, criteria=criteria)


async def _plan(bench: Workbench, approach: Sentence, files: Annotated[list[PlannedFile], Field(max_length=60)]) -> str:
    """End your turn with the design, and the files to create or change."""
    return _passed_on(bench, ARCHITECT, approach=approach, files=files)


async def _tested(
    bench: Workbench, summary: Sentence, findings: Annotated[list[ReviewFinding], Field(max_length=20)]
) -> str:
    """End your turn with what you tested, and the faults that the engineer must mend, if any."""
    return _passed_on(bench, TESTER, summary=summary, findings=findings)


async def _reviewed(bench: Workbench, findings: Annotated[list[ReviewFinding], Field(max_length=20)]) -> str:
    """End your turn with what the engineer must mend. An empty list approves the work."""
    return _passed_on(bench, REVIEWER, findings=findings)


_FUNCTIONS: dict[str, Function] = {MANAGER: _criteria, ARCHITECT: _plan, TESTER: _tested, REVIEWER: _reviewed}
HAND_OVER = {role: Tool(function, writes=False, name="hand_over") for role, function in _FUNCTIONS.items()}


def open_findings(done: Sequence[HandedOver]) -> list[dict[str, str]]:
    """The findings since the engineer's last turn."""
    last = max((at for at, one in enumerate(done) if one.conversation == ENGINEER), default=0)
    return [finding for one in done[last:] for finding in one.content.get("findings", ())]


def next_role(done: Sequence[HandedOver]) -> str | None:
    """Whose turn it is after these hand-overs; None once the work is through."""
    order = (MANAGER, ARCHITECT, ENGINEER, TESTER, REVIEWER)
    if len(done) < len(order):
        return order[len(done)]
    if done[-1].conversation == ENGINEER:
        return REVIEWER
    return ENGINEER if open_findings(done) and len(done) < len(order) + 2 * FIX_ROUNDS else None


def brief(role: str, request: str, done: Sequence[HandedOver]) -> str:
    """What a role has not seen yet: the request on its first turn, and the hand-overs since its last."""
    own = [at for at, one in enumerate(done) if one.conversation == role]
    parts = [] if own else [f"The user's request:\n{request}"]
    for one in done[own[-1] + 1 if own else 0 :]:
        text = clip(json.dumps(one.content, ensure_ascii=False), 20_000) if one.content else "nothing"
        parts.append(f"From the {one.conversation}:\n{text}")
    if own:
        parts.append("Mend these findings." if role == ENGINEER else "Check that the findings are mended.")
    return "\n\n".join(parts)
