"""The proxy, from real containers. Every name resolves to this test's own server on loopback."""

import hashlib
from ipaddress import ip_address
from types import SimpleNamespace

import pytest
from aiohttp import web

from sandbox import Options, Sandbox
from sandbox.egress import EgressEvent, policy, proxy
from sandbox.environment import MIRROR, PROXY_PORT

BIG = bytes(range(256)) * 20_000


@pytest.fixture
async def site(monkeypatch):
    seen = SimpleNamespace(lookups=[], requests=[], events=[])

    async def resolve(name):
        seen.lookups.append(name)
        if name.startswith("missing."):
            raise OSError("no such name")
        return [ip_address("127.0.0.1")]

    async def answer(request):
        seen.requests.append((request.host, request.path))
        return web.Response(body=await request.read() or (BIG if request.path == "/big" else b"hello\n"))

    monkeypatch.setattr(policy, "resolve", resolve)
    app = web.Application(client_max_size=2 * len(BIG))
    app.router.add_route("*", "/{path:.*}", answer)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    seen.port = runner.addresses[0][1]
    seen.host = f"pkg.test:{seen.port}"
    yield seen
    await runner.cleanup()


@pytest.fixture
async def allowed(open_box, site):
    hosts = (site.host, f"missing.test:{site.port}", f"127.0.0.1:{site.port}")
    return await open_box(report=site.events.append, allow_hosts=hosts)


async def raw(box, request):
    script = f"exec 3<>/dev/tcp/127.0.0.1/{PROXY_PORT}; cat >&3; cat <&3"
    return (await box.run(script, stdin=request.encode(), timeout=20)).stdout


def decisions(site):
    return [(e.host, e.allowed, e.rule) for e in site.events if isinstance(e, EgressEvent)]


async def test_by_default_all_is_refused_without_a_look_up(open_box, site):
    box = await open_box(report=site.events.append)
    result = await box.run(
        """curl -s http://a.test/; curl -sS https://b.test/; node -e 'fetch("https://c.test:8443").catch(() => {})'"""
    )
    assert "--allow-host a.test" in result.output and "403" in result.output
    assert decisions(site) == [
        ("a.test", False, "a.test"),
        ("b.test", False, "b.test"),
        ("c.test", False, "c.test:8443"),
    ]
    assert site.lookups == []


async def test_an_allowed_host_is_reached_whole_with_one_look_up_each_time(allowed, site):
    url = f"http://{site.host}"
    result = await allowed.run(
        f"""curl -s {url}/big | tee big | sha256sum; curl -sp {url}/big | sha256sum
        curl -s --data-binary @big {url} | sha256sum; curl -s -T - {url}/put < big | sha256sum
        node -e 'fetch("{url}/big").then(r => r.bytes()).then(b => process.stdout.write(b))' | sha256sum"""
    )
    assert result.output.split() == [hashlib.sha256(BIG).hexdigest(), "-"] * 5
    assert site.lookups == ["pkg.test"] * 5
    assert decisions(site) == [("pkg.test", True, None)] * 5


async def test_an_allowed_name_may_not_lead_to_loopback(open_box, site):
    box = await open_box(report=site.events.append, allow_hosts=(f"*:{site.port}",))
    result = await box.run(f"curl -s http://{site.host}; curl -s --noproxy '' http://127.0.0.1:{site.port}")
    assert "not a public address" in result.output
    assert decisions(site) == [(host, False, f"127.0.0.1:{site.port}") for host in ("pkg.test", "127.0.0.1")]
    assert site.requests == []


async def test_a_plain_request_reaches_no_second_host(allowed, site):
    requests = [f"GET http://{host}/x HTTP/1.1\r\nHost: other.test\r\n\r\n" for host in (site.host, "other.test")]
    assert (await raw(allowed, "".join(requests))).count("HTTP/1.1 ") == 1
    assert site.requests == [(site.host, "/x")]
    assert site.lookups == ["pkg.test"]


async def test_bad_requests_are_answered_with_their_cause(allowed, site, monkeypatch):
    rest = " HTTP/1.1\r\nHost: x\r\n\r\n"
    for request, status in [
        ("\x1b[2J\r\n\r\n", 400),
        ("GET /" + rest, 400),
        (f"GET http://{site.host}/{'a' * 70_000}" + rest, 431),
        (f"GET http://{site.host}@other.test/" + rest, 403),
        ("CONNECT pkg.test" + rest, 403),
        (f"CONNECT missing.test:{site.port}" + rest, 502),
    ]:
        assert (await raw(allowed, request)).startswith(f"HTTP/1.1 {status} ")
    monkeypatch.setattr(proxy, "HEAD_SECONDS", 0.3)
    assert (await raw(allowed, "GET ht")).startswith("HTTP/1.1 408 ")
    assert (site.lookups, site.requests) == (["missing.test"], [])


async def test_local_servers_and_the_mirror_are_reached_directly(open_box, site):
    box = await open_box(report=site.events.append)
    script = """
    const run = require("util").promisify(require("child_process").exec);
    require("http").createServer((_, reply) => reply.end('{"name":"x"}')).listen(3000, async () => {
      for (const host of ["localhost", "127.0.0.1", "[::1]", "0.0.0.0"]) {
        const url = `http://${host}:3000`;
        console.log((await fetch(url)).status, (await run(`curl -gs -o /dev/null -w '%{http_code}' ${url}`)).stdout);
      }
      process.exit();
    });"""
    assert (await box.run("node -", stdin=script.encode())).output == "200 200\n" * 4
    result = await box.run(f"npm view is-odd@3.0.1 name && pnpm view is-odd@3.0.1 name && curl -s {MIRROR}/is-odd")
    assert result.stdout.startswith("is-odd\nis-odd\n{")
    assert decisions(site) == []


async def test_httpx_reads_the_proxy_settings_and_reaches_local_servers(box):
    script = """import http.server, threading, httpx
server = http.server.HTTPServer(("127.0.0.1", 3000), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(httpx.Client().get("http://localhost:3000").status_code)"""
    result = await box.run("uv run -q --no-project --with httpx python -", stdin=script.encode())
    assert result.stdout == "200\n", result.output


def test_a_bad_rule_stops_a_sandbox_before_it_starts(tmp_path):
    with pytest.raises(ValueError, match="blank"):
        Sandbox(tmp_path, Options(allow_hosts=("",)))
