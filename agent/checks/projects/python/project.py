"""A Python project as its manifests describe it."""

import configparser
import posixpath
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from agent.checks.projects.project import NOT_THE_PROJECT, Project, depth

TEST_FILE = re.compile(r"(^|/)(tests?|test_[^/]*|[^/]*_test)\.py$")
REQUIREMENTS = re.compile(r"([\w.-]*[-_])?requirements([-_.][\w.-]*|/[\w.-]+)?\.txt")
_NOT_THE_APP = re.compile(
    r"(^|/)(docs?|scripts|tools|benchmarks|migrations|alembic)/|(^|/)(setup|conftest|noxfile)\.py$"
)
_MOST_MODULES = 1000
_MOST_ENTRIES = 500
_LONGEST_PATTERN = 255


@dataclass
class Manifest(Project):
    """A folder with a pyproject.toml, a requirements.txt or a setup.py, or with Python files alone."""

    ecosystem = "python"

    manifest: dict[str, Any] = field(default_factory=dict)
    inner: list["Manifest"] = field(default_factory=list, compare=False, repr=False)
    """The Python projects directly inside it."""
    neighbours: list[Project] = field(default_factory=list, compare=False, repr=False)
    """The workspace's projects of earlier ecosystems."""
    is_tooling: bool = False
    """Its files are helper scripts beside a project of another kind, and are not run."""

    def table(self, *keys: str) -> Mapping[str, Any]:
        found: Any = self.manifest
        for key in keys:
            found = found.get(key) if isinstance(found, dict) else None
        return found if isinstance(found, dict) else {}

    def section(self, file: str, name: str) -> dict[str, str] | None:
        return ini_section(self.text(file), name)

    @property
    def name(self) -> str:
        return str(self.table("project").get("name") or self.table("tool", "poetry").get("name") or "")

    @cached_property
    def requirement_files(self) -> list[str]:
        return [name for name in self.files if REQUIREMENTS.fullmatch(name)]

    @property
    def has_manifest(self) -> bool:
        return bool(self.requirement_files) or any(map(self.has, ("pyproject.toml", "setup.py", "Pipfile")))

    def mentions(self, package: str) -> bool:
        """Whether a manifest names this package."""
        pattern = re.compile(rf"""(?im)(^|["']){package.replace("-", "[-_]")}(?![\w.-])""")
        return any(pattern.search(self.text(name)) for name in ("pyproject.toml", "Pipfile", *self.requirement_files))

    @cached_property
    def root(self) -> "Manifest":
        for above in self.ancestors():
            if isinstance(above, Manifest) and above._lists(posixpath.relpath(self.folder, above.folder)):
                return above
        return self

    def _lists(self, folder: str) -> bool:
        def matches(key: str) -> bool:
            patterns = strings(self.table("tool", "uv", "workspace").get(key))
            return any(fnmatchcase(folder, posixpath.normpath(pattern[:_LONGEST_PATTERN])) for pattern in patterns)

        return matches("members") and not matches("exclude")

    @property
    def members(self) -> list["Manifest"]:
        """Itself, and the projects inside it that share its environment."""
        below = list(self.inner)
        for project in below:
            below += project.inner
        return [self, *(project for project in below if project.root is self)]

    @cached_property
    def modules(self) -> dict[str, str]:
        """The text of the app's own modules, the shallowest first."""
        names = [name for name in self.files if name.endswith(".py") and not TEST_FILE.search(name)]
        names = [name for name in names if not (NOT_THE_PROJECT.search(name) or _NOT_THE_APP.search(name))]
        return {name: self.text(name) for name in sorted(names, key=depth)[:_MOST_MODULES]}

    @cached_property
    def packages(self) -> list[str]:
        """The folders of its top-level packages."""
        folders = [posixpath.dirname(name) for name in self.modules if name.endswith("/__init__.py")]
        return [folder for folder in folders if folder.removeprefix("src/").isidentifier()]

    @cached_property
    def manage(self) -> str | None:
        """Django's manage.py."""
        found = (name for name, text in self.modules.items() if f"/{name}".endswith("/manage.py") and "django" in text)
        return next(found, None)

    def activated(self, command: str) -> str:
        """The command, with the project's environment, for a shell in the project's folder."""
        script = posixpath.relpath(self.root.path(".venv/bin/activate"), self.folder)
        return f". {shlex.quote(script)} && {command}"


def in_folder(folder: str, command: str) -> str:
    return command if folder in ("", ".") else f"cd {shlex.quote(f'./{folder}')} && {command}"


def strings(value: object) -> list[str]:
    return [item for item in value[:_MOST_ENTRIES] if isinstance(item, str)] if isinstance(value, list) else []


def ini_section(text: str, name: str) -> dict[str, str] | None:
    """None if the file can't be read: the tool that needs it then says what is wrong with it."""
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(text[:100_000])
    except configparser.Error:
        return None
    return dict(parser[name]) if name in parser else None
