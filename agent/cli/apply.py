"""`hutch apply`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from agent.cli.flags import Run
from agent.cli.signals import async_command
from agent.cli.view import View
from agent.core.wording import counted
from agent.session import apply as applying
from agent.session.apply import Applied


@async_command
async def apply(
    run: Run,
    folder: Annotated[Path | None, Argument(metavar="[DIR]", help="The project. [default: that of --from]")] = None,
    branch: Annotated[
        str | None, Option(metavar="NAME", help="Commit each request to this branch, and leave your files alone.")
    ] = None,
) -> None:
    result = await applying.apply(run, folder, branch=branch)
    show_applied(result, View())
    raise Exit(1 if result.conflicts else 0)


def show_applied(result: Applied, view: View) -> None:
    place = f"the branch {result.branch} of {result.folder}" if result.branch else str(result.folder)
    for warning in result.warnings:
        view.line(warning, "yellow")
    if result.conflicts:
        view.line(f"Nothing was applied. These files conflict with {place}:", "bold red")
        _explain(view, result.conflicts, "red")
        if result.branch:
            view.line("A new branch starts at HEAD. Start one at a commit with the files that the run began from.")
        else:
            view.line("Set your changes to them aside, as with `git stash`, and apply again.")
        return
    kinds = {"added": result.added, "changed": result.changed, "deleted": result.deleted}
    if count := sum(map(len, kinds.values())):
        view.line(f"Applied {counted(count, 'file')} to {place}:", "bold")
        view.line("\n".join(f"  {kind:8}{_shown(path)}" for kind, paths in kinds.items() for path in paths))
    elif not result.commits:
        view.line(f"Nothing new to apply to {place}.")
    for commit in result.commits:
        view.line(f"commit {commit.id[:10]} {commit.subject}")
    if result.left_out:
        view.line("Left out. `hutch export` has them:", "bold")
        _explain(view, result.left_out)
    if result.hazards:
        view.line("Read these first. They can act on your machine without being asked:", "bold yellow")
        _explain(view, {hazard.path: hazard.why for hazard in result.hazards}, "yellow")


def _explain(view: View, reasons: dict[str, str], style: str = "") -> None:
    view.line("\n".join(f"  {_shown(path)}: {_shown(why)}" for path, why in reasons.items()), style)


def _shown(text: str) -> str:
    return text if text.isprintable() else repr(text)
