"""Supervises the loop: holds it to the limits, and decides when the work is done."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from pydantic import Field

from agent.checks.regressions.baseline import undeclared_failures
from agent.checks.verdict import Submission
from agent.context import notices
from agent.control.conclusion import failure_reason
from agent.control.judge import Judge
from agent.control.meter import step_limit
from agent.control.repetition import Repetition
from agent.core.errors import ModelFailed
from agent.core.events import Checked, ProofsRequested, Repeated
from agent.core.history import History
from agent.core.wording import _
from agent.runtime.supervisor import SandboxSupervisor
from agent.runtime.tool_context import ToolContext
from agent.store.run_store import RunStore
from agent.tools.tool import Tool
from agent.transfer.outgoing import withheld

REPAIR_ROUNDS = 3


class RunSupervisor:
    """`can_reply` says whether the model can be asked once more. A script that has ended can't.

    `test` has the tester try work that passed its checks, if a turn of its is due. It gives what the model should hear.
    """

    def __init__(
        self,
        store: RunStore,
        sandbox: SandboxSupervisor,
        judge: Judge,
        queue: notices.Notices,
        can_reply: Callable[[], bool],
        test: Callable[[Submission], Awaitable[list[str]]],
    ) -> None:
        self._test = test
        self.turn_over = False
        self._store, self._state, self._spec = store, store.state, store.state.started.spec
        self._sandbox, self._judge, self._notices, self._can_reply = sandbox, judge, queue, can_reply
        self._repetition = Repetition()
        self._reminded = False
        """Whether the model was told that it has only planned. Weak ones take that for the work."""
        self._gave_up: str | None = None

        async def give_up(context: ToolContext, reason: Annotated[str, Field(pattern=r"\S", max_length=2000)]) -> str:
            """End the run as failed, because you can't do the task. Say what is in the way, in the user's language."""
            self._gave_up = reason
            return "The user will be told."

        self.tool = Tool(give_up, writes=False)

    @property
    def request_waits(self) -> bool:
        return bool(self._state.waiting)

    async def end_request(self) -> None:
        """Store the files as they are before the next request, so that each can be undone and committed alone."""
        await self._judge.store_files()
        self.turn_over, self._repetition = False, Repetition()

    def next_step(self) -> int:
        if not self._steps_left:
            raise step_limit(self._spec.max_steps)
        return self._state.step + 1

    async def before_writes(self) -> None:
        """What changed while the model thought is the user's. Stored with the step, it would go with an undo."""
        await self._judge.store_files(quick=True)

    async def store_step(self) -> None:
        await self._judge.store_files(quick=True)
        await self._sandbox.require_registry()
        if self._gave_up:
            raise ModelFailed(_("The model could not do the task: {reason}", reason=self._gave_up))
        self._judge.prepare()

    async def after_step(self, history: History) -> None:
        await self.store_step()
        running = {job.id for job in self._sandbox.jobs.running()}
        if warning := self._repetition.add_step(history, self._store.fingerprint, running):
            self._store.emit(Repeated())
            self._notices.queue(warning)
        # The model had finished, and went on only for Hutch or the tester. That earns it a verdict, not `limit`.
        request = self._state.request
        if (request.proofs_requested or request.tests) and not self._steps_left:
            self.turn_over = await self.accepts_answer()

    async def accepts_answer(self, *, with_proofs: bool = True) -> bool:
        state = self._state
        work = await self._judge.submit()
        if self._notices.is_queued(self._judge.guard.refusal) and self._steps_left and self._can_reply():
            return False
        has_planned = any(criterion.kind and criterion.state == "unproven" for criterion in state.criteria)
        if has_planned and not (work.tree.files() or self._reminded) and self._steps_left and self._can_reply():
            self._reminded = True
            self._notices.queue(notices.NOTHING_WRITTEN)
            return False
        if not await self._passes(await self._judge.check(work)):
            return False
        may_ask = self._steps_left and self._can_reply()
        if may_ask and with_proofs and not state.request.proofs_requested and (missing := self._missing()):
            self._store.emit(ProofsRequested())
            self._notices.queue("\n\n".join([*missing, *notices.untried(state.rounds[-1].untried)]))
            return False
        remarks = await self._test(work)
        passes = await self._passes(self._judge.add_proofs(work))
        for remark in remarks if may_ask else ():
            self._notices.queue(remark)
        return passes and not (remarks and may_ask) and not self.request_waits

    async def _passes(self, round: Checked) -> bool:
        """If not, the model is told why. Raises ModelFailed if it has no repair left."""
        state = self._state
        if not round.failures:
            return True
        if state.spent.repairs > REPAIR_ROUNDS or not self._steps_left:
            raise ModelFailed(failure_reason(round))
        self._notices.queue(notices.failed_checks(round.checks, state.requirements, can_prove=not self._spec.agent))
        for notice in notices.untried(round.untried) if round.proofs and not self._spec.agent else ():
            self._notices.queue(notice)
        if data := await self._store.read_code(withheld):
            self._notices.queue(notices.checked_without(data))
        return False

    @property
    def _steps_left(self) -> bool:
        return self._state.spent.steps < self._spec.max_steps

    def _missing(self) -> list[str]:
        """What only the model can still give, and the run needs in order to pass."""
        state, missing = self._state, []
        has_worked = any(request.changed_files or request.plans for request in state.wanted)
        # What the model could not try is asked for again only when the user has the run go on.
        lacking = ("unproven", "not_verified") if state.request.verdict else ("unproven",)
        unproven = [criterion for criterion in state.criteria if criterion.state in lacking]
        if unproven and has_worked and not self._spec.checks:
            missing.append(notices.missing_proofs(unproven))
        if not (missing or self._spec.checks):
            missing += [notices.unused_page(it.evidence) for it in state.checks if it.name == "buttons" and it.skipped]
        if checks := undeclared_failures(state.checks, state.intent):
            missing.append(notices.undeclared_failures(checks))
        return missing
