"""Holds a run to its limits on cost and time, also between the attempts of one request."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agent.core.errors import LimitReached
from agent.core.events import ENGINEER, TESTER, Discarded, Emit, Waited
from agent.core.messages import Usage
from agent.core.spec import Spec
from agent.core.state import State
from agent.core.wording import _
from agent.models import Meter


def step_limit(steps: int) -> LimitReached:
    return LimitReached(_("The limit of {steps} steps was reached.", steps=steps), "steps")


class RunMeter(Meter):
    def __init__(self, spec: Spec, state: State, emit: Emit) -> None:
        self._spec, self._state, self._emit = spec, state, emit
        self._limit: asyncio.Timeout | None = None
        self._deadline: float | None = None
        self._stopped_at: float | None = None

    @asynccontextmanager
    async def time_limit(self) -> AsyncIterator[None]:
        max_time = self._spec.max_time
        limit = asyncio.timeout(max_time and max_time - self._state.spent.seconds)
        try:
            async with limit:
                self._limit, self._deadline = limit, limit.when()
                yield
        except TimeoutError:
            if not limit.expired():
                raise
            raise LimitReached(_("The time limit of {seconds:g} s was reached.", seconds=max_time), "time") from None
        finally:
            self._limit = None

    def check_cost(self) -> None:
        cost, max_cost = self._state.spent.usage.cost, self._spec.max_cost
        if not max_cost:
            return
        if cost is None:
            unpriced = any(event.type == "described" and event.usage.cost is None for event in self._state.events)
            raise LimitReached(
                _(
                    "--max-cost needs the vision model's prices. Set {name}_INPUT and {name}_OUTPUT.",
                    name="HUTCH_VISION_PRICE",
                )
                if unpriced
                else _("--max-cost needs the model's prices. Set {name}_INPUT and {name}_OUTPUT.", name="HUTCH_PRICE")
            )
        if cost >= max_cost:
            reason = _("The cost limit of ${limit:g} was reached: ${cost:.4f} is spent.", limit=max_cost, cost=cost)
            raise LimitReached(reason, "cost")

    def discard(self, usage: Usage, estimated: bool) -> None:
        # Only a team's last turn, the engineer's, begins without a brief.
        conversation = TESTER if self._state.is_testing else self._state.turn or ENGINEER
        self._emit(Discarded(conversation=conversation, usage=usage, estimated=estimated))

    def stop_clock(self, seconds_ago: float = 0) -> None:
        if self._stopped_at is None:
            self._stopped_at = time.monotonic() - seconds_ago
            self._reschedule(None)

    def start_clock(self) -> None:
        if self._stopped_at is not None:
            seconds, self._stopped_at = time.monotonic() - self._stopped_at, None
            self._deadline = self._deadline and self._deadline + seconds
            self._reschedule(self._deadline)
            self._emit(Waited(seconds=seconds))

    def _reschedule(self, deadline: float | None) -> None:
        if self._limit and not self._limit.expired():
            self._limit.reschedule(deadline)
