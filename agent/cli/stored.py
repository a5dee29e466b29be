"""The commands that work with stored runs."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from agent.cli.runs import Json, Run
from agent.cli.signals import finish, until_stopped
from agent.errors import ToolError, UsageError


def ls(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder of runs.")] = Path("runs")) -> None:
    """List runs."""
    from agent.cli.view import COLOURS, View
    from agent.state import State
    from agent.store.folder import RunFolder, enclosing_run
    from agent.store.journal import is_in_use, read_events

    view = View()
    found = [RunFolder(path) for path in sorted(folder.glob("*"))] if not enclosing_run(folder) else []
    runs = [run for run in found if run.exists]
    for run in runs:
        try:
            state = State(read_events(run.journal))
        except UsageError as error:
            view.line(f"{run.path}  {error}", "red")
            continue
        status = state.finished.status if state.finished else "running" if is_in_use(run.journal) else "interrupted"
        task = " ".join(state.started.spec.prompt.split())[:60] if state.events else ""
        label = " (scripted)" if state.events and state.started.spec.replay else ""
        view.line(f"{run.path}  {status:<11} {state.replies:>3} steps{label}  {task}", COLOURS.get(status, ""))
    if not runs:
        view.line(f"There are no runs in {folder}.")


def show(run: Run, as_json: Json = False) -> None:
    """Show a run's steps and its verdict."""
    from agent.cli.view import View
    from agent.report.result import summarize
    from agent.state import State
    from agent.store.folder import escape_controls, find_run
    from agent.store.journal import read_events

    folder, view = find_run(run), View()
    if not (state := State(read_events(folder.journal))).events:
        raise UsageError(f"{run} was stopped before it began.")
    if as_json:
        print(escape_controls(summarize(state, folder).model_dump_json(indent=2)))
        return
    for event in state.events:
        if event.type == "prompted" and event.by == "user":
            view.line(f"\n{event.text}", "bold")
        view.show(event)
    view.result(summarize(state, folder))


def diff(run: Run) -> None:
    """Print a run's changes as a patch for `git apply`. Ignored files are left out."""
    from agent.session.stored import first_and_last
    from agent.settings import Settings
    from agent.store.folder import find_run
    from agent.store.ignore import holds_secrets
    from agent.store.patch import changed_paths, file_patch
    from sandbox import strip_controls

    async def write() -> None:
        async with first_and_last(find_run(run), Settings.load(), _warn) as (first, last):
            for path in changed_paths(first, last):
                if holds_secrets(path.rpartition("/")[2]):  # The project's own was not copied, and would clash.
                    _warn(f"Left out, as it may hold secrets: {path}")
                    continue
                for piece in file_patch(first, last, path):
                    is_shown = sys.stdout.isatty()
                    sys.stdout.buffer.write(
                        strip_controls(piece.decode(errors="replace")).encode() if is_shown else piece
                    )

    finish(write())


def undo(
    run: Run, to: Annotated[int | None, typer.Option(metavar="N", help="Go to the files after step N.")] = None
) -> None:
    """Take back the last step that changed files. An undo can be undone."""
    from agent.session import stored as revisit
    from agent.settings import Settings
    from agent.store.folder import find_run

    async def go_back() -> None:
        async with revisit.revisit(find_run(run), Settings.load()) as (store, bench):
            before = await revisit.undo(store, bench, to)
            done = store.state.checkpoints[-1]
        print(f"The files are as they were after step {done.undone_to}: {done.changed} paths changed.")
        print(f"To take this back: hutch undo {shlex.quote(str(run))} --to {before}")

    finish(go_back())


def export(run: Run, target: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")]) -> None:
    """Copy a run's project out, without node_modules."""
    from agent.checks import how_to_run
    from agent.cli.view import View
    from agent.report.hazards import host_hazards
    from agent.session.stored import first_and_last
    from agent.settings import Settings
    from agent.store.export import require_free, write_tree
    from agent.store.folder import find_run

    async def copy() -> None:
        view = View()
        require_free(target)
        async with first_and_last(find_run(run), Settings.load(), _warn) as (first, last):
            write_tree(last, target)
            view.line(f"Copied {len(last.files())} files to {target}.")
            if commands := how_to_run(last):
                view.line("\n  ".join(["To run it, outside any sandbox:", f"cd {shlex.quote(str(target))}", *commands]))
            if hazards := host_hazards(last, first):
                view.line("Read these first. They can act on your machine without being asked:", "bold yellow")
                view.line("\n".join(f"  {hazard.path!r}: {hazard.why}" for hazard in hazards), "yellow")

    finish(copy())


def serve(run: Run) -> None:
    """Serve a run's app from a new sandbox until Ctrl-C."""
    import asyncio

    from agent.checks import serve_project
    from agent.cli.view import View
    from agent.session.stored import revisit
    from agent.settings import Settings
    from agent.store.folder import find_run

    async def hold() -> None:
        view = View()
        async with revisit(find_run(run), Settings.load(), view) as (store, bench):
            await serve_project(bench, store.checkpoints.latest)
            for url in bench.previews():
                view.line(f"preview: {url}", "bold")
            view.line("Serving until Ctrl-C.", "dim")
            while bench.running():
                await asyncio.sleep(1)
            raise ToolError("The server has stopped.")

    until_stopped(hold())


def shell(run: Run) -> None:
    """Open bash in a new sandbox on a run's workspace."""
    import asyncio

    from agent.session.stored import revisit
    from agent.settings import Settings
    from agent.store.folder import find_run

    async def attach() -> None:
        async with revisit(find_run(run), Settings.load()) as (store, bench):
            flags = ["-i", "-w", "/workspace", *(["-t", "-e", "TERM"] if sys.stdin.isatty() else [])]
            # The app's variables go over the channel: on docker's command line, every user's `ps` would show them.
            await bench.box.run("export -n TERM NO_COLOR; export -p >/tmp/.variables")
            bash = ["bash", "-c", ". /tmp/.variables; exec /bin/bash"]
            docker = await asyncio.create_subprocess_exec("docker", "exec", *flags, bench.box.container_id, *bash)
            code = await docker.wait()
            await store.catch_up(bench.box)
        raise typer.Exit(code)

    finish(attach())


def clean(
    runs: Annotated[list[Path] | None, typer.Argument(metavar="[RUN]...", help="Runs to delete for good.")] = None,
    cache: Annotated[bool, typer.Option("--cache", help="Empty the package cache too.")] = False,
) -> None:
    """Delete the runs that you name. With none, remove left-over containers and outdated images."""
    from contextlib import closing

    from agent.settings import Settings
    from agent.store.folder import find_run
    from agent.store.journal import lock
    from sandbox import connect_engine, remove_outdated, remove_tree, sweep

    for folder in dict.fromkeys(find_run(run) for run in runs or ()):
        with closing(lock(folder.journal)):
            remove_tree(folder.path.resolve())
        print(f"Deleted {folder.path}.")
    if cache and (packages := Settings.load().sandbox().registry.cache).exists():
        remove_tree(packages)
        print(f"Emptied {packages}.")
    if not runs:
        engine = connect_engine()
        print(f"Removed {len(sweep(engine))} containers and {len(remove_outdated(engine.api))} images.")


def _warn(text: str) -> None:
    from sandbox import strip_controls

    print(f"hutch: {strip_controls(text)}", file=sys.stderr)
