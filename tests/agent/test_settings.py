from contextlib import aclosing
from pathlib import Path

import pytest

from agent.core.errors import AccessError, UsageError
from agent.core.messages import ModelRequest, Prompt
from agent.models import connect
from agent.models.endpoint import OPENAI_URL
from agent.settings import Settings
from tests.endpoint import Raw, ScriptedEndpoint


def test_a_dotenv_as_windows_saves_it_is_read_and_the_environment_wins(monkeypatch):
    Path(".env").write_bytes(
        b"\xef\xbb\xbfmodel_name = qwen\r\n\r\nOPENAI_API_KEY='k' \r\nOTHER=1\r\nHUTCH_DISK=1GiB\r\n"
    )
    monkeypatch.setenv("HUTCH_DISK", "2g")
    settings = Settings.load()
    assert (settings.endpoint().model, settings.endpoint().key, settings.disk) == ("qwen", "k", 2 << 30)


@pytest.mark.parametrize(
    ("dotenv", "cause"),
    [
        (b"HUTCH_MEMROY=1GB", "Did you mean HUTCH_MEMORY"),
        (b"A=1\nMODEL_NAME: qwen", "Line 2 of .env"),
        ("MODEL_NAME=x".encode("utf-16"), "not UTF-8"),
        (b"HUTCH_PRICE_INPUT=1", "HUTCH_PRICE_OUTPUT"),
        (b"HUTCH_EXTRA_BODY={oops", "HUTCH_EXTRA_BODY"),
        (b"HUTCH_NPM_REGISTRY=ftp://x", "HUTCH_NPM_REGISTRY"),
    ],
)
def test_a_bad_setting_is_named(dotenv, cause):
    Path(".env").write_bytes(dotenv)
    with pytest.raises(UsageError, match=cause):
        Settings.load()


def test_hutchs_registry_setting_wins_over_npms(monkeypatch):
    monkeypatch.setenv("NPM_CONFIG_REGISTRY", "http://npm.test")
    assert Settings.load().sandbox().registry.url == "http://npm.test"
    monkeypatch.setenv("HUTCH_NPM_REGISTRY", "http://hutch.test")
    assert Settings.load().sandbox().registry.url == "http://hutch.test"


A, B = "http://a.test/v1", "http://b.test/v1"
PAIRS = {
    "chat": ("OPENAI_API_KEY", "OPENAI_BASE_URL", lambda s: s.endpoint().key),
    "embeddings": ("HUTCH_EMBEDDING_API_KEY", "HUTCH_EMBEDDING_BASE_URL", lambda s: s.embedding_endpoint().key),
    "embeddings at the chat address": ("OPENAI_API_KEY", "OPENAI_BASE_URL", lambda s: s.embedding_endpoint().key),
    "npm": ("HUTCH_NPM_TOKEN", "HUTCH_NPM_REGISTRY", lambda s: s.sandbox().registry.token or ""),
    "npm's own name": ("HUTCH_NPM_TOKEN", "NPM_CONFIG_REGISTRY", lambda s: s.sandbox().registry.token or ""),
}


@pytest.fixture
def load(monkeypatch):
    def load(shell, dotenv):
        for name in ("NPM_CONFIG_REGISTRY", "npm_config_registry"):
            monkeypatch.delenv(name, raising=False)
        for name, value in (shell | {"MODEL_NAME": "m", "HUTCH_EMBEDDING_MODEL": "e"}).items():
            monkeypatch.setenv(name, value)
        Path(".env").write_text("".join(f"{name}={value}\n" for name, value in dotenv.items()))
        return Settings.load()

    return load


@pytest.mark.parametrize("pair", PAIRS)
@pytest.mark.parametrize(
    ("shell", "dotenv", "sent"),
    [
        (("shell", ""), ("file", A), "file"),
        (("shell", ""), ("", A), ""),
        (("", B), ("file", A), ""),
        (("", B), ("file", ""), ""),
        (("shell", B), ("file", A), "shell"),
        (("", A + "/"), ("file", A), "file"),
        (("shell", ""), ("${KEY}", A), "shell"),
    ],
)
def test_a_key_goes_only_to_the_address_that_it_was_set_with(load, pair, shell, dotenv, sent):
    key, address, read = PAIRS[pair]
    settings = load({key: shell[0], address: shell[1]}, {key: dotenv[0].replace("KEY", key), address: dotenv[1]})
    assert read(settings) == sent


def test_headers_go_only_to_the_address_that_they_were_set_with(load):
    dotenv = {
        "OPENAI_BASE_URL": A,
        "OPENAI_CUSTOM_HEADERS": r'"api-key: k\nX-Site: http://me"',
        "OPENAI_PROJECT_ID": "p",
    }
    settings = load({"OPENAI_ORG_ID": "o", "HUTCH_VISION_MODEL": "v", "HUTCH_VISION_BASE_URL": B}, dotenv)
    wanted = {"api-key": "k", "X-Site": "http://me", "OpenAI-Project": "p"}
    assert settings.endpoint().headers == settings.embedding_endpoint().headers == wanted
    assert settings.vision_endpoint().headers == {}
    assert load({"OPENAI_BASE_URL": B}, dotenv).endpoint().headers == {"OpenAI-Organization": "o"}


def test_a_key_with_no_address_belongs_to_openai(load):
    assert load({"OPENAI_API_KEY": "shell"}, {"OPENAI_BASE_URL": OPENAI_URL}).endpoint().key == "shell"


def test_each_setting_knows_where_it_came_from(load):
    settings = load({"OPENAI_API_KEY": "shell"}, {"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": A, "HUTCH_NPM_REGISTRY": B})
    names = ("OPENAI_API_KEY", "OPENAI_BASE_URL", "HUTCH_NPM_REGISTRY", "MODEL_NAME", "HUTCH_DISK")
    assert list(map(settings.origin, names)) == [".env", ".env", ".env", "the environment", "the default"]


@pytest.mark.parametrize(("key", "said"), [("file-key", "came from .env"), ("", "the one in the environment was not")])
async def test_a_401_says_where_the_key_came_from(load, key, said):
    with ScriptedEndpoint([Raw(401, body={"error": {"message": "Invalid key"}})]) as server:
        settings = load({"OPENAI_API_KEY": "shell-key"}, {"OPENAI_API_KEY": key, "OPENAI_BASE_URL": server.url})
        async with aclosing(await connect(settings.endpoint())) as model:
            with pytest.raises(AccessError, match=said):
                await model.ask(ModelRequest("", [Prompt(text="hi")], []), lambda *_: None)
    assert len(server.headers) == 1 and "shell-key" not in str(server.headers)


@pytest.mark.parametrize("use", [Settings.endpoint, Settings.embedding_endpoint])
def test_openai_api_base_alone_is_refused(load, use):
    with pytest.raises(UsageError, match=r"OPENAI_API_BASE is set in \.env.*OPENAI_BASE_URL"):
        use(load({}, {"OPENAI_API_KEY": "k", "OPENAI_API_BASE": A}))


def test_a_key_that_was_set_with_openai_api_base_does_not_go_to_openai(load):
    settings = load({"OPENAI_API_KEY": "shell", "OPENAI_API_BASE": A}, {"OPENAI_BASE_URL": OPENAI_URL})
    assert settings.endpoint().key == ""


@pytest.mark.parametrize(("given", "is_default"), [({}, True), ({"temperature": 0}, False)])
def test_a_worker_takes_the_batchs_temperature_and_knows_whether_it_was_set(given, is_default):
    worker = Settings(openai_api_key="key", temperature=1)
    endpoint = worker.with_shared(Settings(model_name="m", **given).shared()).endpoint()
    assert (endpoint.temperature, endpoint.default_temperature) == (0, is_default)
