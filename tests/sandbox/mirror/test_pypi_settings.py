import pytest

from agent.core.errors import UsageError
from agent.settings import Settings
from sandbox import Index, users_index

URL = "https://index.example.com/simple"


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path):
    for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL", "UV_CONFIG_FILE", "PIP_CONFIG_FILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / ".config"))
    monkeypatch.setenv("NETRC", str(tmp_path / ".netrc"))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (".config/uv/uv.toml", f'[[index]]\nurl = "https://example.com"\n[[index]]\nurl = "{URL}"\ndefault = true'),
        (".config/uv/uv.toml", f'index-url = "{URL}"'),
        (".config/pip/pip.conf", f"[global]\nindex-url = {URL}"),
        (".pip/pip.conf", f"[global]\nindex-url = https://example.com\n[install]\nindex_url = {URL}"),
    ],
)
def test_the_index_comes_from_the_user_s_files(tmp_path, file, text):
    write(tmp_path / file, text)
    assert users_index() == Index(URL, origin=str(tmp_path / file))


def test_a_variable_wins_and_its_name_finds_the_login(tmp_path, monkeypatch):
    write(tmp_path / ".config/uv/uv.toml", 'index-url = "https://example.com"')
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"my-corp={URL}")
    monkeypatch.setenv("UV_INDEX_MY_CORP_USERNAME", "me")
    monkeypatch.setenv("UV_INDEX_MY_CORP_PASSWORD", "p@/")
    index = users_index()
    assert (index.url, index.name) == ("https://me:p%40%2F@index.example.com/simple", URL)


@pytest.mark.parametrize(("entry", "login"), [("machine index.example.com", "me:word@"), ("default", "")])
def test_only_the_index_s_own_netrc_entry_is_used(tmp_path, monkeypatch, entry, login):
    write(tmp_path / ".netrc", f"{entry} login me password word")
    monkeypatch.setenv("PIP_INDEX_URL", URL)
    assert users_index().url == f"https://{login}index.example.com/simple"


@pytest.mark.parametrize("text", ["index-url = https://me:word@example.com", "[global]\nindex-url = file:///wheels"])
def test_unusable_settings_are_named_and_not_quoted(tmp_path, text):
    write(tmp_path / ".pip/pip.conf", text)
    problem = users_index().problem
    assert "pip.conf" in problem and "word" not in problem.replace(str(tmp_path), "")


@pytest.mark.parametrize(
    "url",
    ["https://example.com/Ab3dEf6hIj9kLm2n/simple", "https://example.com/short/simple", "https://localhost/simple"],
)
def test_a_sandbox_is_not_told_an_address_that_is_secret_or_out_of_its_reach(url):
    assert Index(url, "short").name is None


def test_hutch_s_own_setting_wins(monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "https://example.com")
    monkeypatch.setenv("HUTCH_PYPI_INDEX", URL)
    monkeypatch.setenv("HUTCH_PYPI_TOKEN", "a-token")
    options = Settings.load().sandbox()
    assert (options.registry.index.url, options.registry.index.token) == (URL, "a-token")
    assert "a-token" not in repr(options) + repr(options.registry.index)


def test_a_token_needs_its_index(monkeypatch):
    monkeypatch.setenv("HUTCH_PYPI_TOKEN", "a-token")
    with pytest.raises(UsageError, match="HUTCH_PYPI_INDEX"):
        Settings.load()
