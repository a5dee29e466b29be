"""The command that runs many tasks."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from agent.batch.attempt import SOLUTIONS
from agent.batch.driver import Batch
from agent.batch.executors import Executor, LocalExecutor
from agent.batch.plan import Plan
from agent.batch.reading import read_tasks
from agent.cli.batch_view import BatchView
from agent.cli.flags import Team, with_spec_flags
from agent.cli.signals import run_until_signal
from agent.errors import UsageError
from agent.settings import Settings


@with_spec_flags
def batch(
    tasks: Annotated[Path, Argument(metavar="TASKS", help="A folder of tasks, or a JSONL or CSV file.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="[default: batches/<name of TASKS>]")] = None,
    jobs: Annotated[int | None, Option(min=1, metavar="N", help="Attempts at once. [default: what fits]")] = None,
    attempts: Annotated[int, Option(min=1, max=1000, metavar="K", help="Attempts at each task.")] = 1,
    models: Annotated[
        list[str] | None, Option("--model", metavar="NAME", help="A model to run; repeat it to compare.")
    ] = None,
    solutions: Annotated[bool, Option("--solutions", help="Grade the reference solutions.")] = False,
    budget: Annotated[float | None, Option(metavar="USD", help="Stop the batch once this is spent.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on a Dask cluster.")] = None,
    *,
    flags: dict[str, Any],
    team: Team = None,
    memory: Annotated[bool, Option("--memory", help="Give the model your global notes.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print summary.json alone on stdout.")] = False,
) -> None:
    if budget is not None and not budget > 0:
        raise UsageError("--budget must be more than 0.")
    if scheduler and not find_spec("distributed"):
        raise UsageError("--scheduler needs Dask. In Hutch's checkout, run: pip install '.[cluster]'")
    flags |= {"team": team, "memory": memory}
    names = [*(models or ()), *([SOLUTIONS] if solutions else ())]
    plan = Plan(read_tasks(tasks), Settings.load(), flags, names, attempts, remote=bool(scheduler))
    folder = out or Path("batches") / (tasks.resolve().stem + "-solutions" * solutions)
    view = BatchView(stderr=as_json)
    executor: Executor = LocalExecutor(plan.settings, view.line)
    if scheduler:
        from agent.batch.cluster import Cluster  # Dask is optional.

        executor = Cluster(scheduler)
    work = Batch(plan, folder, executor, jobs=jobs, budget=budget)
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
