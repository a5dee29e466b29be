"""Finds the Python projects, and answers the checks' questions about them. They are installed with uv."""

import posixpath
import re
import tomllib
from collections.abc import Sequence
from functools import cached_property

from agent.checks.projects.project import (
    MOST_PROJECTS,
    NOT_THE_PROJECT,
    DataStep,
    Ecosystem,
    Kind,
    Launch,
    Project,
    Script,
    assign_files,
    depth,
    owner,
    unclaimed,
)
from agent.checks.projects.python import data, install, launches, production, steps
from agent.checks.projects.python.project import REQUIREMENTS, Manifest
from agent.checks.projects.python.suites import PythonTests
from agent.checks.projects.running import CheckContext, NotRun
from agent.core.outcomes import Check, Server
from agent.core.recipe import NoRecipe, Part
from agent.core.wording import _
from agent.store.tree import Tree

_WEB_FILE = re.compile(r"\.(html?|css|[cm]?js)$")
_OWN_PAGES = re.compile(r"(^|/)(docs?|htmlcov|templates)/")
_OTHER_SERVER = re.compile(r"\b(p?np[mx]|yarn|bunx?|node|http\.server)\b")
_SERVES_FILES = re.compile(
    r"StaticFiles|FileResponse|Jinja2Templates|render_template|send_(from_directory|static_file|file)"
    r"|HTTPRequestHandler|static_folder|\.frontend\("
)
_MANIFEST = re.compile(rf"(?:^|/)(?:pyproject\.toml|setup\.py|Pipfile|{REQUIREMENTS.pattern})$")
_DOCS = re.compile(r"(^|/)docs?/")


class PythonProject(Manifest):
    migrates_in_steps = True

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
        has_own_pages = self.app is not None and self.app.framework in ("django", *launches.PAGE_FRAMEWORKS)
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

    def data_command(self, step: DataStep) -> str | None:
        return data.data_command(self, self.app, step)

    def is_delegated(self, kind: Kind) -> bool:
        return kind == "serve" and self.app is not None and launches.is_served_by_neighbour(self)

    def takes(self, server: Server) -> bool:
        """A command such as `./serve.sh` is its own unless a project of another kind shares the folder."""
        is_shared = any(other.folder == self.folder for other in self.neighbours)
        is_unknown = self.app is not None and not is_shared and not _OTHER_SERVER.search(server.command)
        return launches.is_python_command(server.command) or is_unknown

    def launches(self, inside: Sequence[Project], served: Sequence[Server]) -> list[Launch]:
        return [] if self._members_serve else launches.launches(self, self.app, served)

    @property
    def _members_serve(self) -> bool:
        return not self.app and any(map(launches.find_app, self.members[1:]))

    @property
    def version_commands(self) -> dict[str, str]:
        return {"python": ".venv/bin/python -V", "uv": "uv --version"} if self.install else {}

    async def setup(self, context: CheckContext) -> Part:
        part = await super().setup(context)
        return await install.pinned(context, self, part) if self.install else part

    async def production(self, context: CheckContext, served: Sequence[Server]) -> Part | NoRecipe:
        return Part() if self._members_serve else production.production(self, self.app, served)

    async def check_install(self, context: CheckContext) -> Check | None:
        if self.problem or self.root is not self:
            return await super().check_install(context)
        return await install.check_install(context, self, self._tools)

    async def check_build(self, context: CheckContext) -> Check | None:
        return await steps.check_syntax(context, self)

    async def try_again(self, context: CheckContext, check: Check) -> Check:
        return await steps.try_again(context, self, check)

    async def check_entry(self, context: CheckContext, start: Project | None) -> Check | NotRun | None:
        return await steps.check_entry(context, self)


def _projects(tree: Tree, paths: list[str], others: Sequence[Project]) -> list[Manifest]:
    found: dict[str, Manifest] = {}
    for folder in _folders(paths, examples=not others)[:MOST_PROJECTS]:
        project = _read(tree, folder)
        if parent := owner(found, folder):
            project.parent = parent
            parent.inner.append(project)
        found[folder] = project
    assign_files(found, paths)
    projects = [
        *found.values(),
        *_loose(tree, [path for path in paths if not owner(found, path)], others, found),
    ]
    for project in projects:
        project.neighbours = list(others)
    return projects


def _over_limit(tree: Tree, paths: list[str]) -> list[Manifest]:
    return [_read(tree, folder) for folder in _folders(paths, examples=False)[MOST_PROJECTS:]]


def _loose(tree: Tree, paths: list[str], others: Sequence[Project], found: dict[str, Manifest]) -> list[Manifest]:
    """The files with no manifest. Inside another project they count only if they serve or test something."""
    code = [path for path in paths if path.endswith(".py") and not _DOCS.search(path)]
    if others or found:
        code = [path for path in code if not NOT_THE_PROJECT.search(path)]
    if not code:
        return []
    folder = posixpath.commonpath([posixpath.dirname(path) for path in code])
    while folder and f"{folder}/__init__.py" in tree.entries:
        folder = posixpath.dirname(folder)
    project = PythonProject(tree, folder or ".")
    project.inner = [
        inner for inner in found.values() if not inner.parent and owner({project.folder: project}, inner.folder)
    ]
    assign_files({project.folder: project}, paths)
    if launches.find_app(project):
        return [project]
    project.is_tooling = bool(others or found) or any(path.endswith((".html", ".htm")) for path in paths)
    return [project] if unclaimed(code, others) or project.tests.cases() else []


def _read(tree: Tree, folder: str) -> Manifest:
    path = posixpath.normpath(f"{folder}/pyproject.toml")
    try:
        return PythonProject(tree, folder, manifest=tomllib.loads(tree.text(path)))
    except (ValueError, RecursionError) as error:
        return PythonProject(tree, folder, problem=_("{path} is not valid TOML: {error}", path=path, error=error))


def _folders(paths: list[str], *, examples: bool) -> list[str]:
    """Those with a manifest and Python code. `examples` and fixtures may count, if there is no other project."""
    with_code = {path[:at] for path in paths if path.endswith(".py") for at in range(len(path)) if path[at] == "/"}
    with_code |= {""} if any(path.endswith(".py") for path in paths) else set()
    candidates = [path for path in paths if path.endswith((".toml", ".txt", "setup.py", "Pipfile"))]
    found = [(path, at.start()) for path in candidates if not _DOCS.search(path) and (at := _MANIFEST.search(path))]
    # A module of a package may be called setup.py too.
    inits = {path for path in paths if path.endswith("__init__.py")}
    found = [(path, end) for path, end in found if not (path.endswith(".py") and f"{path[:end]}/__init__.py" in inits)]
    own = [(path, end) for path, end in found if not NOT_THE_PROJECT.search(path)]
    folders = {path[:end] for path, end in own or found * examples} & with_code
    return [folder or "." for folder in sorted(folders, key=lambda folder: (bool(folder), depth(folder), folder))]


PYTHON = Ecosystem(
    _projects,
    lock_files=("uv.lock", "poetry.lock", "Pipfile.lock"),
    manifests=("pyproject.toml", "requirements.txt", "requirements-dev.txt", "Pipfile", ".python-version"),
    over_limit=_over_limit,
)
