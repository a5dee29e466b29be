"""Supervises the loop: holds it to the limits, stores each step, and decides when the work is done."""

from agent.checks import check_commands, check_workspace
from agent.context import notices
from agent.errors import LimitReached, ModelFailed
from agent.events import Cause, Check, Checked, Live
from agent.runtime.jobs import Job
from agent.runtime.tool_context import ToolContext
from agent.session.repetition import Repetition
from agent.spec import Spec
from agent.state import History
from agent.store.run_store import RunStore

REPAIR_ROUNDS = 3


class RunSupervisor:
    turn_over = False

    def __init__(self, store: RunStore, context: ToolContext, spec: Spec, queue: notices.Notices) -> None:
        self._store, self._state, self._context, self._spec, self._notices = store, store.state, context, spec, queue
        self._sandbox, self._jobs = context.sandbox, context.jobs
        self._repetition = Repetition()
        self._passed: int | None = None
        self._served: list[Job] = []

    def next_step(self) -> int:
        spent, max_cost = self._state.spent, self._spec.max_cost
        if spent.steps >= self._spec.max_steps:
            raise LimitReached(f"The limit of {self._spec.max_steps} steps was reached.")
        if max_cost and not self._spec.replay:
            if spent.usage.cost is None:
                raise LimitReached("--max-cost needs the model's prices. Set HUTCH_PRICE_INPUT and HUTCH_PRICE_OUTPUT.")
            if spent.usage.cost >= max_cost:
                raise LimitReached(f"The cost limit of ${max_cost:g} was reached: ${spent.usage.cost:.4f} is spent.")
        return self._state.step + 1

    async def after_step(self, history: History) -> None:
        await self._checkpoint("step")
        await self._sandbox.require_registry()
        running = {job.id for job in self._jobs.running()}
        if warning := self._repetition.add_step(history, self._store.fingerprint, running):
            self._notices.queue(warning)

    async def accepts_answer(self) -> bool:
        await self._checkpoint("step")
        running = self._jobs.running()
        if self._passed == self._store.fingerprint and running == self._served:
            return True
        checked = self._store.checkpoints.last
        checks = await self._sandbox.retry_on_restart(self._check)
        await self._sandbox.require_registry()
        self._store.emit(Checked(checkpoint=checked, checks=checks))
        await self._checkpoint("checks")
        if all(check.ok for check in checks):
            self._passed, self._served = self._store.fingerprint, self._jobs.running()
        elif self._state.spent.repairs > REPAIR_ROUNDS or self._state.spent.steps >= self._spec.max_steps:
            raise ModelFailed(f"These checks fail: {', '.join(check.name for check in checks if not check.ok)}.")
        else:
            self._notices.queue(notices.failed_checks(checks))
        if self._jobs.running() != running:
            self._notices.queue(notices.jobs_replaced(self._jobs.describe()))
        return all(check.ok for check in checks)

    async def _check(self) -> list[Check]:
        checkpoints = self._store.checkpoints
        tree = checkpoints.latest
        if not tree.files():
            raise ModelFailed("The model stopped, and the workspace is empty.")
        self._store.emit(Live("setup", "Checking the result."))
        if not self._spec.check_start and tree.entries == checkpoints.tree(1).entries:
            return await check_commands(self._context, self._spec.checks)
        earlier = [checkpoints.tree(id) for id in dict.fromkeys(self._state.baselines)]
        return await check_workspace(self._context, tree, earlier, self._spec.checks)

    async def _checkpoint(self, cause: Cause) -> None:
        await self._sandbox.retry_on_restart(lambda: self._store.checkpoint(self._sandbox.box, cause))
