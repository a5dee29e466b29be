"""The commands that read the journals of stored runs. They need no sandbox."""

import asyncio
import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agent.cli.flags import Json, Run
from agent.cli.view import COLOURS, View
from agent.core.errors import UsageError
from agent.core.state import State
from agent.knowledge.past_runs import search_runs
from agent.report import read_result
from agent.settings import Settings
from agent.store.folder import RUNS, RunFolder, escape_controls, find_run, runs_in
from agent.store.journal import is_in_use, read_events
from agent.store.run_store import never_began


def ls(folder: Annotated[Path, Argument(metavar="DIR", help="A folder of runs.")] = Path("runs")) -> None:
    view = View()
    runs = runs_in(folder)
    for run in runs:
        try:
            state = State(read_events(run.journal))
        except UsageError as error:
            view.line(f"{run.path}  {error}", "red")
            continue
        status = state.finished.status if state.finished else "running" if is_in_use(run.journal) else "interrupted"
        task = " ".join(state.started.spec.prompt.split())[:60] if state.events else ""
        label = " (scripted)" if state.events and state.started.spec.replay else ""
        view.line(f"{run.path}  {status:<11} {state.replies:>3} steps{label}  {task}", COLOURS.get(status, ""))
    if not runs:
        view.line(f"There are no runs in {folder}.")


def show(run: Run, as_json: Json = False) -> None:
    folder, view = find_run(run), View()
    if not (state := State(read_events(folder.journal))).events:
        raise never_began(folder)
    if as_json:
        print(escape_controls(read_result(state, folder).model_dump_json(indent=2)))
        return
    for event in state.events:
        if event.type == "prompted" and event.by == "user":
            view.line(f"\n{event.text}", "bold")
        elif event.type == "answered" and (answer := " ".join(filter(None, [event.choice, event.text]))):
            view.line(answer, "bold")
        view.show(event)
    view.result(read_result(state, folder))


def search(
    query: Annotated[str, Argument(metavar="QUERY", help="A few words, in quotes.")],
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder of runs.")] = RUNS,
    limit: Annotated[int, Option(min=1, max=1000, metavar="N", help="The most hits to show.")] = 10,
    as_json: Annotated[bool, Option("--json", help="Print the hits as a JSON list.")] = False,
) -> None:
    if folder != RUNS and not folder.is_dir():
        raise UsageError(f"{folder} is not a folder of runs. Put a query of several words in quotes.")
    if RunFolder(folder).exists:
        raise UsageError(f"{folder} is one run. Give the folder that holds it.")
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
        view.line(f"Nothing matches in {folder}.")
