"""`run`, `resume`, `check` and `open_run`: the entry points of the command line, batches, clusters and the library."""

import asyncio
import os
import shutil
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from agent.context.project import RULES_LIMIT, rules_file
from agent.control.asking import ASK_USER
from agent.core.errors import UsageError
from agent.core.events import Copied, Emit, Noticed
from agent.core.language import choose_language
from agent.core.messages import Attachment
from agent.core.request import request_text
from agent.core.spec import Spec
from agent.core.threads import in_thread
from agent.core.wording import _, using_language
from agent.drivers.roles import load_roles
from agent.knowledge.sources import locate_runs, project_key, require_docs, require_search
from agent.models.replay import Script, load_script
from agent.report import read_result
from agent.report.result import RunResult
from agent.session.attempts import changeable_run
from agent.session.handle import Host
from agent.session.run import Run
from agent.session.stored import finish_if_killed
from agent.store.attachments import Upload, read_uploads
from agent.store.folder import RunFolder, replace_file
from agent.store.run_store import RunStore, require_unused
from agent.store.textfile import read_text
from agent.tools.builtin import require_free_names
from agent.transfer import source

Files = Sequence[Path | str | Upload]


async def run(
    spec: Spec, folder: Path | str, host: Host | None = None, *, attachments: Files = (), message_id: str | None = None
) -> RunResult:
    """Do a task in a new run folder. Bad input raises UsageError; any other failure is a status of the result."""
    host = host or Host()
    language = choose_language(host.settings.language, spec.language, spec.prompt)
    with using_language(language), _listener(host) as listener:
        run_folder = RunFolder(Path(folder).absolute())
        located = {
            "language": language,
            "docs": spec.docs and str(Path(spec.docs).absolute()),
            "history": await asyncio.to_thread(locate_runs, spec.history),
            "project": project_key(spec.project or spec.start),
        }
        spec = spec.model_copy(update=located)
        _require_usable(host, spec)
        uploads = await asyncio.to_thread(read_uploads, attachments)
        if spec.web:
            require_search(host.settings)
        if spec.docs:
            await require_docs(spec.docs, host.settings, spec.include)
        script, files, origin = await asyncio.to_thread(_prepare, spec, run_folder, host)
        with RunStore(run_folder, listener) as store:
            require_unused(run_folder.path)  # Another run may have used the folder before this one had the lock.
            await asyncio.to_thread(_fill, run_folder, Path(spec.start or "."), files, script)
            if origin:
                with _as_usage_error(run_folder):
                    origin = await asyncio.to_thread(
                        source.mask_secrets, origin, files, run_folder.workspace, spec.include
                    )
            opened = _open(store, spec, host)
            request = None if spec.check_only else spec.prompt
            await opened.begin(request, await asyncio.to_thread(_store_uploads, run_folder, uploads), message_id)
            if origin:
                store.emit(origin.model_copy(update={"time": time.time()}))
                for note in source.notes_on(origin):
                    store.emit(Noticed(text=note))
            return await _work(opened, host)


async def resume(
    folder: Path | str,
    request: str | None = None,
    host: Host | None = None,
    *,
    attachments: Files = (),
    message_id: str | None = None,
    **changes: Any,
) -> RunResult:
    """Go on with a run, or give it a follow-up request.

    `changes` replace fields of its spec, but add to `allow_hosts`, `checks`, `env`, `history` and `may_remove`.
    """
    host = host or Host()
    async with _stored(folder, host) as store:
        if message_id in store.state.message_ids:
            request, attachments = None, ()
        uploads = await asyncio.to_thread(read_uploads, attachments)
        with using_language(store.state.language):
            if request is not None or uploads:
                request = request_text(request or "", [upload.name for upload in uploads])
                Spec.of(prompt=request)
            opened = await _reopen(store, host, changes)
            await opened.begin(request, await asyncio.to_thread(_store_uploads, store.folder, uploads), message_id)
            return await _work(opened, host)


async def continue_attempt(folder: RunFolder, request: str | None, host: Host, changes: dict[str, Any]) -> RunResult:
    """`resume` for the batch that owns the run. `changes` replace fields of its spec, also with None."""
    async with RunStore.opened(folder, host.on_event) as store:
        with using_language(store.state.language):
            spec = store.state.started.spec.model_copy(update=changes | {"env": store.load_env()})
            opened = _open(store, spec, host)
            await opened.begin(request)
            return await _work(opened, host)


async def check(folder: Path | str, host: Host | None = None, **changes: Any) -> RunResult:
    """Check a run's present files again, with its proofs. It needs no model. `changes` are as for `resume`."""
    host = host or Host()
    async with _stored(folder, host) as store:
        await finish_if_killed(store)
        opened = await _reopen(store, host, changes, with_model=False)
        await opened.begin_check()
        return await _work(opened, host)


async def open_run(folder: Path | str, host: Host) -> RunResult:
    """Open a stored run for `host.handle`, until that is closed. No model or container is used until it asks."""
    async with _stored(folder, host) as store:
        await finish_if_killed(store)
        opened = await _reopen(store, host, {"previews": True})
        opened.result = await in_thread(lambda: read_result(store.state, store.folder))
        return await _work(opened, host)


@asynccontextmanager
async def _stored(folder: Path | str, host: Host) -> AsyncIterator[RunStore]:
    with _listener(host) as listener:
        async with RunStore.opened(changeable_run(folder), listener) as store:
            yield store


async def _reopen(store: RunStore, host: Host, changes: dict[str, Any], *, with_model: bool = True) -> Run:
    fields = dict(store.state.started.spec) | {"env": store.load_env()}
    fields |= {"task_hash": None, "hidden_tests": False}  # The copy of an attempt goes on as an ordinary run.
    for name, value in changes.items():
        if value is None:
            continue
        if name == "web" and value:
            require_search(host.settings)
        if name == "docs":
            value = str(Path(value).absolute())
            await require_docs(value, host.settings, store.state.started.spec.include)
        if name == "history":
            value = await asyncio.to_thread(locate_runs, value)
        if name in ("allow_hosts", "checks", "history", "may_remove"):
            value = list(dict.fromkeys([*fields[name], *value]))
        fields[name] = fields["env"] | value if name == "env" else value
    spec = Spec.of(**fields)
    if with_model:
        _require_usable(host, spec)
    return _open(store, spec, host)


def _open(store: RunStore, spec: Spec, host: Host) -> Run:
    return Run(store, spec, host, asks=_asks(host))


async def _work(opened: Run, host: Host) -> RunResult:
    if host.handle:
        host.handle.attach(opened)
    with using_language(opened.store.state.language):
        return await opened.work()


def _asks(host: Host) -> bool:
    return bool(host.handle and host.handle.asks)


def _listener(host: Host) -> AbstractContextManager[Emit | None]:
    return host.handle.in_use(host.on_event) if host.handle else nullcontext(host.on_event)


def _require_usable(host: Host, spec: Spec) -> None:
    require_free_names(host.tools, spec, also=[ASK_USER] * _asks(host))
    if spec.plan and not _asks(host):
        raise UsageError(_("--plan needs someone to accept the plan. Run it at a terminal, or pass --no-plan."))


def _store_uploads(folder: RunFolder, uploads: Sequence[Upload]) -> list[Attachment]:
    with _as_usage_error(folder):
        return [upload.store(folder) for upload in uploads]


def _prepare(spec: Spec, folder: RunFolder, host: Host) -> tuple[Script | None, list[Path], Copied | None]:
    """Check all input, then make the folder. Returns the script, the files to copy, and where they come from."""
    settings = host.settings
    script = load_script(Path(spec.replay)) if spec.replay else None
    if not (script or spec.check_only or host.driver):
        settings.endpoint()
    if spec.team or settings.roles:
        load_roles(settings.roles)
    secrets: list[str] = []
    with _as_usage_error(folder):
        require_unused(folder.path)
        if spec.start:
            source.require_folder(Path(spec.start), "--from")
            rules = Path(spec.start, rules_file(os.listdir(spec.start)) or ".")
            if rules.is_file() and not (rules.is_symlink() or spec.check_only or spec.test_only):
                read_text(rules, RULES_LIMIT)
        source.require_included(spec.include, [spec.start, spec.docs])
        limits = settings.sandbox().limits
        files = source.plan_copy(Path(spec.start), limits, secrets, spec.include) if spec.start else []
        # A batch's task must be the same on every machine, whether or not its folder lies in a repository.
        with_git = spec.task_hash is None
        origin = source.describe_copy(Path(spec.start), files, secrets, with_git=with_git) if spec.start else None
        folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.starting.touch()
    return script, files, origin


def _fill(folder: RunFolder, start: Path, files: list[Path], script: Script | None) -> None:
    with _as_usage_error(folder):
        if folder.workspace.exists():  # Left by a start that was killed.
            shutil.rmtree(folder.workspace)
        folder.env.unlink(missing_ok=True)
        folder.workspace.mkdir()
        try:
            source.copy(start, files, folder.workspace)
        except OSError:
            shutil.rmtree(folder.workspace)
            raise
        if script:
            replace_file(folder.script, script.model_dump_json())


@contextmanager
def _as_usage_error(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(
            _("{path} can't be used: {error}.", path=error.filename or folder.path, error=error.strerror)
        ) from None
