"""What all requests to a model have in common, whichever agent makes them: the dialect, the retries and the bill."""

import gc
import random
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception

from agent.core.errors import AccessError, ContextOverflow, HutchError, ModelFailed, ProviderError
from agent.core.messages import Progress, Usage
from agent.core.wording import N_, _
from agent.models.chat import ChatReader
from agent.models.dialect import NEEDS_RESPONSES, Dialect, Request, remedies
from agent.models.endpoint import Endpoint
from agent.models.failures import RETRIED, ROLE_ORDER, Kind, RequestFailed
from agent.models.json_values import Json, encode_json, fix_surrogates
from agent.models.limits import Meter, SharedRateLimit
from agent.models.prices import context_window, estimate_usage, read_usage
from agent.models.replies import ABORTED, Reader
from agent.models.responses import ResponsesReader
from agent.models.shaping import parameters, shape

if TYPE_CHECKING:
    from agent.models.transport import Transport

T = TypeVar("T")

_FORMATS: dict[str, tuple[str, Callable[[], Reader]]] = {
    "chat": ("/chat/completions", ChatReader),
    "responses": ("/responses", ResponsesReader),
}
_ADVICE: dict[Kind, tuple[type[HutchError], str]] = {
    Kind.TRANSIENT: (ProviderError, N_("Try again later, or raise HUTCH_RETRY_FOR.")),
    Kind.UNREACHABLE: (ProviderError, N_("Check that the server is up, and its API's address (OPENAI_BASE_URL).")),
    Kind.RATE_LIMIT: (ProviderError, N_("Wait for the rate limit to end, or raise HUTCH_RETRY_FOR.")),
    Kind.OVERFLOW: (ContextOverflow, N_("The request is too long. Set HUTCH_CONTEXT_WINDOW to the model's limit.")),
    Kind.BAD_KEY: (
        AccessError,
        N_("Check the key (OPENAI_API_KEY), and that it belongs to this provider (OPENAI_BASE_URL)."),
    ),
    Kind.NO_MODEL: (
        AccessError,
        N_("Check the model's name (MODEL_NAME), and the address (OPENAI_BASE_URL), which usually ends in /v1."),
    ),
    Kind.NO_QUOTA: (AccessError, N_("The quota or credit is spent. Add more, or use another key (OPENAI_API_KEY).")),
    Kind.CONTENT: (ModelFailed, N_("The endpoint refuses something that is in the conversation.")),
    Kind.REFUSED: (ProviderError, N_("Check MODEL_NAME, OPENAI_BASE_URL and HUTCH_EXTRA_BODY.")),
}
_FORM_ADVICE = {
    Kind.UNREACHABLE: N_("Check the address in the page's model form, and that the server is up."),
    Kind.BAD_KEY: N_("Check the key in the page's model form, and that it belongs to this provider."),
    Kind.NO_MODEL: N_("Check the model and the address in the page's model form. An address usually ends in /v1."),
    Kind.NO_QUOTA: N_("The quota or credit is spent. Add more, or enter another key in the page's model form."),
}


def open_transport(endpoint: Endpoint) -> "Transport":
    """Call this in a thread. It alone loads the SDK, which takes as long as all of Hutch does."""
    collects = gc.isenabled()
    gc.disable()  # The import makes many objects and no garbage, so collecting during it only costs time.
    try:
        from agent.models.transport import Transport
    finally:
        if collects:
            gc.enable()
    return Transport(endpoint)


@dataclass(frozen=True)
class Answer:
    """A reply that came to its end, with what the record says of it."""

    reader: Reader
    usage: Usage
    model: str
    parameters: Json


class Sender:
    """Make it in a thread: it loads the SDK, the certificates and the price list."""

    def __init__(self, endpoint: Endpoint, rate_limit: SharedRateLimit, meter: Meter) -> None:
        self.dialect = Dialect.first(endpoint)
        """It changes only when a request in another was answered."""
        self._transport = open_transport(endpoint)
        self._notices: set[str] = set()
        self._endpoint, self._rate_limit, self._meter = endpoint, rate_limit, meter
        self._last_usage = Usage()
        if not endpoint.prices:
            context_window(endpoint)  # Loads the price list now: a cancelled attempt can't wait for it.

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def ask(
        self,
        request: Request,
        tokens_in: int,
        progress: Progress,
        read: Callable[[Answer], T],
        *,
        is_final: Callable[[RequestFailed], bool],
        forward: Callable[[Reader, Json | None, str, bool], Awaitable[None]] | None = None,
    ) -> T:
        """Retry what may pass and adapt to what is refused, unless the failure `is_final`. Raises RequestFailed.

        `tokens_in` is an estimate. `read` is part of the attempt: if it raises, the reply is billed as discarded.
        """
        first = dialect = self.dialect
        sent = shape(request, dialect, self._endpoint)

        async def attempt() -> T:
            await self._wait_for_turn()
            path, new_reader = _FORMATS[sent.api]
            reader = new_reader()
            with self._billing(reader, tokens_in):
                await self._transport.post(
                    path,
                    encode_json(sent.body),
                    reader,
                    lambda text: progress("text", fix_surrogates(text)),
                    partial(forward, reader) if forward else None,
                )
                if dialect is not first:
                    self.dialect = dialect.for_later_requests()
                return read(self._answer(reader, sent))

        while True:
            try:
                result: T = await self._retrying(progress, is_final)(attempt)
                return result
            except RequestFailed as failure:
                if is_final(failure):
                    raise
                dialect, sent = self._adapt(dialect, failure, request, sent, progress)

    def _adapt(
        self, dialect: Dialect, failure: RequestFailed, asked: Request, sent: Request, progress: Progress
    ) -> tuple[Dialect, Request]:
        """Take the first remedy that changes the request, or raise the failure."""
        for other, notice in remedies(dialect, failure, asked, sent, self._endpoint):
            if (changed := shape(asked, other, self._endpoint)) != sent:
                if notice not in self._notices:
                    self._notices.add(notice)
                    progress("notice", notice)
                return other, changed
        if dialect.reasoning_off and (NEEDS_RESPONSES.search(failure.text) or "reasoning_effort" in failure.text):
            advice = _("This model needs the Responses API: use an endpoint that has it, with HUTCH_API=responses.")
            raise AccessError(f"{failure.describe(self._endpoint)} {advice}") from None
        raise failure

    async def _wait_for_turn(self) -> None:
        """Raises LimitReached."""
        self._meter.check_cost()
        if self._rate_limit.paused:
            self._meter.stop_clock()
            await self._rate_limit.wait()
        self._meter.start_clock()

    @contextmanager
    def _billing(self, reader: Reader, tokens_in: int) -> Iterator[None]:
        """Tell the meter what the attempt in the block cost, if it fails."""
        began_at = time.monotonic()
        try:
            yield
        except BaseException as error:  # A cancelled attempt is billed too.
            failure = error if isinstance(error, RequestFailed) else None
            if failure and failure.kind in RETRIED:
                self._meter.stop_clock(time.monotonic() - began_at)
            if (usage := read_usage((failure and failure.usage) or reader.usage, self._endpoint)) != Usage():
                self._meter.discard(usage, estimated=False)
            elif reader.began:  # Counts come last, so a stream that is cut has none.
                usage = estimate_usage(tokens_in, reader.size // 4, self._last_usage, self._endpoint)
                self._meter.discard(usage, estimated=True)
            raise

    def _answer(self, reader: Reader, sent: Request) -> Answer:
        self._rate_limit.answered = True
        usage = read_usage(reader.usage, self._endpoint)
        self._last_usage = usage if usage.input else self._last_usage
        if (finish := reader.finish.lower()) in ABORTED:
            raise RequestFailed(f"the server aborted the reply ({finish})", kind=Kind.TRANSIENT)
        model = "".join(filter(str.isprintable, self._endpoint.redact(reader.model)[:200]))
        return Answer(reader, usage, model, parameters(sent))

    def _retrying(self, progress: Progress, unless: Callable[[RequestFailed], bool]) -> AsyncRetrying:
        def announce(failure: RequestFailed, seconds: float) -> None:
            if failure.kind is Kind.RATE_LIMIT:
                self._rate_limit.pause(seconds)
            progress(
                "retry", failure.describe(self._endpoint) + " " + _("Trying again in {seconds:.1f} s.", seconds=seconds)
            )

        return retrying(self._endpoint.retry_for, lambda: self._rate_limit.answered, unless=unless, announce=announce)

    def error(self, failure: RequestFailed) -> HutchError:
        """What to raise when retries have not helped."""
        error, advice = _ADVICE[failure.kind]
        advice = _(_FORM_ADVICE.get(failure.kind, advice) if self._endpoint.from_form else advice)
        if failure.kind in RETRIED and failure.retry_after:
            advice = _("It asks for a wait of {seconds:.0f} s.", seconds=failure.retry_after) + " " + advice
        if ROLE_ORDER.search(failure.text):
            advice = _("The model's chat template has no place for tool results. Use a template or a model that has.")
        return error(f"{failure.describe(self._endpoint)} {advice}")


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
