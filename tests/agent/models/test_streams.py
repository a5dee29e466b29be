import itertools
import json
import threading

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from agent.core.errors import ModelFailed
from agent.models.chat import ChatReader
from tests.agent.models.talk import error, piece, stream, talking, usage
from tests.endpoint import Raw, chunk, sse

A, B = '{"path": "a"}', '{"path": "b"}'
READ = "read_file"
TWO_CALLS = {
    "interleaved": [
        piece("", READ, index=0, id="x"),
        piece("", READ, index=1, id="y"),
        piece(A, index=0),
        piece(B, index=1),
    ],
    "no index": [piece(A, READ, id="x"), piece(B[:4], READ, id="y"), piece(B[4:])],
    "one index": [piece(A, READ, index=0, id="x"), piece(B, READ, index=0, id="y")],
    "one index and no id": [piece(A, READ, index=0), piece(B, READ, index=0)],
    "neither index nor id": [piece(A, READ), piece(B, READ)],
    "one id": [piece(A, READ, index=0, id="x"), piece(B, READ, index=1, id="x")],
    "blank later fields": [
        piece(A[:3], READ, index=0, id="x"),
        piece(A[3:], "", index=0, id=""),
        piece(B, READ, index=1),
    ],
    "repeated fields": [piece(p, READ, index=0, id="x") for p in A] + [piece(B, READ, index=1, id="y")],
    "arguments as objects": [piece({"path": "a"}, READ, index=0), piece({"path": "b"}, READ, index=1)],
}


@pytest.mark.parametrize("finish", ["tool_calls", "stop", None])
@pytest.mark.parametrize("shape", TWO_CALLS)
async def test_calls_are_told_apart_whatever_the_stream_shape_and_finish_reason(shape, finish):
    async with talking([stream(*TWO_CALLS[shape], chunk(finish))]) as talk:
        reply = await talk.ask()
    assert [(c.name, c.arguments) for c in reply.calls] == [(READ, {"path": "a"}), (READ, {"path": "b"})]
    assert len({c.id for c in reply.calls} - {""}) == 2


@seed(7)
@settings(max_examples=150, deadline=None, database=None)
@given(
    st.lists(st.dictionaries(st.text(max_size=3), st.text('{}"\\ aé', max_size=8), max_size=3), min_size=1, max_size=4),
    st.sampled_from(["own", "shared", "none"]),
    st.sampled_from(["first", "every", "none"]),
    st.booleans(),
    st.integers(1, 12),
)
def test_any_split_of_the_calls_joins_to_the_same_calls(calls, index, ids, repeat_name, step):
    reader = ChatReader()
    for number, text in enumerate(map(json.dumps, calls)):
        for start in range(0, len(text), step):
            reader.feed(
                piece(
                    text[start : start + step],
                    READ if repeat_name or not start else "",
                    index={"own": number, "shared": 0, "none": None}[index],
                    id=f"c{number}" if ids == "every" or (ids == "first" and not start) else "",
                )
            )
    assert [(c.name, json.loads(c.arguments)) for c in reader.result().calls] == [(READ, c) for c in calls]


async def test_text_is_shown_before_the_reply_ends():
    shown = threading.Event()

    def pieces():
        yield sse(chunk(role="assistant", content=None), chunk(content="Hel")).encode()
        yield sse(chunk("stop", content="lo" if shown.wait(10) else " too late"), "[DONE]").encode()

    async with talking([Raw(body=pieces())]) as talk:
        talk._hear = lambda kind, text: shown.set()
        assert (await talk.ask()).text == "Hello"


async def test_an_id_is_not_reused_from_the_history_or_from_before_compaction():
    same = stream(piece(A, READ, id="call_0"), chunk("tool_calls"))
    async with talking([same, same]) as talk:
        first = await talk.ask()
        history, talk.history = talk.history, talk.history[:1]
        compacted = await talk.ask()
    async with talking([same]) as talk:
        talk.history = history
        resumed = await talk.ask()
    assert first.calls[0].id == "call_0"
    assert "call_0" not in (compacted.calls[0].id, resumed.calls[0].id)


@pytest.mark.parametrize(
    ("arguments", "finish", "said"),
    [
        ('{"path": "a", "cont', "length", "cut off"),
        ("", "length", "cut off"),
        ('{"path": "a", "cont', "tool_calls", "smaller pieces"),
        ("[1]", "tool_calls", "JSON object"),
        ('{"n": NaN}', "tool_calls", "not a JSON number"),
        ('{"n":' * 300 + "1" + "}" * 300, "tool_calls", "levels deep"),
        ("[" * 5000, "tool_calls", "JSON object"),
    ],
    ids=lambda value: value[:12],
)
async def test_broken_arguments_become_a_problem_and_go_back_as_an_empty_object(arguments, finish, said):
    async with talking([stream(piece(arguments, "write_file", index=0, id="x"), chunk(finish)), "Done."]) as talk:
        (call,) = (await talk.ask()).calls
        await talk.ask()
    assert said in call.problem
    assert call.arguments == {}
    assert talk.requests[1]["messages"][2]["tool_calls"][0]["function"]["arguments"] == "{}"


async def test_a_finished_call_without_arguments_is_fine():
    async with talking([stream(piece("", READ, id="x"), chunk("tool_calls"))]) as talk:
        (call,) = (await talk.ask()).calls
    assert (call.arguments, call.problem) == ({}, None)


async def test_split_surrogate_pairs_are_joined_and_lone_ones_replaced():
    events = [chunk(content="\ud83d"), chunk(content="\ude00 \ud800", reasoning_content="\udc00")]
    async with talking([stream(*events, piece('{"\\ud800": "\\udfff"}', READ), chunk("stop"))]) as talk:
        reply = await talk.ask()
    assert (reply.text, reply.calls[0].arguments) == ("😀 \ufffd", {"\ufffd": "\ufffd"})
    assert "".join(talk.texts).encode()


async def test_plain_json_in_reply_to_a_streaming_request_is_read():
    calls = [{"id": "", "function": {"name": READ, "arguments": text}} for text in (A, B)]
    body = {"choices": [{"finish_reason": "tool_calls", "message": {"content": "", "tool_calls": calls}}]}
    async with talking([Raw(body=body)]) as talk:
        assert [call.arguments["path"] for call in (await talk.ask()).calls] == ["a", "b"]


CALL = json.dumps({"name": READ, "arguments": {"path": "a"}})


@pytest.mark.parametrize("text", [CALL, f"<tool_call>\n{CALL}\n</tool_call>", f"```json\n{CALL}\n```", f"{READ} {A}"])
async def test_a_reply_that_is_only_a_call_in_text_is_recovered(text):
    async with talking([text]) as talk:
        reply = await talk.ask()
    assert (reply.text, [(c.name, c.arguments) for c in reply.calls]) == ("", [(READ, {"path": "a"})])


UNUSABLE = {
    "prose and a tag": f"The file says <tool_call>{CALL}</tool_call> here.",
    "prose and JSON": f"I will read it.\n{CALL}",
    "prose and a name": f"I will read it.\n{READ}\n{A}",
    "unknown tool": CALL.replace(READ, "format_disk"),
    "half a call": CALL[:-6],
    "DSML": '<｜DSML｜function_calls><｜DSML｜invoke name="read_file">',
    "DSML, doubled bars": "<｜｜DSML｜｜tool_calls>",
    "empty": "",
    "blank": " \n",
    "only reasoning": stream(chunk(reasoning_content="Hm"), chunk("length")),
    "cut answer": stream(chunk(content="First I"), chunk("length")),
    "filtered": stream(chunk("content_filter")),
    "filtered by Zhipu": stream(chunk(content="First I"), chunk("sensitive")),
    "malformed": stream(chunk("function_call_filter: MALFORMED_FUNCTION_CALL")),
    "server cannot parse": error(500, "Failed to parse tool call arguments as JSON: at column 9", code=500),
}


@pytest.mark.parametrize("case", UNUSABLE)
async def test_unusable_output_gets_two_nudges_and_is_then_the_models_failure(case):
    async with talking(lambda _: UNUSABLE[case]) as talk:
        with pytest.raises(ModelFailed):
            await talk.ask()
    assert [len(request["messages"]) for request in talk.requests] == [2, 3, 3]


@pytest.mark.parametrize(
    "text",
    [
        'package.json now holds:\n```json\n{"name": "todo", "private": true}\n```',
        '{"name": "todo", "version": "1.0.0"}',
        "The parser handles `<tool_call>` tags.",
        f"The log held {CALL}, which I ignored.",
    ],
)
async def test_an_answer_that_merely_contains_json_or_markup_is_an_answer(text):
    async with talking([text]) as talk:
        reply = await talk.ask()
    assert (reply.text, reply.calls) == (text, ())


async def test_discarded_attempts_are_counted_and_their_nudge_is_not_kept():
    empty = stream(chunk("stop"), usage(100, 5, cost=0.25))
    async with talking([empty, stream(piece(A, READ), chunk("stop"), usage(110, 7, cost=0.5)), "Done."]) as talk:
        spent = (await talk.ask()).usage
        await talk.ask()
    assert (spent.cost, [usage.cost for usage, _ in talk.meter.discarded]) == (0.5, [0.25])
    assert [message["role"] for message in talk.requests[2]["messages"]] == ["system", "user", "assistant", "tool"]


@pytest.mark.parametrize(
    "event", [chunk(content="a" * 50_000), chunk(reasoning="a" * 50_000), piece("a" * 50_000, READ), piece(A, READ)]
)
async def test_endless_output_is_the_models_failure(event):
    async with talking([Raw(body=itertools.repeat(sse(event).encode()))]) as talk:
        with pytest.raises(ModelFailed, match="passed the limit"):
            await talk.ask()
