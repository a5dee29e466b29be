"""Turns Poetry's and Pipenv's tables into requirements that uv installs."""

import json
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from agent.checks.projects.python.project import Manifest, strings

_MOST_LOCK_BYTES = 8 << 20
_VERSION = re.compile(r"(\^|~(?!=)|[<>=!~]=|[<>]|=)?\s*(\d[\w.*+!]*)")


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
