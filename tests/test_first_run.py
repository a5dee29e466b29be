"""A first run on a laptop: few open files, a SOCKS proxy, a slow registry of the user's own, and a small engine."""

import asyncio
import json
import os
import resource
import subprocess
import time
from contextlib import aclosing
from urllib.parse import unquote

import pytest

from agent.batch.executors import capacity
from agent.settings import Settings
from sandbox import Registry
from tests.agent.driving import HUTCH, sh, write
from tests.endpoint import ScriptedEndpoint
from tests.registry import MockRegistry, Reply
from tests.sandbox.mirror.conftest import Client

GIB = 1 << 30


@pytest.mark.parametrize(
    ("cpus", "memory", "attempts"), [(8, 7.65, 2), (8, 7.2, 2), (8, 3.8, 1), (8, 1, 1), (8, 15.6, 4), (2, 64, 4)]
)
def test_an_engine_counts_as_the_size_that_it_was_given(cpus, memory, attempts):
    assert capacity(cpus, int(memory * GIB), 4 * GIB) == attempts


async def test_a_sandbox_raises_the_limit_on_open_files(open_box):
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, before[1]))
    try:
        await open_box()
        assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] >= min(10_240, before[1])
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


@pytest.mark.exhaustive
async def test_a_tarball_that_takes_75_seconds_is_fetched_once(open_box, tmp_path):
    with MockRegistry() as registry:
        registry.publish("slow", files={"data": os.urandom(6 << 20)})
        registry.routes["/slow/-/slow-1.0.0.tgz"].seconds = 75
        box = await open_box(registry=Registry(registry.url, cache=tmp_path / "cache"))
        result = await box.run("pnpm init && pnpm add slow", timeout=200)
    assert result.exit_code == 0, result.output
    assert sum(request.path.endswith(".tgz") for request in registry.requests) == 1


@pytest.mark.exhaustive
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("limit", ["-Sn 256", "-n 256"])
async def test_the_demo_and_a_large_install_pass(open_box, host_proxy, tmp_path, limit):
    # The demo's packages are real. The mock sends requests for them on to a mirror of the usual registry.
    usual = Client((await open_box(registry=Settings().sandbox().registry)).packages.registry)
    names = [f"mock-{number}" for number in range(300)]
    env = {name: value for name, value in os.environ.items() if not name.lower().startswith("npm_config_")}
    env |= {"HOME": str(tmp_path), "HUTCH_CACHE_DIR": str(tmp_path / "cache")}
    env |= {"DOCKER_CONFIG": os.environ.get("DOCKER_CONFIG", os.path.expanduser("~/.docker"))}
    env |= {"all_proxy": f"socks5://{host_proxy.address}"}

    async def run(*arguments, **more):
        command = ["bash", "-c", f'ulimit {limit} && exec "$@"', "-", *HUTCH, "run", "--json", *arguments]
        done = await asyncio.to_thread(subprocess.run, command, env=env | more, input=b"", capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return json.loads(done.stdout)["status"]

    def delay_or_redirect(request):
        if request.path.startswith("/mock-"):
            time.sleep(0.5)
        else:
            registry.routes[unquote(request.path)] = Reply(302, headers={"Location": usual.address + request.path})

    manifest = json.dumps({"private": True, "dependencies": dict.fromkeys(names, "1.0.0")})
    replies = [[write("package.json", manifest), sh("pnpm install")], "Installed."]
    check = "node -e 'for (const name in require(`./package.json`).dependencies) require(name)'"
    async with aclosing(usual):
        with MockRegistry() as registry, ScriptedEndpoint(replies) as model:
            registry.url, registry.before_reply = f"http://registry.test:{registry.port}", delay_or_redirect
            (tmp_path / ".npmrc").write_text(f"registry={registry.url}\n")
            for name in names:
                registry.publish(name)
            assert await run("--replay", "demo", "--out", "demo") == "passed"
            assert any("create-vite" in request.path for request in registry.requests)
            far = model.env | {"OPENAI_BASE_URL": model.url.replace("127.0.0.1", "model.test")}
            assert await run("-p", "Install them.", "--check", check, "--out", "large", **far) == "passed"
    assert len(list(tmp_path.glob("large/workspace/node_modules/mock-*"))) == len(names)
    assert {seen[:2] for seen in host_proxy.seen} == {("socks", "registry.test"), ("socks", "model.test")}
