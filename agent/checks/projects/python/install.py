"""Makes a project's `.venv` with uv, on a Python that suits it. No file of the project changes."""

import json
import re
import shlex
import tomllib
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from agent.checks.projects.python.project import Manifest, strings
from agent.checks.projects.running import WHOLE_LOG, CheckContext, NotRun, run_check
from agent.core.outcomes import Check
from agent.core.recipe import Part, Step
from agent.core.wording import N_, _

_FOR_CHECKS = ("dev", "develop", "development", "local", "test", "tests", "testing", "lint", "typing", "types")
_FOR_RUNNING = ("", "base", "common", "main")
_MINOR = re.compile(r"\b3\.(\d{1,3})")
_LISTED = re.compile(r"(?m)^cpython-3\.(\d{1,3})\S*\s+(\S)")
_FETCHED = (12, 13, 14)
_NEEDS_NEWER = re.compile(r"current\s+Python\s+version\s+\S+\s+does\s+not\s+satisfy")
_NO_UV = N_("The sandbox's image has no uv, as its build could not reach the Python index. See docs/projects.md.")
_PINS = "python-packages.lock"
_MOST_LOCK_BYTES = 8 << 20
_VERSION = re.compile(r"(\^|~(?!=)|[<>=!~]=|[<>]|=)?\s*(\d[\w.*+!]*)")


def install_command(project: Manifest, tools: Collection[str] = (), python: str = "") -> str:
    """`tools` are installed too, unless the project brings its own versions of them."""
    on_python = f" --python {python}" if python else ""
    if _is_synced(project):
        steps = [f"uv sync --inexact{on_python}{_sync_options(project)}"]
    else:
        steps = [f"{{ test -x .venv/bin/python || uv venv --no-project{on_python} .venv; }}"]
        if wanted := _pip_arguments(project):
            steps.append(f"uv pip install --python .venv {wanted}")
    if tools:
        steps.append(f"uv pip install --python .venv {' '.join(sorted(tools))}")
    return " && ".join(steps)


async def pinned(context: CheckContext, project: Manifest, part: Part) -> Part:
    """The part, with an install that takes the versions that are installed now. Their list names no index."""
    listing = f"uv pip freeze --python .venv --exclude-editable | sed -n '/^[^ ]*==[^ ]*$/p' > {_PINS}"
    if (await context.box.run(f"set -o pipefail; rm -f {_PINS} && {listing}", cwd=project.folder)).exit_code != 0:
        return part
    # `uv sync` takes no constraints, so what it chose with no lock file is corrected afterwards.
    corrected = f" && uv pip install --python .venv --no-deps -r {_PINS}" * _is_synced(project)
    install = Step(
        stage="install", folder=project.folder, command=f"export UV_CONSTRAINT={_PINS} && {project.install}{corrected}"
    )
    steps = tuple(install if step.stage == "install" else step for step in part.steps)
    return part.model_copy(update={"steps": steps, "lock_files": (project.path(_PINS),)})


async def check_install(context: CheckContext, project: Manifest, tools: Collection[str]) -> Check:
    required = _required_python(project)
    pinned = _pinned_minor(project)
    minors = await _suiting_minors(context, required, pinned)
    if isinstance(minors, str):
        return NotRun("install", project.folder, minors).as_check()
    minor = minors[0]
    check = await _install(context, project, tools, minor)
    # A requirements.txt can't say which Python it needs.
    while not check.ok and _NEEDS_NEWER.search(check.evidence) and minor < max(minors):
        minor = min(newer for newer in minors if newer > minor)
        await context.box.run("rm -rf .venv", cwd=project.folder)
        check = await _install(context, project, tools, minor)
    if pinned and pinned != minor:
        return check.with_note(
            _("It ran on Python 3.{minor}, in place of the pinned 3.{pinned}.", minor=minor, pinned=pinned)
        )
    return check


async def _suiting_minors(context: CheckContext, required: str, pinned: int | None) -> list[int] | str:
    """The Pythons that the project allows, or why there is none. The first is the best, and has been fetched."""
    command = f"uv python list --all-versions --no-config --offline {shlex.quote(required or 'cpython')}"
    command = f"{command} --only-installed && {command} --only-downloads"
    tried: set[int] = set()
    while True:
        listing = await context.box.run(command, cwd="/", keep=WHOLE_LOG)
        if listing.exit_code == 127:
            return _(_NO_UV)
        if listing.exit_code != 0:  # The install will say what is wrong with the requirement.
            return [11]
        found = [(int(minor), where) for minor, where in _LISTED.findall(listing.stdout)]
        here = {minor for minor, where in found if where == "/"}
        # Only once a Python is here is it known whether its patch version suits.
        fetchable = {minor for minor, __ in found if minor in _FETCHED} - tried
        # Locked packages are likeliest to have wheels for the oldest Python that the project allows.
        minors = sorted(here | fetchable, key=lambda minor: (abs(minor - (pinned or 0)), minor))
        if not minors:
            return _(
                "The project needs Python {version}, which the sandbox's image does not have. Nothing was run.",
                version=required[:100],
            )
        if minors[0] in here:
            return minors
        tried.add(minors[0])
        if (fetch := await run_check(context, "install", f"python3.{minors[0]} -V")).status != "passed":
            return fetch.evidence


async def _install(context: CheckContext, project: Manifest, tools: Collection[str], minor: int) -> Check:
    command = install_command(project, tools, f"3.{minor}")
    # uv writes a lock file that is missing or out of date.
    keep_lock = "trap 'rm -f uv.lock' EXIT"
    if project.has("uv.lock"):
        keep_lock = "kept=$(mktemp) && cp -p uv.lock $kept && trap 'cmp -s $kept uv.lock || cp -p $kept uv.lock' EXIT"
    check = await run_check(context, "install", f"{keep_lock}; {command}", project.folder)
    return check.but(command=command)


def _required_python(project: Manifest) -> str:
    wanted = [
        str(member.table("project").get("requires-python") or "")
        or specifier(str(member.table("tool", "poetry", "dependencies").get("python", "")))
        for member in project.members
    ]
    return ",".join(dict.fromkeys(filter(None, wanted)))[:1000]


def _pinned_minor(project: Manifest) -> int | None:
    files = [project.text(".python-version"), project.text("runtime.txt"), project.tree.text(".python-version")]
    return next((int(found[1]) for text in files if (found := _MINOR.search(text))), None)


def _is_synced(project: Manifest) -> bool:
    """Whether pyproject.toml is all that says what to install."""
    if project.has("uv.lock") or project.table("tool", "uv", "workspace"):
        return project.has("pyproject.toml")
    other_tool = project.table("tool", "poetry") or project.has("poetry.lock") or project.has("setup.py")
    return bool(project.table("project")) and not (other_tool or project.requirement_files)


def _for_checks(*projects: Manifest) -> str:
    """The extras and groups that hold what tests and linters need. The others may be huge, or exclude each other."""
    options = [
        f"--group {name}" for each in projects for name in _FOR_CHECKS if name in each.table("dependency-groups")
    ]
    options += [
        f"--extra {name}"
        for each in projects
        for name in _FOR_CHECKS
        if name in each.table("project", "optional-dependencies")
    ]
    return "".join(f" {option}" for option in dict.fromkeys(options))


def _sync_options(project: Manifest) -> str:
    return " --all-packages" * bool(project.table("tool", "uv", "workspace")) + _for_checks(*project.members)


def _pip_arguments(project: Manifest) -> str:
    purposes = {name: re.sub(r"requirements|\.txt$|[-_./]", "", name) for name in project.requirement_files}
    files = [name for name, purpose in purposes.items() if purpose in (*_FOR_RUNNING, *_FOR_CHECKS)]
    is_app = any(purposes[name] in _FOR_RUNNING for name in files)
    if not is_app and not project.has("pyproject.toml"):
        files = files or project.requirement_files[:1]
    if not project.has_manifest:  # A script may list its packages in a comment.
        files = [name for name, text in project.modules.items() if re.search(r"(?m)^# /// script\r?$", text)][:1]
    arguments = [f"-r {shlex.quote(f'./{name}')}" for name in files]
    if project.table("project"):
        arguments.append(f"-r pyproject.toml{_for_checks(project)}")
    # An app often names a build back end that could not build it. It is run from its folder.
    in_src = any(folder.startswith("src/") for folder in project.packages)
    poetry = project.table("tool", "poetry")
    is_buildable = project.has("setup.py") or (project.table("build-system") and project.name)
    if is_buildable and (in_src or not (is_app or poetry)) and poetry.get("package-mode") is not False:
        arguments.append("-e '.[dev,test,tests]'" if project.has("setup.py") else "-e .")
    for option, lines in (("-r", listed_requirements(project)), ("-c", locked_versions(project))):
        if lines:
            arguments.append(f"{option} <(printf '%s\\n' {shlex.join(lines)})")
    return " ".join(arguments) if arguments[:1] and not arguments[0].startswith("-c") else ""


def specifier(constraint: str) -> str:
    """Poetry's `^1.2` as `>=1.2,<2`. Alternatives have no such form, so they leave the version open."""
    if "|" in constraint:
        return ""
    parts = []
    for operator, version in _VERSION.findall(constraint[:200]):
        numbers = [int(number) for number in re.findall(r"\d+", re.split(r"[^\d.]", version)[0])]
        if operator in ("^", "~"):
            first = next((place for place, number in enumerate(numbers) if number), len(numbers) - 1)
            place = first if operator == "^" else min(1, len(numbers) - 1)
            parts += [f">={version}", "<" + ".".join(map(str, [*numbers[:place], numbers[place] + 1]))]
        else:
            parts.append(f"{'==' if operator in ('', '=') else operator}{version}")
    return ",".join(parts)


def listed_requirements(project: Manifest) -> list[str]:
    poetry = project.table("tool", "poetry")
    groups = [project.table("tool", "poetry", "group", name) for name in project.table("tool", "poetry", "group")]
    tables = [poetry.get("dependencies"), poetry.get("dev-dependencies")]
    tables += [group.get("dependencies") for group in groups if not group.get("optional")]
    pipfile = _toml(project, "Pipfile")
    tables += [pipfile.get("packages"), pipfile.get("dev-packages")]
    entries = [entry for table in tables if isinstance(table, dict) for entry in table.items()]
    return [line for name, wanted in entries if name != "python" for line in _requirements(name, wanted)]


def locked_versions(project: Manifest) -> list[str]:
    """A package that is locked at several versions is left to uv."""
    packages = _toml(project, "poetry.lock").get("package")
    pins = [
        (package.get("name"), f"=={package.get('version')}")
        for package in (packages if isinstance(packages, list) else [])
        if isinstance(package, dict) and "source" not in package
    ]
    with suppress(ValueError, AttributeError, RecursionError):
        lock = json.loads(project.tree.read(project.path("Pipfile.lock"), _MOST_LOCK_BYTES) or b"{}")
        pins += [
            (name, pin.get("version")) for part in ("default", "develop") for name, pin in lock.get(part, {}).items()
        ]
    versions: dict[str, set[str]] = {}
    for name, version in pins:
        versions.setdefault(str(name), set()).add(str(version or ""))
    return [name + found.pop() for name, found in versions.items() if len(found) == 1]


def _requirements(name: str, wanted: object) -> list[str]:
    lines = []
    for choice in wanted if isinstance(wanted, list) else [wanted]:
        entry = choice if isinstance(choice, dict) else {"version": choice}
        if entry.get("optional"):
            continue
        extras = f"[{','.join(names)}]" if (names := strings(entry.get("extras"))) else ""
        if "path" in entry:
            lines.append(f"-e {entry['path']}{extras}")
        elif source := entry.get("url") or ("git" in entry and f"git+{entry['git']}"):
            lines.append(f"{name}{extras} @ {source}")
        else:
            lines.append(f"{name}{extras}{specifier(str(entry.get('version', '')))}{_marker(entry)}")
    return lines


def _marker(entry: Mapping[str, Any]) -> str:
    python = _VERSION.findall(specifier(str(entry.get("python", ""))))
    markers = [f"python_version {operator} '{version}'" for operator, version in python]
    markers += [f"sys_platform == '{entry['platform']}'"] if "platform" in entry else []
    markers += [f"({entry['markers']})"] if "markers" in entry else []
    return f"; {' and '.join(markers)}" if markers else ""


def _toml(project: Manifest, name: str) -> dict[str, Any]:
    try:
        return tomllib.loads((project.tree.read(project.path(name), _MOST_LOCK_BYTES) or b"").decode())
    except (ValueError, RecursionError):
        return {}
