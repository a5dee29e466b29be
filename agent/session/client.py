"""An outside program in the model's place. Each of its calls is a step of the loop, and `check` is its answer."""

from typing import cast

from agent.core.changes import Changes
from agent.core.events import Checked, Finished
from agent.core.messages import Progress, Reply, Request
from agent.core.state import State
from agent.store.run_store import RunStore

UNSTATED = "Work through MCP, for which the client stated no request."
"""The prompt of a run whose client began without a request. It has nothing to prove."""


class Client:
    """A `Model` that replies with whatever it is offered. Give it to a run as `Host(client=...)`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.taken: Reply | None = None
        """The reply that the run is working on."""
        self._offered: Reply | None = None
        self._is_asked = False
        self._changes = Changes()
        self._verdict: tuple[object, Checked, Finished] | None = None

    async def ask(self, request: Request, progress: Progress) -> Reply:
        self.taken, self._is_asked = None, True
        self._changes.notify()
        try:
            await self._changes.until(lambda: self._offered)
        finally:
            self._is_asked = False
        self.taken, self._offered = self._offered, None
        return cast(Reply, self.taken)

    async def aclose(self) -> None:
        pass

    def offer(self, reply: Reply | None) -> None:
        """None withdraws a reply that the run has not taken yet."""
        self._offered = reply
        self._changes.notify()

    async def served(self) -> None:
        """Wait until the run has done all that it was offered, and asks for more."""
        await self._changes.until(lambda: self._is_asked and not self._offered)

    def keep_verdict(self, state: State) -> None:
        if state.checks and state.finished:
            self._verdict = _checked(state), state.rounds[-1], state.finished

    def stopped(self, store: RunStore) -> Finished:
        """How the work ends without a `check`. The last verdict stands if the client has only looked since."""
        if self.taken:
            return Finished(status="interrupted", reason="The client cancelled a call, or left during one.")
        if self._verdict and self._verdict[0] == _checked(store.state):
            _, round, finished = self._verdict
            store.emit(Checked(checkpoint=round.checkpoint, checks=round.checks, proofs=round.proofs))
            return Finished(status=finished.status, reason=finished.reason, best_step=finished.best_step)
        return Finished(status="unchecked", reason="The client did not call check on the work as it is now.")


def _checked(state: State) -> object:
    """What a verdict is about."""
    return len(state.checkpoints), len(state.asked), len(state.requests), len(state.proofs)
