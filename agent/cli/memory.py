"""The commands that keep the notes which runs are given."""

from typing import Annotated

import typer

from agent.cli.runs import Project
from agent.cli.signals import finish
from agent.errors import UsageError

app = typer.Typer(
    help="Keep preferences and project decisions for later runs.", no_args_is_help=True, rich_markup_mode=None
)


@app.command()
def add(text: Annotated[str, typer.Argument(metavar="TEXT")], project: Project = None) -> None:
    """Add a note for all runs, or for those of one project."""
    from agent.knowledge.sources import open_memory, project_key
    from agent.settings import Settings

    async def store() -> None:
        async with open_memory(Settings.load()) as memory:
            print(f"Kept as note {(await memory.add(text, project_key(project))).id}.")

    finish(store())


@app.command("list")
def list_notes(project: Project = None) -> None:
    """List all notes, or those that the runs of one project get."""
    from agent.cli.view import View
    from agent.knowledge.sources import open_memory, project_key
    from agent.settings import Settings

    async def show() -> None:
        async with open_memory(Settings.load()) as memory:
            notes = await memory.notes(project_key(project), everything=project is None)
        View().line("\n".join(f"{one.id}  [{one.project or 'global'}]  {one.text}" for one in notes) or "No notes.")

    finish(show())


@app.command()
def forget(id: Annotated[int, typer.Argument(metavar="ID", min=0, max=2**63 - 1)]) -> None:
    """Delete a note."""
    from agent.knowledge.sources import open_memory
    from agent.settings import Settings

    async def delete() -> None:
        async with open_memory(Settings.load()) as memory:
            if not await memory.forget(id):
                raise UsageError(f"There is no note {id}. `hutch memory list` shows their numbers.")
        print(f"Forgot note {id}.")

    finish(delete())
