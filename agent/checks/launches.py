"""Decides which commands serve a workspace."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal
from urllib.parse import quote

from agent.checks.projects import Project
from agent.checks.scripts import expanded_script, is_delegated, script_for
from agent.events import Server

# Python's server writes nothing to the folder. With port 0 it takes any that is free.
STATIC = "python3 -I -m http.server --bind 127.0.0.1 8000"
_STATIC_ON_ANY_PORT = f"{STATIC} || {STATIC.removesuffix('8000')}0"
_FILE_SERVER = re.compile(r"http[.-]server|live-server|\bserve\b")
_DEV_SERVER = re.compile(
    r"(?<![\w./-])(vite(?! build)|next(?! build)|nux[it]|astro|ng serve|react-scripts start|webpack serve"
    r"|webpack-dev-server|parcel(?! watch| build)|serve|http-server|live-server|json-server)(?![\w./-])"
)
_BARE_FRONT_END = re.compile(r"(vite|react-scripts start|webpack serve|ng serve)[^&;|\n]*")
_BARE_FRAMEWORK = re.compile(r"(next|nux[it]|astro) dev[^&;|\n]*")
_BACK_END_SCRIPT = re.compile(r"((dev|start):)?(server|api|backend)(:dev)?")
_SIDE_BY_SIDE = re.compile(r"concurrently|run-p|--parallel| & ")
_LISTENS = re.compile(r"\.listen\(|\bserve\(")
_VIEW = re.compile(r"(\+?page|App)\.(tsx|jsx|vue|svelte)")
_FRAMEWORKS = {"express", "fastify", "koa", "hono", "@hapi/hapi", "@nestjs/core"}
_ENTRIES = [f"{stem}.{suffix}" for stem in ("server", "app", "index", "src/server") for suffix in ("js", "mjs", "cjs")]


@dataclass(frozen=True)
class Launch:
    """`ports` is how many servers the command should bring up: none if it may be a command-line program."""

    project: Project
    command: str
    cwd: str
    ports: int = 1
    path: str = "/"
    has_page: bool = False
    kind: Literal["static", "bundler", "framework", "program"] = "program"
    """A bundler's or a framework's dev server reloads changed code. Any other command is a `program`."""
    known_ports: tuple[int, ...] = ()
    """The ports that it is known to open, so that no more are waited for."""


def plan_launches(projects: Sequence[Project], served: Sequence[Server] = ()) -> list[Launch]:
    """Back ends come first, so that they get the ports that front ends expect of them."""
    launches: list[Launch] = []
    for project in projects:
        if not project.problem and not is_delegated(project, "serve"):
            inside = [other for other in projects if any(above is project for above in other.ancestors())]
            own = [server for server in served if _home(projects, server.folder) is project]
            launches += _launches(project, inside, own)
    return sorted(launches, key=lambda launch: (launch.command.startswith(STATIC), launch.has_page))


def _home(projects: Sequence[Project], place: str) -> Project | None:
    around = [project for project in projects if project.folder == "." or f"{place}/".startswith(f"{project.folder}/")]
    return max(around, key=lambda project: len(project.folder), default=projects[0] if len(projects) == 1 else None)


def _launches(project: Project, inside: Sequence[Project], served: Sequence[Server]) -> list[Launch]:
    folder, page = project.folder, _has_page(project)
    if script := script_for(project, "serve"):
        text = expanded_script(project, script)
        covered = [member for member in inside if is_delegated(member, "serve") and _is_server(member)]
        ports = max(len(covered), _is_server(project) * (2 if page and _SIDE_BY_SIDE.search(text) else 1))
        if ports or not re.search(r"--watch|\s-w\b|\b(vitest|jest)\b", text):
            page = page or any(map(_has_page, covered))
            main = Launch(project, project.run(script), folder, ports, has_page=page)
            if _BARE_FRONT_END.fullmatch(text):
                is_framework = "@sveltejs/kit" in project.packages
                return [*_back_end(project, served), replace(main, kind="framework" if is_framework else "bundler")]
            return [replace(main, kind="framework") if _BARE_FRAMEWORK.fullmatch(text) else main]
    if served:
        return [
            Launch(project, server.command, server.cwd, path=_served_entry_path(project, server), has_page=page)
            for server in served
        ]
    for entry in [project.manifest.get("main"), *_ENTRIES]:
        if isinstance(entry, str) and _LISTENS.search(project.text(entry)) and not project.manifest.get("exports"):
            ports = int(entry in _ENTRIES[:3] or _is_server(project))
            return [Launch(project, f"node {shlex.quote(f'./{entry}')}", folder, ports, has_page=page)]
    if "vite" in project.packages and project.has("index.html"):
        return [Launch(project, project.exec("vite"), folder, has_page=True, kind="bundler")]
    # Where there is a build, a page among the sources is only its template.
    for inner in ("dist", "build", ".") if script_for(project, "build") else (".", "public", "src", "site", "www"):
        entry_path = _entry_path(project) if inner == "." else "/"
        if project.has(f"{inner}/index.html") or entry_path != "/":
            return [
                Launch(project, _STATIC_ON_ANY_PORT, project.path(inner), path=entry_path, has_page=True, kind="static")
            ]
    return []


def _back_end(project: Project, served: Sequence[Server]) -> list[Launch]:
    """The API that lives in the same package as a front end, and that `dev` does not start."""
    names = [name for name in project.scripts if _BACK_END_SCRIPT.fullmatch(name)]
    names += ["start"] * bool(re.match(r"(node|tsx) ", project.scripts.get("start", "")))
    if names:
        return [Launch(project, project.run(names[0]), project.folder)]
    by_hand = [server for server in served if re.search(r"\b(node|tsx|nodemon|json-server) ", server.command)]
    return [Launch(project, server.command, server.cwd) for server in by_hand if "vite" not in server.command]


def _served_entry_path(project: Project, served: Server) -> str:
    """A file server that runs above the site would show a mere listing on `/`."""
    inner = posixpath.relpath(project.folder, served.folder)
    if not _FILE_SERVER.search(served.command) or inner.startswith(".."):
        return "/"
    names_folder = inner == "." or inner in served.command
    return ("" if names_folder else f"/{quote(inner)}") + _entry_path(project)


def _entry_path(project: Project) -> str:
    """The path of a static site's first page, where that is not index.html."""
    pages = [name for name in project.files if "/" not in name and name.endswith((".html", ".htm"))]
    if not pages or "index.html" in pages:
        return "/"
    return f"/{quote(pages[0])}"


def _is_server(project: Project) -> bool:
    if _DEV_SERVER.search(expanded_script(project, script_for(project, "serve"))):
        return True
    if "bin" in project.manifest or not (script_for(project, "serve") or project.table("dependencies")):
        return False
    sources = [name for name in project.files if re.search(r"\.[cm]?[jt]s$", name) and not re.search("test|spec", name)]
    framework = _FRAMEWORKS & project.table("dependencies").keys()
    return bool(framework) or any(".listen(" in project.text(name) for name in sources[:200])


def _has_page(project: Project) -> bool:
    """Whether a 404 on `/` would be a fault, as it is not for an API."""
    homes = ("index.html", "public/index.html", "src/index.html", "static/index.html")
    return any(map(project.has, homes)) or any(_VIEW.fullmatch(posixpath.basename(name)) for name in project.files)
