import json

import pytest

from agent.drivers.agents.gateway_rules import Refused, read_request

REMOTE = "https://example.test/a"
INLINE = "data:image/png;base64,AAAA"


def said(field, part):
    return {field: [{"role": "user", "content": [part]}]}


def read(api, fields):
    return read_request(api, json.dumps({"model": "m", **fields}).encode(), "m")


@pytest.mark.parametrize(
    ("api", "fields", "named"),
    [
        ("chat", {"model": "other"}, "model"),
        ("chat", {"model": None}, "model"),
        ("chat", {"Model": "other"}, "Model"),
        ("chat", {"models": ["other"]}, "models"),
        ("chat", {"web_search_options": {}}, "web_search_options"),
        ("chat", {"enable_search": True}, "enable_search"),
        ("chat", {"plugins": [{"id": "web"}]}, "plugins"),
        ("chat", {"n": 2}, "n is 2"),
        ("chat", {"store": True}, "store"),
        ("chat", {"service_tier": "priority"}, "service_tier"),
        ("chat", {"tools": [{"type": "web_search"}]}, "tools[0].type"),
        ("chat", {"tools": [{"type": ["function"]}]}, "tools[0].type"),
        ("chat", {"tools": [{"type": "function", "web_search": {}}]}, "tools[0].web_search"),
        ("chat", {"tools": [{"type": "function", "function": {"name": "$web_search"}}]}, "name"),
        ("chat", {"response_format": {"json_schema": {"schema": {"$ref": REMOTE}}}}, "$ref"),
        ("chat", said("messages", {"type": "image_url", "image_url": {"url": REMOTE}}), "image_url.url"),
        ("chat", said("messages", {"type": "image_url", "image_url": REMOTE}), "image_url"),
        ("chat", said("messages", {"type": "text", "image_url": {"url": REMOTE}}), "image_url"),
        ("chat", said("messages", {"type": "file", "file": {"file_data": REMOTE}}), "file_data"),
        ("chat", said("messages", {"type": "video_url", "video_url": {"url": REMOTE}}), "type"),
        ("responses", {"tools": [{"type": "mcp", "server_url": REMOTE}]}, "tools[0].type"),
        ("responses", {"tools": [{"type": "namespace", "tools": [{"type": "web_search"}]}]}, "tools[0].tools[0]"),
        ("responses", {"input": [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]}, "tools[0].type"),
        ("responses", {"tools": [{"type": "tool_search"}]}, "execution"),
        ("responses", {"tool_choice": {"type": "web_search"}}, "tool_choice"),
        ("responses", {"previous_response_id": "resp_1"}, "previous_response_id"),
        ("responses", {"conversation": "conv_1"}, "conversation"),
        ("responses", {"prompt": {"id": "pmpt_1"}}, "prompt"),
        ("responses", {"background": True}, "background"),
        ("responses", {"input": [{"type": "item_reference", "id": "msg_1"}]}, "input[0].type"),
        ("responses", said("input", {"type": "input_file", "file_url": REMOTE}), "file_url"),
        ("responses", said("input", {"type": "input_image", "file_id": "file_1"}), "file_id"),
        (
            "responses",
            {"input": [{"type": "function_call_output", "output": [{"type": "input_image", "image_url": REMOTE}]}]},
            "output[0].image_url",
        ),
    ],
)
def test_what_would_make_the_provider_do_more_than_write_is_refused_by_name(api, fields, named):
    with pytest.raises(Refused) as refusal:
        read(api, fields)
    assert named in str(refusal.value)


@pytest.mark.parametrize(
    "data",
    [b'{"model": "other", "model": "m"}', b"[]", b"{", b"\xff", b'{"model": "m", "seed": NaN}', b"[" * 100_000],
    ids=["twice", "list", "cut", "bytes", "nan", "deep"],
)
def test_a_body_that_is_not_one_plain_object_is_refused(data):
    with pytest.raises(Refused):
        read_request("chat", data, "m")


@pytest.mark.parametrize(
    ("api", "fields"),
    [
        ("chat", said("messages", {"type": "image_url", "image_url": {"url": INLINE}})),
        ("chat", {"tools": [{"type": "function", "function": {"name": "f", "parameters": {"$ref": "#/$defs/a"}}}]}),
        ("responses", said("input", {"type": "input_image", "image_url": INLINE})),
        ("responses", {"tools": [{"type": "custom", "name": "apply_patch", "format": {"type": "text"}}]}),
    ],
)
def test_an_allowed_request_loses_only_its_labels(api, fields):
    assert read(api, fields | {"metadata": {"a": "b"}}) == {"model": "m", **fields}
