"""The service's runs: which of them work, which wait in the queue, and which keep a sandbox for their preview."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from agent.core.errors import HutchError, RunInUse
from agent.core.events import Event, Finished, Live, UserAsked
from agent.core.wording import _, using_language
from agent.knowledge.past_runs import forget_deleted
from agent.service.connection import ModelConnection
from agent.service.drafts import NEW_RUN, Drafts
from agent.service.errors import Conflict, NotFound
from agent.service.queue import FOLDER, Order, Pause, Queue
from agent.service.stream import RunStream
from agent.service.summary import Activity, is_id, newest_first, read_facts
from agent.session import api, stored
from agent.session.handle import Host, RunHandle
from agent.store.attachments import Upload
from agent.store.folder import RunFolder, given_title
from agent.store.journal import is_in_use
from agent.store.run_store import delete_run
from sandbox import Sandbox, SandboxError

T = TypeVar("T")
Call = Callable[[Host], Coroutine[Any, Any, object]]

MAX_WORKING = 2
MAX_IDLE = 3
IDLE_SECONDS = 15 * 60
_CLOSE_SECONDS = 30
_READ_SECONDS = 60
_SWEEP_SECONDS = 5
_KEPT_STREAMS = 8
_RUNS_SEARCHED_FOR_KEY = 100
_LIMITS = {"max_steps", "max_cost", "max_time"}


class ActiveRun:
    """A run that this service has open: its lock, its sandbox and its handle."""

    def __init__(self, call: Call, host: Host) -> None:
        self.handle = RunHandle()
        self.task = asyncio.create_task(call(replace(host, handle=self.handle)))
        self.used = time.monotonic()
        self.read_until = 0.0
        """Its services are being read, and stay up until then."""
        self._is_open = False

    @property
    def working(self) -> bool:
        return self._is_open and not self.task.done() and self.handle.working

    async def opened(self) -> None:
        """Raises what kept the run from opening."""
        if not await self.handle.opened():
            await self.task
        self._is_open = True

    async def close(self) -> None:
        """Work in hand ends as `interrupted`."""
        if self._is_open:
            self.handle.stop(_("`hutch ui` was shut down while it worked. The files are kept: resume it to go on."))
            self.handle.close()
        else:
            self.task.cancel()
        if (await asyncio.wait([self.task], timeout=_CLOSE_SECONDS))[1]:
            self.task.cancel()
            await asyncio.wait([self.task], timeout=_CLOSE_SECONDS)


class Runs:
    def __init__(self, folder: Path, host: Host, model: ModelConnection, max_working: int) -> None:
        self.folder, self._host, self.model, self.max_working = folder, host, model, max_working
        self.queue, self.drafts = Queue(folder), Drafts(folder / FOLDER / "drafts")
        self._keys: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._active_runs: dict[str, ActiveRun] = {}
        self._starting: dict[str, asyncio.Task[Exception | None]] = {}
        self._streams: dict[str, RunStream] = {}
        self._locks: dict[str, asyncio.Lock] = {}
        self._lock_users: Counter[str] = Counter()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._is_closing = False
        self._spawn(self._sweep())

    async def aclose(self) -> None:
        self._is_closing = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(
            *self._tasks, *[active.close() for active in self._active_runs.values()], return_exceptions=True
        )
        for stream in self._streams.values():
            stream.close()
        self.queue.close()

    def find(self, id: str) -> RunFolder:
        folder = RunFolder(self.folder / id)
        if not (is_id(id) and (self.queue.of(id) or (not folder.path.is_symlink() and folder.exists))):
            raise NotFound(_("There is no run {id!r} in {folder}.", id=id[:100], folder=self.folder))
        return folder

    def stream(self, id: str) -> RunStream:
        stream = self._streams.pop(id, None) or RunStream(RunFolder(self.folder / id), partial(self.activity, id))
        unused = [name for name, old in self._streams.items() if not old.followers and name not in self._active_runs]
        for name in unused[:-_KEPT_STREAMS]:
            del self._streams[name]
        self._streams[id] = stream
        return stream

    @property
    def working(self) -> set[str]:
        return {*self._starting, *(id for id, active in self._active_runs.items() if active.working)}

    @property
    def _slots_in_use(self) -> int:
        """A run that waits for an answer holds none. It goes on at once when it has one."""
        return len(self.working - {id for id, active in self._active_runs.items() if active.handle.pending})

    @property
    def queued(self) -> list[str]:
        working = self.working
        return [id for id in self.queue.due() if id not in working]

    def activity(self, id: str) -> Activity:
        is_ours = id in self._active_runs or id in self._starting or id in self._locks
        queued, active = self.queued, self._active_runs.get(id)
        return Activity(
            owner="service" if is_ours else "other" if self._is_locked(id) else None,
            working=id in self.working,
            queue_position=queued.index(id) + 1 if id in queued else None,
            orders=tuple(self.queue.of(id)),
            previews=tuple(active.handle.previews) if active else (),
            given_title=given_title(RunFolder(self.folder / id)),
            crash=active.handle.crash if active else None,
        )

    def _is_locked(self, id: str) -> bool:
        with suppress(OSError):
            return is_in_use(RunFolder(self.folder / id).journal)
        return False

    def require_ours(self, id: str) -> None:
        if self.activity(id).owner == "other":
            raise RunInUse(
                _(
                    "Another Hutch process is using {folder}. It can be watched here, not changed.",
                    folder=self.folder / id,
                )
            )

    async def submit(self, order: Order, uploads: Sequence[Upload] = ()) -> str:
        """Returns once the order is in the run's journal, or in the queue. If it is refused, nothing of it is kept.

        The result is the run's id, which is that of the first order with this key.
        """
        async with self._keys.setdefault(order.key, asyncio.Lock()) if order.key else nullcontext():
            if order.key and (run := await self._accepted_before(order)):
                return run
            await self._accept(order, uploads)
        return order.run

    async def _accepted_before(self, order: Order) -> str | None:
        """An order leaves the queue only once a journal has its key, so the queue is asked first."""

        def started_with_key() -> str | None:
            recent = ((id, read_facts(self.folder / id)) for id in newest_first(self.folder)[:_RUNS_SEARCHED_FOR_KEY])
            return next((id for id, facts in recent if facts and facts.key == order.key), None)

        if queued := next((id for id in self.queue.runs() for it in self.queue.of(id) if it.key == order.key), None):
            return queued
        if order.spec:
            return await asyncio.to_thread(started_with_key)
        await (tail := self.stream(order.run).tail).read()
        return order.run if order.key in tail.state.message_ids else None

    async def _accept(self, order: Order, uploads: Sequence[Upload]) -> None:
        self.require_ours(order.run)
        order = self.queue.add(order, uploads)
        self.queue.pause(order.run, None)
        self._schedule()
        error = await asyncio.shield(starting) if (starting := self._starting.get(order.run)) else None
        if error and any(kept.number == order.number for kept in self.queue.of(order.run)):
            self.queue.remove(order)
            raise error

    async def stop(self, id: str) -> None:
        self.require_ours(id)
        for order in self.queue.of(id):
            if not order.text:
                self.queue.remove(order)
        self.queue.pause(id, Pause(status="interrupted", reason=_("Stopped by the user before its turn came.")))
        if starting := self._starting.get(id):
            await asyncio.shield(starting)
        if (active := self._active_runs.get(id)) and active.working:
            active.handle.stop()
            await active.handle.idle()

    async def discard(self, id: str, *, to_draft: bool) -> list[str]:
        """Take the run's requests out of the queue, and return their texts."""
        async with self.exclusive(id) if id not in self.working else nullcontext():
            if id in self.working:
                raise Conflict(_("The run is working, so nothing of it is in the queue."))
            self.queue.pause(id, Pause(status="interrupted", reason=_("Stopped by the user before its turn came.")))
            orders = self.queue.of(id)
            texts = [order.text for order in orders if order.text]
            if to_draft:
                uploads = await asyncio.to_thread(lambda: [it for order in orders for it in self.queue.uploads(order)])
                await self.drafts.prepend(id, texts, uploads)
                if not RunFolder(self.folder / id).exists:
                    await self.drafts.move(id, NEW_RUN)
            for order in orders:
                self.queue.remove(order)
        return texts

    async def delete(self, id: str) -> None:
        """Work in hand is stopped first."""
        await self.stop(id)
        async with self.exclusive(id):
            await self._release(id)
            if (folder := RunFolder(self.folder / id)).exists:
                await asyncio.to_thread(delete_run, folder)
            for order in self.queue.of(id):
                self.queue.remove(order)
            self.drafts.delete(id)
        await forget_deleted(self.model.last_settings().cache_dir)

    async def refresh(self, ids: Sequence[str]) -> None:
        """Store what was edited by hand in these runs. One that can't be read keeps the status that it has."""
        settings = self.model.last_settings()
        folders = [RunFolder(self.folder / id) for id in ids if is_id(id) and not (self.folder / id).is_symlink()]
        for id in ids:
            if id in self._active_runs and id not in self._locks:
                async with self.exclusive(id):
                    with suppress(HutchError, SandboxError, OSError):
                        await self._active_runs[id].handle.refresh()
        with suppress(HutchError, SandboxError, OSError):
            for folder in await asyncio.to_thread(stored.touched, folders, settings):
                if not self.activity(folder.path.name).owner:
                    async with self.exclusive(folder.path.name):
                        await stored.refresh([folder], settings)

    async def release(self, id: str) -> None:
        """Give up an idle run's sandbox and lock."""
        self.require_ours(id)
        self._require_idle(id)
        async with self.exclusive(id):
            self._require_idle(id)
            await self._release(id)

    def handle(self, id: str) -> RunHandle | None:
        self.require_ours(id)
        return active.handle if (active := self._active_runs.get(id)) else None

    @asynccontextmanager
    async def idle_handle(self, id: str) -> AsyncIterator[RunHandle]:
        """The handle of a run that is not working. A stored run is opened for it."""
        self.require_ours(id)
        self._require_idle(id)
        async with self.exclusive(id):
            self._require_idle(id)
            if not (folder := RunFolder(self.folder / id)).exists:
                raise Conflict(_("The run has not started yet."))
            active = self._active_runs.get(id) or await self._open(id, partial(api.open_run, folder.path))
            try:
                yield active.handle
            finally:
                active.used = time.monotonic()

    async def with_services(
        self, id: str, job: Callable[[Sandbox], Coroutine[Any, Any, T]], keep: float = _READ_SECONDS
    ) -> T:
        """A stored run is opened for it, and stays so for `keep` seconds."""
        self.require_ours(id)
        if not self.find(id).has_services:
            raise NotFound(_("The run has no database or inbox."))
        async with self.exclusive(id) if id not in self.working or id in self._starting else nullcontext():
            active = self._active_runs.get(id) or await self._open(id, partial(api.open_run, self.folder / id))
            try:
                return await active.handle.with_services(job)
            finally:
                active.used = time.monotonic()
                active.read_until = max(active.read_until, active.used + keep)

    def _require_idle(self, id: str) -> None:
        if id in self.working:
            raise Conflict(_("The run is still working. Stop it, or wait for its end."))

    @asynccontextmanager
    async def exclusive(self, id: str) -> AsyncIterator[None]:
        """One call at a time may open, change or close a run."""
        self._lock_users[id] += 1
        try:
            async with self._locks.setdefault(id, asyncio.Lock()):
                yield
        finally:
            self._lock_users[id] -= 1
            if not self._lock_users[id]:
                del self._locks[id], self._lock_users[id]
            asyncio.get_running_loop().call_soon(self._schedule)

    def _schedule(self) -> None:
        if self._is_closing:
            return
        for id in self.queue.due():
            if id not in self._starting and (id in self.working or self._slots_in_use < self.max_working):
                self._starting[id] = self._spawn(self._start(id))
        for id in self._not_worth_keeping():
            self._spawn(self._retire(id))

    async def _start(self, id: str) -> Exception | None:
        try:
            async with self.exclusive(id):
                while orders := [order for order in self.queue.of(id) if not order.pause]:
                    with using_language(orders[0].language):
                        await self._carry_out(orders[0])
                    self.queue.remove(orders[0])
        except Exception as error:
            if not isinstance(error, HutchError | OSError):
                logging.getLogger(__name__).exception("A run could not start.")
            self.queue.pause(id, Pause(status="error", reason=str(error)))
            return error
        finally:
            del self._starting[id]
        return None

    async def _carry_out(self, order: Order) -> None:
        id, path = order.run, self.folder / order.run
        uploads = await asyncio.to_thread(self.queue.uploads, order)
        if not order.check and not (order.spec and order.spec.replay):
            self.model.settings()  # A mistake in them is this order's error, and no reason to use an older key.
        if order.changes.keys() - _LIMITS:  # A run takes the others when it is opened.
            await self._release(id)
        active = self._active_runs.get(id)
        if order.spec:
            await self._open(id, partial(api.run, order.spec, path, attachments=uploads, message_id=order.key))
        elif not active and order.check:
            await self._open(id, partial(api.check, path))
        elif not active:
            call = partial(api.resume, path, order.text, attachments=uploads, message_id=order.key, **order.changes)
            await self._open(id, call)
        elif order.check:
            active.handle.check()
        elif order.text:
            files = await asyncio.to_thread(lambda: [upload.store(path) for upload in uploads])
            active.handle.send(order.text, files, order.key)
        elif not active.working:
            active.handle.resume(**order.changes)

    async def _open(self, id: str, call: Call) -> ActiveRun:
        def on_event(event: Event | Live) -> None:
            if isinstance(event, Live):
                stream.add_live(event)
            elif isinstance(event, Finished):
                self._spawn(self._after_work(active))
            elif isinstance(event, UserAsked):
                asyncio.get_running_loop().call_soon(self._schedule)

        def on_end(task: asyncio.Task[object]) -> None:
            del self._active_runs[id]
            if not task.cancelled() and not isinstance(error := task.exception(), HutchError | None):
                logging.getLogger(__name__).error("The run %s ended with an error.", id, exc_info=error)
            self._schedule()

        stream = self.stream(id)
        host = replace(self._host, settings=self.model.last_settings(), on_event=on_event)
        active = self._active_runs[id] = ActiveRun(call, host)
        active.task.add_done_callback(on_end)
        await active.opened()
        return active

    async def _after_work(self, active: ActiveRun) -> None:
        with suppress(HutchError):
            await active.handle.idle()
        active.used = time.monotonic()
        self._schedule()

    def _not_worth_keeping(self) -> list[str]:
        """An idle run keeps its sandbox only for its preview or data, and only if it is among the last few in use."""
        busy, now = {*self.working, *self._locks}, time.monotonic()
        idle = {id: active for id, active in self._active_runs.items() if id not in busy}
        for id, active in idle.items():
            if self._streams[id].followers:
                active.used = now
        recent = {id: active.handle for id, active in idle.items() if now - active.used < IDLE_SECONDS}
        useful = [id for id, handle in recent.items() if handle.previews or handle.crash or now < idle[id].read_until]
        kept = sorted(useful, key=lambda id: idle[id].used)[-MAX_IDLE:]
        return [id for id in idle if id not in kept]

    async def _retire(self, id: str) -> None:
        if id in self._not_worth_keeping():
            async with self.exclusive(id):
                await self._release(id)

    async def _release(self, id: str) -> None:
        if active := self._active_runs.get(id):
            await active.close()

    async def _sweep(self) -> None:
        while True:
            self._schedule()
            await asyncio.sleep(_SWEEP_SECONDS)

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
