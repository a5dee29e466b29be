"""The host's proxies and certificates, as the model's client, embeddings, the mirror and allowed hosts use them."""

import gc
import json
import ssl
from contextlib import aclosing
from ipaddress import ip_address

import pytest
import truststore._openssl

from agent import models
from agent.core.errors import ProviderError, UsageError
from agent.core.messages import ModelRequest, Prompt
from agent.knowledge.embedding import Embedder
from agent.settings import Settings
from sandbox import Registry, RegistryError, SettingError, outbound
from sandbox.egress import policy
from sandbox.mirror import upstream
from sandbox.mirror.server import probe
from tests.endpoint import ScriptedEndpoint
from tests.registry import MockRegistry, Reply


async def ask_model(host):
    with ScriptedEndpoint(["Hello"]) as server:
        endpoint = models.Endpoint("m", server.url.replace("127.0.0.1", host), "key", retry_for=0)
        async with aclosing(await models.connect(endpoint)) as model:
            assert (await model.ask(ModelRequest("", [Prompt(text="Hi")], []), lambda *_: None)).text == "Hello"


async def embed(host):
    with MockRegistry() as server:
        server._reply = lambda _: Reply(body=json.dumps({"data": [{"index": 0, "embedding": [1.0]}]}).encode())
        async with aclosing(
            Embedder(models.Endpoint("m", f"http://{host}:{server.port}", "", retry_for=0))
        ) as embedder:
            assert await embedder.embed(["text"]) == [[1.0]]


async def ask_registry(host):
    with MockRegistry() as registry:
        await probe(Registry(f"http://{host}:{registry.port}"))
    assert registry.requests


async def reach_allowed_host(host):
    with MockRegistry() as site:
        rules = policy.EgressPolicy([f"{name}:{site.port}" for name in (host, "127.0.0.1")], lambda _: None)
        with await rules.connect(host, site.port, "http") as connection:
            await connection.write(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
            assert (await connection.read()).startswith(b"HTTP/1.1 404")


CLIENTS = [ask_model, embed, ask_registry, reach_allowed_host]


@pytest.fixture
def far_away(monkeypatch):
    """Let the servers on loopback stand for other machines."""

    async def resolve(_):
        return [ip_address("127.0.0.1")]

    monkeypatch.setattr(outbound, "is_loopback", lambda _: False)
    monkeypatch.setattr(policy, "resolve", resolve)
    monkeypatch.setattr(upstream, "RETRY_SECONDS", 0)


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(
    ("variable", "prefix", "protocol", "login"),
    [
        ("all_proxy", "socks5://", "socks", ""),
        ("ALL_PROXY", "socks://me:p%40ss@", "socks", "me:p@ss"),
        ("http_proxy", "", "http", ""),
        ("all_proxy", "http://me:p%40ss@", "http", "me:p@ss"),
    ],
)
async def test_every_client_uses_the_proxy(
    host_proxy, far_away, monkeypatch, client, variable, prefix, protocol, login
):
    monkeypatch.setenv(variable, prefix + host_proxy.address)
    await client("site.test")
    # For an allowed host, the proxy gets the address that was checked.
    assert set(host_proxy.seen) == {(protocol, "127.0.0.1" if client is reach_allowed_host else "site.test", login)}


@pytest.mark.parametrize("client", CLIENTS)
async def test_every_client_obeys_no_proxy(host_proxy, far_away, monkeypatch, client):
    monkeypatch.setenv("all_proxy", f"socks5://{host_proxy.address}")
    monkeypatch.setenv("no_proxy", "example.test, 127.0.0.0/8")
    await client("127.0.0.1")
    assert host_proxy.seen == []


@pytest.mark.parametrize("client", CLIENTS)
async def test_every_client_reaches_loopback_directly(host_proxy, monkeypatch, client):
    monkeypatch.setenv("all_proxy", f"socks5://{host_proxy.address}")
    await client("127.0.0.1")
    assert host_proxy.seen == []


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("fault", ["closed", "hangs up"])
@pytest.mark.filterwarnings("ignore:unclosed:ResourceWarning")  # httpcore2 drops a socket whose SOCKS greeting failed.
async def test_a_broken_proxy_is_named_without_its_password(host_proxy, far_away, monkeypatch, client, fault):
    monkeypatch.setenv("all_proxy", f"socks5://me:hunter2@{host_proxy.address}")
    if fault == "closed":
        host_proxy.shutdown()
        host_proxy.server_close()
    host_proxy.verify_request = lambda *_: False
    with pytest.raises((ProviderError, RegistryError, policy.ProxyError), match="proxy") as raised:
        await client("site.test")
    assert "hunter2" not in str(raised.value)
    del raised
    gc.collect()


async def test_behind_a_proxy_an_allowed_name_may_still_not_lead_to_loopback(host_proxy, far_away, monkeypatch):
    monkeypatch.setenv("all_proxy", f"http://{host_proxy.address}")
    port = host_proxy.server_address[1]
    with pytest.raises(policy.ProxyError, match="not a public address"):
        await policy.EgressPolicy([f"*:{port}"], lambda _: None).connect("site.test", port, "https")
    assert host_proxy.seen == []


@pytest.mark.parametrize(
    ("entries", "host", "direct"),
    [
        ("a.test", "a.test", True),
        ("A.test", "b.a.test", True),
        (".a.test", "b.a.test", True),
        ("x.test,*.a.test", "b.a.test", True),
        ("a.test", "ba.test", False),
        ("a.test:443", "a.test", True),
        ("a.test:8443", "a.test", False),
        ("x.test, *", "a.test", True),
        ("192.0.2.0/24", "192.0.2.7", True),
        ("192.0.2.0/30", "192.0.2.7", False),
        ("[2001:db8::1]", "2001:db8::1", True),
        (",,", "a.test", False),
        ("", "app.localhost", True),
    ],
)
def test_no_proxy_takes_the_usual_forms(host_proxy, monkeypatch, entries, host, direct):
    monkeypatch.setenv("HTTPS_PROXY", host_proxy.address)
    monkeypatch.setenv("NO_PROXY", entries)
    assert (outbound.proxy_for("https", host, 443) is None) == direct


@pytest.mark.parametrize(
    "url", ["socks4://me:hunter2@h:1", "http://", "http://h:port", "http://me:12/hunter2@h:1", "http://[h", "a b"]
)
def test_an_unusable_proxy_is_a_usage_error(host_proxy, monkeypatch, url):
    monkeypatch.setenv("all_proxy", url)
    with pytest.raises(UsageError, match="all_proxy") as raised:
        Settings.load().sandbox()
    assert "hunter2" not in str(raised.value)


def test_a_variable_that_others_override_does_no_harm(host_proxy, monkeypatch):
    monkeypatch.setenv("all_proxy", "socks4://h:1")
    for name in ("http_proxy", "HTTPS_PROXY"):
        monkeypatch.setenv(name, host_proxy.address)
    assert [proxy.origin for proxy in outbound.host_proxies().values()] == ["http_proxy", "HTTPS_PROXY"]


async def test_tls_ends_at_the_registry_behind_a_socks_proxy(host_proxy, private_tls, tmp_path, monkeypatch):
    monkeypatch.setenv("all_proxy", f"socks5://{host_proxy.address}")
    with MockRegistry(tls=private_tls) as registry:
        with pytest.raises(RegistryError, match="certificate"):
            await probe(Registry(f"https://site.test:{registry.port}"))
        monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(tmp_path / "ca"))
        await probe(Registry(f"https://site.test:{registry.port}"))
    assert len(registry.requests) == 1


async def test_a_python_with_no_roots_of_its_own_trusts_the_systems(private_tls, tmp_path, monkeypatch):
    """As python.org's on macOS. On Linux, the system's store is one of a few well-known files."""
    nowhere = ssl.get_default_verify_paths()._replace(cafile=None, capath=None)
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: nowhere)
    monkeypatch.setattr(truststore._openssl, "_CA_FILE_CANDIDATES", [str(tmp_path / "ca")])
    monkeypatch.setattr(outbound, "_tls_context", outbound._tls_context.__wrapped__)
    with MockRegistry(tls=private_tls) as registry:
        await probe(Registry(registry.url))
    assert registry.requests


def test_an_unreadable_ca_file_is_named(monkeypatch):
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", "missing.pem")
    with pytest.raises(SettingError, match="NODE_EXTRA_CA_CERTS"):
        outbound.tls_context()


def test_loopback_is_its_addresses_and_names_and_nothing_that_only_looks_like_them():
    own = ["localhost", "LocalHost.", "shop.localhost", "127.0.0.1", "127.8.8.8", "::1", "0.0.0.0", "::"]
    others = [
        "",
        "localhost.example.com",
        "notlocalhost",
        "127.0.0.1.example.com",
        "example.com\\.localhost",
        "10.0.0.1",
    ]
    assert [host for host in own + others if outbound.is_loopback(host)] == own
