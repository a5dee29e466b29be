"""One small request that shows whether an endpoint takes its key, has its model, and calls tools."""

from contextlib import aclosing
from dataclasses import replace

from agent.core.errors import ModelFailed
from agent.core.messages import ModelRequest, Prompt, ToolSchema
from agent.core.wording import _
from agent.models import Endpoint, connect

_PING = ToolSchema(
    name="ping",
    description="Say that you are there.",
    parameters={"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]},
)


async def probe(endpoint: Endpoint) -> None:
    """Raises a HutchError that names the cause."""
    request = ModelRequest("Use the tools.", [Prompt(text='Call ping with the word "hello".')], [_PING])
    async with aclosing(await connect(replace(endpoint, retry_for=0, timeout=60))) as model:
        reply = await model.ask(request, lambda *__: None)
    if not any(call.name == _PING.name and not call.problem and "word" in call.arguments for call in reply.calls):
        message = _(
            "{model} answers, but made no valid tool call. Choose a model that can (MODEL_NAME).", model=model.name
        )
        raise ModelFailed(message)
