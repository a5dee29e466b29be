"""Carries one allowed request to the provider, and its reply back."""

import json
from dataclasses import replace

from agent.core.messages import Progress, Usage
from agent.drivers.agents.gateway_http import Exchange
from agent.drivers.agents.gateway_rules import Api
from agent.models import Endpoint
from agent.models.chat import ChatEncoder
from agent.models.failures import Kind, RequestFailed
from agent.models.json_values import Json, as_text, fix_surrogates
from agent.models.reader import RawReply
from agent.models.responses import ResponsesEncoder, with_extra_fields
from agent.models.sender import Sender

# Local servers take keys such as "ollama", which are no secret and must not be cut out of the model's code.
_SHORTEST_SECRET = 16


def outgoing(api: Api, body: Json, endpoint: Endpoint) -> Json:
    """The request with the user's own settings, which hold for every agent."""
    if endpoint.temperature is not None and not endpoint.default_temperature:
        body = {**body, "temperature": endpoint.temperature}
    if api == "responses":
        return with_extra_fields({**body, "store": False}, endpoint.extra_body)
    usage = {"stream_options": {"include_usage": True}} if body.get("stream") else {}
    return {**body, **usage, **endpoint.extra_body}


class Relay:
    """The reply's end is held back until `finish`, so that the agent goes on only when the journal has the reply."""

    def __init__(self, api: Api, exchange: Exchange, sender: Sender, endpoint: Endpoint, progress: Progress) -> None:
        self._format = ChatEncoder if api == "chat" else ResponsesEncoder
        self._exchange, self._sender, self._key, self._progress = exchange, sender, endpoint.key, progress
        self._reader = self._format.reader()
        self._held = bytearray()
        self._streamed = False

    async def ask(self, body: Json) -> tuple[RawReply, Usage]:
        """Raises RequestFailed. Once a part of the reply has gone to the agent, only the agent can ask again."""
        retry = self._sender.retrying(self._progress, unless=lambda _: self._exchange.began)
        try:
            answer: tuple[RawReply, Usage] = await retry(self._attempt, json.dumps(body, ensure_ascii=False).encode())
        except RequestFailed as failure:
            refuses_usage = failure.kind is Kind.REFUSED and "stream_options" in failure.text
            if not (refuses_usage and "stream_options" in body and not self._exchange.began):
                raise
            return await self.ask({name: value for name, value in body.items() if name != "stream_options"})
        return answer

    async def finish(self) -> None:
        await self._exchange.write(bytes(self._held), streamed=self._streamed)

    async def _attempt(self, data: bytes) -> tuple[RawReply, Usage]:
        await self._sender.wait_for_turn()
        self._reader = reader = self._format.reader()
        self._held.clear()
        with self._sender.billing(reader, len(data) // 4):
            await self._sender.post(self._format.path, data, reader, self._show, self._forward)
            if not (reader.done or reader.finish):
                raise RequestFailed("the reply ended before it was complete", kind=Kind.TRANSIENT)
            reply = reader.result()
        # A later launch is told what the journal holds.
        calls = [replace(call, arguments=self._hide_key(call.arguments)) for call in reply.calls]
        return replace(reply, text=self._hide_key(reply.text), calls=calls), self._sender.answered(reader)

    def _hide_key(self, text: str) -> str:
        if len(self._key) < _SHORTEST_SECRET:
            return text
        return text.replace(json.dumps(self._key)[1:-1], "[hidden]").replace(self._key, "[hidden]")

    def _show(self, text: str) -> None:
        self._progress("text", self._hide_key(fix_surrogates(text)))

    async def _forward(self, event: Json | None, streamed: bool) -> None:
        text = "[DONE]" if event is None else self._hide_key(json.dumps(event))
        if streamed:
            name = as_text(event.get("type")) if event else ""
            text = f"event: {name}\ndata: {text}\n\n" if name and name.isprintable() else f"data: {text}\n\n"
        self._streamed = streamed
        if self._reader.done or self._reader.finish or not streamed:
            self._held += text.encode()
        else:
            await self._exchange.write(text.encode(), streamed=True)
