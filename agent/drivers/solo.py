"""Drivers that ask a model, and the simplest of them: one model in one conversation."""

from abc import abstractmethod
from collections.abc import Sequence

from agent.context.compaction import Window
from agent.context.notices import SENT_MEANWHILE
from agent.context.prompts import prompt
from agent.control.conclusion import conclude, failure_reason
from agent.control.disputing import dispute_tool
from agent.control.supervisor import RunSupervisor
from agent.core.errors import LimitReached, ModelFailed
from agent.core.events import MAIN, Finished
from agent.core.spec import Spec
from agent.drivers.base import Driver, Workplace
from agent.drivers.conversation import open_conversations
from agent.drivers.model_pool import ModelPool
from agent.drivers.tester.turn import Tester
from agent.loop import Loop, Supervisor
from agent.models import replay
from agent.settings import Settings
from agent.store.run_store import RunStore
from agent.tools.tool import Tool

SOLO_PROMPTS = ("solo", "machine", "planning", "working", "proving", "answering")


class ModelDriver(Driver):
    """It is held to the run's limits. A script may stand in for the model."""

    first_conversation = last_conversation = MAIN
    """The conversations that get a request, and that answer it."""

    def name(self, spec: Spec, settings: Settings) -> str:
        return replay.NAME if spec.replay else settings.endpoint().model

    async def work(self, place: Workplace) -> Finished:
        store, state, last = place.store, place.store.state, self.last_conversation
        script = replay.load_script(store.folder.script) if state.started.spec.replay else None
        async with (
            ModelPool(place.resources, script, place.meter, store) as models,
            open_conversations(place) as conversations,
        ):
            self._place, self._state, self._emit = place, state, store.emit
            self._models, self._conversations = models, conversations
            self._tester = Tester(place, conversations, models)
            self._supervisor = RunSupervisor(
                store,
                place.context.sandbox,
                conversations.judge,
                place.notices,
                lambda: models.can_reply(last, state.conversations[last]),
                self._tester.test,
            )
            self._tools = [*conversations.tools, self._supervisor.tool]
            if self._tester.is_wanted or any(proof.by_tester for proof in state.proofs.values()):
                self._tools.append(dispute_tool(store))
            while True:
                await self._within_time_limit()
                if not state.waiting:
                    break
                await self._supervisor.end_request()
                place.notices.queue(SENT_MEANWHILE)
                if script and self.script_is_over(store):
                    break
        return conclude(state)

    async def _within_time_limit(self) -> None:
        """Time that runs out during the tester's turn ends only that, as the work was done before it."""
        try:
            async with self._place.meter.time_limit():
                await self.take_requests()
        except LimitReached as limit:
            if not self._state.is_testing:
                raise
            if (round := self._tester.cut_short(str(limit))).failures:
                raise ModelFailed(failure_reason(round)) from None

    @abstractmethod
    async def take_requests(self) -> None:
        """Work until the answer is accepted, or another request waits."""

    def script_is_over(self, store: RunStore) -> bool:
        """Whether the run's script has had its first request, and has no reply for whoever gets the next."""
        first = self.first_conversation
        if not (store.state.requests and (history := store.state.conversations.get(first))):
            return False
        return not replay.Replay(replay.load_script(store.folder.script), first).has_reply(history.messages)

    async def _converse(
        self,
        name: str,
        system: Sequence[str],
        tools: Sequence[Tool],
        supervisor: Supervisor,
        model_name: str | None = None,
        brief: str | None = None,
    ) -> None:
        """Give the model the user's new requests, or else `brief`, and run the loop to its end."""
        await self._conversations.open(name, system, brief)
        model, tokens = await self._models.get(name, model_name)
        toolbox, history = self._conversations.toolbox(tools), self._state.conversations[name]
        window = Window(tokens, toolbox.schemas)
        await Loop(name, model, toolbox, history, window, supervisor, self._place.notices, self._emit).run()


class SoloDriver(ModelDriver):
    async def take_requests(self) -> None:
        tools = [*self._tools, *self._place.resources.tools]
        await self._converse(MAIN, [prompt(part) for part in SOLO_PROMPTS], tools, self._supervisor)
