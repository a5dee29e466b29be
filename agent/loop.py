"""The agent loop: ask, act, observe, check."""

import asyncio
import itertools
from dataclasses import dataclass
from typing import Literal, Protocol

from agent.context.compaction import Window
from agent.errors import ContextOverflow
from agent.events import CallFinished, CallStarted, Compacted, Emit, Live, Noticed, Prompted, Replied
from agent.messages import Call, Model, Reply, Request
from agent.state import History
from agent.tools.toolbox import Toolbox, summary

_SIDE_BY_SIDE = 8


class Supervisor(Protocol):
    """The run around a conversation: its budget, its record, and its say on when the work is done."""

    def next_step(self) -> int:
        """The next step's number, or LimitReached."""

    async def observe(self, history: History) -> str | None:
        """Take stock after a step's calls. Returns a warning for the model, if one is due."""

    async def review(self, history: History) -> str | None:
        """What the model must still do before its answer stands, if anything."""


@dataclass
class Loop:
    """One conversation. It changes `history` only by emitting events."""

    name: str
    model: Model
    tools: Toolbox
    history: History
    window: Window
    supervisor: Supervisor
    emit: Emit

    async def run(self) -> Reply:
        """Go on from wherever the history stands, until an answer is accepted."""
        while True:
            if self.history.unanswered:
                await self._act(list(self.history.unanswered.values()))
                if warning := await self.supervisor.observe(self.history):
                    self.emit(Prompted(conversation=self.name, text=warning, by="hutch"))
            elif answer := self.history.answer:
                complaint = await self.supervisor.review(self.history)
                if complaint is None:
                    return answer
                self.emit(Prompted(conversation=self.name, text=complaint, by="hutch"))
            else:
                step = self.supervisor.next_step()
                self.emit(Replied(conversation=self.name, step=step, reply=await self._ask()))

    async def _ask(self) -> Reply:
        while True:
            if shorter := self.window.fit(self.history):
                self.emit(Compacted(conversation=self.name, messages=shorter))
            try:
                request = Request(self.history.system, self.history.messages, self.tools.schemas)
                return await self.model.ask(request, self._progress)
            except ContextOverflow:
                if not self.window.narrow(self.history):
                    raise

    def _progress(self, kind: Literal["text", "notice"], text: str) -> None:
        self.emit(Live("text", text) if kind == "text" else Noticed(text=text))

    async def _act(self, calls: list[Call]) -> None:
        """Reads that stand next to each other run side by side. A write waits for all before it."""
        for writes, neighbours in itertools.groupby(calls, self.tools.writes):
            while group := list(itertools.islice(neighbours, 1 if writes else _SIDE_BY_SIDE)):
                for call in group:
                    self.emit(
                        CallStarted(conversation=self.name, call_id=call.id, name=call.name, summary=summary(call))
                    )
                tasks = [asyncio.create_task(self.tools.run(call)) for call in group]
                try:
                    for task in tasks:
                        self.emit(CallFinished(conversation=self.name, outcome=await task))
                except BaseException:
                    for task in tasks:
                        task.cancel()
                    await asyncio.gather(*tasks, return_exceptions=True)
                    raise
