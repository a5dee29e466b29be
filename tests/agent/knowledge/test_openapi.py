import json

import pytest
import yaml

from agent.core.errors import UsageError
from agent.knowledge.docs import read_document
from agent.knowledge.openapi import MAX_OPERATION

PET = {"$ref": "#/components/schemas/Pet"}
SPEC = {
    "openapi": "3.1.0",
    "info": {"title": 'Pets {"['},
    "servers": [{"url": "https://pets.example/v2"}],
    "paths": {
        "/pets": {
            "parameters": [{"name": "tenant", "in": "header"}],
            "get": {"responses": {"200": {"schema": PET}}},
            "post": {"requestBody": {"$ref": "../other.yaml#/Pet"}},
        }
    },
    "components": {
        "schemas": {"Pet": {"properties": {"nickname": {"type": "string"}, "parent": PET}}},
        "securitySchemes": {"key": {"name": "X-Pet-Key"}},
    },
}


@pytest.fixture
def chunks(tmp_path):
    def of(text, name="api.yaml"):
        (tmp_path / name).write_text(text)
        return read_document(tmp_path / name)

    return of


@pytest.mark.parametrize(
    ("name", "text"), [("a.json", json.dumps(SPEC, indent="\t")), ("a.yml", yaml.dump(SPEC))], ids=["json", "yaml"]
)
def test_each_operation_is_one_passage_with_its_line_and_schemas(chunks, name, text):
    overview, get, post = chunks(text, name)
    assert "pets.example/v2" in overview.text and "X-Pet-Key" in overview.text
    assert [text.split("\n")[chunk.line - 1].strip('\t ":{') for chunk in (get, post)] == ["get", "post"]
    assert get.text.startswith("GET /pets\n")
    assert "nickname: {type: string}, parent: <Pet>" in get.text
    assert "tenant" in post.text and "<../other.yaml#/Pet>" in post.text


def test_an_alias_bomb_is_cut_short_and_leaves_room_for_the_responses(chunks):
    bomb = "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(30))
    operation = "{requestBody: *a30, x-loop: &loop [*loop], responses: {200: fine}}"
    chunk = chunks(f"openapi: 3.0.0\na0: &a0 x\n{bomb}paths: {{/a: {{get: {operation}}}}}")[-1]
    assert len(chunk.text) <= MAX_OPERATION
    assert "200: fine" in chunk.text


def test_merge_keys_are_applied(chunks):
    text = "swagger: '2.0'\nx: &base {summary: old, deprecated: yes}\npaths: {/a: {get: {<<: *base, summary: new}}}"
    assert chunks(text)[-1].text == "GET /a\nsummary: new\ndeprecated: yes"


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.yaml", "openapi: 3.0.0\na: " + "[" * 500 + "]" * 500, "nested too deeply"),
        ("a.json", '{"openapi": "3.0.0", "a": ' + "[" * 100_000, "nested too deeply"),
        ("a.json", '{"openapi": "3.0.0",\n,}', "line 2"),
        ("a.yaml", "openapi: 3.0.0\npaths: [a]", "not a mapping"),
        ("a.yaml", "openapi: 3.0.0\npaths: *gone", "no anchor"),
    ],
    ids=range(5),
)
def test_a_broken_spec_is_refused_with_its_cause(chunks, name, text, cause):
    with pytest.raises(UsageError, match=f"{name}.*{cause}"):
        chunks(text, name)
