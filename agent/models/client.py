"""The model client. It retries transient failures, adapts to refusals, and asks again after an unusable reply."""

import asyncio
from dataclasses import replace

from agent.core.errors import AccessError, HutchError
from agent.core.messages import ModelRequest, Progress, Prompt, Reply
from agent.core.wording import _
from agent.models.chat import ChatEncoder
from agent.models.dialect import CAP_FIELDS, Dialect, adapt, needs_responses, without_extras
from agent.models.encoder import Encoder, origin
from agent.models.endpoint import Endpoint
from agent.models.failures import Kind, RequestFailed
from agent.models.json_values import fix_surrogates
from agent.models.limits import Meter, SharedRateLimit
from agent.models.pictures import names_pictures, refusal
from agent.models.replies import AT_OUTPUT_CAP, Reader, UnusableReply, malformed, validate_reply
from agent.models.responses import ResponsesEncoder
from agent.models.sender import Sender

MAX_NUDGES = 2


class Client:
    def __init__(self, endpoint: Endpoint, rate_limit: SharedRateLimit, meter: Meter) -> None:
        self.name = endpoint.model
        self._endpoint, self._meter = endpoint, meter
        self._sender = Sender(endpoint, rate_limit, meter)
        self._set_dialect(Dialect.first(endpoint))
        # Kept across requests, because compaction takes calls out of the history.
        self._call_ids: set[str] = set()
        self._warned_of_truncation = False

    async def aclose(self) -> None:
        await self._sender.transport.aclose()

    async def ask(self, request: ModelRequest, progress: Progress) -> Reply:
        self._call_ids.update(call.id for m in request.messages if isinstance(m, Reply) for call in m.calls)
        if request.repeated:
            self._drop_default_temperature(progress)
        current, nudges = request, 0
        has_pictures = any(message.pictures for message in request.messages)
        before_guesses: Dialect | None = None
        while True:
            encoder = self._encoder
            try:
                retry = self._sender.retrying(progress, unless=lambda failure: has_pictures and names_pictures(failure))
                reply: Reply = await retry(self._attempt, encoder, current, progress)
                return reply
            except RequestFailed as failure:
                about_pictures = has_pictures and names_pictures(failure)
                change = None if about_pictures else adapt(encoder.dialect, failure, self._endpoint)
                if not (change or about_pictures) and (change := without_extras(encoder.dialect, failure)):
                    before_guesses = before_guesses or encoder.dialect
                if change is None:
                    # A refusal that nothing else explains may be about the pictures, however it is worded.
                    if about_pictures or (has_pictures and failure.kind in (Kind.REFUSED, Kind.CONTENT)):
                        self._set_dialect(before_guesses or encoder.dialect)
                        raise refusal(failure, failure.describe(self._endpoint)) from None
                    raise self._error(failure, encoder.dialect) from None
                self._set_dialect(change[0])
                progress("notice", change[1])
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

    def _set_dialect(self, dialect: Dialect) -> None:
        self._encoder = (ChatEncoder if dialect.api == "chat" else ResponsesEncoder)(self._endpoint, dialect)

    def _drop_default_temperature(self, progress: Progress) -> None:
        dialect, endpoint = self._encoder.dialect, self._endpoint
        if endpoint.default_temperature and "temperature" not in {*dialect.without, *endpoint.extra_body}:
            self._set_dialect(replace(dialect, without=dialect.without | {"temperature"}))
            progress("notice", _("The model repeats itself, so the temperature is now left to the provider."))

    def _raise_output_cap(self, cut_at: int, progress: Progress) -> None:
        dialect, is_users = self._encoder.dialect, any(name in self._endpoint.extra_body for name in CAP_FIELDS)
        remedy = _("That cap is set in HUTCH_EXTRA_BODY.") if is_users else _("Hutch can't raise it.")
        if not is_users and (cap := dialect.output_cap.raised(cut_at)):
            self._set_dialect(replace(dialect, output_cap=cap))
            remedy = _("Raising it to {tokens:,}.", tokens=cap.tokens)
        progress(
            "notice",
            _("The reply reached the output cap at about {cut_at:,} tokens. {remedy}", cut_at=cut_at, remedy=remedy),
        )

    async def _attempt(self, encoder: Encoder, request: ModelRequest, progress: Progress) -> Reply:
        await self._sender.wait_for_turn()
        reads_files = any(message.pictures for message in request.messages)
        body, estimate = await asyncio.to_thread(encoder.encode, request) if reads_files else encoder.encode(request)
        reader = encoder.reader()
        try:
            with self._sender.billing(reader, estimate):
                post = self._sender.transport.post
                await post(encoder.path, body, reader, lambda text: progress("text", fix_surrogates(text)))
                return self._read(reader, estimate, request, progress)
        except RequestFailed as failure:
            if failure.kind is Kind.BAD_OUTPUT:
                raise malformed() from None
            raise

    def _read(self, reader: Reader, estimate: int, request: ModelRequest, progress: Progress) -> Reply:
        usage = self._sender.answered(reader)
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
        reply = validate_reply(reader.result(), reader.done, [tool.name for tool in request.tools], self._call_ids)
        return reply.model_copy(update={"usage": usage, "payload": origin(self._endpoint) | reply.payload})

    def _error(self, failure: RequestFailed, dialect: Dialect) -> HutchError:
        if dialect.reasoning_off and (needs_responses(failure) or "reasoning_effort" in failure.text):
            advice = _("This model needs the Responses API: use an endpoint that has it, with HUTCH_API=responses.")
            return AccessError(f"{failure.describe(self._endpoint)} {advice}")
        return self._sender.error(failure)
