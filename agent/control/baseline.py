"""Checks the starting project in the background, while the model works."""

import asyncio

from agent.checks.checker import Checker
from agent.checks.projects.ecosystems import find_projects
from agent.checks.regressions.baseline import Baseline
from agent.core import events
from agent.core.errors import ModelFailed
from agent.core.plan import Intent
from agent.store.run_store import RunStore


class StartingProject:
    def __init__(self, store: RunStore, checker: Checker) -> None:
        self._store, self._state, self._checker = store, store.state, checker
        self._checking: asyncio.Task[None] | None = None

    def begin(self) -> None:
        if self._state.broken_at_start is None and not self._state.started.spec.check_start:
            self._checking = asyncio.create_task(self._check())

    async def baseline(self) -> Baseline:
        if self._checking:
            await asyncio.shield(self._checking)
        baseline = Baseline(intent=Intent())
        rounds: list[events.Checked] = []  # The last of each earlier request whose work is still in the files.
        last = None
        for event in self._state.events:
            if isinstance(event, events.Baselined):
                baseline = Baseline(event.checks, baseline.intent)
            elif isinstance(event, events.Checked):
                last = event
            elif isinstance(event, events.Checkpointed) and event.cause == "undo":
                rounds, last = [], None
            elif isinstance(event, events.Prompted) and event.by == "user" and last:
                rounds.append(last)
        for round in rounds:
            baseline = baseline.narrowed(round.checks)
        return baseline

    async def aclose(self) -> None:
        """A verdict with no failure has not waited for the baseline. The next request begins it again."""
        if self._checking:
            self._checking.cancel()
            await asyncio.gather(self._checking, return_exceptions=True)

    async def _check(self) -> None:
        tree = self._store.checkpoints.tree(1)
        if not find_projects(tree):
            return
        try:
            checks = (await self._checker.check_start(tree)).checks
        except ModelFailed as error:
            self._store.emit(events.Noticed(text=f"The starting project could not be checked. {error}"))
            checks = []
        self._store.emit(events.Baselined(checks=checks))
