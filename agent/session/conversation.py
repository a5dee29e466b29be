"""Sets a conversation up, or takes it up where it was left, and hands it to the loop."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from agent import models
from agent.context.compaction import ASSUMED_WINDOW, Window
from agent.context.project import describe_project
from agent.events import CallFinished, Noticed, Opened, Prompted
from agent.knowledge.sources import open_docs, open_memory
from agent.loop import Loop, Supervisor
from agent.messages import Model, Reply, ToolResult
from agent.models import replay
from agent.models.prices import context_window
from agent.runtime.workbench import Workbench
from agent.session.host import Host
from agent.session.supervisor import news_for
from agent.spec import Spec
from agent.store.run_store import RunStore
from agent.tools.builtin import TOOLS
from agent.tools.knowledge import docs_tool, quote, remember
from agent.tools.tool import Tool
from agent.tools.toolbox import Toolbox

if TYPE_CHECKING:
    from agent.knowledge.docs import Docs

_IN_FLIGHT = "This call was interrupted, and may have done part of its work. Check before you repeat it."
_NOT_RUN = "This call was not run, because the run was interrupted."
_PASSAGES_OFFERED = 3


class Conversations:
    """Holds the models and documents that a run's conversations share."""

    def __init__(self, store: RunStore, bench: Workbench, spec: Spec, host: Host) -> None:
        self.tools: list[Tool] = [*TOOLS, *([remember] if spec.memory else ())]
        self.own_tools = host.tools
        self._store, self._state, self._emit = store, store.state, store.emit
        self._bench, self._spec, self._host = bench, spec, host
        self._docs: Docs | None = None
        self._open = AsyncExitStack()
        self._models: dict[str | None, asyncio.Task[tuple[Model, int]]] = {}
        if not spec.replay:
            self._connect(None)  # The SDK loads while the container starts.

    async def open_docs(self) -> None:
        if self._spec.docs:
            opening = open_docs(self._spec.docs, self._host.settings, lambda text: self._emit(Noticed(text=text)))
            self._docs = await self._open.enter_async_context(opening)
            self.tools.append(docs_tool(self._docs))

    async def aclose(self) -> None:
        await self._open.aclose()
        for connected in await asyncio.gather(*self._models.values(), return_exceptions=True):
            if not isinstance(connected, BaseException):
                await connected[0].aclose()

    async def hold(
        self,
        name: str,
        system: Sequence[str],
        tools: Sequence[Tool],
        supervisor: Supervisor,
        model_name: str | None = None,
        brief: str | None = None,
    ) -> Reply:
        """Run a conversation until its answer is accepted. It is given the user's new requests, or else `brief`."""
        if name not in self._state.conversations:
            self._emit(Opened(conversation=name, system="\n\n".join([*system, *await self._background()])))
        await self._bring_up_to_date(name, brief)
        if self._spec.replay:
            model: Model = replay.Replay(replay.load_script(self._store.folder.script), name)
            window = ASSUMED_WINDOW
        else:
            model, window = await asyncio.shield(self._connect(model_name))
        history = self._state.conversations[name]
        return await Loop(
            name, model, Toolbox(tools, self._bench), history, Window(window), supervisor, self._emit
        ).run()

    async def _background(self) -> list[str]:
        parts = describe_project(self._store.checkpoints.tree(1), self._store.checkpoints.latest)
        if self._spec.memory:
            async with open_memory(self._host.settings) as memory:
                if notes := await memory.recall(self._spec.prompt, self._spec.project):
                    parts.append("# The user's notes from earlier work\n" + "\n".join(f"- {n.text}" for n in notes))
        return parts

    async def _bring_up_to_date(self, name: str, brief: str | None) -> None:
        history, requests = self._state.conversations[name], list(self._state.requests)
        for id in list(history.unanswered):
            text = _IN_FLIGHT if id in history.in_flight else _NOT_RUN
            self._emit(
                CallFinished(conversation=name, outcome=ToolResult(call_id=id, text=text, ok=False, interrupted=True))
            )
        if history.answer and not (requests or brief):
            return  # Any word now would put a model that has finished to work again.
        news = news_for(history)
        if brief:
            self._bench.take_news()  # It was meant for the role before.
            news += [f"[Hutch: {self._bench.roll_call()}]"] if self._bench.running() else []
        if self._spec.allow_hosts and (news or not history.messages):
            news.append(f"[Hutch: besides npm, you can reach these hosts: {', '.join(self._spec.allow_hosts)}]")
        if self._docs and (requests or (brief and not history.messages)):
            passages = await self._docs.search("\n".join(requests or self._state.asked), _PASSAGES_OFFERED)
            news.append(f"[Hutch: from the user's documents. search_docs finds more.]\n{quote(passages)}")
        if news:
            self._emit(Prompted(conversation=name, text="\n".join(news), by="hutch"))
        for request in requests:
            self._emit(Prompted(conversation=name, text=request, by="user"))
        if brief:
            self._emit(Prompted(conversation=name, text=brief, by="team"))

    def _connect(self, model: str | None) -> "asyncio.Task[tuple[Model, int]]":
        async def connect() -> tuple[Model, int]:
            settings = self._host.settings.for_model(model) if model else self._host.settings
            window = settings.context_window or await asyncio.to_thread(context_window, settings.endpoint())
            return await models.connect(settings.endpoint(), self._host.rate_limit), window or ASSUMED_WINDOW

        if model not in self._models:
            self._models[model] = asyncio.create_task(connect())
        return self._models[model]
