import asyncio
import socket
import time
import traceback
from contextlib import aclosing
from email.utils import formatdate

import pytest

from agent.core.errors import AccessError, ContextOverflow, ModelFailed, ProviderError, UsageError
from agent.core.messages import ModelRequest, Prompt
from agent.models import Endpoint, SharedRateLimit, connect
from agent.models.failures import Kind, RequestFailed
from tests.agent.models.talk import error, piece, stream, talking
from tests.endpoint import KEY, MODEL, Raw, chunk, sse

QUOTA = "You exceeded your current quota."


def cut_connection():
    yield sse(chunk(content="Half")).encode()
    raise ConnectionError


def dripping(text):
    while True:
        yield text.encode()
        time.sleep(0.02)


def gemini_limit(quota_id, delay):
    details = [{"violations": [{"quotaId": quota_id}]}, {"retryDelay": delay}]
    return Raw(
        429, body=[{"error": {"code": 429, "message": QUOTA, "status": "RESOURCE_EXHAUSTED", "details": details}}]
    )


TRANSIENT = {
    **{str(status): error(status, "Busy") for status in (408, 409, 429, 500, 502, 503, 529)},
    "DashScope minute": error(429, f"{QUOTA} See error-code#token-limit", code="insufficient_quota"),
    "a 500 that seems to name the model": error(500, "Invalid model output"),
    "Gemini minute": gemini_limit("RequestsPerMinute", "0.01s"),
    "OpenRouter in flight": error(402, "Too much in flight", {"Retry-After": "0"}),
    "Anthropic rate": error(429, "Slow down or reduce the prompt length", type="rate_limit_error"),
    "error in stream": stream(chunk(content="Half"), {"error": {"code": 502, "message": "Upstream left"}}),
    "error event": Raw(body=sse(chunk(content="Half")) + 'event: error\ndata: {"detail": "x"}\n\n' + sse("[DONE]")),
    "error without its key": stream(chunk(content="Half"), {"message": "Overloaded"}),
    "error in a 200": error(200, "Upstream left"),
    "web page": Raw(200, {"Content-Type": "text/html"}, "<html>Wait</html>"),
    "broken JSON": Raw(body='{"choices": ['),
    "broken chunk": Raw(body='data: {"choi\n\n'),
    "wrong types": stream({"choices": [{"delta": {"content": 3, "tool_calls": "x"}}, 1], "usage": []}),
    "text stops short": Raw(body=sse(chunk(content="Half"))),
    "call stops short": stream(piece('{"pa', "read_file")),
    "call stops at its name": Raw(body=sse(piece("", "read_file"))),
    "cut connection": Raw(body=cut_connection()),
    "oversized event": Raw(body="data: " + "a" * 17 * 2**20),
    "Zhipu rate": error(429, "您当前使用该API的并发数过高", code="1302"),
    "Kimi rate": error(429, "Your account reached its TPM token limit", type="rate_limit_reached_error"),
    **{
        end: stream(chunk(end, content="Half"))
        for end in ("error", "aborted", "insufficient_system_resource", "network_error")
    },
}


@pytest.mark.parametrize("case", TRANSIENT)
async def test_a_passing_failure_is_retried_with_a_notice(case):
    async with talking([TRANSIENT[case], "Done."]) as talk:
        assert (await talk.ask()).text == "Done."
    assert talk.requests[0] == talk.requests[1]
    assert ["Trying again" in notice for notice in talk.notices] == [True]


FINAL = [
    (error(401, "Invalid API Key", code=401), AccessError, "OPENAI_API_KEY"),
    (Raw(400, body=[{"error": {"message": "API key not valid."}}]), AccessError, "API key not valid"),
    (error(404, "No such thing", code="model_not_found"), AccessError, "MODEL_NAME"),
    (error(400, "Model Not Exist"), AccessError, "MODEL_NAME"),
    (error(429, QUOTA, code="insufficient_quota"), AccessError, "spent"),
    (error(429, "No", type="credit_balance_exhausted"), AccessError, "spent"),
    (error(429, "No", code="billing_not_active"), AccessError, "spent"),
    (error(429, "No", code="project_spend_limit_exceeded"), AccessError, "spent"),
    (error(400, "Access denied", code="Arrearage"), AccessError, "spent"),
    (error(429, "Your account is suspended", type="exceeded_current_quota_error"), AccessError, "spent"),
    (error(429, "请充值。", code="1113"), AccessError, "spent"),
    (Raw(body={"base_resp": {"status_code": 1008, "status_msg": "insufficient balance"}}), AccessError, "spent"),
    (error(400, "不安全或敏感内容", code="1301"), ModelFailed, "refuses something"),
    (error(402, "Insufficient Balance"), AccessError, "spent"),
    (stream({"error": {"code": 402, "message": "No credit"}}), AccessError, "spent"),
    (gemini_limit("RequestsPerDayPerProject", "1s"), AccessError, "spent"),
    (Raw(400, body={"error": "needs --enable-auto-tool-choice"}), ProviderError, "--enable-auto-tool-choice"),
    (error(400, "Unsupported parameter", param="max_tokens"), ProviderError, "HUTCH_EXTRA_BODY"),
    (error(500, "For good", {"x-should-retry": "false"}), ProviderError, "For good"),
    (Raw(301, {"Location": "/elsewhere"}), ProviderError, "OPENAI_BASE_URL"),
    (error(429, "Wait", {"Retry-After": "900"}), ProviderError, "wait of 900 s"),
    (error(429, "Wait", {"retry-after-ms": "50000", "Retry-After": "1"}), ProviderError, "wait of 50 s"),
    (error(503, "Wait", {"Retry-After": formatdate(4e9, usegmt=True)}), ProviderError, "asks for a wait"),
    (gemini_limit("RequestsPerMinute", "36s"), ProviderError, "wait of 36 s"),
    (error(429, "Please retry in 41.2s"), ProviderError, "wait of 41 s"),
    *[
        (reply, ContextOverflow, "too long")
        for reply in (
            error(400, "No", code="context_length_exceeded"),
            error(400, "Your input exceeds the context window"),
            error(400, "This endpoint's Maximum Context Length is 8192 tokens"),
            error(400, "the model's context length is only 4096 tokens"),
            error(400, "Range of input length should be [1, 30720]"),
            error(400, "prompt is too long: 9 tokens > 8 maximum"),
            Raw(400, body=[{"error": {"message": "The input token count (9) exceeds the maximum number"}}]),
            error(400, "No", type="exceed_context_size_error", n_ctx=2048),
            error(429, "ModelRequest too large for this model", code="rate_limit_exceeded"),
            error(400, "Invalid request: Your request exceeded model token limit: 262144"),
            error(400, "Prompt 超长", code="1261"),
            error(400, "invalid params, context window exceeds limit (2013)"),
            Raw(400, body={"error": "This model's maximum prompt length is 131072 but the request contains 537812"}),
            error(400, "Please reduce the length of the messages or completion."),
            Raw(400, body={"error": "tokens to keep from the initial prompt is greater than the context length"}),
            error(400, "prompt too long; exceeded max context length by 9 tokens"),
            error(400, "The input (9 tokens) is longer than the model's context length (8 tokens)."),
            Raw(413, body="Too big"),
            stream({"error": {"message": "maximum context length is 8192"}}),
        )
    ],
]


@pytest.mark.parametrize(("reply", "kind", "said"), FINAL)
async def test_a_failure_that_waiting_cannot_mend_is_raised_at_once(reply, kind, said):
    async with talking([reply, "Done."]) as talk:
        with pytest.raises(kind, match=said) as raised:
            await talk.ask()
    assert type(raised.value) is kind
    assert len(talk.requests) == 1


@pytest.mark.parametrize(
    ("status", "fields", "kind"),
    [
        (500, {"message": "Invalid model output"}, Kind.TRANSIENT),
        (None, {"message": "Invalid model output"}, Kind.TRANSIENT),
        (502, {"message": "Upstream said: invalid_api_key"}, Kind.TRANSIENT),
        (503, {"message": "Insufficient balance of the worker pool"}, Kind.TRANSIENT),
        (429, {"message": "Too many requests for an unknown model"}, Kind.RATE_LIMIT),
        (401, {"message": "The input is too long to be a key"}, Kind.BAD_KEY),
        (400, {"message": "Unknown model", "code": "context_length_exceeded"}, Kind.OVERFLOW),
        (400, {"message": "The prompt is too long", "code": "insufficient_quota"}, Kind.NO_QUOTA),
        (503, {"message": "No channel", "code": "model_not_found"}, Kind.NO_MODEL),
        (400, {"message": "Invalid model: x"}, Kind.NO_MODEL),
        (403, {"message": "Your input was flagged"}, Kind.CONTENT),
    ],
)
def test_a_code_outranks_the_status_and_words_only_refine_a_vague_status(status, fields, kind):
    assert RequestFailed({"error": fields}, status).kind is kind


async def test_retries_end_and_each_is_one_request():
    async with talking(lambda _: error(500, "Down"), retry_for=0.3) as talk:
        with pytest.raises(ProviderError, match="HTTP 500: Down"):
            await talk.ask()
    assert len(talk.requests) == len(talk.notices) + 1 > 1


async def test_a_closed_port_names_the_setting():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = Endpoint(MODEL, f"http://127.0.0.1:{closed.getsockname()[1]}/v1", KEY, retry_for=0.5)
        async with aclosing(await connect(endpoint)) as model:
            with pytest.raises(ProviderError, match="OPENAI_BASE_URL"):
                await model.ask(ModelRequest("", [Prompt(text="Hi")]), lambda *_: None)


async def test_keep_alive_comments_do_not_hold_off_the_deadline():
    async with talking([Raw(body=dripping(": wait\n\n")), "Done."], timeout=0.5, retry_for=0.2) as talk:
        assert (await talk.ask()).text == "Done."
    assert "HUTCH_MODEL_TIMEOUT" in talk.notices[0]


async def test_a_model_still_writing_at_the_deadline_has_failed():
    async with talking([Raw(body=dripping(sse(chunk(content="and "))))], timeout=1) as talk:
        with pytest.raises(ModelFailed, match="still writing"):
            await talk.ask()


async def test_a_stream_left_open_after_its_end_marker_is_a_reply():
    def pieces():
        yield sse(chunk("stop", content="Done."), "[DONE]").encode()
        yield from dripping(": wait\n\n")

    async with talking([Raw(body=pieces())]) as talk:
        assert (await talk.ask()).text == "Done."


async def test_a_rate_limit_met_by_one_client_holds_back_another():
    rate_limit = SharedRateLimit()
    limited = [error(429, "Wait", {"Retry-After": "100"})]
    async with talking(limited, rate_limit, retry_for=200) as one, talking(["Done."], rate_limit) as other:
        first = asyncio.create_task(one.ask())
        while not one.notices and not first.done():
            await asyncio.sleep(0.01)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(other.ask(), 0.3)
        first.cancel()
    assert "100.0 s" in one.notices[0]
    assert (len(one.requests), other.requests) == (1, [])


@pytest.mark.parametrize("padding", [0, 480])
async def test_credentials_that_the_server_echoes_reach_no_error_or_notice(padding):
    def echo(_):
        said = f"{'x' * padding} {KEY} p@ss-word p%40ss-word {talk.server.headers[-1]['authorization']} \x1b[2J"
        return error(500 if len(talk.requests) == 1 else 401, said)

    async with talking(echo, address=lambda url: url.replace("//", "//me:p%40ss-word@")) as talk:
        with pytest.raises(AccessError) as raised:
            await talk.ask()
    shown = "".join([*talk.notices, *traceback.format_exception(raised.value)])
    assert "[hidden]" in shown
    for secret in (KEY[:12], "ss-word", talk.server.headers[0]["authorization"].split()[1], "\x1b"):
        assert secret not in shown


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"api_key": "sk-é"}, "OPENAI_API_KEY"),
        ({"api_key": "sk\nx"}, "OPENAI_API_KEY"),
        ({"api_key": " ", "base_url": ""}, "OPENAI_API_KEY"),
        ({"base_url": "localhost:8080"}, "OPENAI_BASE_URL"),
        ({"base_url": "http://localhost:port"}, "OPENAI_BASE_URL"),
        ({"base_url": "http://127.0.0.999/v1"}, "OPENAI_BASE_URL"),
        ({"extra_body": {"stream": False}}, "HUTCH_EXTRA_BODY"),
        ({"headers": {"no colon": ""}}, "OPENAI_CUSTOM_HEADERS"),
        ({"headers": {"X-Title": "é"}}, "OPENAI_CUSTOM_HEADERS"),
        ({"headers": {"Content-Length": "1"}}, "OPENAI_CUSTOM_HEADERS"),
    ],
)
async def test_a_bad_setting_is_named_before_any_request(settings, named):
    with pytest.raises(UsageError, match=named):
        await connect(Endpoint(**{"model": MODEL, "base_url": None, "api_key": KEY} | settings))
