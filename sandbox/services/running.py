"""The services of one sandbox, and their data."""

import asyncio
import fcntl
import re
from array import array
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Sequence
from contextlib import ExitStack, aclosing, suppress
from typing import TypeVar

from sandbox.channel import Stream
from sandbox.errors import SandboxError
from sandbox.mirror import MirrorEvent
from sandbox.options import Options
from sandbox.services import (
    Dump,
    ServiceBusy,
    ServiceError,
    ServiceSetup,
    ServiceSpec,
    ServiceStatus,
    ServiceUnavailable,
    Table,
    VersionMismatch,
    reading,
)
from sandbox.services.addresses import place, store_of
from sandbox.services.install import Installer, install
from sandbox.services.programs import PROGRAM_OF, TOOLS, Release, choose, script
from sandbox.services.server import Box, Server, claim
from sandbox.services.shell import ScriptFailed, run
from sandbox.text import strip_controls
from sandbox.wording import _
from sandbox.worker.frames import SERVICE_DATA

_LABEL = re.compile(r"[\w-]{1,100}", re.ASCII)
_SAVED = "saved.state"  # No label has a dot.

T = TypeVar("T")


async def _all(work: Iterable[Awaitable[T]]) -> list[T]:
    """Let all finish before the first failure is raised, so that one broken service leaves the others running."""
    results = []
    for result in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results


class Services:
    """A service that was stopped stays known, and whatever reads it starts it again."""

    def __init__(
        self,
        box: Box,
        options: Options,
        setup: ServiceSetup,
        installer: Callable[[], Installer],
        report: Callable[[str], None],
    ) -> None:
        self._box, self._options, self._setup, self._installer, self._report = box, options, setup, installer, report
        self._env = {"ROOT": SERVICE_DATA if setup.folder else "/scratch/services", "DURABLE": "1" * bool(setup.folder)}
        self._servers: dict[str, Server] = {}
        self._routes: dict[str, Stream] = {}
        self._saved: set[str] = set()
        self._changing, self._fetching = asyncio.Lock(), asyncio.Lock()
        self._folder_lock: ExitStack | None = None

    @property
    def ports(self) -> set[int]:
        return {port for server in self._servers.values() for port in (*server.place.local, *server.place.ports)}

    def status(self) -> list[ServiceStatus]:
        return [server.status for server in self._servers.values()]

    def logs(self, name: str) -> str:
        return self.server(name).log

    def server(self, name: str) -> Server:
        """The service with this name or alias."""
        if name in self._servers:
            return self._servers[name]
        for server in self._servers.values():
            if name in server.spec.aliases:
                return server
        raise ServiceError(_("No service is named {name}.", name=strip_controls(name[:100])))

    async def start(self, specs: Sequence[ServiceSpec]) -> list[ServiceStatus]:
        """Run exactly these. Nothing is stopped until all can be had, and no table is ever deleted."""
        async with self._changing:
            if list(specs) != [server.spec for server in self._servers.values()]:
                await self._replace(await self._prepare(specs))
            await self._run_all(self._servers.values())
            return self.status()

    async def stop(self, names: Sequence[str] = ()) -> None:
        async with self._changing:
            await _all(server.stop() for server in self._named(names))

    async def resume(self, names: Sequence[str] = ()) -> list[Server]:
        """Start those that were stopped."""
        async with self._changing:
            await self._run_all(servers := self._named(names))
            return servers

    async def delete(self, names: Sequence[str] = ()) -> None:
        """Stop them and delete their data. With no names, that is the data of all services that ever ran here."""
        async with self._changing:
            servers = self._named(names)
            await _all(server.stop(grace=0) for server in servers)
            await self._script("delete", stores=[store_of(server.spec) for server in servers] if names else None)
            self._saved -= {server.spec.name for server in servers}

    async def save(self) -> None:
        """Remember the data as it is, for `reset`. PostgreSQL's connections are cut."""
        async with self._changing:
            servers = list(self._servers.values())
            await self._run_all(servers)
            await _all(server.run("save") for server in servers if server.program.resets_itself)
            if copied := [server for server in servers if not server.program.resets_itself]:
                await self._copy(_SAVED, copied)
            self._saved = set(self._servers)

    async def reset(self) -> None:
        """Go back to what `save` saw. A service that it did not see is emptied. All connections are cut."""

        async def reset(server: Server) -> None:
            saved = server.spec.name in self._saved
            if saved and server.program.resets_itself:
                await server.start()
                await server.run("reset")
            else:
                await server.stop(grace=0)
                await self._script("restore" if saved else "delete", _SAVED, [store_of(server.spec)])
                await server.start()

        async with self._changing:
            await _all(map(reset, self._servers.values()))

    async def backup(self, label: str) -> None:
        """Copy all data as it is at one moment, that of former services too. No connection is cut."""
        async with self._changing:
            await self._copy(_checked(label))

    async def restore(self, label: str) -> None:
        """Put a backup's data in place of the present data. A service that the backup lacks keeps its own."""
        async with self._changing:
            if label not in await self.backups():
                raise ServiceError(_("There is no backup named {label}.", label=_checked(label)))
            specs = [server.spec for server in self._servers.values()]
            await _all(server.stop() for server in self._servers.values())
            await self._script("restore", label)
            await self._replace(await self._prepare(specs))  # The data may be of another version than before.
            await self._run_all(self._servers.values())

    async def backups(self) -> list[str]:
        names = (await run(self._box.channel, script("backups"), self._env)).decode(errors="replace").split()
        return sorted(filter(_LABEL.fullmatch, names))

    async def drop_backup(self, label: str) -> None:
        async with self._changing:
            await self._script("drop_backup", _checked(label))

    async def inventory(self, name: str | None = None) -> list[Table]:
        servers = await self.resume([name] if name else [])
        return [table for found in await _all(map(reading.tables, servers)) for table in found]

    async def rows(self, table: Table, limit: int, offset: int = 0) -> list[list[str | None]]:
        """A page of rows in the order of their key, each cell as text that is cut at 2000 characters."""
        return await reading.rows((await self.resume([table.service]))[0], table, limit, offset)

    async def hashes(self, table: Table) -> "list[array[int]]":
        """For each column, a hash of each row's cell as text. NULL is 0."""
        return await reading.hashes((await self.resume([table.service]))[0], table)

    async def dumps(self) -> list[Dump]:
        return [dump for found in await _all(map(reading.dumps, await self.resume())) for dump in found]

    async def dump(self, dump: Dump) -> AsyncGenerator[bytes, None]:
        """Its bytes. A failure is raised at their end."""
        server = (await self.resume([dump.service]))[0]
        async with aclosing(reading.dump(server, dump.database, 4 * self._options.limits.disk)) as blocks:
            async for block in blocks:
                yield block

    async def fetch_tool(self, name: str) -> str:
        """The folder of one of the TOOLS, which is installed first if need be."""
        if not (release := TOOLS.get(name)):
            raise ServiceError(f"No tool is named {strip_controls(name[:100])}.")
        async with self._fetching:  # A parallel build asks many times at once.
            if release.prefix not in (await run(self._box.channel, script("installed"), {})).decode("latin-1").split():
                try:
                    await install(release, self._options, self._installer(), self._report)
                except ServiceUnavailable as error:  # The command that fails of it is not the project's fault.
                    self._box.packages.report(MirrorEvent("failed", "GET", "", str(error), host=name))
                    raise
        return release.prefix

    async def aclose(self) -> None:
        """A clean shutdown spares the next start a recovery. Throw-away data needs none."""
        grace = 10 if self._setup.folder else 0
        with suppress(SandboxError):
            await _all(server.stop(grace) for server in self._servers.values())
        if self._folder_lock:
            self._folder_lock.close()

    def _named(self, names: Sequence[str]) -> list[Server]:
        return list(dict.fromkeys(map(self.server, names)) or self._servers.values())

    async def _prepare(self, specs: Sequence[ServiceSpec]) -> list[Server]:
        """A server for each, with its program installed. An unchanged one is the one that is running."""
        places = place(specs)
        if not specs:
            return []
        survey = await self._script("survey", stores=[store_of(spec) for spec in specs])
        lines = survey.decode(errors="replace").split("\n")
        servers = []
        for spec, stored in zip(specs, lines + [""] * len(specs), strict=False):
            release = choose(spec, stored)
            if stored and stored != release.series and not await self._drop_if_empty(store_of(spec)):
                raise VersionMismatch(
                    _(
                        "The data of the service {name} is from {old}, and {new} can't open it. Go back to that "
                        "version. To change it, dump the data, run `docker compose down -v`, and then load the dump.",
                        name=spec.name,
                        old=Release(PROGRAM_OF[spec.kind], strip_controls(stored[:20])),
                        new=release,
                    )
                )
            old = self._servers.get(spec.name)
            same = old and (old.spec, old.release, old.place) == (spec, release, places[spec.name])
            servers.append(old if old and same else Server(self._box, spec, release, places[spec.name], self._env))
        missing = {server.release for server in servers if server.release.prefix not in lines[len(specs) :]}
        await _all(install(release, self._options, self._installer(), self._report) for release in missing)
        return servers

    async def _drop_if_empty(self, store: str) -> bool:
        """A project often names its version only after the default one has been started for it."""
        for server in self._servers.values():
            if store_of(server.spec) == store and server.running and not await reading.tables(server):
                await server.stop(grace=0)
                await self._script("delete", stores=[store])
                return True
        return False

    async def _replace(self, servers: list[Server]) -> None:
        gone = [server for server in self._servers.values() if server not in servers]
        await _all(server.stop() for server in gone)
        for server in gone:
            self._saved.discard(server.spec.name)
            if route := self._routes.pop(server.spec.name, None):
                route.close()
        self._servers = {server.spec.name: server for server in servers}
        names = {name: it.place.address for it in reversed(servers) for name in (*it.spec.aliases, it.spec.name)}
        await claim(self._box.channel.call("resolve", names=names), "DNS")

    async def _run_all(self, servers: Iterable[Server]) -> None:
        async def start(server: Server) -> None:
            name = server.spec.name
            if name not in self._routes:
                route = self._box.channel.open("forward", routes=server.place.forwards(server.program.binds_ipv6))
                await claim(route.started(), name)
                self._routes[name] = route
            await server.start()

        if stopped := [server for server in servers if not server.running]:
            try:
                await _all(map(start, stopped))
            finally:
                with suppress(SandboxError):
                    folders = "\n".join(server.folder for server in self._servers.values())
                    await run(self._box.channel, script("link_clients"), {"FOLDERS": folders})

    async def _copy(self, label: str, only: list[Server] | None = None) -> None:
        await _all(server.run("flush") for server in only or self._servers.values() if server.running)
        with self._box.channel.open("pause") as paused:
            await paused.started()
            await self._script("copy", label, [store_of(server.spec) for server in only] if only else None)
        await self._script("keep_copy", label)

    async def _script(self, operation: str, label: str = "", stores: list[str] | None = None) -> bytes:
        """Run an operation on the data, of all services if no `stores` are named."""
        self._lock_folder()
        env = self._env | {"LABEL": label} | ({} if stores is None else {"STORES": "\n".join(stores)})
        try:
            return await run(self._box.channel, script(operation), env)
        except ScriptFailed as error:
            raise ServiceError(_("The services' data could not be read or written: {cause}", cause=error)) from None

    def _lock_folder(self) -> None:
        """Keeps other Hutch processes out. Each server also locks its own data, as it may outlive this process."""
        if (folder := self._setup.folder) and not self._folder_lock:
            with ExitStack() as stack:
                try:
                    lock = stack.enter_context(open(folder.with_name(f"{folder.name}.lock"), "a"))
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise ServiceBusy(_("Another Hutch command is using this run's databases. End it first.")) from None
                except OSError as error:
                    raise ServiceUnavailable(
                        _("The services' data could not be read or written: {cause}", cause=error)
                    ) from None
                self._folder_lock = stack.pop_all()


def _checked(label: str) -> str:
    if not _LABEL.fullmatch(label):
        raise ValueError(f"{label!r} can't name a backup")
    return label
