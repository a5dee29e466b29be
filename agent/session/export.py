"""Puts an export together: the project, how to run it, and on request its proofs and what a server needs."""

import asyncio
import hashlib
import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from agent.checks.app.deploying import deploy_recipe
from agent.checks.app.running_app import RunningApp
from agent.checks.app.serving import how_to_run
from agent.checks.clean_room import CleanRoom
from agent.core.errors import ToolError, UsageError
from agent.core.events import Emit
from agent.core.language import choose_language
from agent.core.recipe import NoRecipe
from agent.core.state import State
from agent.core.wording import _, using_language
from agent.report.labels import status_label
from agent.report.result import summarize
from agent.runtime.audit import NetworkAudit
from agent.session.proof_export import held_proofs, proof_files
from agent.session.shipping import Trial, for_server, with_lock_files
from agent.session.stored import dump_services, read_code
from agent.settings import Settings
from agent.store.code import CodeHistory
from agent.store.folder import RunFolder, find_run
from agent.store.journal import read_state
from agent.store.tree import Tree
from agent.transfer.destination import require_exportable, write_export
from agent.transfer.dumps import DumpFile
from agent.transfer.export import Export, export_of, inside, joined, unused_name
from agent.transfer.hazards import Hazard, host_hazards
from agent.transfer.outgoing import delivered

Progress = Callable[[str], None]


@dataclass(frozen=True)
class Wanted:
    data: bool = False
    secrets: bool = False
    rest: bool = False
    proofs: bool = False
    deploy: bool = False


@dataclass(frozen=True)
class Bundle:
    """`tree` is the whole folder, and the other paths are in it."""

    tree: Tree
    project: Export
    instructions: str
    how_to_run: str
    warnings: list[str]
    proofs: str | None = None
    lasting: tuple[str, ...] = ()
    """The folders with the user's secrets, which a later export without them leaves where they are."""


@dataclass
class Exported:
    """What `export` wrote. See docs/library.md."""

    folder: Path
    files: int
    instructions: Path
    how_to_run: str
    contents: str
    is_partial: bool
    proofs: Path | None
    edited: list[str]
    hazards: list[Hazard]
    warnings: list[str]


async def export(
    run: Path | str,
    folder: Path | str,
    *,
    deploy: bool = False,
    proofs: bool = False,
    data: bool = False,
    secrets: bool = False,
    everything: bool = False,
    settings: Settings | None = None,
    progress: Progress = lambda __: None,
    warn: Callable[[str], None] | None = None,
    listener: Emit | None = None,
) -> Exported:
    """Copy a run's project to a folder, as `hutch export` does. Bad input raises UsageError, and writes nothing.

    `warn` gets at once what could not be read of the run, which is otherwise among the result's `warnings`.
    """
    stored, target, settings = find_run(run), Path(folder), settings or Settings.load()
    wanted = Wanted(data or everything, secrets or everything, everything, proofs, deploy)
    state, warnings = await read_state(stored), list[str]()
    owner = run_key(state) if deploy else None
    async with AsyncExitStack() as stack:
        language = state.started.spec.language if state.events else None
        stack.enter_context(using_language(choose_language(settings.language, language)))
        require_exportable(target, owner)
        dumps: list[DumpFile] | None = None if stored.has_services else []
        if wanted.data and stored.has_services:
            dumps = await dump_services(stored, settings, stack, listener)
        code = await stack.enter_async_context(read_code(stored, settings, warn or warnings.append))
        made = await stack.enter_async_context(bundle(code, dumps, wanted, settings, progress))
        try:
            edited = write_export(made.tree, target, owner, made.lasting)
        except OSError as error:
            message = _(
                "The export is unfinished. {path}: {cause}.", path=error.filename or target, cause=error.strerror
            )
            raise UsageError(message) from None
        return Exported(
            folder=target,
            files=len(made.tree.files()),
            instructions=target / made.instructions,
            how_to_run=made.how_to_run,
            contents=made.project.contents,
            is_partial=bool(made.project.left_out) or dumps is None,
            proofs=target / made.proofs if made.proofs else None,
            edited=edited,
            hazards=host_hazards(made.project.tree, code.first),
            warnings=warnings + made.warnings,
        )


def run_key(state: State) -> str:
    """It stays the same through follow-ups, and when the run's folder is moved or renamed."""
    return hashlib.sha256(repr([event.time for event in state.events[:1]]).encode()).hexdigest()[:10]


def not_passed(state: State) -> list[str]:
    if not state.finished:
        return [_("The run has not finished, so these files have not passed its checks.")]
    result = summarize(state, RunFolder(Path()))  # Hidden tests may decide the status.
    if result.status == "passed":
        return []
    status = status_label(result.status)
    return [_("The run did not pass. Its status is {status}: {reason}", status=status, reason=result.reason)]


@asynccontextmanager
async def bundle(
    code: CodeHistory, dumps: Sequence[DumpFile] | None, wanted: Wanted, settings: Settings, progress: Progress
) -> AsyncIterator[Bundle]:
    """With `proofs` or `deploy`, the app is first started in a sandbox."""
    state, warnings = code.state, await asyncio.to_thread(not_passed, code.state)
    if wanted.proofs and not held_proofs(state.requirements):
        raise UsageError(_("This run has no browser flow that held, so there are no proofs to export. Omit --proofs."))
    loose = () if wanted.deploy and dumps else dumps  # A server loads them itself.
    project = await asyncio.to_thread(
        export_of, code, how_to_run, data=wanted.data, secrets=wanted.secrets, rest=wanted.rest, dumps=loose
    )
    async with AsyncExitStack() as files:
        tree, tests, trial = project.tree, None, None
        if wanted.proofs or wanted.deploy:
            trial, tests = await _try_out(code, wanted, settings, progress, files)
        if trial:
            tree, notes = await asyncio.to_thread(with_lock_files, tree, trial, code)
            warnings += notes
        if trial and wanted.deploy:
            name, ready = f"hutch-{run_key(state)}", replace(project, tree=tree)
            server = await asyncio.to_thread(
                for_server, ready, trial, code, name, dumps or (), warnings, data=wanted.data, secrets=wanted.secrets
            )
            made = Bundle(server.tree, project, server.page, server.summary, server.warnings, lasting=server.lasting)
        else:
            page = unused_name(tree, "HOW-TO-RUN", ".txt")
            text = "\n\n".join(filter(None, [project.how_to_run, project.contents, *warnings])) + "\n"
            tree = joined(tree, Tree.of({page: text.encode(errors="replace")}))
            made = Bundle(tree, project, page, project.how_to_run, warnings)
        if tests:
            folder = unused_name(made.tree, "proofs")
            made = replace(made, tree=joined(made.tree, inside(folder, tests)), proofs=folder)
        yield made


async def _try_out(
    code: CodeHistory, wanted: Wanted, settings: Settings, progress: Progress, files: AsyncExitStack
) -> tuple[Trial | None, Tree | None]:
    """Starts the checked files, with none of the user's data. Proofs alone make do with the dev servers."""
    state, tree = code.state, await asyncio.to_thread(delivered, code)

    async def proofs_of(app: RunningApp) -> Tree | None:
        if not wanted.proofs:
            return None
        progress(_("Trying the proofs…"))
        proofs = held_proofs(state.requirements)
        return await proof_files(app, tree, state.servers, proofs, "../app" if wanted.deploy else "..")

    try:
        with suppress(*[] if wanted.deploy else [ToolError]):
            async with _room(code, settings, progress) as room:
                app = await deploy_recipe(room, tree, state.servers)
                if not isinstance(app, NoRecipe):
                    tests = await proofs_of(app)
                    return await Trial.of(app, tree, files, with_pages=wanted.deploy), tests
                if wanted.deploy:
                    raise UsageError(_("It can't be exported for a server. {reason}", reason=app.reason))
        async with _room(code, settings, progress) as room:
            return None, await proofs_of(await RunningApp.deploy(room, tree, state.servers))
    except ToolError as error:
        if wanted.deploy:
            message = _("It can't be exported for a server, as it does not start in production. {error}", error=error)
        else:
            message = _("The proofs can't be exported, as the app does not start. {error}", error=error)
        raise UsageError(message) from None


@asynccontextmanager
async def _room(code: CodeHistory, settings: Settings, progress: Progress) -> AsyncIterator[CleanRoom]:
    options = settings.sandbox(code.state.started.spec.model_copy(update={"env": dict(code.env)}))
    audit = NetworkAudit(lambda __: None)
    room = CleanRoom(options, settings.command_timeout, Path(os.devnull), audit, code.state.origin)
    room.on_check = lambda name: progress(_("In the sandbox: {step}…", step=name))
    progress(_("Starting the app once in a sandbox…"))
    async with aclosing(room):
        await room.open()
        yield room
