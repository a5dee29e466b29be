"""A package's own checks: its settings, its types, and the load of a library's entry point."""

import json
import re
import shlex

from pydantic import ValidationError

from agent.checks.projects.diagnostics import ToolReport, with_diagnostics
from agent.checks.projects.node.project import Package
from agent.checks.projects.node.scripts import (
    TYPE_CHECKER,
    expanded_script,
    is_delegated,
    script_for,
)
from agent.checks.projects.node.suites import preloaded
from agent.checks.projects.results import run_watched
from agent.checks.projects.running import EVIDENCE, CheckContext, NotRun, run_check
from agent.checks.projects.swapping import swapped
from agent.core.outcomes import Check
from agent.core.wording import _, listed
from agent.store.tree import Tree
from sandbox import clip

_SETTINGS = (".npmrc", "pnpm-workspace.yaml", ".pnpmfile.cjs", ".pnpmfile.mjs")
_MUST_FAIL = "node -e 'console.log(`failing ${6 * 7}`); process.exitCode = 1'"
_NEEDS_BUNDLER = 78
# It tests the error that Node threw, so nothing that the library prints can excuse it.
_IMPORT = f"""try {{ %s; process.exit() }} catch (error) {{
  const lacks = (name) => error instanceof ReferenceError && error.message === name + " is not defined"
  const needsBrowser = ["window", "document", "self", "HTMLElement", "customElements"].some(lacks)
  if (needsBrowser || Object(error).code === "ERR_UNKNOWN_FILE_EXTENSION") process.exit({_NEEDS_BUNDLER})
  throw error
}}"""


async def check_settings(context: CheckContext, project: Package) -> Check | None:
    """Fails if the package manager's settings let a failing script succeed. That is tried, as many settings can."""
    files = [project.path(name) for name in _SETTINGS if project.has(name)]
    if not files or not (project.scripts or project.members):
        return None
    path = project.path("package.json")
    manifest = project.manifest | {"scripts": {"test": _MUST_FAIL}}
    # The user's own commands may call npm in a project that pnpm installs.
    clients = {project.client, *["npm"] * project.has(".npmrc")}
    async with swapped(context, Tree.of({path: json.dumps(manifest).encode()}), [path]):
        for client in sorted(clients):
            result = await context.box.run(f"{client} run test", cwd=project.folder, timeout=context.command_timeout)
            # Settings that send the command to a workspace's members run those members' scripts.
            if result.exit_code == 0 and ("failing 42" in result.output or not project.members):
                evidence = _(
                    "With the settings in {files}, `{client} run` succeeds for a script that fails. Remove the setting "
                    "that does this, such as script-shell or node-options.",
                    files=listed(files),
                    client=client,
                )
                return Check(name="settings", status="failed", evidence=evidence, project=project.folder)
    return None


async def check_types(context: CheckContext, project: Package, start: Package | None) -> Check | NotRun | None:
    """A project that the user brought, and that never checked its types, is not made to."""
    if script := script_for(project, "types"):
        in_build = project.scripts[script] in expanded_script(project, script_for(project, "build"))
        return None if in_build else await project.run_job(context, "types")
    if _build_checks_types(project) or is_delegated(project, "types"):
        return None
    checker = _type_checker(project)
    if not checker and not any(re.search(r"(?<!\.d)\.m?tsx?$", name) for name in project.files):
        return project.name_hidden_failure("types")
    if start and not (_build_checks_types(start) or script_for(start, "types")):
        return NotRun("types", project.folder, _("The starting project did not check its types."))
    if checker:
        return await run_check(context, "types", project.exec(checker), project.folder)
    return NotRun("types", project.folder, _("It has TypeScript files, but no type checker is set up for them."))


async def check_entry(context: CheckContext, project: Package) -> Check | NotRun | None:
    """Import a library as its users would."""
    main = project.manifest.get("main")
    exports = project.manifest.get("exports")
    typescript = NotRun("entry", project.folder, _("Its entry point is TypeScript, which its users compile."))
    if exports and project.name:
        only_subpaths = isinstance(exports, dict) and "." not in exports and all(key[:1] == "." for key in exports)
        if only_subpaths:
            return NotRun("entry", project.folder, _("It exports only subpaths."))
        if re.search(r"(?<!\.d)\.tsx?'", repr([exports])):
            return typescript
        code = f"await import({project.name!r})"
    elif isinstance(main, str) and main.endswith((".ts", ".tsx")):
        return typescript
    elif isinstance(main, str) and (main != "index.js" or project.has(main)):
        code = "await import((await import('node:module')).createRequire(process.cwd() + '/').resolve("
        code += f"{'./' + main!r}))"
    else:  # `npm init` names an index.js whether or not there will be one.
        return None
    check = await run_check(
        context, "entry", f"node --input-type=module -e {shlex.quote(_IMPORT % code)}", project.folder
    )
    if check.exit_code == _NEEDS_BUNDLER:
        return NotRun("entry", project.folder, _("It loads only in a browser or a bundler."))
    return check.but(command=f"node --input-type=module -e {shlex.quote(code)}")


async def try_again(context: CheckContext, project: Package, check: Check) -> Check:
    """Run a failed script again, and ask each linter and type checker that it starts for its report."""
    is_build = check.name == "build"
    if not check.command or (is_build and "tsc" not in expanded_script(project, script_for(project, "build"))):
        return check
    # A build that went on past its type errors would leave files that the real one does not make.
    reporter = preloaded("diagnostics.cjs", *[] if is_build else ["go-on"])
    again, lines = await run_watched(context, check.name, check.command, project.folder, reporter, project.env)
    try:
        reports = [ToolReport.model_validate_json(line) for line in lines.splitlines()]
    except ValidationError:
        return check
    # The script's own exit code leaves out those tools. A note says that their reports were lost.
    if not is_build and again.status == "passed" and not again.notes and all(it.exit_code == 0 for it in reports):
        return again.but(evidence=clip(again.evidence, EVIDENCE))
    if check.name == "lint":  # The build has run by now, and the linter may read what that made.
        return with_diagnostics(check, reports, whole=again.ok, counts=project.tree.entries.__contains__)
    return with_diagnostics(check, reports, whole=again.ok and not is_build)


def _build_checks_types(project: Package) -> bool:
    build = expanded_script(project, script_for(project, "build"))
    switched_off = "--noCheck" in build or re.search(r"ignoreBuildErrors:\s*true", project.config("next"))
    return bool(TYPE_CHECKER.search(build)) and not switched_off


def _type_checker(project: Package) -> str | None:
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
