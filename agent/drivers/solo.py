"""Drivers that ask a model, and the simplest of them: one model in one conversation."""

from abc import abstractmethod
from collections.abc import Sequence

from agent.context.compaction import Window
from agent.context.notices import SENT_MEANWHILE
from agent.context.prompts import prompt
from agent.control.conclusion import conclude
from agent.control.supervisor import RunSupervisor
from agent.core.events import MAIN, Finished
from agent.core.spec import Spec
from agent.drivers.base import Driver, Workplace
from agent.drivers.conversation import open_conversations
from agent.drivers.model_pool import ModelPool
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
            self._supervisor = RunSupervisor(
                store,
                place.context.sandbox,
                conversations.judge,
                place.notices,
                lambda: models.can_reply(last, state.conversations[last]),
            )
            self._tools = [*conversations.tools, self._supervisor.tool]
            while True:
                async with place.meter.time_limit():
                    await self.take_requests()
                if not state.waiting:
                    break
                await self._supervisor.end_request()
                place.notices.queue(SENT_MEANWHILE)
                if script and self.script_is_over(store):
                    break
        return conclude(state)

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
