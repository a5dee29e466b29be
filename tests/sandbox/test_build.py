"""What a build gets from the host. The real builds use the recipe's own steps, with mock servers on loopback."""

import base64
import json
import os
from contextlib import closing, suppress

import pytest

from sandbox import EngineError, Registry, SettingError, engine, image
from sandbox.image import build_inputs
from sandbox.mirror import Index
from tests.agent.driving import ROOT
from tests.registry import MockRegistry

INFO = {"NCPU": 2, "MemTotal": 8 << 30}
VM = "host.docker.internal"


def inputs(registry, platform="linux", **info):
    return build_inputs(registry, engine.Traits.of(INFO | info, {}), platform)


@pytest.mark.parametrize(
    ("proxy", "host", "expected"),
    [
        ("http://127.0.0.1:7890", {}, "http://127.0.0.1:7890"),
        ("http://127.0.0.1:7890", {"OperatingSystem": "Docker Desktop"}, f"http://{VM}:7890"),
        ("socks5://me:pw@[::1]:7890", {"platform": "darwin"}, f"socks5h://me:pw@{VM}:7890"),
        ("http://proxy.test:3128", {"platform": "darwin"}, "http://proxy.test:3128"),
        ("localhost:7890", {"SecurityOptions": ["name=rootless"]}, None),
    ],
)
def test_a_loopback_proxy_is_made_reachable_or_dropped(host_proxy, monkeypatch, proxy, host, expected):
    monkeypatch.setenv("all_proxy", proxy)
    arguments = inputs(Registry(), **host).arguments
    assert {arguments.get(name) for name in ("http_proxy", "https_proxy", "HTTPS_PROXY")} == {expected}


def test_mirrors_on_loopback_are_reachable_from_a_virtual_machine():
    got = inputs(Registry("http://localhost:4873", debian_mirror="http://127.0.0.1:3142/debian/"), "darwin")
    assert got.arguments["ftp_proxy"] == f"registry=http://{VM}:4873/\n"
    assert got.arguments["DEBIAN_MIRROR"] == f"http://{VM}:3142/debian"


@pytest.mark.parametrize("url", ["apt.test/debian", "http://me:pw@apt.test/debian", "http://apt.test/a#b", "http://a"])
def test_a_bad_debian_mirror_is_named(url):
    with pytest.raises(SettingError, match="HUTCH_DEBIAN_MIRROR"):
        inputs(Registry(debian_mirror=url))


@pytest.fixture
def base():
    return image.ensure_image(engine.connect_engine().api, None, Registry())


@pytest.fixture
def build(monkeypatch):
    """Builds under a name of its own, with a new client, and returns the image's id."""
    name = f"hutch-test:{os.urandom(4).hex()}"
    monkeypatch.setattr(image, "image_tag", lambda: name)

    def run(registry, part=None, base="${BASE_IMAGE}"):
        """With a `part`, the recipe ends with that function of its script."""
        if part:
            start = (ROOT / "docker/Dockerfile").read_text().partition("install.sh all")[0]
            files = image._inputs() | {
                "Dockerfile": f"{start}install.sh {part}".replace("${BASE_IMAGE}", base).encode()
            }
            monkeypatch.setattr(image, "_inputs", lambda: files)
        with closing(engine._client()) as api:
            api.tag = lambda *_, **__: None  # hutch:latest stays what it is.
            return image.ensure_image(api, None, registry)

    api = engine.connect_engine().api
    yield run
    with suppress(OSError):
        api.remove_image(name)


def stored_in(built):
    """Its history and settings, and the files of the folders that the script writes to."""
    api = engine.connect_engine().api
    layers = [api.inspect_image(layer["Id"]) for layer in api.history(built) if layer["Id"] != "<missing>"]
    stored = json.dumps([api.history(built), layers]).encode()
    container = api.create_container(built, "true")
    try:
        for folder in ("/root", "/opt/hutch", "/tmp/"):
            stored += b"".join(api.get_archive(container, folder)[0])
    finally:
        api.remove_container(container)
    return stored


@pytest.mark.parametrize("helper", [None, "exit 1", "echo nonsense"])
def test_a_broken_credential_helper_does_not_stop_the_build(base, build, tmp_path, monkeypatch, helper):
    monkeypatch.setattr(image, "_inputs", lambda: {"Dockerfile": f"FROM {base}".encode()})
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    (tmp_path / "config.json").write_text('{"credsStore": "broken"}')
    if helper:
        (tmp_path / "docker-credential-broken").write_text(f"#!/bin/sh\n{helper}")
        (tmp_path / "docker-credential-broken").chmod(0o755)
    assert build(Registry()) == base


def test_certificates_from_files_with_no_last_newline_all_load(private_tls, tmp_path, monkeypatch):
    (bare := tmp_path / "bare").write_text((tmp_path / "ca").read_text().rstrip())
    (other := tmp_path / "other").write_text(bare.read_text())
    monkeypatch.setenv("SSL_CERT_FILE", str(other))
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(bare))
    bundle = image._certificates().decode() + bare.read_text()  # The build appends the image's own.
    assert "----------" not in bundle and bundle.count("BEGIN CERTIFICATE") >= 3


@pytest.mark.parametrize("login", ["token", pytest.param("password", marks=pytest.mark.exhaustive)])
def test_a_registrys_secret_is_used_and_is_in_no_layer(build, host_proxy, private_tls, tmp_path, monkeypatch, login):
    secret = os.urandom(12).hex()
    basic = base64.b64encode(f"me:{secret}".encode()).decode()
    monkeypatch.setenv("all_proxy", f"socks5://{host_proxy.address}")
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(tmp_path / "ca"))
    with MockRegistry(token=secret, tls=private_tls) as mock:
        mock.url = f"https://site.test:{mock.port}"
        registry = Registry(mock.url, secret)
        if login == "password":
            mock.authorization, registry = f"Basic {basic}", Registry(mock.url.replace("//", f"//me:{secret}@"))
        for package, version in json.loads((ROOT / "docker/package.json").read_text())["dependencies"].items():
            mock.publish(package, version)
        built = build(registry, "node_packages")
    assert {request.headers.get("authorization") for request in mock.requests} == {mock.authorization}
    assert {seen[:2] for seen in host_proxy.seen} == {("socks", "site.test")}
    stored = stored_in(built)
    assert b"@playwright/test" in stored
    assert secret.encode() not in stored and basic.encode() not in stored


@pytest.mark.exhaustive
def test_apt_asks_the_debian_mirror_through_the_proxy(build, host_proxy, private_tls, tmp_path, monkeypatch):
    monkeypatch.setenv("all_proxy", f"socks5://{host_proxy.address}")
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(tmp_path / "ca"))
    with MockRegistry(tls=private_tls) as empty, pytest.raises(EngineError, match="HUTCH_DEBIAN_MIRROR"):
        build(Registry(debian_mirror=f"https://site.test:{empty.port}/debian"), "debian_packages")
    asked = {request.path for request in empty.requests}
    assert {"/debian/dists/bookworm/InRelease", "/debian-security/dists/bookworm-security/InRelease"} <= asked
    assert {seen[:2] for seen in host_proxy.seen} == {("socks", "site.test")}


@pytest.mark.parametrize(
    ("index", "login"),
    [
        (Index("https://pypi.example.com/simple", "a#b&c"), "__token__:a%23b%26c"),
        (Index("https://me:p%40ss@pypi.example.com/simple"), "me:p%40ss"),
    ],
)
def test_an_indexs_login_is_quoted_and_known_as_a_secret(index, login):
    got = inputs(Registry(index=index))
    assert (got.arguments["FTP_PROXY"], got.secrets) == (f"https://{login}@pypi.example.com/simple", [login])


@pytest.mark.exhaustive
def test_a_build_goes_on_without_uv_and_keeps_the_indexs_secret_out_of_its_layers(base, build):
    secret = os.urandom(12).hex()
    basic = base64.b64encode(f"__token__:{secret}".encode()).decode()
    with MockRegistry() as empty:
        built = build(Registry(index=Index(f"{empty.url}/simple", secret)), "python_packages", base)
    assert {request.headers.get("authorization") for request in empty.requests} == {f"Basic {basic}"}
    stored = stored_in(built)
    assert secret.encode() not in stored and basic.encode() not in stored
