"""Works through a batch's attempts, a number at a time. Running it again on the same folder resumes it."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import aclosing, suppress
from pathlib import Path

from pydantic import ValidationError

from agent.batch.attempt import SOLUTIONS, UNFINISHED, Attempt, Row, stored_result
from agent.batch.executors import Executor
from agent.batch.manifest import NAME, Manifest
from agent.batch.plan import Plan
from agent.batch.summary import Stop, Summary, write_summary
from agent.errors import UsageError
from agent.events import Event, Finished, Live, Replied, Status
from agent.knowledge.sources import require_docs
from agent.store.export import require_free
from agent.store.folder import RunFolder, escape_controls, replace_file
from agent.store.journal import lock

_ROW = "attempt.json"
_ERRORS_IN_A_ROW = 20

Progress = Callable[[Row | None, int, int], None]
"""Hears of each finished attempt, with how many are done and how many there are. The first call has no row."""


class Batch:
    def __init__(
        self, plan: Plan, folder: Path, executor: Executor, *, jobs: int | None = None, budget: float | None = None
    ):
        self.summary: Summary | None = None
        self._plan, self._folder, self._executor, self._jobs, self._budget = (
            plan,
            folder.absolute(),
            executor,
            jobs,
            budget,
        )
        self._rows: dict[str, Row] = {}
        self._costs: dict[str, float] = {}
        self._spent = 0.0
        self._errors = self._done = self._total = 0
        self._stopped: Stop | None = None
        self._lanes: list[asyncio.Task[None]] = []

    async def run(self, progress: Progress) -> Summary:
        manifest, claim = self._plan.manifest(), self._folder / "batch.lock"
        if not (claim.exists() or (self._folder / NAME).exists()):
            require_free(self._folder)
        if docs := self._plan.flags.get("docs"):
            await require_docs(docs, self._plan.settings)
        async with aclosing(self._executor):
            room = await self._executor.open()
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with lock(claim):
                (self._folder / "runs").mkdir(exist_ok=True)
                stored = Manifest.load(self._folder)
                manifest = manifest.joined(stored, self._folder, models_named=bool(self._plan.models))
                new = [
                    task for task in self._plan.tasks if task.part("tests") and not (stored and task.id in stored.tasks)
                ]
                await self._executor.vet(new, self._folder / "runs")
                replace_file(self._folder / NAME, manifest.model_dump_json(indent=2) + "\n")
                try:
                    waiting = self._take_stock(list(manifest.models))
                    progress(None, self._done, self._total)
                    if waiting:
                        self._charge("", 0)
                    await self._work_through(iter(waiting), min(self._jobs or room, len(waiting)), progress)
                except asyncio.CancelledError:
                    self._stopped = Stop(status="interrupted", reason="Stopped by the user.")
                    raise
                finally:
                    self.summary = write_summary(self._folder, manifest, list(self._rows.values()), self._stopped)
        return self.summary

    def _take_stock(self, models: list[str]) -> list[Attempt]:
        """Load the rows that are stored, and return the attempts that are left."""
        waiting, ours = [], self._plan.model_names()
        for attempt in self._plan.each(models):
            row = None
            with suppress(FileNotFoundError, ValidationError):
                row = Row.model_validate_json((self._run(attempt).path / _ROW).read_bytes())
            if not row or row.status in UNFINISHED:
                row = self._unfinished(attempt, "interrupted", "It has not finished.", row)
                waiting += [attempt] if attempt.model in ours else []
            if row:
                self._rows[attempt.name] = row
                self._costs[attempt.name] = row.usage.cost or 0
            self._total += attempt.model in ours
        self._spent, self._done = sum(self._costs.values()), self._total - len(waiting)
        return waiting

    async def _work_through(self, waiting: Iterator[Attempt], jobs: int, progress: Progress) -> None:
        async def lane() -> None:
            while not self._stopped and (attempt := next(waiting, None)):
                row = await self._carry_out(attempt)
                self._done += 1
                progress(row, self._done, self._total)

        async with asyncio.TaskGroup() as lanes:
            self._lanes = [lanes.create_task(lane()) for _ in range(jobs)]

    async def _carry_out(self, attempt: Attempt) -> Row:
        name, folder = attempt.name, self._run(attempt)

        def hear(event: Event | Live) -> None:
            if isinstance(event, Replied) and attempt.model != SOLUTIONS:
                cost = event.reply.usage.cost
                self._charge(name, None if cost is None else self._costs.get(name, 0) + cost)
            elif isinstance(event, Finished) and event.fatal:
                self._stop("error", event.reason)

        try:
            row = await self._executor.carry_out(attempt, folder, self._plan.settings_for(attempt.model), hear)
        except asyncio.CancelledError:
            if left := self._unfinished(attempt, "interrupted", "The batch was stopped.", None):
                self._rows[name] = left
            raise
        except Exception as error:  # One attempt's crash must not take the others with it.
            reason = f"{type(error).__name__}: {error}"
            row = self._unfinished(attempt, "error", reason, None) or Row.of(attempt, "error", reason)
        self._rows[name] = row
        if folder.exists:
            with suppress(OSError):  # Without this file, the next start derives the row from the journal.
                replace_file(folder.path / _ROW, escape_controls(row.model_dump_json()) + "\n")
        self._errors = self._errors + 1 if row.status == "error" else 0
        if row.fatal or self._errors >= _ERRORS_IN_A_ROW:
            self._stop("error", row.reason if row.fatal else f"{self._errors} errors in a row. The last: {row.reason}")
        if attempt.model != SOLUTIONS:
            self._charge(name, row.usage.cost)
        return row

    def _unfinished(self, attempt: Attempt, status: Status, reason: str, stored: Row | None) -> Row | None:
        """The row of an attempt that has begun, with what it has spent so far."""
        with suppress(UsageError, OSError):
            if result := stored_result(self._run(attempt)):
                return Row.of(attempt, stored.status if stored else status, stored.reason if stored else reason, result)
        return stored

    def _charge(self, name: str, cost: float | None) -> None:
        """Note what an attempt has cost so far."""
        if self._budget is None:
            return
        if cost is None:
            self._stop("limit", "The cost is unknown, so --budget can't be kept. Set HUTCH_PRICE_INPUT and _OUTPUT.")
            return
        self._spent += cost - self._costs.get(name, 0)
        self._costs[name] = cost
        if self._spent >= self._budget:
            self._stop("limit", f"The budget of ${self._budget:g} is spent. Raise --budget to go on.")

    def _stop(self, status: Status, reason: str) -> None:
        if not self._stopped:
            self._stopped = Stop(status=status, reason=reason)
            is_error = status == "error"
            for lane in self._lanes:
                if not (is_error and lane is asyncio.current_task()):  # The one that met the error records it.
                    lane.cancel()

    def _run(self, attempt: Attempt) -> RunFolder:
        return RunFolder(self._folder / "runs" / attempt.name)
