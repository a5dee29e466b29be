"""Other engines and other hosts. Engines that don't run here are stood in for by what their API reports."""

import asyncio
import hashlib
import json
import mmap
import os
import tempfile
from pathlib import Path

import pytest

from sandbox import EngineError, Options, container
from sandbox.engine import Traits, connect_engine
from sandbox.servers import await_services

INFO = {"NCPU": 4, "MemTotal": 8 << 30, "MemoryLimit": True, "PidsLimit": True, "CpuCfsQuota": True}
ROOTLESS = {"SecurityOptions": ["name=seccomp,profile=builtin", "name=rootless"], "CgroupVersion": "2"}
SELINUX = {"SecurityOptions": ["name=selinux"]}


def decide(info, name="Engine", workspace="/runs/a"):
    traits = Traits.of(INFO | info, {"Components": [{"Name": name}]})
    return container.configuration("image", Path(workspace), Options(), traits, container.host_owner(1234, 99, traits))


@pytest.mark.parametrize(
    ("info", "name", "user", "namespace", "binds"),
    [
        ({}, "Engine", "1234:99", None, None),
        (ROOTLESS, "Engine", "0:0", None, None),
        (ROOTLESS | {"CpuCfsQuota": False}, "Podman Engine", "1234:99", "keep-id", None),
        ({"SecurityOptions": ["name=userns"]}, "Engine", "1234:99", "host", None),
        (SELINUX, "Podman Engine", "1234:99", None, ["/runs/a:/workspace:Z"]),
    ],
)
def test_each_engine_is_asked_for_the_user_that_maps_to_ours(info, name, user, namespace, binds):
    config = decide(info, name)
    host = config["HostConfig"]
    assert (config["User"], host.get("UsernsMode"), host.get("Binds")) == (user, namespace, binds)
    assert host["CapDrop"] == ["ALL"] and host["NetworkMode"] == "none"


@pytest.mark.parametrize(
    ("info", "name"),
    [
        (ROOTLESS | {"CgroupDriver": "none"}, "Engine"),
        (ROOTLESS | {"CpuCfsQuota": False}, "Engine"),
        (ROOTLESS | {"CgroupVersion": "1"}, "Podman Engine"),
        ({"PidsLimit": False}, "Engine"),
    ],
)
def test_an_engine_that_would_ignore_a_limit_is_refused_with_the_fix(info, name):
    with pytest.raises(EngineError, match=r"can't limit .* cgroup v2"):
        decide(info, name)


def test_a_folders_name_is_never_read_as_mount_options():
    assert decide({}, "Podman Engine", "/a,ro")["HostConfig"]["Binds"] == ["/a,ro:/workspace:rw"]
    with pytest.raises(EngineError, match="no colon"):
        decide(SELINUX, workspace="/a:b")


async def test_the_selected_context_is_followed_and_named_when_nothing_listens(tmp_path, monkeypatch):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        body = json.dumps(INFO | {"ApiVersion": "1.41", "NCPU": 77}).encode()
        writer.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        writer.close()

    with tempfile.TemporaryDirectory() as short:
        endpoint = f"unix://{short}/mock.sock"
        meta = tmp_path / "contexts/meta" / hashlib.sha256(b"mock").hexdigest()
        meta.mkdir(parents=True)
        context = {"Name": "mock", "Metadata": {}, "Endpoints": {"docker": {"Host": endpoint, "SkipTLSVerify": False}}}
        (meta / "meta.json").write_text(json.dumps(context))
        (tmp_path / "config.json").write_text('{"currentContext": "mock"}')
        monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
        for name in ("DOCKER_HOST", "DOCKER_CONTEXT"):
            monkeypatch.delenv(name, raising=False)
        with pytest.raises(EngineError, match=f"No Docker engine answers at .*{short}/mock.sock"):
            connect_engine()
        async with await asyncio.start_unix_server(answer, f"{short}/mock.sock"):
            assert (await asyncio.to_thread(connect_engine)).traits.cpus == 77


async def test_a_folder_that_the_engine_does_not_share_is_named_before_any_tool_runs(drive, tmp_path, monkeypatch):
    (empty := tmp_path / "empty").mkdir()
    configure = container.configuration
    monkeypatch.setattr(container, "configuration", lambda image, _, *rest: configure(image, empty, *rest))
    run = await drive([[("write_file", {"path": "a", "content": "a"})]])
    assert run.result.status == "error" and f"can't read and write {run.folder}/workspace" in run.result.reason
    assert not run.events("call_started") and not os.listdir(run.folder / "workspace")


def edit(path):
    path.write_text("export default 'new'")


def edit_without_an_event(path):
    """Writing to a mapped file raises no change event, just as an edit outside a virtual machine raises none."""
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:] = b"export default 'new'"


@pytest.mark.parametrize(
    ("change", "env"),
    [(edit, {}), pytest.param(edit_without_an_event, {"CHOKIDAR_USEPOLLING": "1"}, marks=pytest.mark.exhaustive)],
)
async def test_vite_serves_an_edit_made_on_the_host(open_box, change, env):
    box = await open_box(env=env)
    await box.files.write("word.js", b"export default 'old'")
    await box.run("pnpm init && pnpm add vite")
    [service] = await await_services(box.network, await box.start("pnpm exec vite"), 60)

    async def served():
        return (await box.run(f"curl -s {service.url}/word.js")).output

    assert "'old'" in await served()
    async with asyncio.timeout(60):
        while "'new'" not in await served():
            change(box.workspace / "word.js")  # Again, as the watcher may start after the server.
            await asyncio.sleep(0.3)
