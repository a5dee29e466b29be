"""Supervises a client, which has a user of its own to stop it: no limit on steps, repairs or repetition applies."""

from typing import Any

from agent.control.requirements import number_requests
from agent.control.supervisor import RunSupervisor
from agent.core.errors import ModelFailed
from agent.core.events import Required
from agent.core.history import History
from agent.session.client import UNSTATED, Client


class ClientSupervisor(RunSupervisor):
    def __init__(self, client: Client, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._client = client
        if self._state.requests[:1] == [UNSTATED] and not self._state.numbered:
            self._store.emit(Required(requirements=[]))

    def next_step(self) -> int:
        return self._state.step + 1

    async def after_step(self, history: History) -> None:
        await self._checkpoint()
        number_requests(self._store)
        self._prepare_checks()

    async def accepts_answer(self, *, with_proofs: bool = True) -> bool:
        """Every check ends the work with a verdict. The client's next call continues the run."""
        if not self._client.taken:  # This answer is from before the work went on, and has had its verdict.
            return False
        if failures := (await self._check()).failures:
            raise ModelFailed(f"These checks fail: {', '.join(failures)}.")
        return True
