"""The commands that read the journals of stored runs. They need no sandbox."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from agent.cli.flags import Json, Run
from agent.cli.view import COLOURS, View
from agent.core.errors import UsageError
from agent.core.state import State
from agent.report import read_result
from agent.store.folder import escape_controls, find_run, runs_in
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
