"""The API's reference, as the service serves it."""

import json
import re

import pytest
from aiohttp import web
from jsonschema import Draft202012Validator

from agent.service.schema import Files
from tests.agent.service.calling import service, stored


@pytest.fixture
async def served(monkeypatch):
    """A client, the document, and the routes that the server really has."""
    apps = []
    monkeypatch.setattr(web, "AppRunner", lambda app, real=web.AppRunner, **rest: apps.append(app) or real(app, **rest))
    stored("one")
    async with service() as api:
        yield api, await api.get("openapi.json"), apps[0].router.routes()


async def test_every_route_of_the_api_is_described(served):
    _, document, routes = served
    real = {(route.method.lower(), route.resource.canonical) for route in routes if route.method != "HEAD"}
    described = {(method, path): call for path, calls in document["paths"].items() for method, call in calls.items()}
    assert real - set(described) == {("get", path) for path in ("/", "/{name}", "/open", "/words.json")}
    assert set(described) < real
    assert [key for key, call in described.items() if not call["description"]] == []
    for kind, name in re.findall(r'"\$ref": "#/components/(\w+)/([^"]+)"', json.dumps(document)):
        assert name in document["components"][kind]


async def test_real_answers_fit_their_schemas(served):
    api, document, _ = served

    def problems(response, value):
        (content,) = response["content"].values()
        validator = Draft202012Validator(content["schema"] | {"components": document["components"]})
        return [error.message for error in validator.iter_errors(value)]

    for path in ("status", "model", "runs", "runs/{id}", "runs/{id}/files", "runs/{id}/events"):
        answer = await api.get(path.format(id="one") + "?until=idle")
        response = document["paths"][f"/api/{path}"]["get"]["responses"]["200"]
        for value in map(json.loads, answer.splitlines()) if isinstance(answer, bytes) else [answer]:
            assert problems(response, value) == []
        assert problems(response, {"wrong": 1})
    assert problems(document["components"]["responses"]["Error"], await api.get("runs/none", 404)) == []


def test_an_answer_can_name_a_file_that_is_not_utf_8():
    files = {"files": [{"path": "caf\udce9", "kind": "file", "size": 0, "data": False}]}
    assert Files.model_validate(files).model_dump() == files
