import pytest

from agent.core.errors import AccessError, ContextOverflow
from agent.core.messages import Usage
from tests.agent.models.talk import error, talking
from tests.endpoint import Raw, sse

THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2VhbGVk"}
CALL = {"type": "function_call", "call_id": "call_1", "name": "read_file", "arguments": '{"path": "a"}'}
SAID = {"type": "message", "phase": "commentary", "content": [{"type": "output_text", "text": "Looking."}]}
NEEDS_RESPONSES = error(400, "Function tools with reasoning_effort are not supported", param="reasoning_effort")
CHAT, RESPONSES = "/v1/chat/completions", "/v1/responses"


def response(*items, ending="completed", **fields):
    usage = {"input_tokens": 50, "input_tokens_details": {"cached_tokens": 20}, "output_tokens": 9}
    return Raw(
        body=sse(
            {"type": "response.created", "response": {"status": "in_progress", "error": None}},
            *[{"type": "response.output_text.delta", "delta": "Looking."} for item in items if item is SAID],
            *[{"type": "response.output_item.done", "item": item} for item in items],
            {"type": f"response.{ending}", "response": {"output": items, "usage": usage, **fields}},
        )
    )


async def test_encrypted_reasoning_goes_back_in_its_place_and_nothing_is_stored():
    later = THOUGHT | {"id": "rs_2"}
    async with talking([response(THOUGHT, SAID, later, CALL), response(SAID)], api="responses") as talk:
        reply = await talk.ask()
        await talk.ask()
    assert (reply.text, reply.calls[0].arguments, talk.texts[0]) == ("Looking.", {"path": "a"}, "Looking.")
    assert reply.usage == Usage(input=50, cached=20, output=9)
    sent = talk.requests[1]
    assert (sent["store"], sent["include"], sent["tools"][0]["strict"]) == (
        False,
        ["reasoning.encrypted_content"],
        False,
    )
    assert sent["input"][2:] == [
        THOUGHT,
        {"role": "assistant", "content": "Looking.", "phase": "commentary"},
        later,
        CALL,
        {"type": "function_call_output", "call_id": "call_1", "output": "ok"},
    ]


@pytest.mark.parametrize("refusal", [NEEDS_RESPONSES, error(404, "This model is only supported in v1/responses")])
async def test_auto_moves_to_responses_and_stays_there(refusal):
    async with talking([refusal, response(CALL), response(SAID)], extra_body={"reasoning_effort": "high"}) as talk:
        await talk.ask()
        await talk.ask()
    assert talk.server.paths == [CHAT, RESPONSES, RESPONSES]
    assert talk.requests[1]["reasoning"] == {"effort": "high"}


@pytest.mark.parametrize(("api", "between"), [("auto", [Raw(404, body="Not Found")]), ("chat", [])])
async def test_without_responses_reasoning_is_turned_off_with_a_notice(api, between):
    async with talking([NEEDS_RESPONSES, *between, "Done."], api=api) as talk:
        await talk.ask()
    assert (talk.server.paths[-1], talk.requests[-1]["reasoning_effort"]) == (CHAT, "none")
    assert "reasoning is off" in talk.notices[-1]


async def test_a_model_that_works_in_neither_way_is_said_to_need_responses():
    async with talking([NEEDS_RESPONSES, Raw(404), error(400, "Not 'none'", param="reasoning_effort")]) as talk:
        with pytest.raises(AccessError, match="needs the Responses API"):
            await talk.ask()


async def test_a_call_in_an_incomplete_response_is_cut_off():
    async with talking([response(CALL | {"arguments": '{"pa'}, ending="incomplete")], api="responses") as talk:
        assert "cut off" in (await talk.ask()).calls[0].problem


@pytest.mark.parametrize(
    "failure",
    [
        response(ending="failed", error={"code": "server_error", "message": "Oops"}),
        Raw(body=sse({"type": "error", "code": "rate_limit_exceeded", "message": "Wait"})),
        Raw(body=sse({"type": "response.output_text.delta", "delta": "Half"})),
        response(THOUGHT),
    ],
)
async def test_a_failed_short_or_empty_response_is_asked_for_again(failure):
    async with talking([failure, Raw(body={"status": "completed", "output": [SAID]})], api="responses") as talk:
        assert (await talk.ask()).text == "Looking."


async def test_an_overflow_inside_a_response_is_an_overflow():
    failed = response(ending="failed", error={"code": "context_length_exceeded", "message": "No"})
    async with talking([failed], api="responses") as talk:
        with pytest.raises(ContextOverflow):
            await talk.ask()
