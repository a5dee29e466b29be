import os

import pytest

from agent.core.errors import UsageError
from agent.settings import Settings
from sandbox.inspect_provider import options_from

URL = "https://npm.test/a/b/"


@pytest.fixture
def npmrc(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.lower().startswith("npm_config_"):
            monkeypatch.delenv(name)
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("CORP_TOKEN", "from-the-shell")
    return tmp_path / "home/.npmrc"


@pytest.fixture(params=["hutch", "inspect"])
def chosen(request):
    return lambda: (Settings.load().sandbox() if request.param == "hutch" else options_from(None)).registry


@pytest.mark.parametrize(
    ("text", "url", "token"),
    [
        (f"registry={URL}", URL, None),
        (f'\ufeff; 镜像\r\n  registry = "{URL}"\r\n', URL, None),
        (f"registry=https://old.test\nregistry={URL} # ours", URL, None),
        (f"# registry={URL}\n@corp:registry={URL}\n[section]\nregistry={URL}", None, None),
        (f"registry={URL}\n//npm.test/:_authToken=short\n//npm.test/a/:_authToken=long==", URL, "long=="),
        (f"registry={URL}\n//npm.test/a/b/:_authToken=${{CORP_TOKEN}}", URL, "from-the-shell"),
        (f"registry={URL}\n//other.test/:_authToken=x\n//npm.test:8443/:_authToken=x\n_authToken=x", URL, None),
        (f"registry={URL}\n//npm.test/:_auth=bWU6cEBzcw==", "https://me:p%40ss@npm.test/a/b/", None),
        (f"registry={URL}\n//npm.test/:username=me\n//npm.test/:_password=cHc=", "https://me:pw@npm.test/a/b/", None),
        ("//npm.test/:_authToken=x", None, None),
    ],
)
def test_the_users_npmrc_names_the_registry_and_only_its_own_login(npmrc, chosen, text, url, token):
    npmrc.write_text(text)
    assert (chosen().url, chosen().token) == (url, token)


@pytest.mark.parametrize("variable", ["HUTCH_NPM_REGISTRY", "npm_config_registry"])
def test_a_variable_wins_and_gets_no_token_from_the_file(npmrc, chosen, monkeypatch, variable):
    npmrc.write_text(f"registry={URL}\n//npm.test/:_authToken=x")
    monkeypatch.setenv(variable, "https://other.test")
    assert (chosen().url, chosen().token) == ("https://other.test", None)


def test_a_projects_npmrc_is_not_read(npmrc, chosen, tmp_path):
    (tmp_path / ".npmrc").write_text(f"registry={URL}")
    assert chosen().url is None


def test_the_debian_mirror_is_a_setting(npmrc, chosen, monkeypatch):
    monkeypatch.setenv("HUTCH_DEBIAN_MIRROR", "http://apt.test/debian")
    assert chosen().debian_mirror == "http://apt.test/debian"


@pytest.mark.parametrize("text", ["registry=npm.test", f"registry={URL}?a", f"registry={URL}\n//npm.test/:_auth=/w"])
def test_a_bad_file_is_a_usage_error_that_names_it(npmrc, text):
    npmrc.write_text(text)
    with pytest.raises(UsageError, match=r"home/\.npmrc"):
        Settings.load().sandbox()
