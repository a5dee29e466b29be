"""What a project's scripts do: which one builds, checks types, tests or serves, and which only pretends to."""

import posixpath
import re
from collections.abc import Callable
from functools import lru_cache

from agent.checks.projects.node.project import Package
from agent.checks.projects.project import Kind
from agent.runtime.shell import TooComplex, calls

TYPE_CHECKER = re.compile(r"\b(tsc|tsgo|svelte-check|astro check|nux[it] typecheck|(next|ng|nest) build)\b")
WATCH_FLAG = re.compile(r" --watch(All)?(=true)?(?!\S)|(?<=tsc) -w(?!\S)|(?<=vitest) (watch|dev|-w)(?!\S)")
# The usual names, best first, and then the commands that identify a script with another name.
_NAMES: dict[Kind, tuple[str, ...]] = {
    "build": ("build", "compile"),
    "types": ("typecheck", "type-check", "check-types", "check:types", "test:types"),
    "lint": ("lint", "lint:check", "check:lint"),
    "tests": ("test", "test:unit", "tests"),
    "serve": ("dev", "start", "serve", "start:dev", "develop"),
}
_SIGNS: dict[Kind, re.Pattern[str]] = {
    "build": re.compile(r"\b(vite|next|astro|nuxt|ng|react-scripts|parcel) build\b"),
    "types": re.compile(r"\b(svelte-check|astro check|tsc\b[^&;]{0,80}--noEmit)\b"),
    "lint": re.compile(r"^(eslint|oxlint|biome (lint|check|ci)|next lint)\b"),
    "tests": re.compile(r"\b(vitest|jest|mocha|ava)\b|\b(node|tsx)\b[^&;]{0,80} --test\b"),
    "serve": re.compile(r"^(vite( --.*)?|(vite|next|astro|nuxt) dev.*)$"),
}
_NOTHING = re.compile(r"(true|:|exit|echo|printf)( .*)?|node -e (0|process\.exit\(0?\))?", re.DOTALL)
_LEFT_OUT = re.compile(r"""(--[\w-]{0,40}(exclude|ignore)[\w-]{0,40}[= ]["']?|!)[^\s"']+""", re.IGNORECASE)
_PRINTED = re.compile(r"\becho [^&;|\n]*")
_SWALLOWED = re.compile(r"(\|\||;) ?(true|:|exit 0|echo\b[^&;|]*)$")
_EVERY_MEMBER = re.compile(r"\b(turbo|lerna|nx)\b|pnpm[^&;]{0,80} (-r|--recursive|--parallel)\b| (--workspaces|-ws)\b")


@lru_cache(maxsize=1024)
def does_nothing(script: str) -> bool:
    """Whether a script only prints or exits, as npm's "no test specified" does."""
    try:
        commands = [" ".join(call.words) for call in calls(script, "/")]
    except TooComplex:
        return False
    return all(map(_NOTHING.fullmatch, commands)) and not re.search(r">(?!&| ?/dev/)", script)


def only_runs_tsc(script: str) -> bool:
    """Cleaning the output folder first is a part of that."""
    try:
        programs = {call.words[0] for call in calls(script[:2000], "/") if call.words} - {"rm", "rimraf"}
    except TooComplex:
        return False
    return bool(programs) and programs <= {"tsc", "vue-tsc", "tsgo"}


def cannot_fail(script: str) -> bool:
    """Whether a script does nothing, or hides its own failure."""
    return does_nothing(script[:2000]) or bool(_SWALLOWED.search(" ".join(script[-2000:].split())))


def scripts_for(project: Package, kind: Kind) -> list[str]:
    """The names of the scripts that claim to do this job, best first."""
    named = [name for name in _NAMES[kind] if name in project.scripts]
    scripts = project.scripts.items()
    return named + [name for name, body in scripts if _SIGNS[kind].search(body) and not _is_special(name, kind)]


def script_for(project: Package, kind: Kind) -> str | None:
    """The name of the script that really does this job."""
    return next((name for name in scripts_for(project, kind) if not cannot_fail(project.scripts[name])), None)


def command_for(project: Package, kind: Kind) -> str | None:
    """The command that runs that script once, without watching."""
    return run_once(project, script) if (script := script_for(project, kind)) else None


def run_once(project: Package, script: str) -> str:
    once, watches = WATCH_FLAG.subn("", project.scripts[script])
    return project.exec(once) if watches else project.run(script)


def names_runner(project: Package) -> bool:
    return bool(_SIGNS["tests"].search(expanded_script(project, script_for(project, "tests"))))


def may_stop_early(project: Package, script: str | None) -> bool:
    """Whether a failed test keeps more of the script from running. Only a lone runner at its end is known not to."""
    text = expanded_script(project, script)
    last = project.scripts.get(script or "", "").rpartition("&&")[2]
    return "&&" in text and not (len(_SIGNS["tests"].findall(text)) == 1 and _SIGNS["tests"].search(last))


def _is_special(name: str, kind: Kind) -> bool:
    if (kind != "build" and name == "build") or (kind != "tests" and name == "test"):
        return True
    return bool(
        re.search(
            r"^(pre|post)|watch|ui$|e2e|update|debug|deploy|release|publish|analy[sz]e|fix|format|dev|start", name
        )
    )


def expanded_script(project: Package, script: str | None) -> str:
    """A script's text, with that of the project's other scripts that it names."""
    names = [script] if script in project.scripts else []
    waiting = [name for name in project.scripts if name != script]
    for name in names:
        arguments = re.findall(r"(?:run|pnpm|yarn|npm:|run-[ps]|npm-run-all) ?([^&;|]*)", project.scripts[name])
        words = {word.removeprefix("npm:") for word in re.findall(r"[\w:*.-]+", " ".join(arguments))}
        prefixes = tuple(word.rstrip("*") for word in words if "*" in word)
        called = dict.fromkeys(other for other in waiting if other in words or other.startswith(prefixes))
        names += called
        waiting = [other for other in waiting if other not in called]
    return "\n".join(project.scripts[name] for name in names)


def is_delegated(project: Package, kind: Kind) -> bool:
    """Whether the script of a project above this one does the job for it."""
    return is_covered(project, lambda above: script_for(above, kind))


def is_covered(project: Package, script_of: Callable[[Package], str | None]) -> bool:
    """Whether that script of a project above this one runs in this one too."""
    for above in project.packages_above:
        text = expanded_script(above, script_of(above))
        left_out = " ".join(found[0] for found in _LEFT_OUT.finditer(text))
        if _names(left_out, project, above):
            continue
        if (project.root is above and _EVERY_MEMBER.search(text)) or _names(_PRINTED.sub("", text), project, above):
            return True
    return False


def _names(text: str, project: Package, above: Package) -> bool:
    words = {word.removeprefix("./").strip("/") for word in re.findall(r"[\w@./-]+", text)}
    inner = posixpath.relpath(project.folder, above.folder)
    return inner in words or project.name in words - {""} or any(word.startswith(f"{inner}/") for word in words)
