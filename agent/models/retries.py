"""When to try a request again. Chat and embeddings share these rules."""

import random
import time
from collections.abc import Callable

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception

from agent.models.failures import RETRIED, Kind, RequestFailed


def retrying(
    span: float,
    answered: Callable[[], bool],
    *,
    unless: Callable[[RequestFailed], bool] = lambda _: False,
    announce: Callable[[RequestFailed, float], None] = lambda *_: None,
) -> AsyncRetrying:
    """Retry for `span` seconds. `answered`: has the endpoint ever replied? `announce` is called before each wait."""
    first_failure: float | None = None

    def is_retried(error: BaseException) -> bool:
        return isinstance(error, RequestFailed) and error.kind in RETRIED and not unless(error)

    def seconds_left(failure: RequestFailed) -> float:
        # Counted from the first failure, so that an attempt that ran into its deadline is tried again too.
        nonlocal first_failure
        first_failure = first_failure or time.monotonic()
        # An address that has never answered is more likely a typo than an outage.
        maybe_typo = failure.kind is Kind.UNREACHABLE and not answered()
        return first_failure + (span / 12 if maybe_typo else span) - time.monotonic()

    def wait(state: RetryCallState) -> float:
        backoff = span * min(2.0 ** min(state.attempt_number, 10) / 360, 1 / 6) * random.uniform(0.75, 1)
        return max(_failure(state).retry_after, min(backoff, seconds_left(_failure(state))))

    return AsyncRetrying(
        retry=retry_if_exception(is_retried),
        wait=wait,
        stop=lambda state: seconds_left(_failure(state)) <= _failure(state).retry_after,
        before_sleep=lambda state: announce(_failure(state), state.upcoming_sleep),
        reraise=True,
    )


def _failure(state: RetryCallState) -> RequestFailed:
    failure = state.outcome.exception() if state.outcome else None
    assert isinstance(failure, RequestFailed)
    return failure
