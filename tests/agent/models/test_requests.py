import json
import subprocess
import sys

import pytest

from agent.core.errors import ProviderError
from agent.core.messages import Call, Prompt, Reply, ToolResult, ToolSchema
from tests.agent.models.talk import error, piece, stream, talking, usage
from tests.endpoint import KEY, chunk

READ = [("read_file", {"path": "a"})]
SIGNATURE = {"google": {"thought_signature": "c2ln"}}


def thinking(**delta):
    return stream(chunk(**delta), piece("{}", "read_file", index=0, id="x"), chunk("tool_calls"))


def test_importing_the_package_loads_neither_the_http_library_nor_the_price_list():
    code = "import sys, agent.models.prices; print({'httpx2', 'genai_prices'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


async def test_a_request_holds_only_what_every_server_takes():
    async with talking(["Done."], api_key=f"{KEY}\n", temperature=None, extra_body={"top_k": 5}) as talk:
        await talk.ask(tools=())
    assert set(talk.requests[0]) == {"model", "messages", "stream", "stream_options", "top_k"}
    assert talk.server.headers[0]["authorization"] == f"Bearer {KEY}"


async def test_each_request_extends_the_last_over_one_connection():
    async with talking([READ, READ, "Done."]) as talk:
        for _ in range(3):
            await talk.ask()
    first, second, third = (json.dumps(request).removesuffix("]}") for request in talk.requests)
    assert second.startswith(first)
    assert third.startswith(second)
    assert len(talk.server.connections) == 1


async def test_a_changed_history_is_sent_as_it_now_is_even_with_half_a_character():
    async with talking([READ, "Done."]) as talk:
        await talk.ask()
        talk.history[0] = Prompt.model_construct(text="你好 \ud83d")
        await talk.ask()
    assert [message["content"] for message in talk.requests[1]["messages"][1:]] == ["你好 ?", None, "ok"]


async def test_the_history_goes_in_the_shape_that_strict_servers_want():
    async with talking(["Done."]) as talk:
        call = Call(id="x", name="read file!")
        talk.history += [
            Reply(calls=(call,)),
            ToolResult(call_id="x", text=""),
            Reply(text="Hm"),
            Prompt(text="a\udc80"),
        ]
        await talk.ask()
    called, result, said, prompt = talk.requests[0]["messages"][2:]
    assert (called["content"], called["tool_calls"][0]["function"]["name"]) == (None, "read_file_")
    assert (result["content"], prompt["content"]) == ("(no output)", "a?")
    assert said == {"role": "assistant", "content": "Hm"}


async def test_the_scripted_endpoint_refuses_a_call_without_a_result():
    async with talking(["Done."]) as talk:
        talk.history.append(Reply(calls=(Call(id="x", name="read_file"),)))
        with pytest.raises(ProviderError, match="invalid history"):
            await talk.ask()


@pytest.mark.parametrize(
    ("name", "refusal"),
    [
        ("temperature", error(400, "Unsupported value", param="temperature")),
        ("temperature", error(400, "`temperature` is deprecated for this model")),
        ("parallel_tool_calls", error(400, "Unsupported parameter", param="parallel_tool_calls")),
        ("parallel_tool_calls", error(400, "API 调用参数有误，请检查文档。", code="1210")),
        ("stream_options", error(422, "Extra inputs are not permitted: stream_options")),
    ],
)
async def test_a_refused_parameter_is_dropped_for_good_with_one_notice(name, refusal):
    async with talking(lambda body: refusal if name in body else READ) as talk:
        await talk.ask()
        await talk.ask()
    assert [name in request for request in talk.requests] == [True, False, False]
    assert [name in notice for notice in talk.notices] == [True]


async def test_a_remedy_is_tried_only_if_it_changes_the_request_and_kept_only_if_it_helps():
    refusal = error(400, "temperature, reasoning_content, thought_signature, $defs")
    async with talking([refusal, refusal, "Done."]) as talk:
        with pytest.raises(ProviderError):
            await talk.ask()
        await talk.ask()
    assert ["temperature" in request for request in talk.requests] == [True, False, True]


@pytest.mark.parametrize("fields", [{"reasoning_content": "Hm"}, {"reasoning_content": ""}, {"reasoning": "Hm"}])
async def test_reasoning_goes_back_under_the_name_it_came_with(fields):
    async with talking([thinking(**fields), "Done."]) as talk:
        await talk.ask()
        await talk.ask()
    assert {k: v for k, v in talk.requests[1]["messages"][2].items() if k.startswith("reasoning")} == fields


async def test_reasoning_details_are_joined_and_encrypted_ones_left_alone():
    text, sealed = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.encrypted", "index": 0, "data": "e"}
    details = [text | {"text": "a"}, text | {"text": "b"}, text | {"signature": "s"}, sealed, sealed]
    async with talking([thinking(reasoning_details=details), "Done."]) as talk:
        await talk.ask()
        await talk.ask()
    sent = talk.requests[1]["messages"][2]["reasoning_details"]
    assert sent == [text | {"text": "ab", "signature": "s"}, sealed, sealed]


async def test_a_thought_signature_in_a_delta_of_its_own_goes_back_on_its_call():
    signed = stream(piece("{}", "read_file"), chunk(tool_calls=[{"extra_content": SIGNATURE}]), chunk("stop"))
    async with talking([signed, "Done."]) as talk:
        await talk.ask()
        await talk.ask()
    assert [call["extra_content"] for call in talk.requests[1]["messages"][2]["tool_calls"]] == [SIGNATURE]


@pytest.mark.parametrize("change", [{"model": "another"}, {"endpoint": "http://127.0.0.1/other"}])
async def test_the_payload_of_another_model_or_endpoint_is_not_sent(change):
    replies = [thinking(reasoning_content="Hm"), "Done."]
    async with talking(replies, address=lambda url: url.replace("//", "//me:secret@")) as talk:
        reply = await talk.ask()
        talk.history[1] = reply.model_copy(update={"payload": reply.payload | change})
        await talk.ask()
    assert reply.payload["endpoint"] == talk.server.url
    assert "reasoning_content" not in talk.requests[1]["messages"][2]


@pytest.mark.parametrize(
    ("first", "refusal", "mark", "wanted"),
    [
        (thinking(reasoning_content="Hm"), "property 'reasoning_content' is unsupported", "reasoning_content", False),
        (READ, "The reasoning_content in thinking mode must be passed back", "reasoning_content", True),
        (READ, "Function call is missing a thought_signature", "skip_thought_signature_validator", True),
    ],
)
async def test_the_history_is_reshaped_when_the_endpoint_says_how(first, refusal, mark, wanted):
    async with talking([first, error(400, refusal), "Done."]) as talk:
        await talk.ask()
        await talk.ask()
    assert [mark in json.dumps(request) for request in talk.requests[1:]] == [not wanted, wanted]


async def test_refused_schema_keywords_are_written_out():
    schema = {
        "$defs": {"Step": {"properties": {"const": {"const": "click"}}, "additionalProperties": False}},
        "properties": {"steps": {"items": {"$ref": "#/$defs/Step"}}},
    }
    async with talking([error(400, 'Unknown name "$defs"'), "Done."]) as talk:
        await talk.ask([ToolSchema(name="browse", description="", parameters=schema)])
    plain = {"properties": {"steps": {"items": {"properties": {"const": {"enum": ["click"]}}}}}}
    assert talk.requests[1]["tools"][0]["function"]["parameters"] == plain


@pytest.mark.parametrize(("read", "warnings"), [(4096, 1), (14_000, 0)])
async def test_a_prompt_that_the_server_silently_cuts_is_warned_of_once(read, warnings):
    async with talking(lambda _: stream(chunk("stop", content="Done."), usage(read, 2))) as talk:
        talk.history = [Prompt(text="word " * 15_000)]
        await talk.ask()
        await talk.ask()
    assert sum("OLLAMA_CONTEXT_LENGTH" in notice for notice in talk.notices) == warnings


async def test_a_query_and_a_password_in_the_url_are_sent_and_the_password_is_not_logged(caplog):
    caplog.set_level("INFO")
    async with talking(["Done."], address=lambda url: url.replace("//", "//me:secret@") + "/?api-version=1") as talk:
        await talk.ask()
    assert talk.server.paths == ["/v1/chat/completions?api-version=1"]
    assert talk.server.headers[0]["authorization"] == "Basic bWU6c2VjcmV0"
    assert "secret" not in caplog.text
