"""The calls that start, list and steer runs."""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

from aiohttp import web

from agent.core.errors import UsageError
from agent.core.language import language_of
from agent.core.request import request_text
from agent.core.spec import MAX_TASK_BYTES, Spec
from agent.core.wording import _
from agent.service import schema
from agent.service.errors import Conflict
from agent.service.queue import Order
from agent.service.routes import MAX_BODY, Route
from agent.service.runs import Runs
from agent.service.schema import RunSummary
from agent.service.summary import Facts, matches, newest_first, read_facts, row
from agent.session.handle import RunHandle
from agent.store.attachments import MAX_COUNT, Upload
from agent.store.folder import RunFolder, new_run_path, rename_run
from agent.store.textfile import read_task
from agent.transfer import source
from sandbox import EngineError, require_engine

_DEMO = Path(__file__).parents[1] / "cli" / "demo"


class Controls:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    def routes(self) -> list[Route]:
        posts = (
            *(self.messages, self.answers, self.stop, self.resume, self.check, self.serve, self.close),
            *(self.discard, self.preview_undo, self.undo, self.rename),
        )
        return [
            Route("GET", "/api/status", self.status),
            Route("GET", "/api/runs", self.list_runs),
            Route("POST", "/api/runs", self.start, status=201),
            Route("POST", "/api/refresh", self.refresh),
            Route("GET", "/api/runs/{id}", self.show),
            Route("DELETE", "/api/runs/{id}", self.delete),
            *(Route("POST", f"/api/runs/{{id}}/{call.__name__}", call) for call in posts),
        ]

    async def status(self) -> schema.ServiceStatus:
        """What the service can do."""
        runs, model, model_problem, docker_problem = self._runs, None, None, None
        try:
            model = runs.model.settings().endpoint().model
        except UsageError as error:
            model_problem = str(error)
        try:
            await asyncio.to_thread(require_engine)
        except EngineError as error:
            docker_problem = str(error)
        return schema.ServiceStatus(
            version=version("hutch"),
            folder=str(runs.folder),
            model=model,
            model_problem=model_problem,
            docker_problem=docker_problem,
            demo_prompt=read_task(_DEMO / "task.txt"),
            working=len(runs.working),
            queued=len(runs.queued),
            max_working=runs.max_working,
            max_body=MAX_BODY,
            max_attachments=MAX_COUNT,
        )

    async def list_runs(self, query: schema.ListQuery) -> schema.Rows:
        """The runs, the last active first."""
        runs = self._runs
        waiting = runs.queue.runs()[::-1]
        ids = list(dict.fromkeys([*waiting, *await asyncio.to_thread(newest_first, runs.folder)]))
        if query.search.strip():
            ids = await self._matching(ids, query.search)
        activities = {id: runs.activity(id) for id in ids[query.offset :][: query.limit]}
        facts = {}
        for id in runs.working & activities.keys():  # These change all the time, so only their new events are read.
            await (tail := runs.stream(id).tail).read()
            facts[id] = Facts.of(tail.state) if tail.count else None
        others = activities.keys() - facts.keys()
        facts |= await asyncio.to_thread(lambda: {id: read_facts(runs.folder / id) for id in others})
        rows = [row(id, facts[id], activity) for id, activity in activities.items()]
        return schema.Rows(runs=rows, total=len(ids))

    async def _matching(self, ids: list[str], search: str) -> list[str]:
        runs = self._runs
        queued = {id: runs.queue.of(id)[0] for id in runs.queue.runs()}

        def is_match(id: str) -> bool:
            folder = RunFolder(runs.folder / id)
            return matches(folder, read_facts(folder.path) or Facts.before_start(queued.get(id)), search)

        return await asyncio.to_thread(lambda: list(filter(is_match, ids)))

    async def start(self, request: web.Request, body: schema.NewRun) -> RunSummary:
        """Starts or queues a run. Hutch writes its verdicts in the language of `Accept-Language`."""
        fields, uploads = body.model_dump(exclude={"attachments", "demo", "key"}), await body.uploads()
        if body.demo:
            fields |= {"replay": str(_DEMO / "script.json"), "prompt": body.prompt or read_task(_DEMO / "task.txt")}
        fields["prompt"] = _request("prompt", fields["prompt"], uploads)
        if body.start:
            fields["start"] = os.path.abspath(os.path.expanduser(body.start))
            source.require_folder(Path(fields["start"]), "from")
        spec = Spec.of(**fields, language=language_of(request.headers.get("Accept-Language")))
        if not body.demo:
            self._runs.model.settings().endpoint()
        await asyncio.to_thread(require_engine)
        while (id := new_run_path().name) in self._runs.queue.runs() or (self._runs.folder / id).exists():
            pass
        return await self.show(
            await self._runs.submit(Order(run=id, spec=spec, text=spec.prompt, key=body.key), uploads)
        )

    async def show(self, id: str) -> RunSummary:
        """The run."""
        return await self._runs.stream(id).summary()

    async def messages(self, id: str, body: schema.Message) -> RunSummary:
        """Steers a working run. For any other, it is a follow-up request, which may wait in the queue."""
        uploads = await body.uploads()
        await self._runs.submit(Order(run=id, text=_request("text", body.text, uploads), key=body.key), uploads)
        return await self.show(id)

    async def answers(self, id: str, body: schema.Answer) -> RunSummary:
        """Answers the run's `pending` approval or question."""
        handle = self._runs.handle(id)
        if not (handle and handle.pending and handle.pending.id == body.id):
            raise Conflict(_("The run no longer waits for that answer."))
        handle.answer(body.id, body.choice, body.text)
        return await self.show(id)

    async def stop(self, id: str) -> RunSummary:
        """Ends the work as `interrupted`, or takes the run out of the queue. The preview stays up."""
        await self._runs.stop(id)
        return await self.show(id)

    async def resume(self, id: str, body: schema.Limits) -> RunSummary:
        """Goes on after a stop, a limit, an error or a kill. After `unchecked`, the model proves the rest."""
        changes = body.model_dump(exclude_none=True)
        Spec.of(prompt="Go on.", **changes)
        return await self._go_on(Order(run=id, changes=changes))

    async def check(self, id: str) -> RunSummary:
        """Checks the present files again, with the run's proofs. It needs no model."""
        return await self._go_on(Order(run=id, check=True))

    async def _go_on(self, order: Order) -> RunSummary:
        if order.run in self._runs.working or order.run in self._runs.queued:
            raise Conflict(_("The run is already working, or in the queue."))
        return await self.show(await self._runs.submit(order))

    async def serve(self, id: str) -> RunSummary:
        """Serves a stored run's app. Answers once `previews` is filled."""
        async with self._runs.idle_handle(id) as handle:
            await handle.serve()
        return await self.show(id)

    async def close(self, id: str) -> RunSummary:
        """Ends an idle run's preview, and leaves the run free for the command line."""
        await self._runs.release(id)
        return await self.show(id)

    async def discard(self, id: str, body: schema.Discard) -> schema.Discarded:
        """Takes the run's requests out of the queue."""
        return schema.Discarded(discarded=await self._runs.discard(id, to_draft=body.to_draft))

    async def preview_undo(self, id: str, body: schema.Undo) -> schema.UndoPreview:
        """Says which request and which files an undo with this body would take back. No file changes."""
        async with self._undoing(id, body) as handle:
            return schema.UndoPreview(await handle.preview_undo(body.step, data=body.data))

    async def undo(self, id: str, body: schema.Undo) -> schema.UndoResult:
        """Takes back the last request, or goes to one of the run's `versions`."""
        async with self._undoing(id, body) as handle:
            undone = await handle.undo(body.step, data=body.data)
        return schema.UndoResult(undone=undone, run=await self.show(id))

    @asynccontextmanager
    async def _undoing(self, id: str, undo: schema.Undo) -> AsyncIterator[RunHandle]:
        if undo.step is None and any(order.text for order in self._runs.queue.of(id)):
            raise Conflict(_("The last request is still in the queue. Take it out of the queue instead."))
        async with self._runs.idle_handle(id) as handle:
            try:
                yield handle
            except UsageError as error:
                raise Conflict(str(error)) from None

    async def rename(self, id: str, body: schema.Title) -> RunSummary:
        """Gives the run another title."""
        if not (folder := self._runs.find(id)).exists:
            raise Conflict(_("The run has not started yet."))
        rename_run(folder, body.title)
        return await self.show(id)

    async def delete(self, id: str) -> schema.Nothing:
        """Stops the run, and deletes it for good, with its app's data."""
        await self._runs.delete(id)
        return schema.Nothing()

    async def refresh(self, body: schema.Refresh) -> schema.Nothing:
        """Looks for edits by hand in these runs. One whose code has changed since its verdict is then `unchecked`."""
        await self._runs.refresh(list(dict.fromkeys(body.runs)))
        return schema.Nothing()


def _request(name: str, text: str | None, uploads: Sequence[Upload]) -> str:
    text = request_text(text or "", [upload.name for upload in uploads])
    if not text.strip():
        raise UsageError(_("Bad {name}: it is missing or empty.", name=name))
    if len(text.encode()) > MAX_TASK_BYTES:
        raise UsageError(
            _("The message is longer than {size:,} bytes. Attach a long text as a file.", size=MAX_TASK_BYTES)
        )
    return text
