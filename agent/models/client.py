"""The model client. It retries transient failures, adapts to refusals, and asks again after an unusable reply."""

from dataclasses import replace

from tenacity import AsyncRetrying

from agent.errors import AccessError, ContextOverflow, HutchError, ModelFailed, ProviderError
from agent.messages import Progress, Prompt, Reply, Request, Usage
from agent.models.chat import ChatEncoder
from agent.models.dialect import Dialect, adapt, needs_responses
from agent.models.encoder import Encoder, origin
from agent.models.endpoint import Endpoint
from agent.models.failures import Kind, RequestFailed
from agent.models.json_values import fix_surrogates
from agent.models.prices import read_usage, total
from agent.models.rate_limit import SharedRateLimit
from agent.models.responses import ResponsesEncoder
from agent.models.retries import RETRIED, retrying
from agent.models.transport import Transport
from agent.models.validation import UnusableReply, malformed, validate_reply

MAX_NUDGES = 2
_ADVICE: dict[Kind, tuple[type[HutchError], str]] = {
    Kind.TRANSIENT: (ProviderError, "Try again later, or raise HUTCH_RETRY_FOR."),
    Kind.UNREACHABLE: (ProviderError, "Check that the server is up and that OPENAI_BASE_URL is its API's address."),
    Kind.RATE_LIMIT: (ProviderError, "Wait for the rate limit to end, or raise HUTCH_RETRY_FOR."),
    Kind.OVERFLOW: (ContextOverflow, "The request is too long. Set HUTCH_CONTEXT_WINDOW to the model's limit."),
    Kind.BAD_KEY: (AccessError, "Check OPENAI_API_KEY, and that it belongs to OPENAI_BASE_URL."),
    Kind.NO_MODEL: (AccessError, "Check MODEL_NAME and OPENAI_BASE_URL, which usually ends in /v1."),
    Kind.NO_QUOTA: (AccessError, "The quota or credit is spent. Add more, or use another OPENAI_API_KEY."),
    Kind.CONTENT: (ModelFailed, "The endpoint refuses something that is in the conversation."),
    Kind.REFUSED: (ProviderError, "Check MODEL_NAME, OPENAI_BASE_URL and HUTCH_EXTRA_BODY."),
}


class Client:
    def __init__(self, endpoint: Endpoint, rate_limit: SharedRateLimit) -> None:
        self.name = endpoint.model
        self._endpoint, self._rate_limit = endpoint, rate_limit
        self._transport = Transport(endpoint)
        self._set_dialect(Dialect("responses" if endpoint.api == "responses" else "chat"))
        # Kept across requests, because compaction takes calls out of the history.
        self._call_ids: set[str] = set()
        self._warned_of_truncation = False

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def ask(self, request: Request, progress: Progress) -> Reply:
        self._call_ids.update(call.id for m in request.messages if isinstance(m, Reply) for call in m.calls)
        usages: list[Usage] = []
        current, nudges = request, 0
        while True:
            encoder = self._encoder
            try:
                reply: Reply = await self._retrying(progress)(self._attempt, encoder, current, progress, usages)
                return reply.model_copy(
                    update={"usage": total(usages), "payload": origin(self._endpoint) | reply.payload}
                )
            except RequestFailed as failure:
                change = None
                if failure.kind in (Kind.REFUSED, Kind.NO_MODEL):
                    change = adapt(encoder.dialect, failure, self._endpoint)
                if change is None:
                    raise self._error(failure, encoder.dialect) from None
                self._set_dialect(change[0])
                progress("notice", change[1])
            except UnusableReply as unusable:
                nudges += 1
                if nudges > MAX_NUDGES:
                    raise ModelFailed(
                        f"The model {unusable.what}, and gave no usable reply in {nudges} tries. "
                        "Try another MODEL_NAME, or check that the server has tool calling turned on."
                    ) from None
                progress("notice", f"The model {unusable.what}; asking again.")
                current = replace(request, messages=[*request.messages, Prompt(text=unusable.nudge)])

    def _set_dialect(self, dialect: Dialect) -> None:
        self._encoder = (ChatEncoder if dialect.api == "chat" else ResponsesEncoder)(self._endpoint, dialect)

    async def _attempt(self, encoder: Encoder, request: Request, progress: Progress, usages: list[Usage]) -> Reply:
        body, estimate = encoder.encode(request)
        reader = encoder.reader()
        await self._rate_limit.wait()
        try:
            await self._transport.post(encoder.path, body, reader, lambda text: progress("text", fix_surrogates(text)))
        except RequestFailed as failure:
            usages.append(await read_usage(reader.usage, self._endpoint))
            if failure.kind is Kind.BAD_OUTPUT:
                raise malformed() from None
            raise
        self._rate_limit.answered = True
        usages.append(usage := await read_usage(reader.usage, self._endpoint))
        if not self._warned_of_truncation and estimate > 4000 and 0 < usage.input < estimate / 2:
            self._warned_of_truncation = True
            progress(
                "notice",
                f"The server read {usage.input:,} tokens of about {estimate:,}, so it may be cutting the prompt. "
                "Give it a larger window (Ollama: OLLAMA_CONTEXT_LENGTH=64000) and set HUTCH_CONTEXT_WINDOW to match.",
            )
        return validate_reply(reader.result(), reader.done, [tool.name for tool in request.tools], self._call_ids)

    def _retrying(self, progress: Progress) -> AsyncRetrying:
        def announce(failure: RequestFailed, seconds: float) -> None:
            if failure.kind is Kind.RATE_LIMIT:
                self._rate_limit.pause(seconds)
            progress("notice", f"The request to {failure.describe(self._endpoint)} Trying again in {seconds:.1f} s.")

        return retrying(self._endpoint.retry_for, lambda: self._rate_limit.answered, announce=announce)

    def _error(self, failure: RequestFailed, dialect: Dialect) -> HutchError:
        error, advice = _ADVICE[failure.kind]
        if failure.kind in RETRIED and failure.retry_after:
            advice = f"It asks for a wait of {failure.retry_after:.0f} s. {advice}"
        if dialect.reasoning_off and (needs_responses(failure) or "reasoning_effort" in failure.text):
            error = AccessError
            advice = "This model needs the Responses API: use an endpoint that has it, with HUTCH_API=responses."
        return error(f"The request to {failure.describe(self._endpoint)} {advice}")
