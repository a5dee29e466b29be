"""The calls that start, list and steer runs."""

import asyncio
import os
from importlib.metadata import version
from pathlib import Path

from agent.core.errors import UsageError
from agent.core.spec import MAX_TASK_BYTES, Spec
from agent.service import schema
from agent.service.errors import Conflict
from agent.service.queue import Order
from agent.service.routes import MAX_BODY, Route
from agent.service.runs import Runs
from agent.service.schema import RunSummary
from agent.service.summary import Facts, newest_first, read_facts, row
from agent.store.folder import new_run_path
from agent.store.textfile import read_task
from agent.transfer import source
from sandbox import EngineError, require_engine

_DEMO = Path(__file__).parents[1] / "cli" / "demo"


class Controls:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    def routes(self) -> list[Route]:
        posts = (self.messages, self.answers, self.stop, self.resume, self.serve, self.close, self.discard, self.undo)
        return [
            Route("GET", "/api/status", self.status),
            Route("GET", "/api/runs", self.list_runs),
            Route("POST", "/api/runs", self.start, status=201),
            Route("GET", "/api/runs/{id}", self.show),
            *(Route("POST", f"/api/runs/{{id}}/{call.__name__}", call) for call in posts),
        ]

    async def status(self) -> schema.ServiceStatus:
        """What the service can do."""
        runs, model, model_problem, docker_problem = self._runs, None, None, None
        try:
            model = runs.host.settings.endpoint().model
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
        )

    async def list_runs(self, query: schema.ListQuery) -> schema.Rows:
        """The runs, the last active first."""
        runs = self._runs
        waiting = runs.queue.runs()[::-1]
        ids = list(dict.fromkeys([*waiting, *await asyncio.to_thread(newest_first, runs.folder)]))
        activities = {id: runs.activity(id) for id in ids[query.offset :][: query.limit]}
        facts = {}
        for id in runs.working & activities.keys():  # These change all the time, so only their new events are read.
            await (tail := runs.stream(id).tail).read()
            facts[id] = Facts.of(tail.state) if tail.count else None
        others = activities.keys() - facts.keys()
        facts |= await asyncio.to_thread(lambda: {id: read_facts(runs.folder / id) for id in others})
        rows = [row(id, facts[id], activity) for id, activity in activities.items()]
        return schema.Rows(runs=rows, total=len(ids))

    async def start(self, body: schema.NewRun) -> RunSummary:
        """Starts or queues a run."""
        fields = body.model_dump(exclude={"attachments", "demo"})
        if body.demo:
            fields |= {"replay": str(_DEMO / "script.json"), "prompt": body.prompt or read_task(_DEMO / "task.txt")}
        _require_text("prompt", fields["prompt"])
        if body.start:
            fields["start"] = os.path.abspath(os.path.expanduser(body.start))
            source.require_folder(Path(fields["start"]), "from")
        spec, uploads = Spec.of(**fields), await body.uploads()
        if not body.demo:
            self._runs.host.settings.endpoint()
        await asyncio.to_thread(require_engine)
        while (id := new_run_path().name) in self._runs.queue.runs() or (self._runs.folder / id).exists():
            pass
        await self._runs.submit(Order(run=id, spec=spec, text=spec.prompt), uploads)
        return await self._runs.stream(id).summary()

    async def show(self, id: str) -> RunSummary:
        """The run."""
        return await self._runs.stream(id).summary()

    async def messages(self, id: str, body: schema.Message) -> RunSummary:
        """Steers a working run. For any other, it is a follow-up request, which may wait in the queue."""
        _require_text("text", body.text)
        await self._runs.submit(Order(run=id, text=body.text), await body.uploads())
        return await self.show(id)

    async def answers(self, id: str, body: schema.Answer) -> RunSummary:
        """Answers the run's `pending` approval or question."""
        handle = self._runs.handle(id)
        if not (handle and handle.pending and handle.pending.id == body.id):
            raise Conflict(f"No approval or question with the id {body.id} is open.")
        handle.answer(body.id, body.choice, body.text)
        return await self.show(id)

    async def stop(self, id: str) -> RunSummary:
        """Ends the work as `interrupted`, or takes the run out of the queue. The preview stays up."""
        await self._runs.stop(id)
        return await self.show(id)

    async def resume(self, id: str, body: schema.Limits) -> RunSummary:
        """Goes on after a stop, a limit, an error or a kill."""
        changes = body.model_dump(exclude_none=True)
        Spec.of(prompt="Go on.", **changes)
        if id in self._runs.working or id in self._runs.queued:
            raise Conflict("The run is already working, or in the queue.")
        await self._runs.submit(Order(run=id, changes=changes))
        return await self.show(id)

    async def serve(self, id: str) -> RunSummary:
        """Serves a stored run's app. Answers once `previews` is filled."""
        async with self._runs.idle_handle(id) as handle:
            await handle.serve()
        return await self.show(id)

    async def close(self, id: str) -> RunSummary:
        """Ends an idle run's preview, and leaves the run free for the command line."""
        await self._runs.release(id)
        return await self.show(id)

    async def discard(self, id: str) -> schema.Discarded:
        """Drops the run's requests from the queue."""
        orders = self._runs.queue.of(id)
        if id in self._runs.working:
            raise Conflict("The run is working, so nothing of it is in the queue.")
        for order in orders:
            self._runs.queue.remove(order)
        return schema.Discarded(discarded=[order.text for order in orders if order.text])

    async def undo(self, id: str, body: schema.Undo) -> schema.UndoResult:
        """Takes back the last request, or goes back to the files after a step."""
        async with self._runs.idle_handle(id) as handle:
            try:
                undone = await handle.undo(body.step)
            except UsageError as error:
                raise Conflict(str(error)) from None
        return schema.UndoResult(undone=undone, run=await self.show(id))


def _require_text(name: str, text: str | None) -> None:
    if not (text and text.strip()):
        raise UsageError(f"Bad {name}: it is missing or empty.")
    if len(text.encode()) > MAX_TASK_BYTES:
        raise UsageError(f"Bad {name}: it is longer than {MAX_TASK_BYTES:,} bytes. Attach a long text as a file.")
