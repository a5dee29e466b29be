"""The commands that work with a stored run's files."""

import asyncio
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from agent.checks.app.serving import how_to_run, serve_project
from agent.cli.flags import Run
from agent.cli.signals import async_command
from agent.cli.view import View
from agent.core.errors import ToolError
from agent.core.outcomes import Runtime
from agent.core.wording import counted, one_line
from agent.runtime.servers import map_late_ports
from agent.session import stored
from agent.session.proof_export import proof_files
from agent.settings import Settings
from agent.store.code import CodeHistory
from agent.store.folder import find_run
from agent.store.run_store import Undone
from agent.transfer.apply import Applied
from agent.transfer.export import exporting, require_exportable, write_tree
from agent.transfer.hazards import host_hazards
from agent.transfer.outgoing import outgoing
from agent.transfer.patch import changed_paths, file_patch
from agent.transfer.playwright import write_proofs
from sandbox import strip_controls

_MOST_NAMED = 100


@async_command
async def diff(run: Run) -> None:
    async with stored.read_code(find_run(run), Settings.load(), _warn) as code:
        for piece in patch_of(code, _warn):
            shown = strip_controls(piece.decode(errors="replace")).encode() if sys.stdout.isatty() else piece
            sys.stdout.buffer.write(shown)


def patch_of(code: CodeHistory, warn: Callable[[str], None]) -> Iterator[bytes]:
    first, origin = code.first, code.state.origin
    last, reasons = outgoing(code.latest, first, origin)
    if left_out := code.left_out:
        warn(f"Left out, as they are the app's data or were built for its preview: {', '.join(_names(left_out))}")
    for path, why in reasons.items():
        warn(f"Left out, as {why}: {_names([path])[0]}")
    for path in changed_paths(first, last):
        yield from file_patch(first, last, path, origin.prefix if origin else "")


@async_command
async def undo(
    run: Run, to: Annotated[int | None, Option(metavar="N", help="Go to the files after step N.")] = None
) -> None:
    done = await stored.undo(find_run(run), Settings.load(), to)
    show_undone(done, View())
    print(f"To take this back: hutch undo {shlex.quote(str(run))} --to {done.from_step}")


def show_undone(done: Undone, view: View) -> None:
    if done.request:
        view.line(f"Took back request {done.request}: {one_line(done.text)}", "bold")
    else:
        changed = counted(len(done.restored) + len(done.removed), "file")
        view.line(f"The files are as they were after step {done.to_step}: {changed} changed.")
    _list(view, "Restored:", done.restored)
    _list(view, "Removed:", done.removed)
    _list(view, "Kept, as the app's data:", done.data)
    _list(view, "Not fully undone, as later edits overlap. Those lines stay as they are in:", done.conflicts, "yellow")


@async_command
async def export(
    run: Run,
    target: Annotated[Path, Argument(metavar="DIR", help="A new or empty folder.")],
    proofs: Annotated[bool, Option("--proofs", help="Add the flows that held, as Playwright tests.")] = False,
) -> None:
    view = View()
    require_exportable(target)
    folder, settings = find_run(run), Settings.load()
    async with stored.read_code(folder, settings, _warn) as code:
        state, first, last = code.state, code.first, code.workspace
        tests = await proof_files(folder, state, last, settings) if proofs else {}
        with exporting(target) as draft:
            write_tree(last, draft)
            tests_folder = target / write_proofs(tests, draft).name
        view.line(f"Copied {len(last.files())} files to {target}.")
        _list(view, "These hold the app's data, such as accounts. Check them before you share the folder:", code.data)
        if commands := how_to_run(last, state.servers):
            view.line("\n  ".join(["To run it, outside any sandbox:", f"cd {shlex.quote(str(target))}", *commands]))
        if state.runtimes:
            view.line(f"It ran on {_runtimes(state.runtimes)}. On other versions, its packages may fail or crash.")
        if tests:
            enter = f"cd {shlex.quote(str(tests_folder))}"
            steps = [enter, "npm install", "npx playwright install chromium", "npm test"]
            view.line("\n  ".join(["To run its proofs, which start the app outside any sandbox:", *steps]))
        if hazards := host_hazards(last, first):
            view.line("Read these first. They can act on your machine without being asked:", "bold yellow")
            view.line("\n".join(f"  {hazard.path!r}: {hazard.why}" for hazard in hazards), "yellow")


@async_command
async def serve(run: Run) -> None:
    view = View()
    with suppress(asyncio.CancelledError):  # Ctrl-C is the normal way to end this command.
        async with stored.revisit(find_run(run), Settings.load(), view) as (store, context):
            await serve_project(context, store.checkpoints.latest, store.state.servers)
            shown: set[str] = set()
            tried: set[tuple[int, int]] = set()
            while context.jobs.running():
                await map_late_ports(context, tried)
                lines = {f"preview: {url}": "bold" for url in context.jobs.previews()}
                lines |= dict.fromkeys(context.jobs.preview_warnings(), "yellow") | {"Serving until Ctrl-C.": "dim"}
                for line, style in lines.items():
                    if line not in shown:
                        view.line(line, style)
                shown.update(lines)
                await asyncio.sleep(1)
            raise ToolError("The server has stopped.")


@async_command
async def shell(run: Run) -> None:
    async with stored.revisit(find_run(run), Settings.load()) as (store, context):
        flags = ["-i", "-w", "/workspace", *(["-t", "-e", "TERM"] if sys.stdin.isatty() else [])]
        # The app's variables go over the channel: on docker's command line, every user's `ps` would show them.
        await context.box.run("export -n TERM; export -p >/tmp/.variables")
        bash = ["bash", "-c", ". /tmp/.variables; exec /bin/bash"]
        docker = await asyncio.create_subprocess_exec("docker", "exec", *flags, context.box.container_id, *bash)
        code = await docker.wait()
        await store.catch_up(context.box)
    raise Exit(code)


def _runtimes(runtimes: Sequence[Runtime]) -> str:
    """Folders are named only where they differ."""
    differ = len({(it.name, it.version) for it in runtimes}) > len({it.name for it in runtimes})
    return ", ".join(dict.fromkeys(f"{it.name} {it.version}" + f" in {it.folder}" * differ for it in runtimes))


def _list(view: View, title: str, paths: Sequence[str], style: str = "") -> None:
    if paths:
        view.line("\n  ".join([title, *_names(paths)]), style)


def _names(paths: Sequence[str]) -> list[str]:
    names = [path if path.isprintable() else repr(path) for path in paths[:_MOST_NAMED]]
    return names + [f"and {len(paths) - _MOST_NAMED:,} more"] * (len(paths) > _MOST_NAMED)


def _warn(text: str) -> None:
    print(f"hutch: {strip_controls(text)}", file=sys.stderr)


@async_command
async def apply(
    run: Run,
    folder: Annotated[Path | None, Argument(metavar="[DIR]", help="The project. [default: that of --from]")] = None,
    branch: Annotated[
        str | None, Option(metavar="NAME", help="Commit each request to this branch, and leave your files alone.")
    ] = None,
) -> None:
    result = await stored.apply(run, folder, branch=branch)
    show_applied(result, View())
    raise Exit(1 if result.conflicts else 0)


def show_applied(result: Applied, view: View) -> None:
    place = f"the branch {result.branch} of {result.folder}" if result.branch else str(result.folder)
    for warning in result.warnings:
        view.line(warning, "yellow")
    if result.conflicts:
        view.line(f"Nothing was applied. These files conflict with {place}:", "bold red")
        _explain(view, result.conflicts, "red")
        if result.branch:
            view.line("A new branch starts at HEAD. Start one at a commit with the files that the run began from.")
        else:
            view.line("Set your changes to them aside, as with `git stash`, and apply again.")
        return
    kinds = {"added": result.added, "changed": result.changed, "deleted": result.deleted}
    if count := sum(map(len, kinds.values())):
        view.line(f"Applied {counted(count, 'file')} to {place}:", "bold")
        view.line("\n".join(f"  {kind:8}{_shown(path)}" for kind, paths in kinds.items() for path in paths))
    elif not result.commits:
        view.line(f"Nothing new to apply to {place}.")
    for commit in result.commits:
        view.line(f"commit {commit.id[:10]} {commit.subject}")
    if result.left_out:
        view.line("Left out. `hutch export` has them:", "bold")
        _explain(view, result.left_out)
    if result.hazards:
        view.line("Read these first. They can act on your machine without being asked:", "bold yellow")
        _explain(view, {hazard.path: hazard.why for hazard in result.hazards}, "yellow")


def _explain(view: View, reasons: dict[str, str], style: str = "") -> None:
    view.line("\n".join(f"  {_shown(path)}: {_shown(why)}" for path, why in reasons.items()), style)


def _shown(text: str) -> str:
    return text if text.isprintable() else repr(text)
