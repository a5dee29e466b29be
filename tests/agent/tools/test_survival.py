"""Accidents inside a small container of the tests' own."""

import asyncio

import pytest

from sandbox import Limits
from sandbox.engine import connect_engine
from tests.agent.driving import started

HOG = "python3 -c 'held = b\"x\" * (600 << 20)'"


@pytest.fixture(scope="module")
async def small(tmp_path_factory):
    limits = Limits(memory=128 << 20, processes=256, cpus=1)
    async with started(tmp_path_factory.mktemp("workspace"), limits=limits) as bench:
        yield bench


@pytest.mark.parametrize(
    "accident",
    [
        "kill -9 -1",
        "pkill python3",
        "pkill -9 -f worker",
        "killall -9 python3 node bash",
        "kill 0",
        "for signal in INT TERM HUP QUIT STOP KILL USR1 SEGV PIPE CHLD; do kill -$signal 1; done",
        "exec >&- 2>&-; sleep 0.1",
        "rm -rf /tmp/* ~; seq 10000",
        "kill -STOP $$",
    ],
)
async def test_an_accident_does_not_end_the_sandbox(small, accident):
    container = small.box.container_id
    await small.call("execute_command", command=accident, timeout=1)
    assert (await small.sh("echo fine")).endswith("\nfine")
    assert small.box.container_id == container


async def test_pkill_by_pattern_spares_the_shell_that_calls_it(small):
    await small.sh("sleep 654 &")
    assert (await small.sh("pkill -f 'sleep 654' && echo spared")).endswith("\nspared")


async def test_orphans_leave_no_zombies(small):
    await small.sh("for group in {1..50}; do (for one in {1..10}; do true & done); sleep 0.01; done")
    await small.sh("while ps -eo stat= | grep Z; do sleep 0.05; done", timeout=20)


async def test_a_command_at_the_process_limit_can_still_be_timed_out(small):
    outcome = await small.call("execute_command", command="while :; do sleep 600 & done", timeout=2)
    assert outcome.text.startswith("Timed out")
    await small.sh("while pgrep -x sleep; do :; done", timeout=20)


@pytest.mark.parametrize("command", [HOG, f"{HOG} | cat"])
async def test_running_out_of_memory_is_named_whatever_the_exit_code(small, command):
    outcome = await small.call("execute_command", command=command)
    assert "Out of memory" in outcome.text and "128 MB" in outcome.text and "Timed out" not in outcome.text
    assert "Out of memory" not in await small.sh("true")


async def test_a_dead_sandbox_is_named_and_replaced(bench):
    call = asyncio.create_task(bench.call("execute_command", command="touch kept; echo begun; sleep 300"))
    async with asyncio.timeout(60):
        while not any("begun" in getattr(event, "text", "") for event in bench.events):
            await asyncio.sleep(0.02)
    await asyncio.to_thread(connect_engine().api.kill, bench.box.container_id)
    outcome = await call
    assert not outcome.ok and "sandbox died" in outcome.text
    assert "Exit code" not in outcome.text and "Timed out" not in outcome.text
    assert (await bench.sh("ls")).endswith("\nkept")
