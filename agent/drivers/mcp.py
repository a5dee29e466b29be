"""An MCP client does the work, call by call. It has a user of its own to stop it, so no limit applies to it."""

import time

from agent.context.prompts import prompt
from agent.control.conclusion import conclude, failure_reason
from agent.core.changes import Changes
from agent.core.errors import ModelFailed
from agent.core.events import MAIN, Checked, Finished, Replied
from agent.core.messages import Reply
from agent.core.spec import Spec
from agent.core.state import State
from agent.core.wording import _
from agent.drivers.base import Driver, Workplace
from agent.drivers.conversation import open_conversations
from agent.drivers.solo import SOLO_PROMPTS
from agent.loop import act
from agent.settings import Settings
from agent.store.run_store import RunStore


class McpDriver(Driver):
    """Each step is one call, or else `check`, which has none and ends the work with a verdict."""

    def __init__(self, client: str) -> None:
        self.is_busy = False
        """Whether a step is under way."""
        self._client = client
        self._offered: Reply | None = None
        self._state: State | None = None
        """That of the run, while it waits for a step."""
        self._changes = Changes()
        self._verdict: tuple[object, Checked, Finished] | None = None

    def name(self, spec: Spec, settings: Settings) -> str:
        return self._client

    async def work(self, place: Workplace) -> Finished:
        state, emit = place.store.state, place.store.emit
        # The journal gets the usual system prompt, for a model that resumes the run.
        system = [prompt(part) for part in SOLO_PROMPTS]
        async with open_conversations(place) as conversations:
            tools, judge = conversations.toolbox(conversations.tools), conversations.judge
            await tools.ready()
            await conversations.open(MAIN, system)
            while True:
                place.notices.send(MAIN)
                if not (step := await self._next_step(state)):
                    await judge.store_files()  # So that each request can be undone alone.
                    await conversations.open(MAIN, system)
                    continue
                emit(Replied(conversation=MAIN, step=state.step + 1, reply=step))
                if not step.calls:
                    break
                if any(map(tools.writes, step.calls)):
                    await judge.store_files(quick=True)  # What changed while the client thought is the user's.
                await act(MAIN, step.calls, tools, emit)
                await judge.store_files(quick=True)
                judge.prepare()
            if (round := await judge.check(await judge.submit())).failures:
                raise ModelFailed(failure_reason(round))
        return conclude(state)

    async def _next_step(self, state: State) -> Reply | None:
        """None means that the client has stated a request."""
        self.is_busy, self._state = False, state
        self._changes.notify()
        try:
            await self._changes.until(lambda: self._offered or state.waiting)
        finally:
            self._state = None
        if state.waiting:
            return None
        step, self._offered, self.is_busy = self._offered, None, True
        return step

    def offer(self, step: Reply | None) -> None:
        """None withdraws a step that has not begun."""
        self._offered = step
        self._changes.notify()

    async def served(self) -> None:
        """Wait until the run has taken every request, done the step that it was offered, and waits for more."""
        await self._changes.until(lambda: self._state and not self._state.waiting and not self._offered)

    def keep_verdict(self, state: State) -> None:
        if state.checks and state.finished:
            self._verdict = _subject(state), state.rounds[-1], state.finished

    def stopped(self, store: RunStore, reason: str | None) -> Finished:
        """How the work ends without a `check`. The last verdict stands if the client has only looked since."""
        if self.is_busy:
            return Finished(status="interrupted", reason=_("The client cancelled a call, or left during one."))
        if self._verdict and self._verdict[0] == _subject(store.state):
            round, finished = self._verdict[1:]
            store.emit(round.model_copy(update={"time": time.time()}))
            return Finished(status=finished.status, reason=finished.reason, best_step=finished.best_step)
        return Finished(status="unchecked", reason=_("The client did not call check on the work as it is now."))


def _subject(state: State) -> object:
    """What a verdict is about."""
    return len(state.checkpoints), len(state.requests), len(state.waiting), len(state.proofs), len(state.request.plans)
