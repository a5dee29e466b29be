"""Runs a batch's attempts, several at a time. Running it again on the same folder resumes it."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import aclosing, suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from agent.batch.attempt import UNFINISHED, Attempt, Row, stored_result
from agent.batch.executors import Executor
from agent.batch.plan import NAME, BatchPlan, Manifest
from agent.batch.summary import Stop, Summary, write_summary
from agent.batch.task import SOLUTIONS
from agent.core.errors import UsageError
from agent.core.events import Described, Discarded, Event, Finished, Live, Replied, Status
from agent.core.wording import _
from agent.knowledge.sources import require_docs, require_search
from agent.store.folder import RunFolder, escape_controls, replace_file, require_free
from agent.store.journal import lock

_ROW_FILE = "attempt.json"
_ERRORS_IN_A_ROW = 20

Progress = Callable[[Row | None, int, int], None]
"""Called with each finished attempt's row, the number done and the total. The first call has no row."""


@dataclass
class Batch:
    plan: BatchPlan
    folder: Path
    executor: Executor
    jobs: int | None = None
    budget: float | None = None

    def __post_init__(self) -> None:
        self.folder = self.folder.absolute()
        self.summary: Summary | None = None
        self._rows: dict[str, Row] = {}
        self._costs: dict[str, float] = {}
        self._spent = 0.0
        self._errors = self._done = self._total = 0
        self._stopped: Stop | None = None
        self._consumers: list[asyncio.Task[None]] = []

    async def run(self, progress: Progress) -> None:
        manifest, lock_file = self.plan.manifest(), self.folder / "batch.lock"
        if not (lock_file.exists() or (self.folder / NAME).exists()):
            require_free(self.folder)
        if docs := self.plan.flags.get("docs"):
            await require_docs(docs, self.plan.settings, self.plan.include)
        if self.plan.flags.get("web") and not self.plan.remote:
            require_search(self.plan.settings)
        async with aclosing(self.executor):
            capacity = await self.executor.open()
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with lock(lock_file):
                (self.folder / "runs").mkdir(exist_ok=True)
                tasks = [task for task in self.plan.tasks if task.part("tests")]
                selected = manifest.columns
                if stored := Manifest.load(self.folder):
                    manifest = manifest.merged(
                        self.plan.continued(stored),
                        self.folder,
                        models_named=bool(self.plan.models),
                        agents_named=bool(self.plan.agents),
                    )
                    tasks = [task for task in tasks if task.id not in stored.tasks]
                await self.executor.validate_tests(tasks)
                replace_file(self.folder / NAME, manifest.model_dump_json(indent=2) + "\n")
                try:
                    waiting = self._load_rows(manifest, selected)
                    progress(None, self._done, self._total)
                    if waiting:
                        self._check_budget()
                    await self._run_all(iter(waiting), min(self.jobs or capacity, len(waiting)), progress)
                except asyncio.CancelledError:
                    self._stopped = Stop(status="interrupted", reason=_("Stopped by the user."))
                    raise
                finally:
                    self.summary = write_summary(self.folder, manifest, list(self._rows.values()), self._stopped)

    def _load_rows(self, manifest: Manifest, selected: list[tuple[str, str]]) -> list[Attempt]:
        """Load the rows that are stored, and return the attempts that are left."""
        waiting = []
        for attempt in self.plan.all_attempts(manifest):
            row, is_selected = None, (attempt.agent, attempt.model) in selected
            with suppress(FileNotFoundError, ValidationError):
                row = Row.model_validate_json((self._run_folder(attempt).path / _ROW_FILE).read_bytes())
            if not row or row.status in UNFINISHED:
                row = self._partial_row(attempt, "interrupted", _("It has not finished."), row)
                waiting += [attempt] if is_selected else []
            elif "audit" not in row.model_fields_set:  # An older Hutch stored it, and its journal has the rest.
                row = self._partial_row(attempt, row.status, row.reason, row)
            if row:
                self._rows[attempt.name] = row
                self._costs[attempt.name] = row.usage.cost or 0
            self._total += is_selected
        self._spent, self._done = sum(self._costs.values()), self._total - len(waiting)
        return waiting

    async def _run_all(self, waiting: Iterator[Attempt], jobs: int, progress: Progress) -> None:
        async def consumer() -> None:
            while not self._stopped and (attempt := next(waiting, None)):
                row = await self._run_attempt(attempt)
                self._done += 1
                progress(row, self._done, self._total)

        async with asyncio.TaskGroup() as consumers:
            self._consumers = [consumers.create_task(consumer()) for __ in range(jobs)]

    async def _run_attempt(self, attempt: Attempt) -> Row:
        name, folder = attempt.name, self._run_folder(attempt)

        def on_event(event: Event | Live) -> None:
            if isinstance(event, Replied | Discarded | Described):
                cost = (event.reply.usage if isinstance(event, Replied) else event.counted).cost
                self._record_cost(attempt, None if cost is None else self._costs.get(name, 0) + cost)
            elif isinstance(event, Finished) and event.fatal:
                self._stop("error", event.reason)

        try:
            row = await self.executor.run_attempt(attempt, folder, self.plan.settings_for(attempt.model), on_event)
        except asyncio.CancelledError:
            if partial := self._partial_row(attempt, "interrupted", _("The batch was stopped."), None):
                self._rows[name] = partial
            raise
        except Exception as error:  # One attempt's crash must not stop the others.
            reason = f"{type(error).__name__}: {error}"
            row = self._partial_row(attempt, "error", reason, None) or Row.of(attempt, "error", reason)
        self._rows[name] = row
        if folder.exists:
            with suppress(OSError):  # Without this file, the next start derives the row from the journal.
                replace_file(folder.path / _ROW_FILE, escape_controls(row.model_dump_json()) + "\n")
        self._errors = self._errors + 1 if row.status == "error" else 0
        if row.fatal or self._errors >= _ERRORS_IN_A_ROW:
            self._stop(
                "error",
                row.reason
                if row.fatal
                else _("{errors} errors in a row. The last: {reason}", errors=self._errors, reason=row.reason),
            )
        self._record_cost(attempt, row.usage.cost)
        return row

    def _partial_row(self, attempt: Attempt, status: Status, reason: str, stored: Row | None) -> Row | None:
        """The row of an attempt that has begun, with what it has spent so far."""
        with suppress(UsageError, OSError):
            if result := stored_result(self._run_folder(attempt)):
                return Row.of(attempt, stored.status if stored else status, stored.reason if stored else reason, result)
        return stored

    def _record_cost(self, attempt: Attempt, cost: float | None) -> None:
        """`cost` is the attempt's total so far, or None if it is unknown."""
        if self.budget is None or attempt.model == SOLUTIONS:
            return
        if cost is None:
            self._stop("limit", _("--budget needs the model's prices. Set HUTCH_PRICE_INPUT and HUTCH_PRICE_OUTPUT."))
            return
        self._spent += cost - self._costs.get(attempt.name, 0)
        self._costs[attempt.name] = cost
        self._check_budget()

    def _check_budget(self) -> None:
        if self.budget is not None and self._spent >= self.budget:
            self._stop(
                "limit", _("The budget of ${budget:g} is spent. Raise --budget to continue.", budget=self.budget)
            )

    def _stop(self, status: Status, reason: str) -> None:
        if not self._stopped:
            self._stopped = Stop(status=status, reason=reason)
            for consumer in self._consumers:
                if status != "error" or consumer is not asyncio.current_task():  # It must record its own error.
                    consumer.cancel()

    def _run_folder(self, attempt: Attempt) -> RunFolder:
        return RunFolder(self.folder / "runs" / attempt.name)
