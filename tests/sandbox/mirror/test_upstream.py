import asyncio
import base64
import json
import socket
import zlib
from types import SimpleNamespace

import pytest

from sandbox import outbound
from sandbox.errors import RegistryError
from sandbox.mirror import Registry, npm, store, upstream
from sandbox.mirror.server import probe
from tests.registry import ABBREVIATED, MockRegistry, Reply

TOKEN = "a-token-for-tests-only"
TARBALL = "/left/-/left-1.0.0.tgz"


async def test_concurrent_requests_and_later_mirrors_share_one_download(start, registry):
    first, second = start(), start()
    replies = await asyncio.gather(*(first.ask(path) for path in ["/left", TARBALL] * 8))
    assert {reply.status for reply in replies} == {200}
    assert second.address.encode() in (await second.ask("/left")).body
    assert len(registry.requests) == 2


async def test_old_metadata_is_revalidated_and_outlives_the_registry(start, registry, monkeypatch):
    monkeypatch.setattr(store, "FRESH_SECONDS", 0)
    client = start()
    assert (await client.ask("/left")).body == (await client.ask("/left")).body
    assert "if-none-match" in registry.requests[1].headers
    registry.publish("left", "2.0.0")
    assert b"2.0.0" in (await client.ask("/left")).body
    registry.fail()
    for _ in range(3):
        assert b"2.0.0" in (await client.ask("/left")).body
    assert (len(registry.requests), client.events) == (4, [])


async def test_metadata_with_no_etag_is_read_again_only_if_it_has_changed(start, registry, monkeypatch):
    monkeypatch.setattr(store, "FRESH_SECONDS", 0)
    read, template = [], npm.Template
    monkeypatch.setattr(npm, "Template", lambda *given: read.append(given) or template(*given))
    client = start()
    for name, times_read in (("old", 1), ("old", 1), ("new", 2)):
        registry.routes["/left"] = Reply(body=json.dumps({"name": name}).encode())
        assert (json.loads((await client.ask("/left")).body), len(read)) == ({"name": name}, times_read)
    assert [request.headers.get("if-none-match") for request in registry.requests] == [None] * 3


async def test_offline_serves_the_cache_and_explains_a_miss(start, registry):
    await start().ask("/left")
    offline = start(offline=True)
    assert (await offline.ask("/left", headers={"Accept": ABBREVIATED})).status == 200
    for path in ("/other", TARBALL):
        miss = await offline.ask(path)
        assert (miss.status, b"--offline" in miss.body) == (404, True)
    assert (len(registry.requests), offline.events) == (1, [])


async def test_other_registries_and_credentials_do_not_share_entries(start, registry):
    await start(token=TOKEN).ask(TARBALL)
    assert (await start(token=TOKEN, offline=True).ask(TARBALL)).status == 200
    assert (await start(offline=True).ask(TARBALL)).status == 404
    assert (await start(registry.url + "/other", token=TOKEN, offline=True).ask(TARBALL)).status == 404


@pytest.mark.parametrize("path", ["/left", TARBALL])
@pytest.mark.parametrize("fault", [503, 429, 401, "drop", "truncate", "hang"])
async def test_a_failure_is_reported_and_not_cached(start, registry, monkeypatch, fault, path):
    client = start()
    registry.fail(fault)
    with monkeypatch.context() as patch:
        if fault == "hang":
            patch.setattr(upstream, "SILENCE_SECONDS", 0.05)
        assert (await client.ask(path)).status == 424
    assert [event.kind for event in client.events] == ["failed"]
    assert (await start(offline=True).ask(path)).status == 404


async def test_a_passing_failure_is_retried(start, registry):
    registry.fail("truncate", times=2)
    assert (await start().ask(TARBALL)).body == registry.routes[TARBALL].body


async def test_a_cut_tarball_with_no_stated_length_is_noticed(start, registry):
    whole = registry.routes[TARBALL].body
    registry.routes[TARBALL] = Reply(200, whole[:-9], {"Connection": "close"})
    assert (await start().ask(TARBALL)).status == 424
    registry.routes[TARBALL].body = whole
    assert (await start().ask(TARBALL)).body == whole


async def test_a_missing_package_is_no_failure(start):
    client = start()
    assert [(await client.ask(path)).status for path in ("/none", "/left/-/left-9.0.0.tgz")] == [404, 404]
    assert client.events == []


@pytest.mark.parametrize("headers", [{}, {"Connection": "close"}])
async def test_an_object_over_the_limit_is_refused(start, registry, headers):
    registry.routes[TARBALL] = Reply(200, bytes(60_000), headers)
    assert (await start(cache_bytes=50_000).ask(TARBALL)).status == 413


async def test_an_unusable_cache_names_the_setting(start, tmp_path):
    (tmp_path / "file").touch()
    client = start(cache=tmp_path / "file" / "cache")
    assert b"HUTCH_CACHE_DIR" in (await client.ask("/left")).body
    assert [event.kind for event in client.events] == ["failed"]


async def test_the_token_reaches_only_the_registry_when_tarballs_live_elsewhere(start, registry, tmp_path):
    with MockRegistry(token=TOKEN, prefix="/npm") as private:
        tarball = private.publish("left", _resolved=TOKEN)
        registry.routes["/blob"] = private.routes.pop("/npm" + TARBALL)
        private.tarball_url = lambda name, version: f"{private.url}/{TOKEN}/{version}"
        private.routes[f"/npm/{TOKEN}/1.0.0"] = Reply(302, headers={"Location": registry.url + "/blob?sig=a%2Fb"})
        client = start(private.url + "/", token=TOKEN)
        assert (await client.ask(TARBALL)).body == tarball
        assert TOKEN.encode() not in (await client.ask("/left")).body
    assert [(r.path, r.headers.get("authorization")) for r in registry.requests] == [("/blob?sig=a%2Fb", None)]
    for path in tmp_path.glob("cache/*/*"):
        stored = path.read_bytes()
        assert TOKEN.encode() not in stored
        if stored.startswith(b"\x1f\x8b") and not stored.startswith(tarball):
            assert TOKEN.encode() not in zlib.decompressobj(31).decompress(stored)


async def test_a_login_in_the_url_is_sent_and_a_wrong_one_is_not_repeated(start, registry):
    registry.authorization = "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert json.loads((await start(registry.url.replace("//", "//me:p%40ss@")).ask("/left")).body)["name"] == "left"
    client = start(registry.url.replace("//", "//me:mistaken@"), token=TOKEN)
    said = repr((await client.ask("/left"), client.events))
    assert ("HUTCH_NPM_TOKEN" in said, TOKEN in said, "mistaken" in said) == (True, False, False)


async def test_probe_accepts_a_404_and_names_each_fix(registry):
    await probe(Registry(registry.url))
    registry.routes["/is-number"] = Reply(200, b"<html>")
    with pytest.raises(RegistryError, match="not package metadata"):
        await probe(Registry(registry.url))
    registry.fail(401)
    with pytest.raises(RegistryError, match="HUTCH_NPM_TOKEN"):
        await probe(Registry(registry.url))
    with pytest.raises(RegistryError, match="not a plain http"):
        await probe(Registry("not a url"))
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(RegistryError, match="can't be reached"):
            await probe(Registry(f"http://127.0.0.1:{silent.getsockname()[1]}"))


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"])
async def test_the_hosts_proxy_and_ca_apply(start, host_proxy, private_tls, tmp_path, monkeypatch, variable):
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:pw@{host_proxy.address}")
    with MockRegistry(token=TOKEN, tls=private_tls) as secure:
        secure.publish("left")
        client = start(f"https://site.test:{secure.port}", token=TOKEN)
        assert b"certificate" in (await client.ask("/left")).body
        monkeypatch.setenv(variable, str(tmp_path / "ca"))
        assert (await client.ask("/left")).status == 200
    assert set(host_proxy.seen) == {("http", "site.test", "me:pw")}


@pytest.mark.parametrize("status", [429, 503])
async def test_retry_after_holds_for_every_request(start, registry, monkeypatch, status):
    now, waits = [0.0], []

    async def sleep(seconds):
        waits.append(seconds)
        registry.routes.pop("/left", None)

    monkeypatch.setattr(upstream, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(upstream, "asyncio", SimpleNamespace(sleep=sleep, to_thread=asyncio.to_thread))
    registry.routes["/left"] = Reply(status, headers={"Retry-After": "20"})
    client = start()
    assert (await client.ask("/left")).status == 200
    now[0] = 15
    assert (await client.ask(TARBALL)).status == 200
    assert (waits, len(registry.requests), client.events) == ([20, 5], 3, [])


async def test_a_long_retry_after_is_named_and_not_waited_for(start, registry):
    registry.routes["/left"] = Reply(429, headers={"Retry-After": "3600"})
    reply = await start().ask("/left")
    assert (reply.status, b"a wait of 3600 s" in reply.body, len(registry.requests)) == (424, True, 1)


def test_retry_after_is_a_number_or_a_date(monkeypatch):
    monkeypatch.setattr(outbound, "time", SimpleNamespace(time=lambda: 0))
    texts = ["7", "Thu, 01 Jan 1970 00:00:30 GMT", "Thu Jan  1 00:00:30 1970", "", "soon", "-1", "nan"]
    assert list(map(outbound.retry_after, texts)) == [7, 30, 30, 0, 0, 0, 0]


@pytest.mark.parametrize(("token", "cause"), [(None, b"got none"), ("an-expired-token", b"expired or revoked")])
async def test_a_401_says_whether_credentials_were_sent(start, registry, token, cause):
    registry.authorization = f"Bearer {TOKEN}"
    assert cause in (await start(token=token).ask("/left")).body
