"""The mirror under other registries' names. The package managers are real, and no name is ever looked up."""

import asyncio
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import h11
import pytest

from sandbox import Options, Registry, Sandbox
from sandbox.egress import EgressEvent, policy
from sandbox.egress.registries import Registries, is_installer, route
from sandbox.mirror.paths import Route
from tests.agent.driving import until
from tests.registry import ABBREVIATED, MockRegistry

NPM = {"user-agent": "npm/11.0.0 node/v24.0.0", "accept": "application/json"}
YARN_4 = {"user-agent": "got", "proxy-authorization": "Basic cGFja2FnZTptYW5hZ2Vy"}
BUN = {"user-agent": "Bun/1.5.0"}
APP = {"user-agent": "node", "accept": "application/json"}
TOKEN = "token-that-stays-on-the-host"


@pytest.mark.parametrize(
    ("path", "headers", "expected"),
    [
        ("/left", NPM, Route("/left", "")),
        ("/left", NPM | {"user-agent": "bun/1.3.2 npm/? node/v24.0.0"}, Route("/left", "")),
        ("/api/npm/left", NPM, Route("/left", "/api/npm")),
        ("/npm/left/1.2.3", NPM, Route("/left/1.2.3", "/npm")),
        ("/feed@Local/@corp%2fleft", YARN_4, Route("/@corp%2fleft", "/feed@Local")),
        ("/npm/@corp/left", BUN | {"accept": ABBREVIATED}, Route("/@corp%2fleft", "/npm")),
        ("/left", BUN | {"accept": "application/json, */*"}, Route("/left", "")),
        ("/a/left/-/left-1.0.0.tgz", APP, Route("/left/-/left-1.0.0.tgz", "/a")),
        ("/a/@corp/left/-/@corp/left-1.0.0.tgz", NPM, Route("/@corp/left/-/left-1.0.0.tgz", "/a")),
        ("/left-2/download/left-2-1.0.0-rc.1.tgz", BUN, Route("/left-2/-/left-2-1.0.0-rc.1.tgz", "")),
        (f"/download/@corp/left/1.0.0/{'a' * 40}", NPM, Route("/@corp/left/-/left-1.0.0.tgz", "")),
        ("/npm/-/ping", NPM, Route("/-/ping", "/npm")),
        ("/pypi/left/1.0/json", {"user-agent": "poetry/2.0"}, Route("/pypi/left/1.0/json", "")),
        ("/a/simple/left/", {"user-agent": "uv/0.9"}, Route("/a/simple/left/", "")),
        ("/a/simple/left/", APP, None),
        ("/users/someone", APP, None),
        ("/v2/package/@corp%2fleft", APP, None),
        ("/users", BUN | {"accept": "application/json"}, None),
        ("/builds/thing", NPM | {"accept": "*/*"}, None),
        ("/builds/thing.tgz", YARN_4, None),
        ('/a"b/left', NPM, None),
        ("/a" * 600 + "/left", NPM, None),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_only_a_packages_request_is_routed(path, headers, expected):
    assert route("GET", path, headers, is_installer(headers)) == expected
    assert route("PUT", path, headers, is_installer(headers)) is None


@pytest.mark.parametrize(
    ("allowed", "host", "client", "expected"),
    [
        ((), "other.example.com", "npm/11", True),
        ((), "other.example.com", "Mozilla/5.0", False),
        (("*",), "other.example.com", "npm/11", False),
        (("*",), "default.example.com", "npm/11", True),
        (("*.example.com",), "mine.example.com", "npm/11", True),
        (("default.example.com",), "default.example.com", "npm/11", False),
    ],
)
def test_an_allowed_host_is_reached_but_a_wildcard_leaves_installs_with_the_mirror(allowed, host, client, expected):
    defaults, configured = {"https://default.example.com/": ""}, ["https://me:secret@mine.example.com/npm", None]
    registries = Registries(policy.EgressPolicy(allowed, print), None, None, defaults, configured)
    connect = h11.Request(method="CONNECT", target=f"{host}:443", headers=[("Host", host), ("User-Agent", client)])
    assert registries.stands_in_for(host, 443, connect) == expected


@pytest.fixture(scope="module")
async def shared():
    events = []
    with MockRegistry(token=TOKEN) as upstream, TemporaryDirectory() as cache:
        for name in ("left", "right", "added", "fresh", "@corp/inner"):
            upstream.publish(name)
        options = Options(registry=Registry(upstream.url, TOKEN, cache=Path(cache)))
        async with Sandbox(None, options, report=events.append) as box:
            yield SimpleNamespace(box=box, upstream=upstream, events=events)


@pytest.fixture
async def project(shared, monkeypatch):
    lookups = []
    monkeypatch.setattr(policy, "resolve", lookups.append)
    shared.events.clear()
    shared.upstream.requests.clear()
    await sh(shared.box, 'find . -mindepth 1 -delete; echo \'{"name": "app"}\' > package.json')
    yield shared
    assert lookups == []


async def sh(box, script):
    result = await box.run(f"set -e; {script}")
    assert result.exit_code == 0, result.output
    return result.stdout


def refused(events):
    return {event.host for event in events if isinstance(event, EgressEvent)}


async def test_a_package_lock_keeps_its_addresses_through_an_install_and_an_addition(project):
    box = project.box
    await sh(box, "npm add left right @corp/inner")
    lock = json.loads(await box.files.read("package-lock.json"))
    entries = lock["packages"]
    entries["node_modules/right"]["resolved"] = "http://old.example.com:4873/right/-/right-1.0.0.tgz"
    entries["node_modules/@corp/inner"]["resolved"] = "https://npm.example.com/a/b/@corp/inner/-/inner-1.0.0.tgz"
    written = (json.dumps(lock, indent=2) + "\n").encode()
    await box.files.write("package-lock.json", written)
    await sh(box, "rm -rf node_modules; npm install --cache $(mktemp -d)")
    assert await box.files.read("package-lock.json") == written

    await sh(box, "npm add added")
    after = json.loads(await box.files.read("package-lock.json"))["packages"]
    default = (await sh(box, "cat /opt/hutch/registry")).strip()
    assert after.pop("node_modules/added")["resolved"] == f"{default}added/-/added-1.0.0.tgz"
    assert after | {"": None} == entries | {"": None}
    assert project.events == []


@pytest.mark.parametrize("client", ["npm", "pnpm"])
@pytest.mark.parametrize("address", ["https://npm.example.com", "http://npm.example.com:8081/repository/npm"])
async def test_a_scope_with_a_registry_of_its_own_installs(project, client, address):
    await sh(project.box, f"echo @corp:registry={address}/ > .npmrc; {client} add @corp/inner")
    assert await sh(project.box, "node -p 'require(`@corp/inner`)'") == "@corp/inner@1.0.0\n"
    lock = await sh(project.box, "cat *lock*")
    assert (f"{address}/@corp/inner/-/inner-1.0.0.tgz" in lock) if client == "npm" else ("://" not in lock)
    assert project.events == []


async def test_a_pnpm_lock_that_holds_another_registrys_tarball_installs_unchanged(project):
    tarball = "https://npm.example.com/a/right/-/right-1.0.0.tgz"
    await sh(project.box, f"pnpm add right; sed -i 's|==}}|==, tarball: {tarball}}}|' pnpm-lock.yaml")
    lock = await sh(project.box, "cat pnpm-lock.yaml")
    await sh(project.box, "rm -rf node_modules; pnpm install --store-dir $(mktemp -d); node -e 'require(`right`)'")
    assert tarball in lock and await sh(project.box, "cat pnpm-lock.yaml") == lock


async def test_a_package_under_any_name_comes_from_the_configured_registry(project):
    script = """for (const origin of ["https://a.example.com", "http://b.example.com", "https://192.0.2.7:8443"]) {
      const reply = await fetch(origin + "/private/fresh/-/fresh-1.0.0.tgz?private", {headers: {cookie: "private"}})
      console.log(reply.status, (await reply.bytes()).length)
    }"""
    size = len(project.upstream.routes["/fresh/-/fresh-1.0.0.tgz"].body)
    assert await sh(project.box, f"node -e '{script}'") == f"200 {size}\n" * 3
    assert [request.path for request in project.upstream.requests] == ["/fresh/-/fresh-1.0.0.tgz"]
    assert "private" not in str(project.upstream.requests)


async def test_an_apps_call_is_refused_and_fails_as_it_does_offline(project):
    script = """const call = (url, options) => fetch(url, options).then(r => r.status, () => "failed").then(console.log)
    await call("https://api.example.com/left", {headers: {accept: "application/json"}})
    await call("https://post.example.com/left/-/left-1.0.0.tgz", {method: "POST", body: "x".repeat(1e6)})
    await (await fetch("https://mixed.example.com/left/-/left-1.0.0.tgz")).bytes()
    await call("https://mixed.example.com/users")"""
    assert await sh(project.box, f"node -e '{script}'") == "failed\n" * 3
    assert refused(project.events) == {"api.example.com", "post.example.com", "mixed.example.com"}
    assert all(event.rule == event.host and not event.allowed for event in project.events)
    assert all(request.path.endswith(".tgz") for request in project.upstream.requests)


async def test_a_dependency_on_a_url_is_refused_with_its_cause(project):
    result = await project.box.run("npm add https://files.example.com/left")
    assert "403" in result.output and refused(project.events) == {"files.example.com"}


async def test_a_client_that_rejects_the_certificate_is_reported_as_refused(project):
    await project.box.run("env -u NODE_EXTRA_CA_CERTS node -e 'fetch(`https://strict.example.com`).catch(() => {})'")
    await asyncio.to_thread(until, lambda: project.events)
    assert refused(project.events) == {"strict.example.com"}


async def test_a_sandbox_holds_no_key_and_trusts_no_other_sandboxs_authority(project, open_box, tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/own.pem").write_text("the user's certificate\n")
    other = await open_box(tmp_path / "other", env={"NODE_EXTRA_CA_CERTS": "own.pem"})
    show = "cat $NODE_EXTRA_CA_CERTS $SSL_CERT_FILE"
    authority = await sh(project.box, "cat $NODE_EXTRA_CA_CERTS")
    trusted = (await other.run(show, keep=1 << 20)).stdout
    assert "BEGIN CERTIFICATE" in authority and authority not in trusted
    assert "the user's certificate" in trusted and trusted.count("BEGIN CERTIFICATE") > 50
    assert "PRIVATE KEY" not in trusted


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("tool", "lock", "holds_addresses"),
    [("yarn@1", "yarn.lock", True), ("@yarnpkg/cli-dist@4", "yarn.lock", False), ("bun", "bun.lock", True)],
)
async def test_yarn_and_bun_keep_a_lock_that_names_another_registry(open_box, tool, lock, holds_addresses):
    events, address = [], "https://npm.example.com/a/b"
    box = await open_box(report=events.append)
    await box.files.write(".npmrc", f"@types:registry={address}/\n".encode())
    await box.files.write(".yarnrc.yml", f"npmRegistryServer: {address.replace('https', 'http')}\n".encode())
    await sh(box, f"echo {{}} > package.json; npm install --prefix /tmp/tool {tool}")
    env = "export HOME=$(mktemp -d) YARN_UNSAFE_HTTP_WHITELIST=npm.example.com"
    run = f"{env}; /tmp/tool/node_modules/.bin/{lock.partition('.')[0]}"
    await sh(box, f"{run} add is-odd@3.0.1 @types/ms@2.1.0")
    written = await sh(box, f"cat {lock}")
    assert "127.0.0.1" not in written and (f"{address}/@types/ms/-/ms-2.1.0.tgz" in written) == holds_addresses
    await sh(box, f"rm -rf node_modules .yarn; {run} install")
    assert await sh(box, f"cat {lock}") == written
    assert refused(events) == set()


@pytest.mark.exhaustive
async def test_uv_pip_and_poetry_keep_a_lock_that_names_another_index(open_box):
    events, index = [], "https://py.example.com/a/simple"
    box = await open_box(report=events.append)
    manifest = (
        '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\n[tool.poetry]\npackage-mode = false\n'
    )
    for folder in ("uv", "poetry"):
        await box.files.write(f"{folder}/pyproject.toml", manifest.encode())
    await sh(box, f"pip download six -i {index} -d /tmp; cd uv; uv add six --index {index}")
    poetry = 'cd poetry; export POETRY_CACHE_DIR=$(mktemp -d); poetry() { uvx -q poetry "$@"; }'
    await sh(box, f"{poetry}; poetry source add -p explicit corp {index}; poetry add --source corp iniconfig")
    await sh(box, f"{poetry}; poetry add python-dateutil==2.9.0.post0")
    locks = [await sh(box, f"cat {tool}/{tool}.lock") for tool in ("uv", "poetry")]
    assert all(index in lock and "127.0.0.1" not in lock for lock in locks)
    assert 'name = "six"' in locks[1] and 'description = "Extensions to' in locks[1]

    await sh(box, "cd uv; rm -rf .venv; uv sync --no-cache")
    await sh(box, f"{poetry}; poetry install; poetry run python -c 'import dateutil, iniconfig'")
    assert [await sh(box, f"cat {tool}/{tool}.lock") for tool in ("uv", "poetry")] == locks
    assert events == []
