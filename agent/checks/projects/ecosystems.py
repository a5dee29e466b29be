"""Finds the projects in a workspace, and the commands that serve them, from its checkpoint alone."""

import re
from collections.abc import Sequence

from agent.checks.projects.node import NODE, NODE_SERVER
from agent.checks.projects.project import MOST_PROJECTS, Launch, Project
from agent.checks.projects.python import PYTHON
from agent.checks.projects.running import NotRun, first_of
from agent.checks.projects.static import STATIC_SITE
from agent.checks.projects.unsupported import UNSUPPORTED
from agent.core.outcomes import Check, Server
from agent.core.wording import _
from agent.store.tree import Tree
from sandbox import in_generated, strip_controls

# A page is a static site only if no other project claims it.
ECOSYSTEMS = (NODE, PYTHON, UNSUPPORTED, NODE_SERVER, STATIC_SITE)
LOCK_FILES = tuple(name for ecosystem in ECOSYSTEMS for name in ecosystem.lock_files)
MANIFESTS = (*LOCK_FILES, *(name for ecosystem in ECOSYSTEMS for name in ecosystem.manifests))

_HIDDEN = re.compile(r"(^|/)\.[^/]+/")
_MOST_NAMED = 20


def find_projects(tree: Tree) -> list[Project]:
    paths = _source_paths(tree)
    projects: list[Project] = []
    for ecosystem in ECOSYSTEMS:
        projects += ecosystem.find(tree, paths, projects)
    return projects


def manifests_of(tree: Tree) -> Tree | None:
    """The files that decide an install, or None if the install also reads or runs other files of the project."""
    paths: list[str] = []
    for ecosystem in ECOSYSTEMS:
        if (files := ecosystem.install_files(tree)) is None:
            return None
        paths += files
    folders = {path[:at] for path in paths for at, letter in enumerate(path) if letter == "/"}
    return Tree({path: tree.entries[path] for path in (*folders, *paths) if path in tree.entries}, tree.chunks)


def plan_launches(projects: Sequence[Project], served: Sequence[Server] = ()) -> list[Launch]:
    """Back ends come first, so that they get the ports that front ends expect of them."""
    launches: list[Launch] = []
    for project in projects:
        if not project.problem and not project.is_delegated("serve"):
            inside = [other for other in projects if other.is_inside(project)]
            launches += project.launches(inside, servers_of(projects, project, served))
    return sorted(launches, key=lambda launch: (launch.kind == "static", launch.has_page))


def servers_of(projects: Sequence[Project], project: Project, served: Sequence[Server]) -> list[Server]:
    """Those of the model's own servers that are this project's."""
    return [server for server in served if _home(projects, server) is project]


def check_over_limit(tree: Tree) -> list[Check]:
    """Of the projects past the limit, only the manifests are read."""
    paths = _source_paths(tree)
    projects = [project for ecosystem in ECOSYSTEMS for project in ecosystem.over_limit(tree, paths)]
    if not projects:
        return []
    broken = [
        Check(name="manifest", status="failed", evidence=project.problem, project=project.folder)
        for project in projects
        if project.problem
    ]
    folders = first_of([project.folder for project in projects], _MOST_NAMED)
    reason = _(
        "Hutch checks at most {most} projects. These were left out: {folders}.", most=MOST_PROJECTS, folders=folders
    )
    return [*broken[:_MOST_NAMED], NotRun("projects", ".", reason).as_check()]


def _source_paths(tree: Tree) -> list[str]:
    paths = (path for path in tree.source().files() if strip_controls(path) == path)
    return [path for path in paths if not (_HIDDEN.search(path) or in_generated(path))]


def _home(projects: Sequence[Project], server: Server) -> Project | None:
    """The innermost project that takes the server. In a shared folder, a later ecosystem has the first choice."""
    takers = [project for project in reversed(projects) if project.takes(server)]
    around = [
        project for project in takers if project.folder == "." or f"{server.folder}/".startswith(f"{project.folder}/")
    ]
    return max(
        around, key=lambda project: len(project.folder.strip(".")), default=takers[0] if len(takers) == 1 else None
    )
