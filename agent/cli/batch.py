"""The command that runs many tasks."""

from pathlib import Path
from typing import Annotated

import typer

from agent.cli.runs import Checks, Docs, Env, Hosts, MaxCost, MaxSteps, MaxTime, Offline, Risky, Team, variables
from agent.errors import UsageError


def batch(
    tasks: Annotated[Path, typer.Argument(metavar="TASKS", help="A folder of tasks, or a JSONL or CSV file.")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="[default: batches/<name of TASKS>]")] = None,
    jobs: Annotated[int | None, typer.Option(min=1, metavar="N", help="Attempts at once. [default: what fits]")] = None,
    attempts: Annotated[int, typer.Option(min=1, max=1000, metavar="K", help="Attempts at each task.")] = 1,
    models: Annotated[
        list[str] | None, typer.Option("--model", metavar="NAME", help="A model to run; repeat it to compare.")
    ] = None,
    solutions: Annotated[bool, typer.Option("--solutions", help="Grade the reference solutions.")] = False,
    budget: Annotated[float | None, typer.Option(metavar="USD", help="Stop the batch once this is spent.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on a Dask cluster.")] = None,
    max_steps: MaxSteps = None,
    max_cost: MaxCost = None,
    max_time: MaxTime = None,
    offline: Offline = None,
    allow_hosts: Hosts = None,
    env: Env = None,
    risky: Risky = None,
    checks: Checks = None,
    docs: Docs = None,
    team: Team = None,
    memory: Annotated[bool, typer.Option("--memory", help="Give the model your global notes.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print summary.json alone on stdout.")] = False,
) -> None:
    """Run many tasks, each in its own sandbox. The same command again resumes. The --max flags are per attempt."""
    from importlib.util import find_spec

    from agent.batch.attempt import SOLUTIONS
    from agent.batch.driver import Batch
    from agent.batch.executors import Executor, LocalExecutor
    from agent.batch.plan import Plan
    from agent.batch.reading import read_tasks
    from agent.cli.batch_view import BatchView
    from agent.cli.signals import until_stopped
    from agent.settings import Settings

    if budget is not None and not budget > 0:
        raise UsageError("--budget must be more than 0.")
    if scheduler and not find_spec("distributed"):
        raise UsageError("--scheduler needs Dask. In Hutch's checkout, run: pip install '.[cluster]'")
    flags: dict[str, object] = {
        "max_steps": max_steps,
        "max_cost": max_cost,
        "max_time": max_time,
        "offline": offline,
        "risky": risky,
    }
    flags |= {"allow_hosts": allow_hosts, "env": variables(env), "checks": checks}
    flags |= {"docs": docs, "team": team, "memory": memory}
    names = [*(models or ()), *([SOLUTIONS] if solutions else ())]
    plan = Plan(read_tasks(tasks), Settings.load(), flags, names, attempts, remote=bool(scheduler))
    folder = out or Path("batches") / (tasks.resolve().stem + "-solutions" * solutions)
    view = BatchView(stderr=as_json)
    executor: Executor = LocalExecutor(plan.settings, view.line)
    if scheduler:
        from agent.batch.cluster import Cluster

        executor = Cluster(scheduler)
    work = Batch(plan, folder, executor, jobs=jobs, budget=budget)
    try:
        until_stopped(work.run(view.progress))
    finally:
        view.close()
    if not work.summary:
        raise typer.Exit(130)
    view.summary(work.summary, folder)
    if as_json:
        print((folder / "summary.json").read_text(encoding="utf-8"), end="")
    raise typer.Exit(work.summary.exit_code)
