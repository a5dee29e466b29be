"""The tools that every run has."""

from collections.abc import Iterable

from agent.core.errors import UsageError
from agent.core.spec import Spec
from agent.tools import browse, commands, files
from agent.tools.tool import Tool

TOOLS = (
    files.read_file,
    files.write_file,
    files.edit_file,
    files.list_directory,
    files.search_files,
    commands.execute_command,
    commands.start_server,
    commands.read_process,
    commands.stop_process,
    browse.browse,
)


def require_free_names(own: Iterable[Tool], spec: Spec, also: Iterable[str] = ()) -> None:
    """A model calls a tool by its name, so of two with one name, one could never be called."""
    taken = {tool.name for tool in TOOLS} | {"plan", "prove", "give_up", "dispute", *also}
    taken |= {"remember"} if spec.memory else set()
    taken |= {"search_docs"} if spec.docs else set()
    taken |= {"search_history"} if spec.history else set()  # Otherwise the program's own takes its place.
    taken |= {"web_search", "read_url"} if spec.web else set()
    taken |= {"view_page", "hand_over"} if spec.team else set()
    for tool in own:
        if tool.name in taken:
            raise UsageError(f"This run already has a tool named {tool.name}. Give your function another name.")
        taken.add(tool.name)
