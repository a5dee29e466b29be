"""`hutch memory`: the notes that later runs are given."""

from typing import Annotated

from typer import Argument, Typer

from agent.cli.flags import Project
from agent.cli.signals import async_command
from agent.cli.view import View
from agent.core.errors import UsageError
from agent.core.wording import N_, _
from agent.knowledge.sources import open_memory, project_key
from agent.settings import Settings

memory = Typer(no_args_is_help=True, rich_markup_mode=None)


@memory.command(help=N_("Add a note for all runs, or for those of one project."))
@async_command
async def add(text: Annotated[str, Argument(metavar="TEXT")], project: Project = None) -> None:
    async with open_memory(Settings.load()) as store:
        print(_("Kept as note {id}.", id=(await store.add(text, project_key(project))).id))


@memory.command("list", help=N_("List all notes, or those that the runs of one project get."))
@async_command
async def list_notes(project: Project = None) -> None:
    async with open_memory(Settings.load()) as store:
        notes = await store.notes(project_key(project), everything=project is None)
    everywhere = _("global")
    View().line(
        "\n".join(f"{note.id}  [{note.project or everywhere}]  {note.text}" for note in notes) or _("No notes.")
    )


@memory.command(help=N_("Delete a note."))
@async_command
async def forget(id: Annotated[int, Argument(metavar="ID", min=0, max=2**63 - 1)]) -> None:
    async with open_memory(Settings.load()) as store:
        if not await store.forget(id):
            raise UsageError(_("There is no note {id}. `hutch memory list` shows their numbers.", id=id))
    print(_("Forgot note {id}.", id=id))
