"""A client talking to a scripted endpoint. All replies in these tests are model-written, in the providers' shapes."""

from contextlib import aclosing, asynccontextmanager

from agent.core.messages import ModelRequest, Prompt, ToolResult, ToolSchema
from agent.models import Endpoint, Meter, connect
from tests.endpoint import KEY, MODEL, Raw, ScriptedEndpoint, chunk, sse

TOOLS = tuple(
    ToolSchema(
        name=name, description="A tool.", parameters={"type": "object", "properties": {"path": {"type": "string"}}}
    )
    for name in ("read_file", "write_file")
)


class Bill(Meter):
    def __init__(self):
        self.discarded = []

    def discard(self, usage, estimated):
        self.discarded.append((usage, estimated))


class Talk:
    def __init__(self, server, model, meter):
        self.server, self.model, self.requests, self.meter = server, model, server.requests, meter
        self.history = [Prompt(text="Build it.")]
        self.notices, self.texts = [], []

    async def ask(self, tools=TOOLS, repeated=False):
        """One turn. The reply joins the history by way of JSON, as it does in a stored run."""
        reply = await self.model.ask(ModelRequest("You build apps.", self.history, tools, repeated), self._hear)
        self.history.append(type(reply).model_validate_json(reply.model_dump_json()))
        self.history += [ToolResult(call_id=call.id, text="ok") for call in reply.calls]
        return reply

    def _hear(self, kind, text):
        (self.texts if kind == "text" else self.notices).append(text)


@asynccontextmanager
async def talking(replies, rate_limit=None, address=str, meter=None, **settings):
    with ScriptedEndpoint(replies) as server:
        settings = {"model": MODEL, "base_url": address(server.url), "api_key": KEY, "retry_for": 3} | settings
        meter = meter or Bill()
        async with aclosing(await connect(Endpoint(**settings), rate_limit, meter)) as model:
            yield Talk(server, model, meter)


def stream(*events):
    return Raw(body=sse(*events, "[DONE]"))


def error(status, message, headers=None, **fields):
    return Raw(status, headers or {}, {"error": {"message": message, **fields}})


def piece(arguments=None, name=None, **fields):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def usage(tokens_in, tokens_out, **fields):
    return {"choices": [], "usage": {"prompt_tokens": tokens_in, "completion_tokens": tokens_out, **fields}}
