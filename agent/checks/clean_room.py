"""A sandbox for a copy of one checkpoint. It shares no file, setting or process with the model's sandbox."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, closing
from functools import partial
from pathlib import Path

from agent.checks.projects.ecosystems import find_projects
from agent.checks.projects.project import Project
from agent.checks.projects.running import NotRun, run_check
from agent.core.events import Copied
from agent.core.outcomes import Check
from agent.core.wording import _
from agent.runtime.audit import NetworkAudit
from agent.runtime.browser import Browser
from agent.runtime.jobs import Jobs
from agent.store.checkpoints import Checkpoints, restore
from agent.store.example_env import with_example_env
from agent.store.repository import make_repository
from agent.store.tree import Tree
from agent.transfer.secrets import load_rules
from sandbox import EgressEvent, Options, Report, Sandbox


class CleanRoom:
    """Its workspace is a volume that goes with the container, so nothing that happens here reaches the host."""

    def __init__(
        self,
        options: Options,
        command_timeout: float,
        run_folder: Path,
        audit: NetworkAudit,
        origin: Copied | None = None,
    ) -> None:
        self.command_timeout, self.run_folder = command_timeout, run_folder
        self.on_check: Callable[[str], None] = lambda _name: None
        self.refused_hosts: Counter[str] = Counter()
        self.app_wrote: set[str] = set()
        """The files and folders that the app wrote while it was used."""
        self._audit, self._origin = audit, origin
        self.held_back = origin.held_back if origin else []
        self.masked = origin.masked if origin else []
        self.box: Sandbox = Sandbox(None, options, report=self._record)
        self.jobs = Jobs(lambda: self.box, lambda: 0, lambda _event: None, previews=False)
        self.browser = Browser(self.box)
        self._loaded = Tree.of({})
        self._installs: dict[tuple[str, str], Check | None] = {}
        self._cleanup = AsyncExitStack()

    def announce(self, check: str) -> None:
        self.on_check(check)

    def _record(self, report: Report) -> None:
        self._audit.record(report, self.box)
        if isinstance(report, EgressEvent) and not report.allowed and len(self.refused_hosts) < 1000:
            self.refused_hosts[report.host] += 1

    async def open(self) -> None:
        self._history = self._cleanup.enter_context(closing(Checkpoints(None, 0)))
        threading.Thread(target=load_rules).start()  # What goes into the room is searched for secrets first.
        await self._cleanup.enter_async_context(self.box)
        self._cleanup.push_async_callback(self.browser.aclose)

    async def aclose(self) -> None:
        await self._cleanup.aclose()

    async def install(self, tree: Tree) -> list[Check]:
        """Copy the tree in, and install it. An earlier call may have done that with the tree's `manifests_of`."""
        files, projects = with_example_env(tree), find_projects(tree)
        await restore(self.box, self._loaded, files)
        self._loaded = files
        if self._origin and self._origin.repository:
            await make_repository(self.box, tree)  # If this fails, a script that needs git says so.
        for project in projects:
            if project.key not in self._installs:
                install = partial(project.check_install, self)
                self._installs[project.key] = await self._audit.retry_if_delayed(self.box, install)
        return [check for project in projects if (check := self._installs[project.key])]

    def installed(self, projects: Sequence[Project]) -> list[Project]:
        """Those of the projects whose install worked."""
        failed = {key for key, check in self._installs.items() if check and not check.held}
        return [project for project in projects if failed.isdisjoint({project.key, project.root.key})]

    async def set_up_data(self, projects: Sequence[Project]) -> list[NotRun]:
        """Run the projects' own migrate and seed commands. One that fails may need a service, and fails no run."""
        commands = [(project.folder, command) for project in projects for command in project.data_commands()]
        checks = [await run_check(self, "data", command, folder, keep=600) for folder, command in commands]
        return [
            NotRun("data", it.project, _("`{command}` failed. {evidence}", command=it.command, evidence=it.evidence))
            for it in checks
            if not it.ok
        ]

    async def snapshot(self) -> Tree:
        await self._history.take(self.box, folders=self._origin.scanned_folders if self._origin else None)
        return self._history.latest

    async def roll_back(self, snapshot: Tree) -> None:
        await restore(self.box, await self.snapshot(), snapshot)
