"""Stands over the loop: holds it to the limits, stores each step, and decides when the work is done."""

from agent.checks import check_commands, check_workspace, complaint
from agent.errors import LimitReached, ModelFailed
from agent.events import Cause, Check, Checked, Live
from agent.runtime.workbench import Job, Workbench
from agent.session.repetition import Repetition
from agent.spec import Spec
from agent.state import History
from agent.store.run_store import RunStore

REPAIR_ROUNDS = 3


class RunSupervisor:
    def __init__(self, store: RunStore, bench: Workbench, spec: Spec) -> None:
        self._store, self._state, self._bench, self._spec = store, store.state, bench, spec
        self._repetition = Repetition()
        self._passed: int | None = None
        self._served: list[Job] = []

    def next_step(self) -> int:
        spent, most = self._state.spent, self._spec.max_cost
        if spent.steps >= self._spec.max_steps:
            raise LimitReached(f"The limit of {self._spec.max_steps} steps was reached.")
        if most and not self._spec.replay:
            if spent.usage.cost is None:
                raise LimitReached(
                    "The cost is unknown, so --max-cost can't be kept. Set HUTCH_PRICE_INPUT and HUTCH_PRICE_OUTPUT."
                )
            if spent.usage.cost >= most:
                raise LimitReached(f"The cost limit of ${most:g} was reached: ${spent.usage.cost:.4f} is spent.")
        return self._state.step + 1

    async def observe(self, history: History) -> str | None:
        await self._checkpoint("step")
        await self._bench.require_registry()
        return self._repetition.judge(history, self._store.fingerprint)

    async def review(self, history: History) -> str | None:
        await self._checkpoint("step")
        if self._passed == self._store.fingerprint and self._bench.running() == self._served:
            return None
        checked = self._store.checkpoints.last
        running = self._bench.running()
        checks = await self._bench.retry_on_restart(self._check)
        if self._bench.running() != running:
            self._bench.tell(f"The checks stopped your processes and started their own. {self._bench.roll_call()}")
        await self._bench.require_registry()
        self._store.emit(Checked(checkpoint=checked, checks=checks))
        await self._checkpoint("checks")
        if all(check.ok for check in checks):
            self._passed, self._served = self._store.fingerprint, self._bench.running()
            return None
        if self._state.spent.repairs > REPAIR_ROUNDS or self._state.spent.steps >= self._spec.max_steps:
            raise ModelFailed(f"These checks fail: {', '.join(check.name for check in checks if not check.ok)}.")
        return "\n\n".join([*news_for(history), complaint(checks), *self._bench.take_news()])

    async def _check(self) -> list[Check]:
        checkpoints = self._store.checkpoints
        tree = checkpoints.latest
        if not tree.files():
            raise ModelFailed("The model stopped, and the workspace is empty.")
        self._store.emit(Live("setup", "Checking the result."))
        if not self._spec.check_start and tree.entries == checkpoints.tree(1).entries:
            return await check_commands(self._bench, self._spec.checks)
        earlier = [checkpoints.tree(id) for id in dict.fromkeys(self._state.baselines)]
        return await check_workspace(self._bench, tree, earlier, self._spec.checks)

    async def _checkpoint(self, cause: Cause) -> None:
        await self._bench.retry_on_restart(lambda: self._store.checkpoint(self._bench.box, cause))


def news_for(history: History) -> list[str]:
    """What happened behind a model's back."""
    news = [
        f"[Hutch: the user put the files back as they were after step {one.undone_to}. This changed: {paths}]"
        if one.cause == "undo"
        else f"[Hutch: these files changed since your last call, probably by the user's hand. Keep that work: {paths}]"
        for one in history.unseen[-5:]
        if (paths := ", ".join(one.paths) + ", ..." * (one.changed > len(one.paths)))
    ]
    if history.new_sandbox:
        news.append(
            "[Hutch: the run goes on in a new sandbox. /workspace is intact; your processes and /tmp are gone.]"
        )
    return news
