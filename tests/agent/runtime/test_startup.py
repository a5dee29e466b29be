import pytest

from agent.runtime import servers as startup
from agent.runtime.servers import shows_crash
from tests.agent.tools.visiting import is_running, server

TRACE = 'Traceback (most recent call last):\n  File "app.py", line 1, in <module>\nKeyError: 1\n'
STACK = "Error: boom\n    at main (/workspace/app.ts:1:7)\n"


@pytest.mark.parametrize(
    "output",
    [
        f"Process SpawnProcess-1:\n{TRACE}",
        f"Exception in thread django-main-thread:\n{TRACE}",
        "[api] Process SpawnProcess-1:\n[api] Traceback (most recent call last):\n",
        'ERROR:    Error loading ASGI app. Attribute "app" not found in module "main".\n',
        f"ERROR:    {TRACE}\nERROR:    Application startup failed. Exiting.\n",
        f"{STACK}\nNode.js v24.1.0\n",
        "error: boom\n      at /workspace/app.ts:1:7\n\nBun v1.3.0 (Linux x64)\n",
        "[nodemon] app crashed - waiting for file changes before starting...\n",
    ],
)
def test_an_uncaught_error_is_a_crash(output):
    assert shows_crash(output)


@pytest.mark.parametrize("output", [f"No database yet, retrying\n{TRACE}", STACK, f"Using Node.js v24.1.0\n{STACK}"])
def test_a_logged_error_is_no_crash(output):
    assert not shows_crash(output)


async def test_a_crash_under_a_watcher_is_reported_with_its_error_and_stopped(shared_bench, monkeypatch):
    monkeypatch.setattr(startup, "SILENCE", 0.2)
    outcome = await shared_bench.call("start_server", command="node -e 'boom()'; sleep 802")
    assert not outcome.ok and outcome.text.startswith("It crashed") and "boom is not defined" in outcome.text
    assert not await is_running(shared_bench, "sleep 80[2]")


async def test_a_server_comes_up_after_a_side_task_has_crashed(shared_bench, monkeypatch):
    monkeypatch.setattr(startup, "SILENCE", 60)
    outcome = await shared_bench.call("start_server", command=f"node -e 'boom()'; {server('up', 4200)}")
    assert outcome.ok and "address: http://localhost:4200" in outcome.text


@pytest.mark.exhaustive
@pytest.mark.parametrize("watcher", ["tsx watch", "nodemon"])
async def test_a_crash_under_a_real_watcher_is_reported(shared_bench, watcher):
    await shared_bench.sh(f"echo 'boom()' > app.js; echo {{}} > package.json; pnpm add {watcher.split()[0]}")
    outcome = await shared_bench.call("start_server", command=f"pnpm exec {watcher} app.js")
    assert outcome.text.startswith("It crashed") and "boom is not defined" in outcome.text
