"""Finds the Python projects in a workspace."""

import posixpath
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass

from agent.checks.projects.project import MOST_PROJECTS, NOT_THE_PROJECT, Project, assign_files, depth, owner, unclaimed
from agent.checks.projects.python.launches import find_app
from agent.checks.projects.python.project import REQUIREMENTS, Manifest
from agent.store.tree import Tree

_MANIFEST = re.compile(rf"(?:^|/)(?:pyproject\.toml|setup\.py|Pipfile|{REQUIREMENTS.pattern})$")
_DOCS = re.compile(r"(^|/)docs?/")


@dataclass(frozen=True)
class Finder:
    new: type[Manifest]

    def projects(self, tree: Tree, paths: list[str], others: Sequence[Project]) -> list[Manifest]:
        found: dict[str, Manifest] = {}
        for folder in _folders(paths, examples=not others)[:MOST_PROJECTS]:
            project = self._read(tree, folder)
            if parent := owner(found, folder):
                project.parent = parent
                parent.inner.append(project)
            found[folder] = project
        assign_files(found, paths)
        projects = [
            *found.values(),
            *self._loose(tree, [path for path in paths if not owner(found, path)], others, found),
        ]
        for project in projects:
            project.neighbours = list(others)
        return projects

    def over_limit(self, tree: Tree, paths: list[str]) -> list[Manifest]:
        return [self._read(tree, folder) for folder in _folders(paths, examples=False)[MOST_PROJECTS:]]

    def _loose(
        self, tree: Tree, paths: list[str], others: Sequence[Project], found: dict[str, Manifest]
    ) -> list[Manifest]:
        """The files with no manifest. Inside another project they count only if they serve or test something."""
        code = [path for path in paths if path.endswith(".py") and not _DOCS.search(path)]
        if others or found:
            code = [path for path in code if not NOT_THE_PROJECT.search(path)]
        if not code:
            return []
        folder = posixpath.commonpath([posixpath.dirname(path) for path in code])
        while folder and f"{folder}/__init__.py" in tree.entries:
            folder = posixpath.dirname(folder)
        project = self.new(tree, folder or ".")
        project.inner = [
            inner for inner in found.values() if not inner.parent and owner({project.folder: project}, inner.folder)
        ]
        assign_files({project.folder: project}, paths)
        if find_app(project):
            return [project]
        project.is_tooling = bool(others or found) or any(path.endswith((".html", ".htm")) for path in paths)
        return [project] if unclaimed(code, others) or project.tests.cases() else []

    def _read(self, tree: Tree, folder: str) -> Manifest:
        path = posixpath.normpath(f"{folder}/pyproject.toml")
        try:
            return self.new(tree, folder, manifest=tomllib.loads(tree.text(path)))
        except (ValueError, RecursionError) as error:
            return self.new(tree, folder, problem=f"{path} is not valid TOML: {error}")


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
