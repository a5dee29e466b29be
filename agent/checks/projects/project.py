"""The seam between the checks and an ecosystem: what the checks ask of a project, in whatever language."""

import posixpath
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import ClassVar, Literal, TypeVar

from agent.checks.projects.results import Results
from agent.checks.projects.running import CheckContext, NotRun, run_check
from agent.core.outcomes import Check, Server
from agent.core.recipe import NoRecipe, Part, Stage, Step, Tool
from agent.core.wording import _
from agent.store.tree import Tree

Kind = Literal["build", "types", "lint", "tests", "serve"]
DataStep = Literal["migrate", "seed"]
DATA_STEPS: tuple[DataStep, ...] = ("migrate", "seed")
MOST_PROJECTS = 40
_VERSION = re.compile(r"\d{1,3}\.\d{1,3}\.\d{1,3}")
NOT_THE_PROJECT = re.compile(
    r"(^|/)(\.[^/]+|dist|build|out|coverage|vendor|bower_components|examples?|templates?|(__)?(fixtures|tests?)(__)?)/"
)


@dataclass(frozen=True)
class Cases:
    """One test file. `imports` maps the name of each module that it imports to the names that it takes."""

    is_live: bool
    running: set[str]
    skipped: set[str]
    imports: dict[str, set[str]]


def module_name(path: str) -> str:
    """What an import calls a file, whichever folder, alias or suffix it goes by."""
    file = PurePosixPath(path)
    name = file.name.partition(".")[0]
    return file.parent.name if name in ("index", "__init__") and file.parent.name not in ("", "..") else name


@dataclass(frozen=True)
class Script:
    """How a project says that it does one job."""

    name: str
    body: str


@dataclass
class Project:
    """A folder of one ecosystem, which overrides what applies to it. `problem` says why its manifest is unusable."""

    ecosystem: ClassVar[str]
    migrates_in_steps: ClassVar[bool] = False
    """Its migrate command applies only what is new, so it may run on a database file of the user's."""

    tree: Tree
    folder: str
    problem: str = ""
    parent: "Project | None" = None
    """The nearest project above it, of the same ecosystem."""
    files: list[str] = field(default_factory=list)
    """Relative to the folder, without those of the same ecosystem's projects inside it."""
    is_loose: bool = False
    """It has no manifest, and stands for the pages that belong to no other project."""
    env: dict[str, str] = field(default_factory=dict)
    """Variables for its build and its servers."""

    @property
    def key(self) -> tuple[str, str]:
        """What stays the same from one checkpoint to the next. Two ecosystems may share a folder."""
        return self.ecosystem, self.folder

    def path(self, name: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, name))

    def has(self, name: str) -> bool:
        return self.path(name) in self.tree.entries

    def text(self, name: str) -> str:
        return self.tree.text(self.path(name))

    @cached_property
    def source(self) -> Tree:
        return self.tree.source()

    def ancestors(self) -> list["Project"]:
        return [self.parent, *self.parent.ancestors()] if self.parent else []

    def is_inside(self, other: "Project") -> bool:
        return any(above is other for above in self.ancestors())

    def claims(self, path: str) -> bool:
        """Whether a file of the workspace is this project's, so that no later ecosystem makes a project of it."""
        return self.folder == "." or path.startswith(f"{self.folder}/")

    @property
    def name(self) -> str:
        return ""

    @property
    def root(self) -> "Project":
        """The project whose install covers this one."""
        return self

    @property
    def install(self) -> str | None:
        """The command that installs its packages."""
        return None

    def script(self, kind: Kind) -> Script | None:
        """What does this job, if anything does that can fail."""
        return None

    def command(self, kind: Kind) -> str | None:
        """The command that does this job once."""
        return None

    def is_delegated(self, kind: Kind) -> bool:
        """Whether a project above this one does the job for it."""
        return False

    def does(self, kind: Kind) -> bool:
        return bool(self.script(kind)) or self.is_delegated(kind)

    def hidden_failure(self, kind: Kind) -> Script | None:
        """A script for this job that is not run because it could not fail, such as `tsc || true`."""
        return None

    def only_checks_types(self, script: Script) -> bool:
        """Whether a script does nothing but run the compiler of a typed language, so that it goes with the types."""
        return False

    def script_body(self, name: str) -> str | None:
        return None

    @cached_property
    def tests(self) -> "Tests":
        return Tests()

    @property
    def runs_built_code(self) -> bool:
        """Whether it must be built before it, or a project that uses it, is served."""
        return False

    @property
    def serves_builds(self) -> bool:
        """Whether it serves what other projects build, so that all are built before it starts."""
        return False

    def takes(self, server: Server) -> bool:
        """Whether a server that the model started in this folder is this project's."""
        return True

    def launches(self, inside: Sequence["Project"], served: Sequence[Server]) -> list["Launch"]:
        """What serves it. `inside` are the projects below it, and `served` the model's own servers in its folder."""
        return []

    def data_command(self, step: DataStep) -> str | None:
        """What makes or fills its database, where starting the app does not do that."""
        return None

    @property
    def version_commands(self) -> dict[str, str]:
        """For its runtime and its package manager, by name, the command that prints the version."""
        return {}

    @property
    def lock_files(self) -> list[str]:
        """The paths of the files that pin what its install chose, once that has run."""
        return []

    async def setup(self, context: CheckContext) -> Part:
        """Its part of a recipe up to the build, which is what the checks run."""
        commands: dict[Stage, str | None] = {
            "install": self.install,
            **{step: self.data_command(step) for step in DATA_STEPS},
            "build": None if self.is_delegated("build") else self.command("build"),
        }
        steps = [Step(stage=stage, folder=self.folder, command=it) for stage, it in commands.items() if it]
        tools = []
        for name, command in self.version_commands.items():
            answer = await context.box.run(command, cwd=self.folder, timeout=context.command_timeout)
            if version := _VERSION.search(answer.stdout):
                tools.append(Tool(name=name, version=version[0], folder=self.folder))
        return Part(steps=tuple(steps), tools=tuple(tools), lock_files=tuple(self.lock_files))

    async def production(self, context: CheckContext, served: Sequence[Server]) -> Part | NoRecipe:
        """What serves it with no dev server, once all is built. That holds even if another project's script serves it.

        `served` are the model's own servers in its folder.
        """
        return Part()

    async def check_install(self, context: CheckContext) -> Check | None:
        if self.problem:
            return Check(name="manifest", status="failed", evidence=self.problem, project=self.folder)
        return await run_check(context, "install", self.install, self.folder) if self.install else None

    async def check_settings(self, context: CheckContext) -> Check | None:
        """Fails if the project's settings would let a failing check succeed."""
        return None

    async def check_build(self, context: CheckContext) -> Check | None:
        return await self.run_job(context, "build")

    async def check_types(self, context: CheckContext, start: "Project | None") -> Check | NotRun | None:
        """`start` is this project as the user brought it."""
        return await self.run_job(context, "types")

    async def check_entry(self, context: CheckContext, start: "Project | None") -> Check | NotRun | None:
        """The last check of a project that is not served, such as the import of a library."""
        return None

    async def try_again(self, context: CheckContext, check: Check) -> Check:
        """A failed lint, type check or build: passed if it now passes, or else with the findings of its tools."""
        return check

    async def run_job(self, context: CheckContext, kind: Kind) -> Check | None:
        command = self.command(kind)
        if not command or self.is_delegated(kind):
            return None
        return await run_check(context, kind, command, self.folder, env=self.env)

    def name_hidden_failure(self, kind: Kind) -> NotRun | None:
        if not (script := self.hidden_failure(kind)):
            return None
        return NotRun(
            kind,
            self.folder,
            _("The script `{script}` hides its own failure, so it was not run.", script=script.body[:200]),
        )


class Tests:
    """A project's tests, as `suites.py` and `weakening.py` need them. A `path` is relative to the workspace."""

    def cases(self) -> dict[str, Cases]:
        """Each test file, by its name in `Project.files`."""
        return {}

    def live_files(self) -> list[str]:
        """The test files in which something still runs."""
        return [name for name, cases in self.cases().items() if cases.is_live]

    def is_material(self, path: str) -> bool:
        """Whether a file is a test, or a helper, fixture or snapshot of one."""
        return False

    def is_runner_config(self, path: str) -> bool:
        return False

    @property
    def names_runner(self) -> bool:
        """Whether the test command is known to call a test runner."""
        return False

    @property
    def unit_command(self) -> str | None:
        """A second test command, for the tests that need nothing else to be running."""
        return None

    @property
    def setup(self) -> str:
        """All that decides which tests run, as a value to compare."""
        return ""

    def manifests_with_setup(self, old: Project) -> dict[str, bytes]:
        """Today's manifests by path, with the test settings that `old` had in them."""
        return {}

    async def run(self, context: CheckContext, command: str) -> tuple[Check, Results]:
        """Run the tests. See `results.with_results`."""
        raise NotImplementedError

    def explain(self, check: Check, results: Results) -> Check | NotRun:
        """A failed run, amended if the work is not to blame for it."""
        return check


@dataclass(frozen=True)
class Launch:
    """`ports` is how many servers the command should bring up: none if it may be a command-line program."""

    project: Project
    command: str
    cwd: str
    ports: int = 1
    path: str = "/"
    has_page: bool = False
    kind: Literal["static", "site", "bundler", "framework", "program"] = "program"
    """A bundler's or a framework's dev server reloads changed code. A `site` is a recipe's page server.

    Any other command is a `program`.
    """
    known_ports: tuple[int, ...] = ()
    """The ports that it is known to open, so that no more are waited for."""


@dataclass(frozen=True)
class Ecosystem:
    find: Callable[[Tree, list[str], Sequence[Project]], Sequence[Project]]
    """Its projects among these source paths, each after those that it needs, given earlier ecosystems' projects."""
    lock_files: Collection[str] = ()
    manifests: Collection[str] = ()
    """The names of the other files that decide an install."""
    install_files: Callable[[Tree], list[str] | None] = lambda _: []
    """The paths that an install reads, or None if it may run or read the project's code."""
    over_limit: Callable[[Tree, list[str]], Sequence[Project]] = lambda *_: []
    """The projects that `find` leaves out, past MOST_PROJECTS."""


P = TypeVar("P", bound=Project)


def depth(path: str) -> int:
    return path.count("/")


def owner(found: dict[str, P], path: str) -> P | None:
    """The innermost of these projects, keyed by folder, that holds the path."""
    above = [folder for folder in found if path.startswith(f"{folder}/")]
    return found.get(max(above, key=len, default=".")) if path != "." else None


def assign_files(found: dict[str, P], paths: list[str]) -> None:
    for path in paths:
        if project := owner(found, path):
            project.files.append(path.removeprefix(f"{project.folder}/"))


def unclaimed(paths: list[str], projects: Sequence[Project]) -> list[str]:
    """The files that belong to no project. Examples and fixtures count only if there is no project at all."""
    return [
        path
        for path in paths
        if not (projects and NOT_THE_PROJECT.search(path)) and not any(project.claims(path) for project in projects)
    ]
