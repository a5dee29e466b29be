"""Runs one command as a check."""

from collections.abc import Mapping

from agent.checks.projects.context import CheckContext
from agent.checks.projects.findings import TIMED_OUT, error_lines
from agent.core.outcomes import Check
from sandbox import OperationError, Result, clip

EVIDENCE = 4000
WHOLE_LOG = 1 << 20
_INSTALL_PATIENCE = 3  # A large project unpacks some 100,000 files into an empty room.
# The environment outranks a project's .npmrc and pnpm-workspace.yaml, which could otherwise run scripts with /bin/true.
_SHELL = {"npm_config_script_shell": "/bin/bash", "pnpm_config_script_shell": "/bin/bash"}
_PRE_AND_POST = {"npm_config_ignore_scripts": "false", "pnpm_config_ignore_scripts": "false"}
_PRE_AND_POST |= {"pnpm_config_enable_pre_post_scripts": "true"}


async def run_check(
    context: CheckContext,
    name: str,
    command: str,
    folder: str = ".",
    *,
    ci: bool = False,
    env: Mapping[str, str] | None = None,
    keep: int = EVIDENCE,
) -> Check:
    """`ci` tells test runners not to watch. Installs and builds go without: it makes them stricter."""
    context.announce(name if folder == "." else f"{name} ({folder})")
    seconds = context.command_timeout * (_INSTALL_PATIENCE if name == "install" else 1)
    try:
        env = {
            **_SHELL,
            **({} if name == "install" else _PRE_AND_POST),
            **(env or {}),
            **({"CI": "true"} if ci else {}),
        }
        result = await context.box.run(command, cwd=folder, timeout=seconds, env=env, keep=WHOLE_LOG)
    except OperationError as error:
        return Check(
            name=name, status="failed", evidence=f"It could not start: {error}", project=folder, command=command
        )
    head = f"Timed out after {seconds:g} s." if result.timed_out else f"Exit code {result.exit_code}."
    ok = result.exit_code == 0 and not result.timed_out
    log = evidence(head, result)
    findings = [] if ok else [TIMED_OUT] * result.timed_out + error_lines(result.output)
    return Check(
        name=name,
        status="passed" if ok else "failed",
        evidence=clip(log, keep),
        project=folder,
        command=command,
        findings=findings,
    )


def evidence(head: str, result: Result) -> str:
    memory = " A process was killed at the sandbox's memory limit." if result.out_of_memory else ""
    return f"{head}{memory}\n{result.output.strip()}".strip()
