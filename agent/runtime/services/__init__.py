"""Starts the databases and mail servers that a project's files declare, in whichever sandbox holds the project."""

import asyncio
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from agent.runtime.services.needs import DECLARING, DEEPEST, MOST_BYTES, Needs, may_need, not_run
from agent.store.tree import Tree, TreeEntry
from sandbox import (
    OperationError,
    Sandbox,
    ServiceError,
    ServiceSpec,
    ServiceStatus,
    ServiceUnavailable,
    clip,
    strip_controls,
)

_MOST_LISTED = 3000
_NOT_ENTERED = (".git", "vendor", "docs")


@dataclass(frozen=True)
class Provided:
    """What runs for a project. `problem` is a fault of the project's that kept its services from starting."""

    needs: Needs = field(default_factory=Needs)
    running: Sequence[ServiceStatus] = ()
    problem: str = ""


def needs_of(tree: Tree, env: Mapping[str, str]) -> Needs:
    """What the Compose files declare, and the local addresses in `.env` or its example. `env` is the user's."""
    if not may_need(tree.entries, env):
        return Needs()
    from agent.runtime.services.reading import read_needs  # Most projects have no use for the readers.

    return read_needs(tree, env)


async def provide(box: Sandbox, needs: Needs) -> Provided:
    """Raises ServiceUnavailable if the project is not to blame. Files that can't be read stop nothing that runs."""
    if needs.problem or not (needs.services or box.uses_services):
        return Provided(needs, problem=needs.problem)
    try:
        return Provided(needs, await box.services.start(needs.services))
    except ServiceUnavailable:
        raise
    except ServiceError as error:
        return Provided(needs, problem=clip(strip_controls(str(error)), 3000))


def describe(status: ServiceStatus) -> str:
    """Such as `db: PostgreSQL 16, localhost:5432`."""
    places = [f"localhost:{port}" for port in status.ports if port != status.inbox]
    places += [f"http://localhost:{status.inbox}"] * bool(status.inbox)
    return ", ".join([f"{status.spec.name}: {status.program}", *places])


class WorkspaceServices:
    """Those of the workspace as it is now. It serves one sandbox."""

    def __init__(self, box: Sandbox) -> None:
        self._box = box
        self._provided = Provided()
        self._told = ""
        self._syncing = asyncio.Lock()

    async def sync(self) -> Provided:
        """Start what the files declare, and what has stopped. With no such file, this only lists the folders."""
        async with self._syncing:
            self._provided = await provide(self._box, await self._read())
        return self._provided

    async def specs(self) -> Sequence[ServiceSpec]:
        """For `docker compose up`."""
        if (needs := await self._read()).problem:
            raise ServiceError(needs.problem)
        return needs.services

    def news(self) -> str:
        """What the model has not been told of the last `sync`."""
        provided, lines = self._provided, []
        if provided.problem:
            lines.append(f"The project's services could not be started. {provided.problem}")
        if provided.running:
            lines.append("These services run now, with the accounts and databases that the project's files declare.")
            lines += [f"- {describe(status)}. {status.note}".rstrip() for status in provided.running]
        if provided.needs.unknown:
            lines.append(f"{not_run(provided.needs.unknown)} What needs them can't be checked.")
        text, told = "\n".join(lines), self._told
        self._told = text
        return f"[Hutch: {text}]" if text and text != told else ""

    async def _read(self) -> Needs:
        box = self._box
        try:
            if not may_need(await self._paths(DECLARING.pattern), box.options.env):  # Each command waits for this.
                return Needs()
            paths = await self._paths()
        except OperationError as error:
            return Needs(problem=strip_controls(str(error)))
        entries = {path: TreeEntry("file", 0o644, 0, path.encode(errors="replace")) for path in paths}
        tree = Tree(entries, partial(self._fetch, asyncio.get_running_loop()))
        return await asyncio.to_thread(needs_of, tree, box.options.env)

    async def _paths(self, named: str = "") -> list[str]:
        listing = await self._box.files.list(depth=DEEPEST + 1, limit=_MOST_LISTED, closed=_NOT_ENTERED, named=named)
        return [posixpath.normpath(path) for path in listing.entries if not path.endswith("/")]

    def _fetch(self, loop: asyncio.AbstractEventLoop, entry: TreeEntry) -> Iterator[bytes]:
        """Which files matter shows only while they are read, so the reader's thread asks the worker for each."""
        reading = self._box.files.read(entry.content.decode(), limit=MOST_BYTES)
        try:
            yield asyncio.run_coroutine_threadsafe(reading, loop).result()
        except OperationError as error:  # A listing has no sizes, so a file that is too large shows only now.
            yield b"\0" * (MOST_BYTES + 1) * (error.code == "EFBIG")
