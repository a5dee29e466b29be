"""When to try a request again, and how to word its failure. Chat and embeddings share both."""

import random
import time
from collections.abc import Callable

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception

from agent.models.endpoint import Endpoint
from agent.models.faults import Fault, Kind

RETRIED = (Kind.TRANSIENT, Kind.UNREACHABLE, Kind.RATE_LIMIT)


def retrying(
    span: float,
    answered: Callable[[], bool],
    *,
    unless: Callable[[Fault], bool] = lambda _: False,
    announce: Callable[[Fault, float], None] = lambda *_: None,
) -> AsyncRetrying:
    """Retries for `span` seconds. `answered` says whether the endpoint ever has, and `announce` hears of each wait."""
    first_failure: float | None = None

    def left(fault: Fault) -> float:
        # Counted from the first failure, so that an attempt that ran into its deadline is tried again too.
        nonlocal first_failure
        first_failure = first_failure or time.monotonic()
        # An address that has never answered is more likely a typo than an outage.
        doubtful = fault.kind is Kind.UNREACHABLE and not answered()
        return first_failure + (span / 12 if doubtful else span) - time.monotonic()

    def wait(state: RetryCallState) -> float:
        backoff = span * min(2.0 ** min(state.attempt_number, 10) / 360, 1 / 6) * random.uniform(0.75, 1)
        return max(_fault(state).wait, min(backoff, left(_fault(state))))

    return AsyncRetrying(
        retry=retry_if_exception(lambda one: isinstance(one, Fault) and one.kind in RETRIED and not unless(one)),
        wait=wait,
        stop=lambda state: left(_fault(state)) <= _fault(state).wait,
        before_sleep=lambda state: announce(_fault(state), state.upcoming_sleep),
        reraise=True,
    )


def describe(fault: Fault, endpoint: Endpoint) -> str:
    """The address, the status and the server's words, to end a sentence with."""
    # The key goes before the text is shortened, or its first half could stay.
    said = " ".join(endpoint.redact(fault.message)[:500].split())
    said = "".join(filter(str.isprintable, said)).rstrip(".")
    status = f" with HTTP {fault.status}" if fault.status else ""
    return f"{endpoint.redact(endpoint.public_url)} failed{status}: {said}."


def _fault(state: RetryCallState) -> Fault:
    fault = state.outcome.exception() if state.outcome else None
    assert isinstance(fault, Fault)
    return fault
