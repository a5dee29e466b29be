"""The calls that start, list and steer runs."""

import asyncio
import os
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from aiohttp import web

from agent.core.errors import UsageError
from agent.core.spec import MAX_TASK_BYTES, Spec
from agent.service import bodies, listing
from agent.service.bodies import number_in, read_body
from agent.service.errors import Conflict
from agent.service.queue import Order
from agent.service.runs import Runs
from agent.service.summary import Facts, row
from agent.store.folder import new_run_path
from agent.store.textfile import read_task
from agent.transfer import source
from sandbox import EngineError, require_engine

_DEMO = Path(__file__).parents[1] / "cli" / "demo"


class Controls:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    def routes(self) -> list[web.RouteDef]:
        posts = (self.messages, self.answers, self.stop, self.resume, self.serve, self.close, self.discard, self.undo)
        return [
            web.get("/api/status", self.status),
            web.get("/api/runs", self.list_runs),
            web.post("/api/runs", self.start),
            web.get("/api/runs/{id}", self.show),
            *(web.post(f"/api/runs/{{id}}/{call.__name__}", call) for call in posts),
        ]

    async def status(self, _: web.Request) -> web.Response:
        runs, model, model_problem, docker_problem = self._runs, None, None, None
        try:
            model = runs.host.settings.endpoint().model
        except UsageError as error:
            model_problem = str(error)
        try:
            await asyncio.to_thread(require_engine)
        except EngineError as error:
            docker_problem = str(error)
        return web.json_response(
            {
                "version": version("hutch"),
                "folder": str(runs.folder),
                "model": model,
                "model_problem": model_problem,
                "docker_problem": docker_problem,
                "demo_prompt": read_task(_DEMO / "task.txt"),
                "working": len(runs.working),
                "queued": len(runs.queued),
                "max_working": runs.max_working,
                "max_body": bodies.MAX_BODY,
            }
        )

    async def list_runs(self, request: web.Request) -> web.Response:
        runs, offset = self._runs, number_in(request, "offset") or 0
        limit = number_in(request, "limit", listing.MAX_ROWS)
        waiting = runs.queue.runs()[::-1]
        ids = list(dict.fromkeys([*waiting, *await asyncio.to_thread(listing.newest_first, runs.folder)]))
        activities = {id: runs.activity(id) for id in ids[offset:][: 100 if limit is None else limit]}
        facts = {}
        for id in runs.working & activities.keys():  # These change all the time, so only their new events are read.
            await (tail := runs.stream(id).tail).read()
            facts[id] = Facts.of(tail.state) if tail.count else None
        others = activities.keys() - facts.keys()
        facts |= await asyncio.to_thread(lambda: {id: listing.read_facts(runs.folder / id) for id in others})
        rows = [row(id, facts[id], activity) for id, activity in activities.items()]
        return web.json_response({"runs": rows, "total": len(ids)})

    async def start(self, request: web.Request) -> web.Response:
        body = await read_body(request, bodies.NewRun)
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
        return web.json_response(await self._runs.stream(id).summary(), status=201)

    async def show(self, request: web.Request) -> web.Response:
        return web.json_response(await self._runs.stream(self._id(request)).summary())

    async def messages(self, request: web.Request) -> web.Response:
        id, body = self._id(request), await read_body(request, bodies.Message)
        _require_text("text", body.text)
        await self._runs.submit(Order(run=id, text=body.text), await body.uploads())
        return await self.show(request)

    async def answers(self, request: web.Request) -> web.Response:
        id, body = self._id(request), await read_body(request, bodies.Answer)
        handle = self._runs.handle(id)
        if not (handle and handle.pending and handle.pending.id == body.id):
            raise Conflict(f"No approval or question with the id {body.id} is open.")
        handle.answer(body.id, body.choice, body.text)
        return await self.show(request)

    async def stop(self, request: web.Request) -> web.Response:
        await self._runs.stop(self._id(request))
        return await self.show(request)

    async def resume(self, request: web.Request) -> web.Response:
        id, changes = self._id(request), (await read_body(request, bodies.Limits)).model_dump(exclude_none=True)
        Spec.of(prompt="Go on.", **changes)
        if id in self._runs.working or id in self._runs.queued:
            raise Conflict("The run is already working, or in the queue.")
        await self._runs.submit(Order(run=id, changes=changes))
        return await self.show(request)

    async def serve(self, request: web.Request) -> web.Response:
        async with self._runs.idle_handle(self._id(request)) as handle:
            await handle.serve()
        return await self.show(request)

    async def close(self, request: web.Request) -> web.Response:
        await self._runs.release(self._id(request))
        return await self.show(request)

    async def discard(self, request: web.Request) -> web.Response:
        orders = self._runs.queue.of(id := self._id(request))
        if id in self._runs.working:
            raise Conflict("The run is working, so nothing of it is in the queue.")
        for order in orders:
            self._runs.queue.remove(order)
        return web.json_response({"discarded": [order.text for order in orders if order.text]})

    async def undo(self, request: web.Request) -> web.Response:
        id, body = self._id(request), await read_body(request, bodies.Undo)
        async with self._runs.idle_handle(id) as handle:
            try:
                undone = await handle.undo(body.step)
            except UsageError as error:
                raise Conflict(str(error)) from None
        return web.json_response({"undone": asdict(undone), "run": await self._runs.stream(id).summary()})

    def _id(self, request: web.Request) -> str:
        return self._runs.find(request.match_info["id"]).path.name


def _require_text(name: str, text: str | None) -> None:
    if not (text and text.strip()):
        raise UsageError(f"Bad {name}: it is missing or empty.")
    if len(text.encode()) > MAX_TASK_BYTES:
        raise UsageError(f"Bad {name}: it is longer than {MAX_TASK_BYTES:,} bytes. Attach a long text as a file.")
