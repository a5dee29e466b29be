"""Finds the projects with a package.json, and answers the checks' questions about them."""

import json
import posixpath
import re
from collections.abc import Sequence
from functools import cached_property

from agent.checks.projects.node import data, launches, scripts, steps
from agent.checks.projects.node.production import production
from agent.checks.projects.node.project import LOCK_FILES, PIN_FILES, YARN_SETTINGS, Package
from agent.checks.projects.node.suites import NodeTests
from agent.checks.projects.project import (
    MOST_PROJECTS,
    NOT_THE_PROJECT,
    DataStep,
    Ecosystem,
    Kind,
    Launch,
    Project,
    Script,
    Tests,
    assign_files,
    depth,
    owner,
    unclaimed,
)
from agent.checks.projects.running import CheckContext, NotRun
from agent.checks.projects.static import entry_file
from agent.core.outcomes import Check, Server
from agent.core.recipe import NoRecipe, Part, Step
from agent.core.wording import _
from agent.store.tree import Tree

MANIFESTS = ("package.json", "pnpm-workspace.yaml", ".npmrc", *PIN_FILES)
_INSTALL_CODE = {".pnpmfile.cjs", ".pnpmfile.mjs", "binding.gyp", *YARN_SETTINGS}
_INSTALL_SCRIPTS = ("install", "prepare", "prepublish", "dependencies")
_LOCAL = ("file:", "link:", "portal:", ".", "/")
_MOST_SCRIPT_TEXT = 50_000
_SCRIPT = re.compile(r"\.[cm]?[jt]sx?$")


class NodeProject(Package):
    def script(self, kind: Kind) -> Script | None:
        name = scripts.script_for(self, kind)
        return Script(name, self.scripts[name]) if name else None

    def only_checks_types(self, script: Script) -> bool:
        return scripts.only_runs_tsc(script.body)

    def script_body(self, name: str) -> str | None:
        return self.scripts.get(name)

    def command(self, kind: Kind) -> str | None:
        return scripts.command_for(self, kind)

    def data_command(self, step: DataStep) -> str | None:
        return data.data_command(self, step)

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

    async def setup(self, context: CheckContext) -> Part:
        part = await super().setup(context)
        if not (command := data.client_command(self)):
            return part
        # The checks get the client from the migration. A server builds before it has a database.
        step = Step(stage="install", folder=self.folder, command=command)
        return part.model_copy(update={"steps": (*part.steps, step)})

    async def production(self, context: CheckContext, served: Sequence[Server]) -> Part | NoRecipe:
        return await production(context, self, served)

    async def check_settings(self, context: CheckContext) -> Check | None:
        return await steps.check_settings(context, self)

    async def check_types(self, context: CheckContext, start: Project | None) -> Check | NotRun | None:
        return await steps.check_types(context, self, start if isinstance(start, Package) else None)

    async def try_again(self, context: CheckContext, check: Check) -> Check:
        return await steps.try_again(context, self, check)

    async def check_entry(self, context: CheckContext, start: Project | None) -> Check | NotRun | None:
        return await steps.check_entry(context, self)


def _packages(tree: Tree, paths: list[str], others: Sequence[Project] = ()) -> list[Package]:
    """Examples and fixtures count only if there is no other package."""
    found: dict[str, Package] = {}
    for path in _manifests(paths)[:MOST_PROJECTS]:
        package = _read(tree, path)
        package.parent = owner(found, package.folder)
        if not package.parent or _is_project(package):
            found[package.folder] = package
    assign_files(found, paths)
    for package in found.values():
        for above in package.packages_above:
            above.inside.append(package)
    return _in_order(list(found.values()))


def _loose_server(tree: Tree, paths: list[str], others: Sequence[Project]) -> list[Package]:
    """A server.js, or a page with scripts beside it: any of those may be a server or a test."""
    if not (entry := entry_file(paths, others)):
        return []
    package = NodeProject(tree, posixpath.dirname(entry) or ".", is_loose=True)
    assign_files({package.folder: package}, unclaimed(paths, others))
    return [package] if any(map(_SCRIPT.search, package.files)) else []


def _over_limit(tree: Tree, paths: list[str]) -> list[Package]:
    return list(filter(_is_project, (_read(tree, path) for path in _manifests(paths)[MOST_PROJECTS:])))


def _install_files(tree: Tree) -> list[str] | None:
    names = {path: posixpath.basename(path) for path in tree.entries}
    if not _INSTALL_CODE.isdisjoint(names.values()):
        return None
    paths = [path for path, name in names.items() if name in (*MANIFESTS, *LOCK_FILES) or name.endswith(".patch")]
    packages = _packages(tree, sorted(paths))
    if any(package.install and not package.locked_by for package in packages):  # The model is still choosing them.
        return None
    if any(package.members for package in packages):  # A member may be in any folder, and its commands are linked.
        packages += [_read(tree, path) for path in paths if names[path] == "package.json"]
        paths += [package.path(command) for package in packages for command in _commands(package)]
        if any("inject" in tree.text(path) for path in paths if names.get(path) in MANIFESTS):  # It copies members.
            return None
    for package in packages:
        tables = [package.table(f"{kind}ependencies") for kind in ("d", "devD", "optionalD")]
        is_local = any(version.startswith(_LOCAL) for table in tables for version in table.values())
        runs_code = any(name.lower().endswith(_INSTALL_SCRIPTS) for name in package.scripts)
        if runs_code or is_local:
            return None
    return paths


def _commands(package: Package) -> list[str]:
    single, folder = package.manifest.get("bin"), package.table("directories").get("bin")
    start = f"{package.path(folder)}/" if folder else ()
    inside = [package.relative(path) for path in package.tree.entries if path.startswith(start)]
    return [single] if isinstance(single, str) else [*package.table("bin").values(), *inside]


def _read(tree: Tree, path: str) -> Package:
    folder = posixpath.dirname(path) or "."
    try:
        manifest = json.loads(tree.text(path))
    except (ValueError, RecursionError) as error:
        return NodeProject(tree, folder, problem=_("{path} is not valid JSON: {error}", path=path, error=error))
    if not isinstance(manifest, dict):
        return NodeProject(tree, folder, problem=_("{path} must hold a JSON object.", path=path))
    package = NodeProject(tree, folder, manifest=manifest)
    if sum(map(len, package.scripts.values())) > _MOST_SCRIPT_TEXT:  # The host searches them many times.
        problem = _(
            "The scripts of {path} are over {most:,} characters. Move the long ones into files.",
            path=path,
            most=_MOST_SCRIPT_TEXT,
        )
        return NodeProject(tree, folder, problem=problem)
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


NODE = Ecosystem(_packages, LOCK_FILES, MANIFESTS, _install_files, _over_limit)
NODE_SERVER = Ecosystem(_loose_server)
