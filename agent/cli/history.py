"""The commands that read the journals of stored runs, and those that rename and delete them."""

import asyncio
import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agent.cli.flags import Json, Run
from agent.cli.view import COLOURS, View, padded
from agent.core.errors import UsageError
from agent.core.state import State
from agent.core.wording import N_, _, ngettext
from agent.knowledge.past_runs import forget_deleted, search_runs
from agent.report.labels import status_label
from agent.session.stored import get_result, not_refreshed, refresh
from agent.settings import Settings
from agent.store.folder import RUNS, RunFolder, escape_controls, find_run, given_title, rename_run, runs_in
from agent.store.journal import is_in_use, read_events
from agent.store.run_store import delete_run


def ls(folder: Annotated[Path, Argument(metavar="DIR", help=N_("A folder of runs."))] = Path("runs")) -> None:
    view = View()
    runs = runs_in(folder)
    problem = asyncio.run(refresh(runs, Settings.load()))
    for run in runs:
        try:
            state = State(read_events(run.journal))
        except UsageError as error:
            view.line(f"{run.path}  {error}", "red")
            continue
        status = state.finished.status if state.finished else "running" if is_in_use(run.journal) else "interrupted"
        title = (given_title(run) or state.title)[:60] if state.events else ""
        labels = [ngettext("{count:>3} step ", "{count:>3} steps", state.replies)]
        labels += [_("(scripted)")] if state.events and state.started.spec.replay else []
        labels += [_("(changed since)")] if state.finished and state.finished.changed_since else []
        view.line(
            f"{run.path}  {padded(status_label(status), 11)} {' '.join(labels)}  {title}", COLOURS.get(status, "")
        )
    if not runs:
        view.line(_("There are no runs in {folder}.", folder=folder))
    if problem:
        View(stderr=True).line(not_refreshed(problem), "yellow")


def show(run: Run, as_json: Json = False) -> None:
    folder, view = find_run(run), View()
    result = asyncio.run(get_result(folder.path))
    if as_json:
        print(result.as_json())
        return
    for event in read_events(folder.journal):
        if event.type == "prompted" and event.by == "user":
            view.line(f"\n{event.text}", "bold")
        elif event.type == "answered" and (answer := " ".join(filter(None, [event.choice, event.text]))):
            view.line(answer, "bold")
        view.show(event)
    view.result(result)


def rename(
    run: Run, title: Annotated[str, Argument(metavar="TITLE", help=N_("An empty one brings back the run's own."))]
) -> None:
    rename_run(find_run(run), title)


def delete(runs: Annotated[list[Path], Argument(metavar="RUN...", help=N_("Runs to delete for good."))]) -> None:
    folders = {folder.path.resolve(): folder for folder in map(find_run, runs)}
    try:
        for folder in folders.values():
            delete_run(folder)
            View().line(_("Deleted {run}.", run=folder.path))
    finally:
        asyncio.run(forget_deleted(Settings.load().cache_dir))


def search(
    query: Annotated[str, Argument(metavar="QUERY", help=N_("A few words, in quotes."))],
    folder: Annotated[Path, Argument(metavar="DIR", help=N_("A folder of runs."))] = RUNS,
    limit: Annotated[int, Option(min=1, max=1000, metavar="N", help=N_("The most hits to show."))] = 10,
    as_json: Annotated[bool, Option("--json", help=N_("Print the hits as a JSON list."))] = False,
) -> None:
    if folder != RUNS and not folder.is_dir():
        raise UsageError(_("{folder} is not a folder of runs. Put a query of several words in quotes.", folder=folder))
    if RunFolder(folder).exists:
        raise UsageError(_("{folder} is one run. Give the folder that holds it.", folder=folder))
    view, errors = View(), View(stderr=True)
    cache_dir = Settings.load().cache_dir
    hits = asyncio.run(search_runs(folder, query, limit, cache_dir, lambda text: errors.line(text, "yellow")))
    if as_json:
        print(escape_controls(json.dumps([asdict(hit) for hit in hits], ensure_ascii=False, indent=2)))
        return
    for hit in hits:
        view.line(f"{hit.run}  {hit.date[:16].replace('T', ' ')}  {hit.status}", COLOURS.get(hit.status, "yellow"))
        view.line(f"  {hit.kind}: {hit.excerpt}")
    if not hits:
        view.line(_("Nothing matches in {folder}.", folder=folder))
