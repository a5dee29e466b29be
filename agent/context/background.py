"""What a model is told besides its task: the project, the user's notes and the user's documents."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from agent.context.project import describe_project
from agent.knowledge.sources import open_memory
from agent.settings import Settings
from agent.store.run_store import RunStore
from agent.tools.knowledge import quote

if TYPE_CHECKING:
    from agent.knowledge.docs import Docs

_PASSAGES_OFFERED = 3


@dataclass
class Background:
    store: RunStore
    settings: Settings
    docs: "Docs | None"

    async def describe(self) -> list[str]:
        """The sections that end a system prompt."""
        spec, checkpoints = self.store.state.started.spec, self.store.checkpoints
        parts = describe_project(checkpoints.tree(1), checkpoints.latest)
        if spec.memory:
            async with open_memory(self.settings) as memory:
                if notes := await memory.recall(spec.prompt, spec.project):
                    parts.append("# The user's notes from earlier work\n" + "\n".join(f"- {n.text}" for n in notes))
        return parts

    async def passages(self, request: str) -> str:
        return quote(await self.docs.search(request, _PASSAGES_OFFERED)) if self.docs else ""
