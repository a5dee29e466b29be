"""The `prove` tool."""

import re
from collections.abc import Awaitable, Callable
from types import MethodType
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field

from agent.checks.app.replay import result_of
from agent.checks.checker import Checker
from agent.checks.verdict import Submission
from agent.control.requirements import number_requests, tree_before
from agent.core.errors import ToolError
from agent.core.events import Proved
from agent.core.proofs import Flow, Proof, ProofResult, Requirement
from agent.runtime.tool_context import ToolContext
from agent.store.run_store import RunStore
from agent.tools.actions import Actions
from agent.tools.tool import Tool
from sandbox import WORKSPACE, clip, is_loopback

MAX_PROOFS = 200
_ABOUT_USE = re.compile(
    r"\b(button that|(I|you|users?|visitors?) (can|typed?|enter|click|press)|when (I|you|the user)|clicking|clicked"
    r"|calculator|converter|stopwatch)\b|点击|输入|(用户|我|后)可以|计算器",
    re.IGNORECASE,
)


class Prover:
    def __init__(self, store: RunStore, checker: Checker, submit: Callable[[], Awaitable[Submission]]) -> None:
        self._store, self._state, self._checker, self._submit = store, store.state, checker, submit
        self._steps: dict[int, int] = {}
        """The step in which each proof was given."""
        self.tool = Tool(self.prove, writes=True)

    async def prove(
        self,
        context: ToolContext,
        requirement: Annotated[int, "Its number in Hutch's list."],
        url: Annotated[str, Field(max_length=2000), "The path at which a flow starts; / by default."] = "/",
        actions: Annotated[Actions, Field(max_length=40), "As for browse."] = (),
        command: Annotated[str, Field(max_length=20_000), "Bash, in the project, with $APP_URL set."] = "",
        skip: Annotated[str, Field(max_length=500), "Why there is nothing to try. The user reads it."] = "",
    ) -> str:
        """Show that a requirement is met, with one of: `actions` that use the page and expect what the
        requirement asks for; a `command` that exits with 0 only if it is met; or `skip`. Hutch runs it on a copy
        of your files that it serves itself, in a new browser. Each proof starts afresh, so it must create the
        data that it needs and sign in by itself. It must be able to fail: expect something that was not so
        before the action. Put all your proofs into one reply. A new proof replaces those of its requirement that
        failed."""
        flow = Flow(url=url or "/", actions=actions) if actions else None
        if command and context.approve:
            await context.approve(f"APP_URL=http://localhost; {command}", ".")  # So that it counts as local.
        return await self._prove(requirement, flow, command.strip() or None, skip.strip() or None)

    async def _prove(self, number: int, flow: Flow | None, command: str | None, skip: str | None) -> str:
        work = await self._submit()
        number_requests(self._store)
        requirement = self._requirement(number)
        if sum(part is not None for part in (flow, command, skip)) != 1:
            raise ToolError("Give exactly one of actions, command and skip.")
        if len(work.proofs) >= MAX_PROOFS:
            raise ToolError(f"A run takes at most {MAX_PROOFS} proofs.")
        flow = flow and _validated(flow)
        if flow and not any(action.uses_app for action in flow.actions) and _needs_an_action(requirement):
            raise ToolError("The proof is refused: this requirement is about using the app, and the proof only looks.")
        proof = Proof(id=len(self._state.proofs) + 1, requirement=number, flow=flow, command=command, skip=skip)
        if skip:
            self._require_skippable(requirement)
            result, visit = result_of(proof, "skipped"), None
        else:
            result, visit = await self._checker.try_proof(proof, work, tree_before(self._store, requirement))
        self._store.emit(Proved(proof=result, replaces=self._replaced(requirement, result)))
        self._steps[proof.id] = self._state.replies
        if result.state == "refused":
            raise ToolError(f"The proof is refused. {result.evidence}")
        if result.state == "failed":
            page = f"\n\nThe page at that moment:\n{clip(visit.tree, 5000)}" if visit and visit.tree else ""
            raise ToolError(f"The proof failed. Fix the app, or give a corrected proof.\n{result.evidence}{page}")
        left = [str(part.number) for part in self._state.requirements if part.state in ("unproven", "failed")]
        rest = f"Still to prove: {', '.join(left)}." if left else "No requirement is left."
        return f"{f'Requirement {number} is skipped' if skip else 'The proof holds'}. {rest}"

    def _requirement(self, number: int) -> Requirement:
        requirements = {part.number: part for part in self._state.requirements}
        if number not in requirements:
            has_gaps = len(requirements) != max(requirements, default=0)
            numbers = ", ".join(map(str, requirements)) if has_gaps else f"1 to {len(requirements)}"
            known = f"They are numbered {numbers}." if requirements else "Nothing needs a proof."
            raise ToolError(f"There is no requirement {number}. {known}")
        return requirements[number]

    def _require_skippable(self, requirement: Requirement) -> None:
        given = [event.proof for event in self._state.events if isinstance(event, Proved)]
        has_held = any(proof.requirement == requirement.number and proof.state == "held" for proof in given)
        if has_held and requirement.request == len(self._state.asked):
            raise ToolError(
                "A proof of this requirement has held, and no later request replaces it: it can't be skipped."
            )

    def _replaced(self, requirement: Requirement, new: ProofResult) -> list[int]:
        """A proof that fails stays until a later reply corrects it. So it counts once the app is fixed."""
        current = [proof for proof in requirement.proofs if proof.state in ("held", "failed", "skipped")]
        if new.state == "refused":
            return []
        return [
            old.id
            for old in current
            if new.skip
            or (old.flow, old.command) == (new.flow, new.command)
            or (old.state != "held" and self._steps.get(old.id) != self._state.replies)
        ]


PROVE = Tool(MethodType(Prover.prove, Prover), writes=True)
"""For its schema alone, which is needed before there is a run."""


def _needs_an_action(requirement: Requirement) -> bool:
    return requirement.state != "proven" and bool(_ABOUT_USE.search(requirement.text))


def _validated(flow: Flow) -> Flow:
    if not any(action.is_expectation for action in flow.actions):
        raise ToolError("The proof is refused: it expects nothing, so it can't fail. End it with an `expect` action.")
    actions = [
        action.model_copy(update={"value": _address(action.value or "")}) if action.action == "goto" else action
        for action in flow.actions
    ]
    return Flow(url=_address(flow.url), actions=tuple(actions))


def _address(url: str) -> str:
    """A path, or an address on loopback."""
    try:
        parts = urlsplit(f"http://{url}" if is_loopback(urlsplit(f"//{url}").hostname or "") else url)
        if parts.scheme in ("http", "https") and is_loopback(parts.hostname or "") and parts.port != 0:
            return parts.geturl()
    except ValueError as error:
        raise ToolError(f"{url!r} is not an address: {error}.") from None
    if parts.scheme or parts.netloc or "\\" in url:
        raise ToolError(f"A proof stays in the app, and {url!r} is outside it. Give a path, such as /login.")
    return "/" + re.sub(rf"^{WORKSPACE}/(?=.*\.html?$)|^/+", "", url)  # Weak models give the page's file.
