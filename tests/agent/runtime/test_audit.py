"""Who is to blame for an install that fails."""

import asyncio
import json
import os
import threading
from contextlib import aclosing
from pathlib import Path
from types import SimpleNamespace

import pytest

from agent.checks.clean_room import CleanRoom
from agent.core.outcomes import Check
from agent.runtime.audit import NetworkAudit
from sandbox import Options, Registry, RegistryError, mirror
from tests.agent.checks.staging import tree_of
from tests.registry import MockRegistry


async def install(*tries):
    """Each try is its status and whether the mirror was slow. Gives the status, and how many tries were made."""
    delays, left = mirror.Delays(slow="/from-an-earlier-command"), list(tries)

    async def once():
        status, slow = left.pop(0)
        if slow:
            delays.slow = "/left"
        return Check(name="install", status=status, evidence="ESOCKETTIMEDOUT")

    box = SimpleNamespace(packages=SimpleNamespace(delays=delays))
    check = await NetworkAudit(lambda _: None).retry_if_delayed(box, once)
    return check.status, len(tries) - len(left)


async def test_only_an_install_that_failed_while_the_mirror_was_slow_is_tried_again():
    assert await install(("failed", False), ("passed", False)) == ("failed", 1)
    assert await install(("passed", True), ("failed", False)) == ("passed", 1)
    assert await install(("failed", True), ("passed", True)) == ("passed", 2)
    assert await install(("failed", True), ("failed", False)) == ("failed", 2)


async def test_an_install_that_waits_for_the_mirror_each_time_is_an_error_and_no_failure():
    with pytest.raises(RegistryError, match="/left"):
        await install(("failed", True), ("failed", True))


async def test_a_request_that_stays_open_is_slow_before_it_ends(monkeypatch):
    monkeypatch.setattr(mirror, "LATE_SECONDS", 0)
    delays = mirror.Delays()
    with delays.watch("/quick"):
        pass
    with delays.watch("/\x1bleft"):
        while not delays.slow:
            await asyncio.sleep(0)
    assert delays.slow == "/?left"


@pytest.mark.exhaustive
@pytest.mark.parametrize("recovers", [True, False])
async def test_a_real_install_that_times_out_is_tried_again(tmp_path, monkeypatch, recovers):
    monkeypatch.setattr(mirror, "LATE_SECONDS", 0.5)
    tree, answer = tree_of({"package.json": json.dumps({"dependencies": {"left": "1.0.0"}})}), threading.Event()
    with MockRegistry() as registry:
        registry.publish("left")
        registry.before_reply = lambda _: answer.wait(120)
        timeouts = dict.fromkeys(("npm_config_fetch_timeout", "pnpm_config_fetch_timeout"), "3000")
        options = Options(registry=Registry(registry.url, cache=tmp_path / "cache"), env=timeouts)
        async with aclosing(CleanRoom(options, 120, Path(os.devnull), NetworkAudit(lambda _: None))) as room:
            tries = []
            room.on_check = lambda name: (tries.append(name), recovers and len(tries) == 2 and answer.set())
            await room.open()
            if recovers:
                assert [check.status for check in await room.install(tree)] == ["passed"]
            else:
                with pytest.raises(RegistryError, match="/left"):
                    await room.install(tree)
            answer.set()
    assert len(tries) == 2
