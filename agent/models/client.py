"""The model client. It asks again after an unusable reply, and raises an output cap that cuts replies."""

from dataclasses import replace
from functools import partial

from agent.core.messages import ModelRequest, Progress, Prompt, Reply
from agent.core.wording import _
from agent.models.dialect import CAP_FIELDS, Request
from agent.models.encoder import Encoder, origin
from agent.models.endpoint import Endpoint
from agent.models.failures import Kind, RequestFailed
from agent.models.limits import Meter, SharedRateLimit
from agent.models.pictures import names_pictures, refusal
from agent.models.replies import AT_OUTPUT_CAP, UnusableReply, malformed, validate_reply
from agent.models.sender import Answer, Sender

MAX_NUDGES = 2


class Client:
    def __init__(self, endpoint: Endpoint, rate_limit: SharedRateLimit, meter: Meter) -> None:
        self.name = endpoint.model
        self._endpoint, self._meter = endpoint, meter
        self._sender = Sender(endpoint, rate_limit, meter)
        self._encoder = Encoder(endpoint)
        self._temperature = endpoint.temperature
        self._warned_of_truncation = False

    async def aclose(self) -> None:
        await self._sender.aclose()

    async def ask(self, request: ModelRequest, progress: Progress) -> Reply:
        if request.repeated:
            self._drop_default_temperature(progress)
        current, nudges = request, 0
        while True:
            try:
                return await self._ask_once(current, progress)
            except UnusableReply as unusable:
                nudges += 1
                if nudges > MAX_NUDGES:
                    raise unusable.error(
                        _(
                            "{problem}, and gave no usable reply in {count} tries. {advice}",
                            problem=_(unusable.what),
                            count=nudges,
                            advice=_(unusable.advice),
                        )
                    ) from None
                progress("notice", _("{problem}; asking again.", problem=_(unusable.what)))
                current = replace(request, messages=[*request.messages, Prompt(text=unusable.nudge)])
            finally:
                self._meter.start_clock()

    def _drop_default_temperature(self, progress: Progress) -> None:
        is_sent = self._temperature is not None and "temperature" not in self._sender.dialect.without
        if is_sent and self._endpoint.default_temperature and "temperature" not in self._endpoint.extra_body:
            self._temperature = None
            progress("notice", _("The model repeats itself, so the temperature is now left to the provider."))

    def _raise_output_cap(self, cut_at: int, progress: Progress) -> None:
        dialect, is_users = self._sender.dialect, any(name in self._endpoint.extra_body for name in CAP_FIELDS)
        remedy = _("That cap is set in HUTCH_EXTRA_BODY.") if is_users else _("Hutch can't raise it.")
        if not is_users and (cap := dialect.output_cap.raised(cut_at)):
            self._sender.dialect = replace(dialect, output_cap=cap)
            remedy = _("Raising it to {tokens:,}.", tokens=cap.tokens())
        progress(
            "notice",
            _("The reply reached the output cap at about {cut_at:,} tokens. {remedy}", cut_at=cut_at, remedy=remedy),
        )

    async def _ask_once(self, request: ModelRequest, progress: Progress) -> Reply:
        body, estimate, has_pictures = await self._encoder.encode(request)
        if self._temperature is not None:
            body["temperature"] = self._temperature

        def is_about_pictures(failure: RequestFailed) -> bool:
            return has_pictures and names_pictures(failure)

        read = partial(self._read, estimate, request, progress)
        try:
            return await self._sender.ask(Request("chat", body), estimate, progress, read, is_final=is_about_pictures)
        except RequestFailed as failure:
            if failure.kind is Kind.BAD_OUTPUT:
                raise malformed() from None
            # A refusal that nothing else explains may be about the pictures, however it is worded.
            if is_about_pictures(failure) or (has_pictures and failure.kind in (Kind.REFUSED, Kind.CONTENT)):
                raise refusal(failure, failure.describe(self._endpoint)) from None
            raise self._sender.error(failure) from None

    def _read(self, estimate: int, request: ModelRequest, progress: Progress, answer: Answer) -> Reply:
        reader, usage = answer.reader, answer.usage
        if not self._warned_of_truncation and estimate > 4000 and 0 < usage.input < estimate / 2:
            self._warned_of_truncation = True
            progress(
                "notice",
                _(
                    "The server read {input:,} tokens of about {estimate:,}, so it may be cutting the prompt. "
                    "Give it a larger window (Ollama: OLLAMA_CONTEXT_LENGTH=64000) and set HUTCH_CONTEXT_WINDOW "
                    "to match.",
                    input=usage.input,
                    estimate=estimate,
                ),
            )
        if reader.finish.lower() in AT_OUTPUT_CAP:
            self._raise_output_cap(usage.output or reader.size // 4, progress)
        tools = [tool.name for tool in request.tools]
        reply = validate_reply(reader.result(), reader.done, tools, self._encoder.call_ids)
        record = {"usage": usage, "model": answer.model, "parameters": answer.parameters}
        return reply.model_copy(update=record | {"payload": origin(self._endpoint) | reply.payload})
