"""The app in a clean room. Each flow or command meets it as the checkpoint has it, whatever ran before."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from copy import copy
from dataclasses import replace
from typing import Self, TypeVar
from urllib.parse import urlsplit

from agent.checks.app.serving import (
    Builds,
    StartedServer,
    build_for_serving,
    pages_first,
    problem_of,
    require_started,
    start_servers,
    stop_servers,
)
from agent.checks.app.starts import Start, Starts, can_restore
from agent.checks.clean_room import CleanRoom
from agent.checks.projects.ecosystems import find_projects, plan_launches
from agent.checks.projects.project import DATA_STEPS
from agent.checks.projects.running import NotRun, run_check
from agent.core.actions import Action, Flow
from agent.core.concurrency import at_once
from agent.core.errors import ToolError
from agent.core.outcomes import Check, Server
from agent.core.recipe import Recipe
from agent.core.wording import _
from agent.runtime.browser import Servers, Visit
from agent.store.data import written_paths
from agent.store.tree import Tree
from sandbox import is_loopback

_SIDE_BY_SIDE = 4
_FILE_SERVERS = ("static", "site")
_GRACE = 5.0  # An app may save as it ends.
_CLOCK_FILE = "/tmp/hutch-clock"
_CLOCK = {"LD_PRELOAD": "/opt/hutch/clock.so", "HUTCH_CLOCK": _CLOCK_FILE}  # See docker/clock.c.

T = TypeVar("T")


async def set_up(room: CleanRoom, tree: Tree, *, lenient: bool) -> tuple[list[str], Builds]:
    """Install, set up the data, and build what even a dev server needs. Returns what failed, and those builds.

    Raises ToolError if a step fails, unless `lenient`. A project that the user brought may have had a broken Compose
    file or migration all along, so it is tried with those too.
    """
    problems: list[str] = []

    def record(checks: Iterable[Check | NotRun | None]) -> None:
        for check in checks:
            if isinstance(check, Check) and not check.held:
                problems.append(problem_of(check))
                if not (lenient or (room.is_brought and check.name in ("services", *DATA_STEPS))):
                    raise ToolError(problems[-1])

    record(await room.install(tree))
    projects = room.installed(find_projects(tree))
    record(await room.set_up_data(projects))
    builds = await build_for_serving(room, projects)
    record(check for check in builds.values() if check and not check.ok)
    return problems, builds


class RunningApp:
    """With a `recipe`, it runs as it is shipped. With none, it runs as its preview does."""

    def __init__(
        self,
        room: CleanRoom,
        files: Tree,
        started: list[StartedServer],
        files_once_started: Tree,
        recipe: Recipe | None = None,
    ) -> None:
        self.room, self.browser, self.run_folder, self.recipe = room, room.browser, room.run_folder, recipe
        self.started, self.refused_hosts = started, room.refused_hosts
        self._files, self._files_once_started = files, files_once_started
        self._visited = self._changed = self._shared = self._has_clock = self._browses = False
        self._starts = Starts()
        # A command-line program may exit with an error when it has no arguments.
        self.problems = [server.failure for server in started if server.problem and server.launch.ports]
        """What failed to install, build or start."""
        self._note_addresses()

    @classmethod
    async def start(cls, room: CleanRoom, tree: Tree, servers: Sequence[Server]) -> Self:
        """Start the dev servers of a tree that is built, with its data saved. Those that fail are in `started` too."""
        files = await room.snapshot()
        started = await start_servers(room, plan_launches(room.installed(find_projects(tree)), servers))
        return cls(room, files, started, await room.snapshot())

    @classmethod
    async def deploy(cls, room: CleanRoom, tree: Tree, servers: Sequence[Server]) -> Self:
        """Install, and start the dev servers. Raises ToolError as `set_up` does."""
        problems, __ = await set_up(room, tree, lenient=False)
        await room.save_data()
        app = await cls.start(room, tree, servers)
        app.problems[:0] = problems
        return app

    async def aclose(self) -> None:
        await stop_servers(self.started)
        await self.note_writes()

    def _note_addresses(self) -> None:
        """They are kept while a server is down, as the next reset starts it again."""
        serving = pages_first(self.started)
        if self.recipe:
            entry = self.recipe.entry
            serving.sort(key=lambda it: (it.launch.project.folder, it.launch.command) != (entry.project, entry.command))
        self.ports = [service.port for server in serving for service in server.services]
        self.url = serving[0].services[0].url + serving[0].launch.path if serving else ""
        """The page's address, or else the API's. It is empty if nothing is served."""
        self.project = serving[0].launch.project.folder if serving else "."

    def portable(self, flow: Flow) -> Flow:
        """The flow with paths in place of addresses, as the app may get another port in another sandbox."""
        inboxes = [status.inbox for status in self.room.provided.running if status.inbox]

        def path(url: str) -> str:
            parts = urlsplit(url)
            if not is_loopback(host := parts.hostname or "") or host.endswith(".localhost"):  # A path has no subdomain.
                return url
            if parts.port in (*self.ports[1:], *inboxes):
                return parts._replace(netloc=f"localhost:{parts.port}").geturl()
            return parts._replace(scheme="", netloc="", path=parts.path or "/").geturl()

        actions = [
            action.model_copy(update={"value": path(action.value or "")}) if action.action == "goto" else action
            for action in flow.actions
        ]
        return flow.model_copy(update={"url": path(flow.url), "actions": tuple(actions)})

    async def play(self, flow: Flow, *, probe: bool = False) -> Visit:
        """Only a play that holds can rest on a saved start. Any other is done again, with the start's own steps."""
        flow = self.portable(flow)
        start = await self._saved_start(flow)
        if start:
            await self._restart(start)
            self.mark_changed()
            seen = await self.browser.play(self._placed(flow), self._servers, probe=probe, restore=start.label)
            if seen.is_clean and seen.discriminates:
                return seen
            if seen.failure:
                self._starts.give_up(flow)
        await self._prepare(clock=any(action.action == "clock" for action in flow.actions))
        return await self.browser.play(self._placed(flow), self._servers, probe=probe)

    async def browse(self, url: str | None, actions: Sequence[Action], *, screens: int = 1) -> Visit:
        """With a `url`, begin as a flow does. With none, go on, unless the data has been reset since."""
        flow = self.portable(Flow(url=url or "/", actions=tuple(actions)))
        if url:
            await self._prepare(clock=True)  # A later call may move it, and a restart then would end the sessions.
            self._browses, url = True, self._placed(flow).url
        elif not self._browses:
            return Visit(url="", no_page=True)
        return await self.browser.browse(url, flow.actions, self._servers, screens=screens, empty=bool(url))

    def _drop_output(self) -> None:
        """So that what is read after a flow was printed during it."""
        for job in filter(None, (server.job for server in self.started)):
            job.process.read()

    def _placed(self, flow: Flow) -> Flow:
        if not self.url:
            raise ToolError(_("Nothing is served: the project has no page, and no script that opens a port."))
        origin = "{0.scheme}://{0.netloc}".format(urlsplit(self.url))
        url = self.url if flow.url == "/" else origin + flow.url if flow.url.startswith("/") else flow.url
        return flow.model_copy(update={"url": url})

    @property
    def inbox(self) -> int | None:
        return next((status.inbox for status in self.room.provided.running if status.inbox), None)

    @property
    def _servers(self) -> Servers:
        restart = None if self._shared else self._restart_with_data
        return Servers(self.ports, self.inbox, _CLOCK_FILE if self._has_clock else None, restart)

    async def _prepare(self, *, clock: bool) -> None:
        clock &= not self.is_front_end
        if clock and not self._has_clock:
            self._has_clock = self._changed = True
        await self.reset()
        self._changed |= clock

    async def _saved_start(self, flow: Flow) -> Start | None:
        """Saving costs a restart, so it waits for a start's second use. A front end's flows run at once instead."""
        if self.is_front_end or not can_restore(flow) or self._starts.is_new(flow):
            return None
        if label := self._starts.label_to_save(flow):
            await self.reset()
            steps = Flow(url=flow.url, actions=flow.actions[: flow.start])
            if (await self.browser.play(self._placed(steps), self._servers, screenshot=False, save=label)).is_clean:
                self.mark_changed()
                await self._stop()  # A database's file is whole only once its server has ended.
                await self.room.save_data(label)
                self._starts.keep(flow, Start(label, await self.room.snapshot()))
        return self._starts.saved(flow)

    async def run(self, name: str, command: str, *, url: str = "") -> Check:
        """Run a command beside the app as it now is. `url` stands in if the app has none."""
        # Beside a mere front end, the next reset looks for changed files, and that is enough.
        self._changed |= not self.is_front_end or "APP_URL" in command or "localhost" in command
        address = (self.url or url).removesuffix("/")
        return await run_check(self.room, name, command, env={"APP_URL": address} if address else {})

    @property
    def is_front_end(self) -> bool:
        is_static = all(
            server.launch.kind in (*_FILE_SERVERS, "bundler") and server.services for server in self.started
        )
        return is_static and not self.room.provided.running

    async def side_by_side(self, work: Sequence[Callable[[], Awaitable[T]]]) -> list[T] | None:
        """Play flows at once, with no reset between them. None if they changed data, and so may have met."""
        await self.reset()
        self._shared = True
        try:
            results = await at_once(work, _SIDE_BY_SIDE)
        finally:
            self._shared = False
        return None if await self._may_have_changed() else results

    @property
    def is_used(self) -> bool:
        return self._visited

    def mark_changed(self) -> None:
        self._changed = True

    async def reset(self) -> None:
        """Put the files and the services' data back and restart the servers, if anything may have changed them."""
        if self._shared:
            return
        if await self._may_have_changed():
            await self._restart()
        self._visited, self._changed, self.browser.wrote, self._browses = True, False, False, False
        self._drop_output()

    async def note_writes(self) -> None:
        """Note what has been written since the last reset. Before the first one, it may be the work of the tests."""
        if self._visited:
            self.room.app_wrote |= written_paths(self._files_once_started, await self.room.snapshot())

    async def _may_have_changed(self) -> bool:
        has_died = any(server.job and server.job.services and not server.services for server in self.started)
        if self._changed or self.browser.wrote or has_died:
            return True
        if self._visited and self.room.provided.running:  # A link in a mail writes on a GET.
            return True
        # A server of the project's own may count or delete on a GET, and keep that in memory.
        if self._visited and any(
            server.launch.kind == "program" and server.job and server.job.services for server in self.started
        ):
            return True
        return (await self.room.snapshot()).entries != self._files_once_started.entries

    async def _restart(self, start: Start | None = None) -> None:
        """Go back to the checkpoint, or to a saved start."""
        stopped = await self._stop()
        await self.note_writes()
        await self.room.roll_back(start.files if start else self._files)
        await self.room.reset_data(start.label if start else "")
        if self._has_clock:
            await self.room.box.run(f"head -c 8 /dev/zero | dd of={_CLOCK_FILE} conv=notrunc")
        await self._start_again(stopped)
        self._browses = False
        if start:
            self._drop_output()
        else:
            self._files_once_started = await self.room.snapshot()

    async def _restart_with_data(self) -> None:
        self.mark_changed()
        await self._start_again(await self._stop(grace=_GRACE))

    async def _stop(self, grace: float = 0) -> list[StartedServer]:
        """Those that may keep something, and those that are down."""
        serving = [server for server in self.started if server.job and server.job.services]
        has_back_end = any(server.launch.kind in ("program", "framework") for server in serving)
        # A bundler's plug-in may be the back end.
        stateless = (*_FILE_SERVERS, "bundler") if has_back_end else _FILE_SERVERS
        stale = [server for server in serving if server.launch.kind not in stateless or not server.services]
        await stop_servers(stale, grace)
        return stale

    async def _start_again(self, stopped: Sequence[StartedServer]) -> None:
        launches = []
        for server in stopped:
            assert server.job
            project = copy(server.launch.project)
            project.env = project.env | (_CLOCK if self._has_clock else {})
            ports = tuple(each.port for each in server.job.services)
            launches.append(replace(server.launch, project=project, known_ports=ports))
        again = await start_servers(self.room, launches)
        if any(server.problem for server in again):  # The next reset tries again.
            self.mark_changed()
            await stop_servers(again)
            require_started(again)
        self.started = [server for server in self.started if all(server is not old for old in stopped)] + again
        self._note_addresses()
