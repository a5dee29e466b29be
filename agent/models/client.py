"""The model client. It retries what passes, adapts to what is refused, and nudges a model whose output is unusable."""

from dataclasses import replace

from tenacity import AsyncRetrying

from agent.errors import AccessError, ContextOverflow, HutchError, ModelFailed, ProviderError
from agent.messages import Progress, Prompt, Reply, Request, Usage
from agent.models.chat import Chat
from agent.models.dialect import Dialect, adapt, needs_responses
from agent.models.endpoint import Endpoint
from agent.models.faults import Fault, Kind
from agent.models.judge import Unusable, judge, malformed
from agent.models.prices import read_usage, total
from agent.models.rate_limit import SharedRateLimit
from agent.models.responses import Responses
from agent.models.retries import RETRIED, describe, retrying
from agent.models.shapes import whole_characters
from agent.models.transport import Transport
from agent.models.wire import Encoder, origin

MAX_NUDGES = 2
_ADVICE: dict[Kind, tuple[type[HutchError], str]] = {
    Kind.TRANSIENT: (ProviderError, "Try again later, or raise HUTCH_RETRY_FOR."),
    Kind.UNREACHABLE: (ProviderError, "Check that the server is up and that OPENAI_BASE_URL is its API's address."),
    Kind.RATE_LIMIT: (ProviderError, "Wait for the rate limit to lift, or raise HUTCH_RETRY_FOR."),
    Kind.OVERFLOW: (ContextOverflow, "The request is too long. Set HUTCH_CONTEXT_WINDOW to what the model takes."),
    Kind.BAD_KEY: (AccessError, "Check OPENAI_API_KEY, and that it belongs to OPENAI_BASE_URL."),
    Kind.NO_MODEL: (AccessError, "Check MODEL_NAME and OPENAI_BASE_URL, which usually ends in /v1."),
    Kind.SPENT: (AccessError, "The quota or credit is spent. Add more, or use another OPENAI_API_KEY."),
    Kind.CONTENT: (ModelFailed, "The endpoint refuses something that is in the conversation."),
    Kind.REFUSED: (ProviderError, "Check MODEL_NAME, OPENAI_BASE_URL and HUTCH_EXTRA_BODY."),
}


class Client:
    def __init__(self, endpoint: Endpoint, rate_limit: SharedRateLimit) -> None:
        self.name = endpoint.model
        self._endpoint, self._rate_limit = endpoint, rate_limit
        self._transport = Transport(endpoint)
        self._speak(Dialect("responses" if endpoint.api == "responses" else "chat"))
        # Kept across requests, because compaction takes calls out of the history.
        self._call_ids: set[str] = set()
        self._warned_of_truncation = False

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def ask(self, request: Request, progress: Progress) -> Reply:
        self._call_ids.update(call.id for m in request.messages if isinstance(m, Reply) for call in m.calls)
        spent: list[Usage] = []
        asked, nudges = request, 0
        while True:
            encoder = self._encoder
            try:
                reply: Reply = await self._retrying(progress)(self._attempt, encoder, asked, progress, spent)
                return reply.model_copy(
                    update={"usage": total(spent), "payload": origin(self._endpoint) | reply.payload}
                )
            except Fault as fault:
                change = None
                if fault.kind in (Kind.REFUSED, Kind.NO_MODEL):
                    change = adapt(encoder.dialect, fault, self._endpoint)
                if change is None:
                    raise self._error(fault, encoder.dialect) from None
                self._speak(change[0])
                progress("notice", change[1])
            except Unusable as unusable:
                nudges += 1
                if nudges > MAX_NUDGES:
                    raise ModelFailed(
                        f"The model {unusable.what}, and gave no usable reply in {nudges} tries. "
                        "Try another MODEL_NAME, or check that the server has tool calling turned on."
                    ) from None
                progress("notice", f"The model {unusable.what}; asking again.")
                asked = replace(request, messages=[*request.messages, Prompt(text=unusable.nudge)])

    def _speak(self, dialect: Dialect) -> None:
        self._encoder = Encoder(Chat() if dialect.api == "chat" else Responses(), self._endpoint, dialect)

    async def _attempt(self, encoder: Encoder, request: Request, progress: Progress, spent: list[Usage]) -> Reply:
        body, estimate = encoder.encode(request)
        reader = encoder.form.reader()
        await self._rate_limit.wait()
        try:
            await self._transport.post(
                encoder.form.path, body, reader, lambda text: progress("text", whole_characters(text))
            )
        except Fault as fault:
            spent.append(await read_usage(reader.usage, self._endpoint))
            if fault.kind is Kind.BAD_OUTPUT:
                raise malformed() from None
            raise
        self._rate_limit.answered = True
        spent.append(usage := await read_usage(reader.usage, self._endpoint))
        if not self._warned_of_truncation and estimate > 4000 and 0 < usage.input < estimate / 2:
            self._warned_of_truncation = True
            progress(
                "notice",
                f"The server read {usage.input:,} tokens of about {estimate:,}, so it may be cutting the prompt. "
                "Give it a larger window (Ollama: OLLAMA_CONTEXT_LENGTH=64000) and set HUTCH_CONTEXT_WINDOW to match.",
            )
        return judge(reader.draft(), reader.done, [tool.name for tool in request.tools], self._call_ids)

    def _retrying(self, progress: Progress) -> AsyncRetrying:
        def announce(fault: Fault, seconds: float) -> None:
            if fault.kind is Kind.RATE_LIMIT:
                self._rate_limit.hold(seconds)
            progress("notice", f"{self._describe(fault)} Trying again in {seconds:.1f} s.")

        return retrying(self._endpoint.retry_for, lambda: self._rate_limit.answered, announce=announce)

    def _describe(self, fault: Fault) -> str:
        return f"The request to {describe(fault, self._endpoint)}"

    def _error(self, fault: Fault, dialect: Dialect) -> HutchError:
        error, advice = _ADVICE[fault.kind]
        if fault.kind in RETRIED and fault.wait:
            advice = f"It asks for a wait of {fault.wait:.0f} s. {advice}"
        if dialect.reasoning_off and (needs_responses(fault) or "reasoning_effort" in fault.words):
            error = AccessError
            advice = "This model needs the Responses API: use an endpoint that has it, with HUTCH_API=responses."
        return error(f"{self._describe(fault)} {advice}")
