"""Stores each step of the work, and has it checked when it is said to be done."""

import asyncio
from dataclasses import replace
from functools import partial

from agent.checks.checker import Checker
from agent.checks.projects.ecosystems import MANIFESTS, find_projects
from agent.checks.regressions.baseline import Baseline
from agent.checks.verdict import Submission, Verdict
from agent.control.data_guard import DataGuard
from agent.control.workspace_steps import DATA_CHECK, migrate_user_data
from agent.core.errors import ModelFailed
from agent.core.events import Baselined, Checked, Noticed
from agent.core.proofs import Proof
from agent.core.wording import _
from agent.runtime.tool_context import ToolContext
from agent.store.run_store import RunStore
from agent.transfer.outgoing import delivered

_PROJECT_FILES = (*MANIFESTS, ".html")


class Judge:
    """It lasts for one stretch of work. The starting project is checked in the background meanwhile."""

    def __init__(self, store: RunStore, context: ToolContext, checker: Checker, guard: DataGuard) -> None:
        self.checker, self.guard = checker, guard
        self._context, self._sandbox = context, context.sandbox
        self._store, self._state, self._spec = store, store.state, store.state.started.spec
        self._judged: object = None
        """What the last round of checks depended on."""
        self._prepared_at, self._has_prepared = 0, False
        needs_baseline = self._state.start_checks is None and not self._spec.check_start
        self._checking_start = asyncio.create_task(self._check_start()) if needs_baseline else None
        if any(it.rounds for it in self._state.requests):  # A follow-up seldom changes the packages.
            checker.prepare(store.checkpoints.latest)

    async def aclose(self) -> None:
        """A verdict with no failure has not waited for the baseline. The next request begins it again."""
        if self._checking_start:
            self._checking_start.cancel()
            await asyncio.gather(self._checking_start, return_exceptions=True)
        self.checker.release()

    async def store_files(self, *, quick: bool = False) -> None:
        await self._sandbox.retry_on_restart(lambda: self._store.checkpoint(self._sandbox.box, "step", quick=quick))
        await self._sandbox.retry_on_restart(self.guard.look)
        await self.guard.decide()

    def prepare(self) -> None:
        """Have a clean room start and install while the model thinks, once a step suggests that one will be used."""
        events, self._prepared_at = self._state.events[self._prepared_at :], len(self._state.events)
        changed = [path for event in events if event.type == "checkpointed" for path in event.paths]
        is_first_edit = bool(changed and self._state.origin and not self._has_prepared)
        is_shown = any(event.type in ("serving", "proved") for event in events)
        if is_first_edit or is_shown or any(path.endswith(_PROJECT_FILES) for path in changed):
            self._has_prepared = True
            self.checker.prepare(self._store.checkpoints.latest)

    async def submit(self) -> Submission:
        await self.store_files()
        state, checkpoints = self._state, self._store.checkpoints
        tree = await self._store.read_code(delivered)
        starts = [request.start for request in state.under_review if request.start]
        trees = {id: checkpoints.tree(id) for id in {1, *state.baselines, *starts}}
        return Submission(
            tree,
            earlier=[trees[id] for id in state.baselines or [1]],
            intent=state.intent,
            starts=[trees[id] for id in starts],
            servers=state.servers,
            commands=self._spec.checks,
            proofs=[proof for proof in state.proofs.values() if proof.is_replayed],
            suspects=state.request.faulty_flows[-5:],
            baseline=self._baseline,
            is_new=not trees[1].files(),
            unchanged=not self._spec.check_start and tree.entries == trees[1].entries,
            thorough=self._spec.check_only or self._spec.test_only,
        )

    async def check(self, work: Submission) -> Checked:
        if not work.tree.files():
            raise ModelFailed(_("The model stopped, and the workspace is empty."))
        rounds = self._state.rounds
        inputs = _inputs(work)
        if inputs == self._judged and rounds:
            verdict = Verdict(rounds[-1].checks, rounds[-1].proofs, untried=rounds[-1].untried)
            if not rounds[-1].failures:
                return rounds[-1]
        elif work.unchanged and not (work.commands or work.proofs or work.suspects):
            verdict = Verdict()
        else:
            verdict = await self.checker.check(work)
            tree = await self._store.read_code(delivered)
            if tree.entries != work.tree.entries:  # The checks showed that a file is data.
                return await self.check(replace(work, tree=tree))
        self._judged = inputs
        proofs = [it.as_counted(has_held=it.id in self._state.held_at) for it in verdict.proofs]
        checks, checkpoint = [it for it in verdict.checks if it.name != DATA_CHECK], self._store.checkpoints.last
        migrates = any(it.name == "migrate" and it.status == "passed" for it in checks)
        has_passed = not Checked(checkpoint=checkpoint, checks=checks, proofs=proofs).failures
        if migrates and has_passed and self.guard.has_rows and self._state.request.changed_files:
            migrate = partial(migrate_user_data, self._store, self._context, self.guard)
            checks.append(await self._sandbox.retry_on_restart(migrate))
        self._store.emit(Checked(checkpoint=checkpoint, checks=checks, proofs=proofs, untried=verdict.untried))
        return rounds[-1]

    def add_proofs(self, work: Submission) -> Checked:
        """The last round with the proofs as they now are. Each has run on the files of `work`, so none runs again."""
        last, proofs = self._state.rounds[-1], [it for it in self._state.proofs.values() if it.is_replayed]
        if {it.id for it in proofs} != {it.id for it in work.proofs}:
            work = replace(work, proofs=proofs, intent=self._state.intent)
            self._judged, verdict = _inputs(work), Verdict(list(last.checks), proofs, untried=last.untried)
            verdict.count_controls(work)
            self._store.emit(
                Checked(checkpoint=last.checkpoint, checks=verdict.checks, proofs=proofs, untried=verdict.untried)
            )
        return self._state.rounds[-1]

    async def holds_at(self, checkpoint: int, proof: Proof, work: Submission) -> bool:
        tree = await self._store.read_code(lambda code: delivered(code, checkpoint))
        return await self.checker.holds_on(tree, proof, work)

    async def _baseline(self) -> Baseline:
        if self._checking_start:
            await asyncio.shield(self._checking_start)
        baseline = Baseline(self._state.start_checks or (), self._state.intent)
        undone_at = max((it.id for it in self._state.checkpoints if it.cause == "undo"), default=0)
        for round in (round for request in self._state.wanted[:-1] for round in request.rounds[-1:]):
            if round.checkpoint >= undone_at:  # Otherwise its work may no longer be in the files.
                baseline = baseline.narrowed(round.checks)
        return baseline

    async def _check_start(self) -> None:
        tree = self._store.checkpoints.tree(1)
        if not find_projects(tree):
            return
        try:
            checks = (await self.checker.check_start(tree)).checks
        except ModelFailed as error:
            self._store.emit(Noticed(text=_("The starting project could not be checked. {error}", error=error)))
            checks = []
        self._store.emit(Baselined(checks=checks))


def _inputs(work: Submission) -> object:
    """What a round of checks depends on."""
    return work.tree.entries, [it.id for it in work.proofs], work.servers, work.suspects, work.intent
