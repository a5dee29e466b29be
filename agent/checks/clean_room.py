"""A sandbox for a copy of one checkpoint. It shares no file, setting or process with the model's sandbox.

Packages and caches in the home folder, such as ~/.cache and ~/.npm, are not reset between proofs.
"""

import asyncio
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, closing, suppress
from functools import partial
from pathlib import Path

from agent.checks.databases import check_services, held_back_variables
from agent.checks.projects.data import set_up_data
from agent.checks.projects.ecosystems import find_projects
from agent.checks.projects.project import DATA_STEPS, Project
from agent.checks.projects.running import NotRun
from agent.core.events import Copied
from agent.core.outcomes import Check
from agent.core.wording import _
from agent.runtime.audit import NetworkAudit
from agent.runtime.browser import Browser
from agent.runtime.jobs import Jobs
from agent.runtime.scratch import Scratch
from agent.runtime.services import Provided, needs_of, provide
from agent.store.checkpoints import Checkpoints, restore
from agent.store.example_env import with_example_env
from agent.store.repository import make_repository
from agent.store.tree import Tree
from agent.transfer.secrets import preload_rules
from sandbox import EgressEvent, Options, Report, Sandbox, SandboxError, ServiceSetup, clip

_FRAMEWORK_BUILDS = (".next", ".svelte-kit")
_BUILDS = "/tmp/hutch-builds"
_COPY_SECONDS = 300


async def _keep_data() -> bool:
    """A test script may end with `docker compose down -v`, and the proofs still need the saved data."""
    return False


def has_pages(tree: Tree) -> bool:
    return any(path.endswith((".html", ".tsx", ".jsx", ".vue", ".svelte")) for path in tree.entries)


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
        self.is_brought = origin is not None
        self.held_back = origin.held_back if origin else []
        self.masked = origin.masked if origin else []
        services = ServiceSetup(may_delete=_keep_data)
        self.box: Sandbox = Sandbox(None, options, report=self._record, services=services, await_removal=False)
        self.jobs = Jobs(lambda: self.box, lambda: 0, lambda _event: None, previews=False)
        self.browser = Browser(self.box)
        self.scratch = Scratch(self.box)
        self.provided = Provided()
        self._loaded = Tree.of({})
        self._installs: dict[tuple[str, str], Check | None] = {}
        self._builds: list[str] = []
        self._cleanup = AsyncExitStack()

    def announce(self, check: str) -> None:
        self.on_check(check)

    def _record(self, report: Report) -> None:
        self._audit.record(report, self.box)
        if isinstance(report, EgressEvent) and not report.allowed and len(self.refused_hosts) < 1000:
            self.refused_hosts[report.host] += 1

    async def open(self) -> None:
        self._history = self._cleanup.enter_context(closing(Checkpoints(None, 0)))
        preload_rules()  # What goes into the room is searched for secrets first.
        await self._cleanup.enter_async_context(self.box)
        self._cleanup.push_async_callback(self.browser.aclose)

    async def aclose(self) -> None:
        await self._cleanup.aclose()

    async def install(self, tree: Tree) -> list[Check]:
        """Copy the tree in, start its services with no data, and install it.

        An earlier call may have installed the tree's `manifests_of`.
        """
        files, projects = with_example_env(tree), find_projects(tree)
        await restore(self.box, self._loaded, files)
        self._loaded = files
        if self._origin and self._origin.repository:
            await make_repository(self.box, tree)  # If this fails, a script that needs git says so.
        self.provided = await provide(self.box, needs_of(tree, self.box.options.env))
        for project in projects:
            if project.key not in self._installs:
                install = partial(project.check_install, self)
                self._installs[project.key] = await self._audit.retry_if_delayed(self.box, install)
        if has_pages(tree):  # A build seldom keeps every core busy.
            self._cleanup.callback(asyncio.ensure_future(self._start_browser()).cancel)
        checks = [*(self._installs[project.key] for project in projects), check_services(self.provided, self.held_back)]
        return list(filter(None, checks))

    async def _start_browser(self) -> None:
        with suppress(SandboxError):  # The next check meets it too.
            await self.browser.start()

    def installed(self, projects: Sequence[Project]) -> list[Project]:
        """Those of the projects whose install worked."""
        failed = {key for key, check in self._installs.items() if check and not check.held}
        return [project for project in projects if failed.isdisjoint({project.key, project.root.key})]

    async def set_up_data(self, projects: Sequence[Project]) -> list[Check | NotRun]:
        """Run the projects' own migrate and seed commands. One that fails for want of something outside fails no run.

        That is so where the database is elsewhere, and for the seed of a project that the user brought, which often
        calls a payment or sign-in service.
        """
        lacks_variables = not self.provided.running and held_back_variables(self.held_back)
        is_elsewhere = self.provided.needs.has_outside_database or lacks_variables

        def judged(check: Check) -> Check | NotRun:
            if check.ok or not (is_elsewhere or (check.name == "seed" and self.is_brought)):
                return check
            reason = _("`{command}` failed. {evidence}", command=check.command, evidence=clip(check.evidence, 600))
            return NotRun(check.name, check.project, reason)

        return list(map(judged, await set_up_data(self, projects, DATA_STEPS)))

    async def keep_builds(self, folders: Sequence[str]) -> None:
        """Keep what frameworks have built in these folders, for `reset_data`. No snapshot has it.

        A dev server writes over it, and a production server caches pages there, with their data.
        """
        paths = shlex.join(f"./{folder}/{name}" for folder in dict.fromkeys(folders) for name in _FRAMEWORK_BUILDS)
        copy = f'for it in {paths}; do [ -d "$it" ] && cp -a --parents "$it" {_BUILDS}/files && echo "$it"; done'
        result = await self.box.run(f"mkdir -p {_BUILDS}/files; {copy}; touch {_BUILDS}/time", timeout=_COPY_SECONDS)
        self._builds = [path for path in shlex.split(paths) if path in result.stdout.splitlines()]

    async def save_data(self, label: str = "") -> None:
        """Keep the data outside the workspace as it is now, for `reset_data`. Both may end the open connections."""
        await self.scratch.save(label)
        if self.provided.running:
            await (self.box.services.backup(label) if label else self.box.services.save())

    async def reset_data(self, label: str = "") -> None:
        await self.scratch.restore(label)
        if self._builds:
            drop_new = f"find {shlex.join(self._builds)} ! -type d -newer {_BUILDS}/time -delete"
            await self.box.run(f"{drop_new}; cp -an {_BUILDS}/files/. .", timeout=_COPY_SECONDS)
        if self.provided.running:
            await (self.box.services.restore(label) if label else self.box.services.reset())

    async def snapshot(self) -> Tree:
        await self._history.take(self.box, folders=self._origin.scanned_folders if self._origin else None)
        return self._history.latest

    async def roll_back(self, snapshot: Tree) -> None:
        await restore(self.box, await self.snapshot(), snapshot)
