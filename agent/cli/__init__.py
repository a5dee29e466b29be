"""The command line. To add a command, write its function in a module here and add a row to COMMANDS."""

import gc
import os
import sys
from importlib import import_module

import typer

from agent.cli.language import run_in_users_language
from agent.core.errors import HutchError, ToolError, UsageError
from agent.core.language import N_

# Each command's module and help. The module has a function of the same name, or a Typer if there are subcommands.
COMMANDS = {
    "run": ("runs", N_("Do a task in a new sandbox.")),
    "resume": ("runs", N_("Continue a stopped run, or give it a follow-up request. It keeps the flags that you omit.")),
    "check": ("runs", N_("Check a run again with its proofs, or any project. With a request, a tester tries it too.")),
    "batch": (
        "batch",
        N_("Run many tasks, each in its own sandbox. Repeat it to resume. --max flags are per attempt."),
    ),
    "ui": ("ui", N_("Open a page on which to watch runs, steer them and see the app. It serves an HTTP API too.")),
    "mcp": ("mcp", N_("Offer the sandbox's tools and the checks to another agent, as an MCP server on stdio.")),
    "ls": ("history", N_("List runs.")),
    "show": ("history", N_("Show a run's steps and its verdict.")),
    "search": ("history", N_("Find requests, answers and decisions in earlier runs.")),
    "rename": ("history", N_("Give a run another title.")),
    "delete": ("history", N_("Delete runs, with their files and their app's data.")),
    "apply": ("stored", N_("Merge a run's new changes into your project, or commit them to a branch.")),
    "diff": ("stored", N_("Print a run's changes as a patch for `git apply`. Ignored files are left out.")),
    "undo": ("stored", N_("Take back the last request's changes to the code. The app's data and your edits stay.")),
    "export": ("stored", N_("Copy a run's project out, without node_modules.")),
    "serve": ("stored", N_("Serve a run's app from a new sandbox until Ctrl-C.")),
    "shell": ("stored", N_("Open bash in a new sandbox on a run's workspace.")),
    "clean": (
        "setup",
        N_("Delete the runs that you name. With none, remove left-over containers and outdated images."),
    ),
    "doctor": ("doctor", N_("Check the proxy, engine, image, isolation, registry and model. A failure names its fix.")),
    "build": ("setup", N_("Build the sandbox's image now. Otherwise the first run does.")),
    "memory": ("memory", N_("Keep preferences and project decisions for later runs.")),
}


def _build_app(arguments: list[str]) -> typer.Typer:
    """Only the chosen command is imported, which keeps `hutch --help` quick. The others are just listed."""
    app = typer.Typer(
        help=N_("A coding agent that builds, checks and serves web apps from inside a sealed container."),
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    chosen = next((word for word in arguments if not word.startswith("-")), None)
    for name, (module, help) in COMMANDS.items():
        command = getattr(import_module(f"agent.cli.{module}"), name) if name == chosen else lambda: None
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, help=help)
        else:
            app.command(name, help=help)(command)
    return app


def _require_utf8(words: list[str]) -> None:
    """Arguments and paths are stored in JSON files, which must be UTF-8."""
    for word in words:
        try:
            word.encode()
        except UnicodeEncodeError:
            raise UsageError(f"{word[:100]!r} is not UTF-8. Rename it, or set the terminal to UTF-8.") from None


def main() -> None:
    try:
        _require_utf8([*sys.argv[1:], os.getcwd()])
        gc.disable()  # Imports make many objects and no garbage, so collecting during them only costs time.
        app = _build_app(sys.argv[1:])
        gc.freeze()
        gc.set_threshold(100_000)  # The model's SDK is imported later.
        gc.enable()
        run_in_users_language(app, has_command=any(word in COMMANDS for word in sys.argv[1:2]))
    except Exception as error:
        from sandbox import DiskLimitExceeded, SandboxError, SettingError, strip_controls  # Too slow for `--help`.

        if not isinstance(error, HutchError | SandboxError | OSError):
            raise
        print(f"hutch: {strip_controls(str(error))}", file=sys.stderr)
        usage = isinstance(error, UsageError | SettingError)
        sys.exit(2 if usage else 1 if isinstance(error, ToolError | DiskLimitExceeded) else 3)
