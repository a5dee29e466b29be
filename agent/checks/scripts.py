"""What a project's scripts do: which one builds, checks types, tests or serves, and which only pretends to."""

import posixpath
import re
from typing import Literal

from agent.checks.projects import Project

Kind = Literal["build", "types", "tests", "serve"]

TYPE_CHECKER = re.compile(r"\b(tsc|tsgo|svelte-check|astro check|nux[it] typecheck|(next|ng|nest) build)\b")
WATCH_FLAG = re.compile(r" --watch(All)?(=true)?(?!\S)|(?<=tsc) -w(?!\S)|(?<=vitest) (watch|dev|-w)(?!\S)")
# The usual names, best first, and then the commands that identify a script with another name.
_NAMES: dict[Kind, tuple[str, ...]] = {
    "build": ("build", "compile"),
    "types": ("typecheck", "type-check", "check-types", "check:types", "test:types"),
    "tests": ("test", "test:unit", "tests"),
    "serve": ("dev", "start", "serve", "start:dev", "develop"),
}
_SIGNS: dict[Kind, re.Pattern[str]] = {
    "build": re.compile(r"\b(vite|next|astro|nuxt|ng|react-scripts|parcel) build\b"),
    "types": re.compile(r"\b(svelte-check|astro check|tsc\b[^&;]{0,80}--noEmit)\b"),
    "tests": re.compile(r"\b(vitest|jest|mocha|ava)\b|\b(node|tsx)\b[^&;]{0,80} --test\b"),
    "serve": re.compile(r"^(vite( --.*)?|(vite|next|astro|nuxt) dev.*)$"),
}
_NOTHING = r"""(true|:|exit( \d)?|(echo|printf)\b[^>]*|node -e ["']+(0|process\.exit\(0?\))?["']+)?"""
_SWALLOWED = re.compile(r"(\|\||;) ?(true|:|exit 0|echo\b[^&;|]*)$")
_EVERY_MEMBER = re.compile(r"\b(turbo|lerna|nx)\b|pnpm[^&;]{0,80} (-r|--recursive|--parallel)\b| (--workspaces|-ws)\b")


def cannot_fail(script: str) -> bool:
    """Whether a script does nothing, as npm's "no test specified" does, or hides its own failure."""
    script = " ".join(script[:2000].split())
    steps = re.split(r"&&|\|\||;", script)
    return all(re.fullmatch(_NOTHING, step.strip()) for step in steps) or bool(_SWALLOWED.search(script))


def script_for(project: Project, kind: Kind) -> str | None:
    """The name of the script that really does this job."""
    real = {name: body for name, body in project.scripts.items() if not cannot_fail(body)}
    named = [name for name in _NAMES[kind] if name in real]
    told = [name for name, body in real.items() if _SIGNS[kind].search(body) and not _is_special(name, kind)]
    return next(iter(named + told), None)


def _is_special(name: str, kind: Kind) -> bool:
    if (kind != "build" and name == "build") or (kind != "tests" and name == "test"):
        return True
    return bool(re.search(r"^(pre|post)|watch|ui$|e2e|update|debug|deploy|release|publish|analy[sz]e|dev|start", name))


def expanded_script(project: Project, script: str | None) -> str:
    """A script's text, with that of the project's other scripts that it names."""
    names = [script] if script in project.scripts else []
    for name in names:
        for word in re.findall(r"(?:run|pnpm|yarn|npm:|run-[ps]|npm-run-all) ?([^&;|]*)", project.scripts[name]):
            for called in re.findall(r"[\w:*.-]+", word):
                prefix = called.removeprefix("npm:").rstrip("*")
                matches = [
                    other
                    for other in project.scripts
                    if other == prefix or ("*" in called and other.startswith(prefix))
                ]
                names += [other for other in matches if other not in names]
    return "\n".join(project.scripts[name] for name in names)


def is_delegated(project: Project, kind: Kind) -> bool:
    """Whether the script of a project above this one does the job for it."""
    for above in project.ancestors():
        text = expanded_script(above, script_for(above, kind))
        words = {word.removeprefix("./").rstrip("/") for word in re.findall(r"[\w@./-]+", text)}
        inner = posixpath.relpath(project.folder, above.folder)
        if project.root is above and _EVERY_MEMBER.search(text):
            return True
        if inner in words or project.name in words or any(word.startswith(f"{inner}/") for word in words):
            return True
    return False
