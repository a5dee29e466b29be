"""Projects with a package.json."""

from collections.abc import Sequence
from functools import cached_property

from agent.checks.projects.context import CheckContext
from agent.checks.projects.node import finding, launches, scripts, steps
from agent.checks.projects.node.project import LOCK_FILES, Package
from agent.checks.projects.node.suites import NodeTests
from agent.checks.projects.omissions import NotRun
from agent.checks.projects.project import Ecosystem, Kind, Launch, Project, Script, Tests
from agent.core.outcomes import Check, Server


class NodeProject(Package):
    """Answers the checks' questions about a package."""

    def script(self, kind: Kind) -> Script | None:
        name = scripts.script_for(self, kind)
        return Script(name, self.scripts[name]) if name else None

    def only_checks_types(self, script: Script) -> bool:
        return scripts.only_runs_tsc(script.body)

    def script_body(self, name: str) -> str | None:
        return self.scripts.get(name)

    def command(self, kind: Kind) -> str | None:
        return scripts.command_for(self, kind)

    def is_delegated(self, kind: Kind) -> bool:
        return scripts.is_delegated(self, kind)

    def does(self, kind: Kind) -> bool:
        build = scripts.expanded_script(self, scripts.script_for(self, "build"))
        return super().does(kind) or (kind == "types" and bool(scripts.TYPE_CHECKER.search(build)))

    def hidden_failure(self, kind: Kind) -> Script | None:
        names = [] if self.script(kind) else scripts.scripts_for(self, kind)
        return next((Script(it, self.scripts[it]) for it in names if not scripts.does_nothing(self.scripts[it])), None)

    @cached_property
    def tests(self) -> Tests:
        return NodeTests(self)

    @property
    def runs_built_code(self) -> bool:
        """Dev servers build as they go. A `start` script, and a library that others import, need a build first."""
        script = scripts.script_for(self, "serve")
        return script != "dev" or "exports" in self.manifest or "dist/" in scripts.expanded_script(self, script)

    def launches(self, inside: Sequence[Project], served: Sequence[Server]) -> list[Launch]:
        return launches.launches(self, [member for member in inside if isinstance(member, Package)], served)

    def production_launch(self) -> Launch | None:
        return launches.production_launch(self)

    async def check_settings(self, context: CheckContext) -> Check | None:
        return await steps.check_settings(context, self)

    async def check_types(self, context: CheckContext, start: Project | None) -> Check | NotRun | None:
        return await steps.check_types(context, self, start if isinstance(start, Package) else None)

    async def check_entry(self, context: CheckContext, start: Project | None) -> Check | NotRun | None:
        return await steps.check_entry(context, self)


_finder = finding.Finder(NodeProject)
NODE = Ecosystem(_finder.packages, LOCK_FILES, finding.MANIFESTS, _finder.install_files, _finder.over_limit)
NODE_SERVER = Ecosystem(_finder.loose_server)
