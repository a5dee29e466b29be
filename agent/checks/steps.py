"""The checks that run to an end: install, build, types, tests, and the load of a library's entry point."""

import re
import shlex
from collections.abc import Sequence

from agent.checks.cases import live_tests
from agent.checks.context import CheckContext
from agent.checks.projects import Project
from agent.checks.running import run_check
from agent.checks.scripts import TYPE_CHECKER, WATCH_FLAG, Kind, expanded_script, is_delegated, script_for
from agent.events import Check

_NO_TESTS = re.compile(r"No test(s| files) found", re.IGNORECASE)
_NO_BROWSER = re.compile(r"Executable doesn't exist at|Cypress executable not found|No version of Cypress is installed")
_NEEDS_BUNDLER = re.compile(
    r"\b(window|document|self|HTMLElement|customElements) is not defined|UNKNOWN_FILE_EXTENSION"
)


async def check_install(context: CheckContext, project: Project) -> Check | None:
    if project.problem:
        return Check(name="manifest", ok=False, evidence=project.problem, project=project.folder)
    return await run_check(context, "install", project.install, project.folder) if project.install else None


async def check_build(context: CheckContext, project: Project) -> Check | None:
    return await _check_script(context, project, "build")


async def check_types(context: CheckContext, project: Project, start: Sequence[Project]) -> Check | None:
    """`start` holds the projects that the user brought. One of them that never checked its types is not made to."""
    if script := script_for(project, "types"):
        in_build = project.scripts[script] in expanded_script(project, script_for(project, "build"))
        return None if in_build else await _check_script(context, project, "types")
    if _build_checks_types(project) or is_delegated(project, "types"):
        return None
    for old in start:
        if old.folder == project.folder and not (_build_checks_types(old) or script_for(old, "types")):
            return None
    checker = _type_checker(project)
    return await run_check(context, "types", project.exec(checker), project.folder) if checker else None


async def check_tests(context: CheckContext, project: Project) -> Check | None:
    check = await _check_script(context, project, "tests")
    if check and not check.ok:
        if _NO_TESTS.search(check.evidence) and not live_tests(project):
            return None
        if _NO_BROWSER.search(check.evidence) and not re.search(r"\bFAIL\b|AssertionError", check.evidence):
            evidence = "The tests were not run: they need a browser of their own."
            return check.model_copy(update={"ok": True, "skipped": True, "evidence": evidence})
    return check


async def check_entry(context: CheckContext, project: Project) -> Check | None:
    """Import a library as its users would."""
    main = project.manifest.get("main")
    exports = project.manifest.get("exports")
    if exports and project.name:
        only_subpaths = isinstance(exports, dict) and "." not in exports and all(key[:1] == "." for key in exports)
        if only_subpaths or re.search(r"(?<!\.d)\.tsx?'", repr([exports])):
            return None
        code = f"await import({project.name!r})"
    elif isinstance(main, str) and not main.endswith((".ts", ".tsx")) and (main != "index.js" or project.has(main)):
        code = "await import((await import('node:module')).createRequire(process.cwd() + '/').resolve("
        code += f"{'./' + main!r}))"
    else:  # `npm init` names an index.js whether or not there will be one.
        return None
    command = f"node --input-type=module -e {shlex.quote(f'{code}; process.exit()')}"
    check = await run_check(context, "entry", command, project.folder)
    return None if not check.ok and _NEEDS_BUNDLER.search(check.evidence) else check


async def _check_script(context: CheckContext, project: Project, kind: Kind) -> Check | None:
    script = script_for(project, kind)
    if not script or is_delegated(project, kind):
        return None
    once, watches = WATCH_FLAG.subn("", project.scripts[script])
    command = project.exec(once) if watches else project.run(script)
    return await run_check(context, kind, command, project.folder, ci=kind == "tests")


def _build_checks_types(project: Project) -> bool:
    build = expanded_script(project, script_for(project, "build"))
    config = "".join(project.text(f"next.config.{suffix}") for suffix in ("js", "mjs", "ts"))
    switched_off = "--noCheck" in build or re.search(r"ignoreBuildErrors:\s*true", config)
    return bool(TYPE_CHECKER.search(build)) and not switched_off


def _type_checker(project: Project) -> str | None:
    packages = project.packages | project.root.packages
    suffixes = {name.rpartition(".")[2] for name in project.files}
    if "typescript" not in packages or not project.has("tsconfig.json") or project.members:
        return None
    mode = "-b" if '"references"' in project.text("tsconfig.json") else "--noEmit"
    if "vue" in suffixes:  # Plain tsc can't read components.
        return f"vue-tsc {mode}" if "vue-tsc" in packages else None
    if "svelte" in suffixes:
        return "svelte-check" if "svelte-check" in packages else None
    return f"tsc {mode}" if suffixes & {"ts", "tsx", "mts"} else None
