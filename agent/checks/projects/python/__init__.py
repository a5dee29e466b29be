"""Python projects, installed with uv."""

import re
from collections.abc import Sequence
from functools import cached_property

from agent.checks.projects.context import CheckContext
from agent.checks.projects.omissions import NotRun
from agent.checks.projects.project import Ecosystem, Kind, Launch, Project, Script
from agent.checks.projects.python import install, launches, steps
from agent.checks.projects.python.finding import Finder
from agent.checks.projects.python.project import Manifest
from agent.checks.projects.python.suites import PythonTests
from agent.core.outcomes import Check, Server

_WEB_FILE = re.compile(r"\.(html?|css|[cm]?js)$")
_OWN_PAGES = re.compile(r"(^|/)(docs?|htmlcov|templates)/")
_OTHER_SERVER = re.compile(r"\b(p?np[mx]|yarn|bunx?|node|http\.server)\b")
_SERVES_FILES = re.compile(
    r"StaticFiles|FileResponse|Jinja2Templates|render_template|send_(from_directory|static_file|file)"
    r"|HTTPRequestHandler|static_folder|\.frontend\("
)


class PythonProject(Manifest):
    @cached_property
    def app(self) -> launches.App | None:
        return launches.find_app(self)

    @cached_property
    def tests(self) -> PythonTests:
        return PythonTests(self)

    def claims(self, path: str) -> bool:
        """A page that the code neither serves nor ships is a site of its own."""
        if self.is_tooling or not super().claims(path):
            return path.endswith(".py") and super().claims(path)
        in_package = any(path.startswith(f"{self.path(package)}/") for package in self.packages)
        return not _WEB_FILE.search(path) or in_package or bool(_OWN_PAGES.search(path)) or self._serves_files

    @cached_property
    def _serves_files(self) -> bool:
        has_own_pages = self.app is not None and self.app.framework in ("django", "streamlit")
        return has_own_pages or any(map(_SERVES_FILES.search, self.modules.values()))

    @property
    def serves_builds(self) -> bool:
        """An app that mounts its front end's build does not start without it."""
        return self.app is not None and self._serves_files

    @property
    def install(self) -> str | None:
        return install.install_command(self, self._tools) if self.root is self else None

    @property
    def _tools(self) -> set[str]:
        """What the checks need, and the project may not list."""
        tools = set()
        for member in self.members:
            scripts = [member.script("tests"), member.script("lint"), member.script("types")]
            tools |= {script.name for script in scripts if script} - {"manage.py test"}
            if app := launches.find_app(member):
                tools |= {"uvicorn"} if app.framework == "fastapi" else set()
                tools |= set() if member.has_manifest else {app.framework}
        return tools

    def script(self, kind: Kind) -> Script | None:
        if kind == "tests":
            return self.tests.script
        return steps.lint_script(self) if kind == "lint" else steps.types_script(self) if kind == "types" else None

    def command(self, kind: Kind) -> str | None:
        return self.activated(script.body) if (script := self.script(kind)) else None

    def is_delegated(self, kind: Kind) -> bool:
        return kind == "serve" and self.app is not None and launches.is_served_by_neighbour(self)

    def takes(self, server: Server) -> bool:
        """A command such as `./serve.sh` is its own unless a project of another kind shares the folder."""
        is_shared = any(other.folder == self.folder for other in self.neighbours)
        is_unknown = self.app is not None and not is_shared and not _OTHER_SERVER.search(server.command)
        return launches.is_python_command(server.command) or is_unknown

    def launches(self, inside: Sequence[Project], served: Sequence[Server]) -> list[Launch]:
        if not self.app and any(map(launches.find_app, self.members[1:])):  # Its members serve themselves.
            return []
        return launches.launches(self, self.app, served)

    async def check_install(self, context: CheckContext) -> Check | None:
        if self.problem or self.root is not self:
            return await super().check_install(context)
        return await install.check_install(context, self, self._tools)

    async def check_build(self, context: CheckContext) -> Check | None:
        return await steps.check_syntax(context, self)

    async def check_entry(self, context: CheckContext, start: Project | None) -> Check | NotRun | None:
        return await steps.check_entry(context, self)


_FINDER = Finder(PythonProject)
PYTHON = Ecosystem(
    _FINDER.projects,
    lock_files=("uv.lock", "poetry.lock", "Pipfile.lock"),
    manifests=("pyproject.toml", "requirements.txt", "requirements-dev.txt", "Pipfile", ".python-version"),
    over_limit=_FINDER.over_limit,
)
