"""Finds the packages in a workspace."""

import json
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass

from agent.checks.projects.node.install import PIN_FILES, YARN_SETTINGS
from agent.checks.projects.node.project import LOCK_FILES, Package
from agent.checks.projects.project import MOST_PROJECTS, NOT_THE_PROJECT, Project, assign_files, depth, owner, unclaimed
from agent.checks.projects.static import entry_file
from agent.store.tree import Tree

MANIFESTS = ("package.json", "pnpm-workspace.yaml", ".npmrc", *PIN_FILES)
_INSTALL_CODE = {".pnpmfile.cjs", ".pnpmfile.mjs", "binding.gyp", *YARN_SETTINGS}
_INSTALL_SCRIPTS = ("install", "prepare", "prepublish", "dependencies")
_LOCAL = ("file:", "link:", "workspace:", ".", "/")
_MOST_SCRIPT_TEXT = 50_000
_SCRIPT = re.compile(r"\.[cm]?[jt]sx?$")


@dataclass(frozen=True)
class Finder:
    new: type[Package]

    def packages(self, tree: Tree, paths: list[str], others: Sequence[Project] = ()) -> list[Package]:
        """Examples and fixtures count only if there is no other package."""
        found: dict[str, Package] = {}
        for path in _manifests(paths)[:MOST_PROJECTS]:
            package = self._read(tree, path)
            package.parent = owner(found, package.folder)
            if not package.parent or _is_project(package):
                found[package.folder] = package
        assign_files(found, paths)
        return _in_order(list(found.values()))

    def loose_server(self, tree: Tree, paths: list[str], others: Sequence[Project]) -> list[Package]:
        """A server.js, or a page with scripts beside it: any of those may be a server or a test."""
        if not (entry := entry_file(paths, others)):
            return []
        package = self.new(tree, posixpath.dirname(entry) or ".", is_loose=True)
        assign_files({package.folder: package}, unclaimed(paths, others))
        return [package] if any(map(_SCRIPT.search, package.files)) else []

    def over_limit(self, tree: Tree, paths: list[str]) -> list[Package]:
        return list(filter(_is_project, (self._read(tree, path) for path in _manifests(paths)[MOST_PROJECTS:])))

    def install_files(self, tree: Tree) -> list[str] | None:
        names = {path: posixpath.basename(path) for path in tree.entries}
        if not _INSTALL_CODE.isdisjoint(names.values()):
            return None
        paths = [path for path, name in names.items() if name in (*MANIFESTS, *LOCK_FILES) or name.endswith(".patch")]
        for package in self.packages(tree, sorted(paths)):
            tables = [package.table(f"{kind}ependencies") for kind in ("d", "devD", "optionalD")]
            is_local = any(version.startswith(_LOCAL) for table in tables for version in table.values())
            runs_code = any(name.lower().endswith(_INSTALL_SCRIPTS) for name in package.scripts)
            # Until there is a lock file, the model is still choosing its packages.
            unsettled = package.install and not package.locked_by
            if runs_code or unsettled or package.members or is_local:
                return None
        return paths

    def _read(self, tree: Tree, path: str) -> Package:
        folder = posixpath.dirname(path) or "."
        try:
            manifest = json.loads(tree.text(path))
        except (ValueError, RecursionError) as error:
            return self.new(tree, folder, problem=f"{path} is not valid JSON: {error}")
        if not isinstance(manifest, dict):
            return self.new(tree, folder, problem=f"{path} must hold a JSON object.")
        package = self.new(tree, folder, manifest=manifest)
        if sum(map(len, package.scripts.values())) > _MOST_SCRIPT_TEXT:  # The host searches them many times.
            problem = f"The scripts of {path} are over {_MOST_SCRIPT_TEXT:,} characters. Move the long ones into files."
            return self.new(tree, folder, problem=problem)
        return package


def _manifests(paths: list[str]) -> list[str]:
    manifests = [path for path in paths if posixpath.basename(path) == "package.json"]
    return sorted([path for path in manifests if not NOT_THE_PROJECT.search(path)] or manifests, key=depth)


def _is_project(project: Package) -> bool:
    """A manifest such as {"type": "module"} only sets up a folder of its parent."""
    return bool(project.problem or project.manifest.keys() - {"type", "private"})


def _in_order(projects: list[Package]) -> list[Package]:
    ordered: list[Package] = []
    while projects:
        waiting = {project.name for project in projects}
        ready = (n for n, project in enumerate(projects) if not project.packages & waiting - {project.name})
        ordered.append(projects.pop(next(ready, 0)))
    return ordered
