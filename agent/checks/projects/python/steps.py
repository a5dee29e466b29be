"""The checks that run to an end: syntax, lint, types, and the import of a library."""

import re
import secrets
import shlex

from agent.checks.projects.diagnostics import ToolReport, with_diagnostics
from agent.checks.projects.project import NOT_THE_PROJECT, Script
from agent.checks.projects.python.launches import NEEDS_A_USER
from agent.checks.projects.python.project import Manifest
from agent.checks.projects.running import CheckContext, NotRun, run_check
from agent.core.outcomes import Check
from agent.core.wording import _

_MOST_IMPORTS = 50
_MOST_REPORTED = 4 << 20
_CONCISE = "--output-format concise"
_REPORT_OPTIONS = {
    "ruff": "--output-format json",
    "mypy": "--output json",
    "flake8": "--format 'flake8\t%(path)s\t%(code)s\t%(text)s'",
}
_GUARD = re.compile(r"(?m)^if __name__ ?== ?.__main__.")


def lint_script(project: Manifest) -> Script | None:
    if "ruff" in project.table("tool") or project.has("ruff.toml") or project.has(".ruff.toml"):
        return Script("ruff", f"ruff check --no-fix --no-cache {_CONCISE} .")
    if any(project.section(file, "flake8") is not None for file in (".flake8", "setup.cfg", "tox.ini")):
        # This option would replace the project's own list, so the files are named instead.
        tops = sorted({name.partition("/")[0] for name in project.files if name.endswith(".py")})
        return Script("flake8", shlex.join(["flake8", *(f"./{top}" for top in tops)])) if tops else None
    return None


def types_script(project: Manifest) -> Script | None:
    sections = [project.section(file, "mypy") for file in ("mypy.ini", ".mypy.ini", "setup.cfg")]
    sections.insert(2, dict(project.table("tool", "mypy")) if "mypy" in project.table("tool") else None)
    if (settings := next((section for section in sections if section is not None), None)) is None:
        return None
    if settings.keys() & {"files", "packages", "modules"}:
        return Script("mypy", "mypy")
    targets = project.packages or [name for name in project.modules if "/" not in name] or [""]
    return Script("mypy", shlex.join(["mypy", *(f"./{target}" for target in targets)]))


async def try_again(context: CheckContext, project: Manifest, check: Check) -> Check:
    script = {"lint": lint_script, "types": types_script}.get(check.name, lambda _: None)(project)
    if not script:
        return check
    command = f"{script.body.replace(_CONCISE, '')} {_REPORT_OPTIONS[script.name]} 2>/dev/null"
    result = await context.box.run(
        project.activated(command), cwd=project.folder, timeout=context.command_timeout, keep=_MOST_REPORTED
    )
    if result.exit_code == 0:
        return check.but(status="passed", exit_code=0, findings=[], evidence=_("Exit code {exit_code}.", exit_code=0))
    fields = {"tool": script.name, "cwd": project.folder, "exit_code": result.exit_code, "output": result.output}
    is_whole = result.exit_code == 1 and len(result.output) < _MOST_REPORTED  # With 2, a tool gives up.
    return with_diagnostics(check, [ToolReport.model_validate(fields)], whole=is_whole)


async def check_syntax(context: CheckContext, project: Manifest) -> Check | None:
    """The project's own Python judges, as the host's may be older. Templates and fixtures need not be valid."""
    names = [f"./{name}" for name in project.files if name.endswith(".py") and not NOT_THE_PROJECT.search(name)]
    if not names:
        return None
    folder = f"/tmp/hutch-syntax-{secrets.token_hex(8)}"
    await context.box.run(f"mkdir {folder} && cat > {folder}/list", stdin="\n".join(names).encode(errors="replace"))
    command = f"python -I -W ignore -X pycache_prefix={folder} -m compileall -q -i {folder}/list"
    check = await run_check(context, "syntax", project.activated(command), project.folder)
    await context.box.run(f"rm -rf {folder}")
    return check.but(command="python -m compileall -q .")


async def check_entry(context: CheckContext, project: Manifest) -> Check | NotRun | None:
    """Import a library as its users would."""
    if project.is_tooling:
        return None
    scripts = [name for name in project.modules if "/" not in name.removeprefix("src/") and not project.packages]
    # Without a guard, the import would run the program.
    waiting = [
        name
        for name in scripts
        if NEEDS_A_USER.search(project.modules[name]) and not _GUARD.search(project.modules[name])
    ]
    paths = [*project.packages, *(name.removesuffix(".py") for name in scripts if name not in waiting)]
    commands = {**project.table("project", "scripts"), **project.table("tool", "poetry", "scripts")}
    modules = [path.removeprefix("src/") for path in paths] + [
        str(each).partition(":")[0] for each in commands.values()
    ]
    modules = [name for name in dict.fromkeys(modules) if all(map(str.isidentifier, name.split(".")))]
    modules = [name for name in modules if name not in ("__main__", "__init__")][:_MOST_IMPORTS]
    if not modules:
        return (
            NotRun("entry", project.folder, _("{file} needs arguments or a user.", file=waiting[0]))
            if waiting
            else None
        )
    source = "PYTHONPATH=src " * any(path.startswith("src/") for path in paths)
    command = f"{source}python -c {shlex.quote('import ' + ', '.join(modules))}"
    return await run_check(context, "entry", project.activated(command), project.folder)
