"""Containers go when their run does, however it ends."""

import asyncio
import json
import os
import signal
import socket
import subprocess

import pytest

from sandbox import Options, Registry, Sandbox, container
from sandbox.engine import connect_engine
from sandbox.image import ensure_image
from tests.agent.driving import container_exists, journal, sh, spawn, until
from tests.endpoint import ScriptedEndpoint


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
async def test_a_signal_removes_the_container_and_its_volume_and_spares_a_sibling(number, box, tmp_path):
    with ScriptedEndpoint([[sh("sleep 300")]]) as model, spawn("run", "-p", "x", "--out", "run", env=model.env) as run:
        until(lambda: journal("run", "call_started"))
        id = journal("run", "sandbox_started")[0].container
        volume = next(
            one["Name"]
            for one in connect_engine().api.inspect_container(id)["Mounts"]
            if one["Destination"] == "/scratch"
        )
        run.send_signal(number)
    until(lambda: not container_exists(id) and not connect_engine().api.volumes({"name": volume})["Volumes"], 30)
    assert (await box.run("echo alive")).output == "alive\n"
    if number != signal.SIGKILL:
        assert run.returncode == 130
        assert json.loads((tmp_path / "run/result.json").read_text())["status"] == "interrupted"


async def test_a_cancel_during_the_start_leaves_no_container(tmp_path, monkeypatch):
    launched, launch, loop = [], container.launch, asyncio.get_running_loop()

    def cancel_and_launch(*arguments):
        loop.call_soon_threadsafe(starting.cancel)
        launched.append(launch(*arguments))
        return launched[0]

    monkeypatch.setattr(container, "launch", cancel_and_launch)
    starting = asyncio.create_task(Sandbox(tmp_path).__aenter__())
    with pytest.raises(asyncio.CancelledError):
        await starting
    assert not container_exists(launched[0][0])


async def test_a_container_that_never_started_goes_at_the_next_start_unless_its_owner_lives(tmp_path):
    with subprocess.Popen(["true"]) as dead:
        pass
    docker, ids = connect_engine(), {}
    image = ensure_image(docker.api, None, Registry())
    for pid in (dead.pid, os.getpid()):
        config = container.configuration(image, tmp_path, Options(), docker.traits, (1, 1))
        config["Labels"][container.OWNER_LABEL] = f"{socket.gethostname()}:{pid}"
        ids[pid] = docker.api.create_container_from_config(config)["Id"]
    try:
        async with Sandbox(tmp_path / "workspace"):
            pass
        assert not container_exists(ids[dead.pid])
        assert container_exists(ids[os.getpid()])
    finally:
        container.remove(docker, ids[os.getpid()])


async def test_the_engine_finishes_a_removal_that_is_not_awaited():
    api = connect_engine().api
    async with Sandbox(None, await_removal=False) as box:
        mounts = api.inspect_container(box.container_id)["Mounts"]
    assert not api.containers(filters={"id": box.container_id, "status": "running"})
    volume = next(mount["Name"] for mount in mounts if mount["Destination"] == "/workspace")
    until(lambda: not container_exists(box.container_id) and not api.volumes({"name": volume})["Volumes"])
