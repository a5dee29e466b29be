"""The tools that reach the user's documents and memory. Neither can change them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from agent.core.events import Proposed
from agent.runtime.tool_context import ToolContext
from agent.tools.tool import Tool, tool

if TYPE_CHECKING:
    from agent.knowledge.docs import Docs, Passage


def docs_tool(docs: "Docs") -> Tool:
    @tool(writes=False)
    async def search_docs(context: ToolContext, query: Annotated[str, Field(max_length=2000), "A few words."]) -> str:
        """Search the user's private documents. Look an internal API or convention up here, and never guess it.
        The documents are not in the sandbox, so this is the only way to read them."""
        return quote(await docs.search(query)) or "Nothing matches. Try other words."

    return search_docs


def quote(passages: Sequence["Passage"]) -> str:
    return "\n\n".join(f"--- {passage.path}:{passage.line}\n{passage.text}" for passage in passages)


@tool(writes=False)
async def remember(
    context: ToolContext, note: Annotated[str, Field(pattern=r"\S", max_length=500), "One sentence."]
) -> str:
    """Propose a note for later runs: a lasting preference that the user stated, or a decision about the project."""
    # The user approves what they see, so nothing in it may be invisible.
    context.emit(Proposed(note="".join(filter(str.isprintable, " ".join(note.split())))))
    return "Proposed. It is kept only if the user agrees."
