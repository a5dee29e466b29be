"""`hutch batch`: runs many tasks, and shows the progress and the scores."""

import time
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from typer import Argument, Exit, Option

from agent.batch.attempt import Row
from agent.batch.driver import Batch
from agent.batch.executors import Executor, LocalExecutor
from agent.batch.plan import BatchPlan
from agent.batch.reading import read_tasks
from agent.batch.summary import Summary
from agent.batch.task import SOLUTIONS, UNTOUCHED
from agent.cli.flags import Include, Team, with_spec_flags
from agent.cli.signals import run_until_signal
from agent.cli.view import COLOURS, View
from agent.core.errors import UsageError
from agent.core.wording import N_, _, ngettext
from agent.drivers.agents.launch import load_program
from agent.report.labels import status_label, tally, tally_counts
from agent.settings import Settings


@with_spec_flags
def batch(
    tasks: Annotated[Path, Argument(metavar="TASKS", help=N_("A folder of tasks, or a JSONL or CSV file."))],
    out: Annotated[
        Path | None, Option(metavar="DIR", help=N_("The batch's folder. [default: batches/<name of TASKS>]"))
    ] = None,
    jobs: Annotated[int | None, Option(min=1, metavar="N", help=N_("Attempts at once. [default: what fits]"))] = None,
    attempts: Annotated[int, Option(min=1, max=1000, metavar="K", help=N_("Attempts at each task."))] = 1,
    models: Annotated[
        list[str] | None, Option("--model", metavar="NAME", help=N_("A model to run; repeat it to compare."))
    ] = None,
    agents: Annotated[
        list[str] | None,
        Option(
            "--agent", metavar="NAME", help=N_("hutch, qwen-code, opencode, codex or a .toml file; repeat to compare.")
        ),
    ] = None,
    solutions: Annotated[bool, Option("--solutions", help=N_("Grade the reference solutions."))] = False,
    untouched: Annotated[bool, Option("--untouched", help=N_("Grade the starting projects as they are."))] = False,
    regrade: Annotated[bool, Option("--regrade", help=N_("Grade the stored attempts again, with no model."))] = False,
    budget: Annotated[float | None, Option(metavar="USD", help=N_("Stop the batch once this is spent."))] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help=N_("Run on a Dask cluster."))] = None,
    *,
    flags: dict[str, Any],
    include: Include = None,
    team: Team = None,
    memory: Annotated[bool, Option("--memory", help=N_("Give the model your global notes."))] = False,
    as_json: Annotated[bool, Option("--json", help=N_("Print summary.json alone on stdout."))] = False,
) -> None:
    if budget is not None and not budget > 0:
        raise UsageError(_("--budget must be more than 0."))
    if scheduler and not find_spec("distributed"):
        raise UsageError(_("--scheduler needs Dask. In Hutch's checkout, run: pip install '.[cluster]'"))
    flags |= {"include": include, "team": team, "memory": memory}
    names = [*(models or ()), *[SOLUTIONS] * solutions, *[UNTOUCHED] * untouched]
    programs = [load_program(agent) for agent in agents or ()]
    plan = BatchPlan(
        read_tasks(tasks),
        Settings.load(),
        flags,
        names,
        attempts,
        remote=bool(scheduler),
        agents=programs,
        regrade=regrade,
    )
    folder = out or Path("batches") / (tasks.resolve().stem + "-solutions" * solutions + "-untouched" * untouched)
    view = BatchView(stderr=as_json)
    executor: Executor = LocalExecutor(plan.settings, view.line)
    if scheduler:
        from agent.batch.cluster import Cluster  # Dask is optional.

        executor = Cluster(scheduler)
    work = Batch(plan, folder, executor, jobs, budget)
    try:
        run_until_signal(work.run(view.progress))
    finally:
        view.close()
    if not work.summary:
        raise Exit(130)
    view.summary(work.summary, folder)
    if as_json:
        print((folder / "summary.json").read_text(encoding="utf-8"), end="")
    raise Exit(work.summary.exit_code)


class BatchView(View):
    def __init__(self, *, stderr: bool) -> None:
        super().__init__(stderr=stderr)
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
        self._bar = Progress(*columns, console=self.console, transient=True, disable=not self.console.is_terminal)
        self._task = self._bar.add_task("")
        self._start_time, self._done_before = 0.0, 0

    def progress(self, row: Row | None, done: int, total: int) -> None:
        left = ""
        if row is None:
            self._start_time, self._done_before = time.monotonic(), done
            attempts = ngettext("{count} attempt", "{count} attempts", total)
            if done:
                attempts = _("{attempts}, of which {done} are finished already", attempts=attempts, done=done)
            self.line(attempts, "dim")
            self._bar.start()
        else:
            seconds = (time.monotonic() - self._start_time) / (done - self._done_before) * (total - done)
            left = _("about {time} left", time=timedelta(seconds=round(seconds)))
            why = "" if row.status == "passed" else f": {' '.join(row.reason.split())[:160]}"
            parts = f" ({tally(row.requirements)})" if row.requirements else ""
            text = f"[{done}/{total}, {left}] {status_label(row.status)} {row.run}{parts}{why}"
            self.line(text, COLOURS.get(row.status, "yellow"))
        self._bar.update(self._task, completed=done, total=total, description=left)

    def close(self) -> None:
        self._bar.live.stop()

    def summary(self, summary: Summary, folder: Path) -> None:
        self.line("\n" + tally_counts(dict([*summary.counts.items(), (N_("not begun"), summary.pending)])), "bold")
        for line in summary.lines():
            self.line(line)
        if summary.stopped:
            self.line(_("Stopped early. {reason}", reason=summary.stopped.reason), "yellow")
        if summary.stopped or summary.counts["error"]:
            self.line(_("Run the same command again to continue."))
        self.line(_("report: {folder}/report.html", folder=folder))
