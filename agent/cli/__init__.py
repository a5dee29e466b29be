"""The command line. Each command imports what it needs when it runs, which keeps `hutch --help` quick."""

import os
import sys

import typer

from agent.cli import batch, memory, runs, setup, stored
from agent.errors import HutchError, ToolError, UsageError

app = typer.Typer(
    help="A coding agent that builds, checks and serves web apps from inside a sealed container.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(runs.run, runs.resume, batch.batch),
    *(stored.ls, stored.show, stored.diff, stored.undo, stored.export, stored.serve, stored.shell, stored.clean),
    *(setup.doctor, setup.build),
):
    app.command()(command)
app.add_typer(memory.app, name="memory")


def _require_utf8(words: list[str]) -> None:
    """Arguments and paths end up in JSON files, which can hold nothing else."""
    for word in words:
        try:
            word.encode()
        except UnicodeEncodeError:
            raise UsageError(f"{word[:100]!r} is not UTF-8. Rename it, or set the terminal to UTF-8.") from None


def main() -> None:
    try:
        _require_utf8([*sys.argv[1:], os.getcwd()])
        app()
    except Exception as error:
        from sandbox import DiskLimitExceeded, SandboxError, strip_controls

        if not isinstance(error, HutchError | SandboxError | OSError):
            raise
        print(f"hutch: {strip_controls(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1 if isinstance(error, ToolError | DiskLimitExceeded) else 3)
