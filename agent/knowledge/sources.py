"""Opens the user's documents and memory for a run. Their stores are imported only when they are used."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing
from pathlib import Path
from typing import TYPE_CHECKING

from agent.settings import Settings

if TYPE_CHECKING:
    from agent.knowledge.docs import Docs
    from agent.knowledge.embedding import Embedder
    from agent.knowledge.memory import Memory


def project_key(project: str | None) -> str | None:
    """A project is known by its folder's full path, or else by a name."""
    return str(Path(project).resolve()) if project and Path(project).is_dir() else project


async def _embedder(settings: Settings, stack: AsyncExitStack) -> "Embedder | None":
    if not (endpoint := settings.embedding_endpoint()):
        return None
    from agent.knowledge.embedding import Embedder

    return await stack.enter_async_context(aclosing(Embedder(endpoint)))


@asynccontextmanager
async def open_docs(folder: str, settings: Settings, notice: Callable[[str], None]) -> AsyncIterator["Docs"]:
    from agent.knowledge.docs import Docs

    async with AsyncExitStack() as stack:
        docs = await Docs.open(Path(folder), settings.cache_dir, await _embedder(settings, stack), notice)
        yield stack.enter_context(closing(docs))


@asynccontextmanager
async def open_memory(settings: Settings) -> AsyncIterator["Memory"]:
    from agent.knowledge.memory import Memory

    async with AsyncExitStack() as stack:
        yield stack.enter_context(closing(Memory(settings.data_dir / "memory.db", await _embedder(settings, stack))))


async def require_docs(folder: str, settings: Settings) -> None:
    """Refuse a folder with nothing to index before a run begins. The keyword index that this builds is kept."""
    async with open_docs(folder, settings.model_copy(update={"embedding_model": None}), lambda _: None):
        pass
