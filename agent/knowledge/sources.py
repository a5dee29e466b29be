"""Opens the user's documents and memory for a run."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from agent.knowledge.embedding import Embedder
from agent.knowledge.memory import Memory
from agent.settings import Settings
from agent.store.folder import find_run
from agent.store.journal import read_events

if TYPE_CHECKING:
    from agent.knowledge.docs import Docs


def project_key(project: str | None) -> str | None:
    """A project is known by its folder's full path, or else by a name."""
    return str(Path(project).resolve()) if project and Path(project).is_dir() else project


def locate_runs(names: Sequence[str]) -> tuple[str, ...]:
    """The runs' full paths. One that can't be read is refused before the work begins."""
    runs = [find_run(name) for name in names]
    for run in runs:
        read_events(run.journal)
    return tuple(dict.fromkeys(str(run.path.resolve()) for run in runs))


def _embedder(settings: Settings) -> AbstractAsyncContextManager[Embedder | None]:
    endpoint = settings.embedding_endpoint()
    return aclosing(Embedder(endpoint)) if endpoint else nullcontext()


@asynccontextmanager
async def open_docs(
    folder: str, settings: Settings, notice: Callable[[str], None], include: Sequence[str]
) -> AsyncIterator["Docs"]:
    from agent.knowledge.docs import Docs  # Its parsers are slow to import, and most runs have no --docs.

    async with _embedder(settings) as embedder:
        with closing(await Docs.open(Path(folder), settings.cache_dir, embedder, notice, include)) as docs:
            yield docs


@asynccontextmanager
async def open_memory(settings: Settings, notice: Callable[[str], None] = lambda _: None) -> AsyncIterator[Memory]:
    async with _embedder(settings) as embedder:
        with closing(Memory(settings.data_dir / "memory.db", embedder, notice)) as memory:
            yield memory


async def require_docs(folder: str, settings: Settings, include: Sequence[str]) -> None:
    """Refuse a folder with nothing to index before a run begins. The keyword index that this builds is kept."""
    async with open_docs(folder, settings.model_copy(update={"embedding_model": None}), lambda _: None, include):
        pass


def require_search(settings: Settings) -> None:
    """Raise UsageError if a search service is set that can't work."""
    from agent.knowledge.web.search import SearchService

    SearchService.of(settings)
