"""The commands that work with a stored run's files."""

import asyncio
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from agent.cli.flags import Run
from agent.cli.signals import async_command
from agent.cli.view import View
from agent.control.data_guard import DataGuard, start_services
from agent.core.errors import ToolError
from agent.core.wording import N_, _, ngettext, one_line
from agent.report.labels import status_label
from agent.session import stored
from agent.session.wrap_up import inbox_url, serve_app
from agent.settings import Settings
from agent.store.code import CodeHistory
from agent.store.folder import find_run
from agent.store.run_store import Undone
from agent.transfer.apply import Applied
from agent.transfer.export import titled
from agent.transfer.hazards import Hazard
from agent.transfer.masking import placeholders
from agent.transfer.outgoing import deliver, explain
from agent.transfer.patch import changed_paths, file_patch
from sandbox import ServiceError, strip_controls


@async_command
async def diff(run: Run) -> None:
    async with stored.read_code(find_run(run), Settings.load(), _warn) as code:
        for piece in patch_of(code, _warn):
            shown = strip_controls(piece.decode(errors="replace")).encode() if sys.stdout.isatty() else piece
            sys.stdout.buffer.write(shown)


def patch_of(code: CodeHistory, warn: Callable[[str], None]) -> Iterator[bytes]:
    first, origin, delivery = code.first, code.state.origin, deliver(code)
    if left_out := explain(delivery):
        warn(titled(_("Left out:"), _with_reasons(left_out)))
    for path in changed_paths(first, delivery.tree):
        patch = b"".join(file_patch(first, delivery.tree, path, origin.prefix if origin else ""))
        if origin and origin.masked and placeholders(patch):
            warn(_("The patch of {path!r} has placeholders for your secrets. Use `hutch apply` for it.", path=path))
        yield patch


@async_command
async def undo(
    run: Run,
    to: Annotated[int | None, Option(metavar="N", help=N_("Go to the code after step N."))] = None,
    data: Annotated[bool, Option("--data", help=N_("With --to: put the app's data back too."))] = False,
) -> None:
    done = await stored.undo(find_run(run), Settings.load(), to, data=data)
    show_undone(done, View(), data=data)
    command = ["hutch", "undo", str(run), "--to", str(done.from_step), *["--data"] * data]
    print(_("To take this back: {command}", command=shlex.join(command)))


def show_undone(done: Undone, view: View, *, data: bool) -> None:
    if done.request:
        view.line(_("Took back request {number}: {text}", number=done.request, text=one_line(done.text)), "bold")
    else:
        view.line(
            ngettext(
                "The files are as they were after step {step}: {count} file changed.",
                "The files are as they were after step {step}: {count} files changed.",
                len(done.restored) + len(done.removed),
                step=done.to_step,
            )
        )
    _list(view, _("Restored:"), done.restored)
    _list(view, _("Removed:"), done.removed)
    _list(view, _("Kept, as the app's data:"), done.data)
    if data and done.backup_step is not None:
        view.line(_("The databases are as they were after step {step}.", step=done.backup_step))
    overlap = _("Not fully undone, as later edits overlap. Those lines stay as they are in:")
    _list(view, overlap, done.conflicts, "yellow")
    aside = _("Your own edits to these are set aside, and stay in step {step}:", step=done.from_step)
    _list(view, aside, done.edits, "yellow")
    if done.status:
        view.line(f"{status_label(done.status)}: {done.reason}")


@async_command
async def export(
    run: Run,
    target: Annotated[Path, Argument(metavar="DIR", help=N_("A new or empty folder, or an earlier --deploy export."))],
    deploy: Annotated[bool, Option("--deploy", help=N_("Add what a server needs to run it with Docker."))] = False,
    proofs: Annotated[bool, Option("--proofs", help=N_("Add the flows that held, as Playwright tests."))] = False,
    data: Annotated[bool, Option("--data", help=N_("Add the app's data, such as its database."))] = False,
    secrets: Annotated[bool, Option("--secrets", help=N_("Add the files that may hold secrets."))] = False,
    everything: Annotated[bool, Option("--all", help=N_("Add data, secrets and ignored files."))] = False,
) -> None:
    view, aside = View(), View(stderr=True)
    from agent.session import export as exports  # Late: every run imports this module, and few export.

    done = await exports.export(
        run,
        target,
        deploy=deploy,
        proofs=proofs,
        data=data,
        secrets=secrets,
        everything=everything,
        progress=lambda step: aside.line(step, "dim"),
        warn=_warn,
        listener=view,
    )
    count = done.files
    view.line(ngettext("Copied {count} file to {folder}.", "Copied {count} files to {folder}.", count, folder=target))
    _list(view, _("These stay as you edited them, as the new version does not change them:"), done.edited, "yellow")
    if done.contents:
        view.line(done.contents)
    if done.is_partial:
        view.line(_("To get those too, export with --data, --secrets or --all."))
    if done.how_to_run:
        view.line(done.how_to_run)
    view.line(_("The instructions are saved in {path}.", path=done.instructions))
    if done.proofs:
        steps = [f"cd {shlex.quote(str(done.proofs))}", "npm install", "npx playwright install chromium", "npm test"]
        _list(view, _("To run its proofs, which start the app outside any sandbox:"), steps)
    for warning in done.warnings:
        view.line(warning, "yellow")
    _show_hazards(view, done.hazards)


@async_command
async def serve(run: Run) -> None:
    view = View()
    with suppress(asyncio.CancelledError):  # Ctrl-C is the normal way to end this command.
        async with stored.revisit(find_run(run), Settings.load(), view) as (store, context):
            async with DataGuard(store, context.sandbox).watching():
                await serve_app(store, context)
            if inbox := await inbox_url(context.box):
                view.line(_("The app's mail arrives at {url}", url=inbox))
            shown: set[str] = set()
            while context.jobs.running():
                await context.jobs.map_ports()
                lines = {_("preview: {url}", url=url): "bold" for url in context.jobs.previews()}
                lines |= dict.fromkeys(context.jobs.preview_warnings(), "yellow") | {_("Serving until Ctrl-C."): "dim"}
                for line, style in lines.items():
                    if line not in shown:
                        view.line(line, style)
                shown.update(lines)
                await asyncio.sleep(1)
            raise ToolError(_("The server has stopped."))


@async_command
async def shell(run: Run) -> None:
    async with stored.revisit(find_run(run), Settings.load(), View()) as (store, context):
        if store.folder.has_services:
            try:
                await start_services(context.sandbox)
            except ServiceError as error:
                _warn(str(error))
        flags = ["-i", "-w", "/workspace", *(["-t", "-e", "TERM"] if sys.stdin.isatty() else [])]
        # The app's variables go over the channel: on docker's command line, every user's `ps` would show them.
        await context.box.run("export -n TERM; export -p >/tmp/.variables")
        bash = ["bash", "-c", ". /tmp/.variables; exec /bin/bash"]
        docker = await asyncio.create_subprocess_exec("docker", "exec", *flags, context.box.container_id, *bash)
        code = await docker.wait()
        await store.catch_up(context.box)
    raise Exit(code)


@async_command
async def apply(
    run: Run,
    folder: Annotated[Path | None, Argument(metavar="[DIR]", help=N_("The project. [default: that of --from]"))] = None,
    branch: Annotated[
        str | None, Option(metavar="NAME", help=N_("Commit each request to this branch, and leave your files alone."))
    ] = None,
    revert: Annotated[bool, Option("--revert", help=N_("Take back the last apply. Your later edits stay."))] = False,
) -> None:
    result = await stored.apply(run, folder, branch=branch, revert=revert)
    show_applied(result, view := View())
    if result.backup and not revert:
        command = ["hutch", "apply", str(run), *([str(folder)] if folder else []), "--revert"]
        view.line(_("To take this back: {command}", command=shlex.join(command)))
    raise Exit(1 if result.conflicts else 0)


def show_applied(result: Applied, view: View) -> None:
    place = str(result.folder)
    if result.branch:
        place = _("the branch {name} of {folder}", name=result.branch, folder=result.folder)
    for warning in result.warnings:
        view.line(warning, "yellow")
    if result.conflicts and not result.reverted:
        view.line(_("Nothing was applied. These files conflict with {place}:", place=place), "bold red")
        _explain(view, result.conflicts, "red")
        if result.branch:
            view.line(_("A new branch starts at HEAD. Start one at a commit with the files that the run began from."))
        else:
            view.line(_("Set your changes to them aside, as with `git stash`, and apply again."))
        return
    kinds = {_("added"): result.added, _("changed"): result.changed, _("deleted"): result.deleted}
    count = sum(map(len, kinds.values()))
    if result.reverted:
        title = ngettext("Reverted {count} file in {place}:", "Reverted {count} files in {place}:", count, place=place)
    else:
        title = ngettext("Applied {count} file to {place}:", "Applied {count} files to {place}:", count, place=place)
    if count:
        view.line(title, "bold")
        view.line("\n".join(f"  {kind:8}{_shown(path)}" for kind, paths in kinds.items() for path in paths))
    elif result.reverted:
        view.line(_("No file was changed in {place}.", place=place))
    elif not result.commits:
        view.line(_("Nothing new to apply to {place}.", place=place))
    for commit in result.commits:
        view.line(f"commit {commit.id[:10]} {commit.subject}")
    _list(view, _("These stay as they are, as they have changed since the apply:"), list(result.conflicts), "yellow")
    if result.conflicts:
        view.line(_("The files from before the apply are in {folder}", folder=result.backup), "yellow")
    _list(view, _("Left out. `hutch export --all` has them:"), _with_reasons(result.left_out))
    _show_hazards(view, result.hazards)


def _show_hazards(view: View, hazards: Sequence[Hazard]) -> None:
    if hazards:
        view.line(_("Read these first. They can act on your machine without being asked:"), "bold yellow")
        _explain(view, {hazard.path: hazard.why for hazard in hazards}, "yellow")


def _list(view: View, title: str, lines: Sequence[str], style: str = "") -> None:
    if lines:
        view.line(titled(title, lines), style)


def _explain(view: View, reasons: dict[str, str], style: str = "") -> None:
    view.line("\n".join(f"  {line}" for line in _with_reasons(reasons)), style)


def _with_reasons(reasons: dict[str, str]) -> list[str]:
    return [f"{_shown(path)}: {_shown(why)}" for path, why in reasons.items()]


def _shown(text: str) -> str:
    return text if text.isprintable() else repr(text)


def _warn(text: str) -> None:
    print(f"hutch: {strip_controls(text)}", file=sys.stderr)
