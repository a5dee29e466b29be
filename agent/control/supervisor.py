"""Supervises the loop: holds it to the limits, stores each step, and decides when the work is done."""

from collections.abc import Callable
from typing import Annotated

from pydantic import Field

from agent.checks.checker import Checker
from agent.checks.projects.ecosystems import MANIFESTS
from agent.checks.verdict import Submission, Verdict
from agent.context import notices
from agent.control.baseline import StartingProject
from agent.control.proving import Prover
from agent.control.repetition import Repetition
from agent.control.requirements import awaiting_proof, number_requests
from agent.core.errors import LimitReached, ModelFailed
from agent.core.events import Checked, ProofsRequested, Repeated
from agent.core.history import History
from agent.core.plan import Intent
from agent.core.spec import Spec
from agent.runtime.tool_context import ToolContext
from agent.store.code import CodeHistory
from agent.store.run_store import RunStore
from agent.tools.tool import Tool

REPAIR_ROUNDS = 3
_PROJECT_FILES = (*MANIFESTS, ".html")


class RunSupervisor:
    def __init__(
        self,
        store: RunStore,
        context: ToolContext,
        spec: Spec,
        checker: Checker,
        queue: notices.Notices,
        can_reply: Callable[[], bool],
    ) -> None:
        self.turn_over = False
        self._store, self._state, self._spec, self._checker, self._notices = store, store.state, spec, checker, queue
        self._sandbox, self._can_reply = context.sandbox, can_reply
        self._repetition = Repetition()
        self.starting_project = StartingProject(store, checker)
        self._judged: object = None
        """What the last round of checks depended on."""
        self._prepared_at = 0
        self._gave_up: str | None = None

        async def give_up(context: ToolContext, reason: Annotated[str, Field(pattern=r"\S", max_length=2000)]) -> str:
            """End the run as failed, because you can't do the task. Say what is in the way, in the user's language."""
            self._gave_up = reason
            return "The user will be told."

        self.tools = [Prover(store, checker, self.submit).tool, Tool(give_up, writes=False)]

    @property
    def request_waits(self) -> bool:
        return bool(self._state.requests)

    async def end_request(self) -> None:
        """Store the files as they are before the next request, so that each can be undone and committed alone."""
        await self._checkpoint()
        self.turn_over, self._repetition = False, Repetition()

    def next_step(self) -> int:
        if not self._steps_left:
            raise LimitReached(f"The limit of {self._spec.max_steps} steps was reached.")
        return self._state.step + 1

    async def store_step(self) -> None:
        await self._checkpoint()
        await self._sandbox.require_registry()
        if self._gave_up:
            raise ModelFailed(f"The model could not do the task: {self._gave_up}")
        number_requests(self._store)
        self._prepare_checks()

    async def after_step(self, history: History) -> None:
        await self.store_step()
        running = {job.id for job in self._sandbox.jobs.running()}
        if warning := self._repetition.add_step(history, self._store.fingerprint, running):
            self._store.emit(Repeated())
            self._notices.queue(warning)
        # The model had finished, and went on only for the proofs. That earns it a verdict, not `limit`.
        if self._state.proofs_requested and not self._steps_left:
            self.turn_over = await self.accepts_answer()

    async def accepts_answer(self, *, with_proofs: bool = True) -> bool:
        round = await self._check()
        if round.failures:
            if self._state.spent.repairs > REPAIR_ROUNDS or not self._steps_left:
                raise ModelFailed(f"These checks fail: {', '.join(round.failures)}.")
            provable = () if self._spec.agent else self._state.requirements
            self._notices.queue(notices.failed_checks(round.checks, provable))
            if data := CodeHistory(self._state, self._store.checkpoints).not_checked:
                self._notices.queue(notices.checked_without(data))
            return False
        may_ask = with_proofs and not (self._state.proofs_requested or self._spec.checks)
        if may_ask and self._steps_left and self._can_reply() and (unproven := awaiting_proof(self._store)):
            self._store.emit(ProofsRequested())
            self._notices.queue(notices.missing_proofs(unproven))
            return False
        return True

    @property
    def _steps_left(self) -> bool:
        return self._state.spent.steps < self._spec.max_steps

    async def _check(self) -> Checked:
        return await self.judge(await self.submit())

    async def judge(self, work: Submission) -> Checked:
        number_requests(self._store)
        if not work.tree.files():
            raise ModelFailed("The model stopped, and the workspace is empty.")
        inputs = (
            self._store.fingerprint,
            [proof.id for proof in work.proofs],
            work.servers,
            work.suspects,
            work.intent,
        )
        if inputs == self._judged:
            verdict = Verdict(self._state.rounds[-1].checks, self._state.rounds[-1].proofs)
            if not self._state.rounds[-1].failures:
                return self._state.rounds[-1]
        elif work.unchanged and not (work.commands or work.proofs or work.suspects):
            verdict = Verdict()
        else:
            verdict = await self._checker.check(work)
        self._judged = inputs
        self._store.emit(Checked(checkpoint=self._store.checkpoints.last, checks=verdict.checks, proofs=verdict.proofs))
        return self._state.rounds[-1]

    async def submit(self) -> Submission:
        await self._checkpoint()
        state, checkpoints = self._state, self._store.checkpoints
        tree = CodeHistory(state, checkpoints).to_check
        trees = {id: checkpoints.tree(id) for id in {1, *state.baselines}}
        return Submission(
            tree,
            earlier=[trees[id] for id in dict.fromkeys(state.baselines or [1])],
            intent=Intent(),
            starts=[
                trees[id]
                for request, id in zip(state.asked, state.asked_at, strict=True)
                if id in state.baselines and request in state.wanted
            ],
            servers=state.servers,
            commands=self._spec.checks,
            proofs=[proof for proof in state.proofs.values() if proof.state in ("held", "failed")],
            suspects=state.faulty_flows[-5:],
            baseline=self.starting_project.baseline,
            is_new=not trees[1].files(),
            unchanged=not self._spec.check_start and tree.entries == trees[1].entries,
            thorough=self._spec.check_only,
        )

    def _prepare_checks(self) -> None:
        """Have a clean room start and install while the model thinks, once the step suggests that one will be used."""
        events, self._prepared_at = self._state.events[self._prepared_at :], len(self._state.events)
        for event in events:
            has_project = event.type == "checkpointed" and any(path.endswith(_PROJECT_FILES) for path in event.paths)
            if has_project or event.type in ("serving", "proved"):
                self._checker.prepare(self._store.checkpoints.latest)
                return

    async def _checkpoint(self) -> None:
        await self._sandbox.retry_on_restart(lambda: self._store.checkpoint(self._sandbox.box, "step"))
