"""Connecting a model through the API. The providers are scripted, on loopback."""

import json
from pathlib import Path

import pytest

from agent.core.errors import UsageError
from agent.settings import Settings
from tests.agent.service.calling import service
from tests.endpoint import KEY, MODEL, Raw, ScriptedEndpoint

PING = [("ping", {"word": "hello"})]


def connect(api, endpoint, status=200, **fields):
    return api.call("PUT", "model", status, json={"name": MODEL, "base_url": endpoint.url} | fields)


async def test_a_key_is_tested_saved_for_its_owner_alone_and_never_sent_back():
    refusal = Raw(401, body={"error": {"message": f"Incorrect API key: {KEY}"}})
    with ScriptedEndpoint([refusal, "I call no tools.", PING]) as endpoint:
        async with service() as api:
            answers = [await connect(api, endpoint, 400, key=KEY) for _ in range(2)]
            assert "Check the key" in (refused := answers[0]["error"]["message"]) and "OPENAI_" not in refused
            assert "no valid tool call" in answers[1]["error"]["message"]
            assert not Settings().saved_model.exists() and (await api.get("status"))["model"] is None
            answers += [await connect(api, endpoint, key=f" {KEY}\n"), await api.get("model"), await api.get("status")]
    assert answers[2] == {"name": MODEL, "base_url": endpoint.url, "has_key": True, "overridden_by": None}
    assert KEY not in json.dumps(answers)
    assert Settings().saved_model.stat().st_mode & 0o777 == 0o600
    assert Settings.load().endpoint().key == KEY


async def test_no_secret_follows_a_changed_address():
    with ScriptedEndpoint(lambda _: PING) as first, ScriptedEndpoint(lambda _: PING) as second:
        lines = first.env | {"OPENAI_CUSTOM_HEADERS": "api-key: 0123abcd", "HUTCH_VISION_API_KEY": "sk-vision"}
        Path(".env").write_text(dotenv := "".join(f"{name}={value}\n" for name, value in lines.items()))
        async with service(Settings.load()) as api:
            assert (await connect(api, first, name="another"))["has_key"]
            moved = await connect(api, second)
    assert (first.headers[0]["authorization"], first.headers[0]["api-key"]) == (f"Bearer {KEY}", "0123abcd")
    assert not {"authorization", "api-key"} & second.headers[0].keys()
    assert (moved["has_key"], moved["overridden_by"], Path(".env").read_text()) == (False, ".env", dotenv)
    assert Settings.load().with_model(MODEL, second.url, "").vision_api_key is None


def test_the_saved_model_gets_no_other_key_and_yields_to_a_named_one(monkeypatch):
    Settings().with_model("saved", "http://localhost:1/v1", "").save_model()
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert (Settings.load().endpoint().model, Settings.load().endpoint().key) == ("saved", "")
    Settings().saved_model.write_text("[]")
    with pytest.raises(UsageError, match="damaged"):
        Settings.load()
    monkeypatch.setenv("MODEL_NAME", "named")
    assert (Settings.load().endpoint().model, Settings.load().endpoint().key) == ("named", KEY)


async def test_a_key_that_is_corrected_in_dotenv_is_used_on_resume():
    def set_key(key):
        lines = endpoint.env | {"OPENAI_API_KEY": key}
        Path(".env").write_text("".join(f"{name}={value}\n" for name, value in lines.items()))

    with ScriptedEndpoint([Raw(401, body={"error": "Incorrect API key"}), "Nothing to do."]) as endpoint:
        set_key("sk-wrong")
        async with service(Settings.load()) as api:
            id = (await api.start("Do it."))["id"]
            assert (await api.idle(id))["status"] == "error"
            set_key(KEY)
            await api.post(f"runs/{id}/resume")
            assert (await api.idle(id))["requests"][0]["answer"] == "Nothing to do."
    assert [it["authorization"] for it in endpoint.headers] == ["Bearer sk-wrong", f"Bearer {KEY}"]
