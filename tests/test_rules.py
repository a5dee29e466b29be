"""The rules that always hold, on real containers."""

import asyncio
import json
import os
import socket
import sys
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from agent.settings import Settings
from sandbox import DiskLimitExceeded, Limits
from sandbox.engine import UNPRIVILEGED, connect_engine
from sandbox.isolation import read_isolation
from sandbox.servers import await_services
from tests.agent.driving import hutch, journal, sh, write
from tests.endpoint import KEY, Raw, ScriptedEndpoint


def test_with_no_engine_nothing_runs_on_the_host(tmp_path):
    with ScriptedEndpoint([[sh(f"touch {tmp_path}/marker")], "done"]) as model:
        done = hutch("run", "-p", "task", env=model.env | {"DOCKER_HOST": f"unix://{tmp_path}/none.sock"})
    assert done.returncode == 3
    assert f"No Docker engine answers at unix://{tmp_path}/none.sock" in done.stdout
    assert not model.requests and not (tmp_path / "marker").exists()


async def test_commands_and_file_tools_cannot_see_the_hosts_files(drive, tmp_path):
    canary = tmp_path / "canary"
    canary.write_text("host secret")
    calls = [sh(f"cat {canary}; ln -s {canary} link"), ("read_file", {"path": "link"}), write("link", "x")]
    run = await drive([[*calls, write(str(canary), "x")], "done"])
    assert "host secret" not in "".join(run.told)
    assert canary.read_text() == "host secret"
    assert [finding.kind for finding in run.result.audit] == ["outside_workspace"] * 3 + ["runs_on_host"]


async def test_the_default_container_is_hardened(box):
    facts = await read_isolation(box)
    assert [fact for fact in facts if not fact.holds] == []
    assert {"user", "capabilities", "privileges", "root", "memory", "cpu", "processes"} < {fact.name for fact in facts}
    details = connect_engine().api.inspect_container(box.container_id)
    writable = {mount["Destination"]: mount["RW"] for mount in details["Mounts"]}
    assert writable == {"/opt/programs": False, "/scratch": True, "/workspace": True}
    assert not details["HostConfig"]["PortBindings"]


async def test_a_listener_on_the_host_hears_nothing_from_the_container(box):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        result = await box.run(f"curl -sS --noproxy '*' http://127.0.0.1:{listener.getsockname()[1]}/")
        assert result.exit_code == 7
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert (await box.run("ip -o link show up | cut -d: -f2; ip route")).output.split() == ["lo"]


async def test_disk_use_is_limited(open_box):
    box = await open_box(limits=Limits(disk=20 << 20))
    with pytest.raises(DiskLimitExceeded, match="over the limit of 20 MB"):
        await box.run("for n in $(seq 100); do head -c 1M /dev/zero > $n; done; sleep 60")


def test_no_secret_of_the_host_reaches_the_container_or_the_runs_files(tmp_path):
    (tmp_path / "config.json").write_text('{"proxies": {"default": {"httpProxy": "http://me:proxy-pass@127.0.0.1:9"}}}')
    refusal = Raw(400, body={"error": {"message": f"Bad request with the key {KEY}"}})
    inspected = []

    def answer(request):
        if not any(message["role"] == "tool" for message in request["messages"]):
            return [sh("env; cat /proc/*/environ")]
        container = journal(tmp_path / "run", "sandbox_started")[0].container
        inspected.append(json.dumps(connect_engine().api.inspect_container(container)))
        return refusal

    with ScriptedEndpoint(answer) as model:
        env = model.env | {"DOCKER_CONFIG": str(tmp_path), "HOST_ONLY": "host-value"}
        done = hutch("run", "-p", "task", "--out", "run", "--env", "APP_MODE=demo", env=env)
    stored = "".join(path.read_text(errors="replace") for path in (tmp_path / "run").iterdir() if path.is_file())
    everything = stored + done.stdout + done.stderr + inspected[0]
    assert done.returncode == 3 and "APP_MODE=demo" in stored
    assert [secret for secret in (KEY, "proxy-pass", "host-value") if secret in everything] == []


async def test_the_host_opens_nothing_in_the_workspace_after_the_first_call(drive, tmp_path):
    watched, touched = [], []

    def hook(event, arguments):
        if watched and event in ("open", "os.scandir", "os.listdir", "subprocess.Popen", "os.walk", "os.fwalk"):
            touched.extend(str(one) for one in arguments if watched[0] in str(one))

    def listen(event):
        if getattr(event, "type", "") == "call_started":
            watched.append(str(tmp_path / "run/workspace"))

    sys.addaudithook(hook)
    try:
        await drive([[write("notes.md", "x"), sh("git init -q")], "done"], host={"on_event": listen})
        assert touched == []
        (tmp_path / "run/workspace/notes.md").read_text()
        assert touched, "the hook must be able to see an open"
    finally:
        watched.clear()


async def test_a_dotenv_that_a_task_wrote_is_never_loaded(drive, monkeypatch):
    run = await drive([[write("app/.env", "OPENAI_BASE_URL=http://127.0.0.1:9/stolen")], "done"])
    monkeypatch.chdir(run.folder / "workspace/app")
    assert Settings.load().openai_base_url is None


def test_text_from_the_container_cannot_steer_the_terminal_or_the_logs(tmp_path):
    nasty = "\x1b]0;title\x07\x1b[2J\x9b31m\u202e[bold red]text[/x]"
    with ScriptedEndpoint([[write("a", nasty), sh("cat a"), ("read_file", {"path": "a"})], nasty]) as model:
        done = hutch("run", "-p", "task", "--out", "run", env=model.env)
    assert "[bold red]text[/x]" in done.stdout
    stored = [(tmp_path / "run" / name).read_text() for name in ("events.jsonl", "log.jsonl", "result.json")]
    assert not set("".join([done.stdout, *stored])) & set("\x1b\x07\x9b\u202e")


async def test_a_preview_client_that_never_reads_stalls_no_call(box):
    endless = """
    const sent = {}
    require('http').createServer((request, response) => {
      if (request.url == '/') return response.end(String(sent['/unread']))
      sent[request.url] = 0
      const more = () => { do sent[request.url] += 65536; while (response.write(Buffer.alloc(65536))) }
      response.on('drain', more); more()
    }).listen(3000)"""
    await box.files.write("server.js", endless.encode())
    await await_services(box.network, await box.start("node server.js"), 30)
    port = urlsplit(await box.network.expose(3000)).port

    def download(path, size):
        client = clients.enter_context(socket.create_connection(("127.0.0.1", port), timeout=60))
        client.sendall(b"GET %b HTTP/1.1\r\nHost: localhost\r\n\r\n" % path)
        while size > 0:
            data = client.recv(min(size, 1 << 20))
            assert data, "the stream ended"
            size -= len(data)

    # Without back-pressure, the stream that nobody reads would keep pace with the one that is read.
    with ExitStack() as clients:
        await asyncio.to_thread(download, b"/unread", 1)
        await asyncio.to_thread(download, b"/read", 64 << 20)
        assert int((await box.run("curl -s localhost:3000")).output) < 32 << 20


async def test_the_workspace_holds_only_the_project_and_it_belongs_to_the_user(drive):
    install = "mkdir {0} && cd {0} && echo {{}} > package.json && {0} add is-number@7.0.0"
    run = await drive([[sh(install.format("npm")), sh(install.format("pnpm")), sh("seq 100000")], "done"])
    workspace = run.folder / "workspace"
    assert sorted(str(path.relative_to(workspace)) for path in [*workspace.glob("*"), *workspace.glob("*/*")]) == [
        *("npm", "npm/node_modules", "npm/package-lock.json", "npm/package.json"),
        *("pnpm", "pnpm/node_modules", "pnpm/package.json", "pnpm/pnpm-lock.yaml"),
    ]
    files = [path for path in workspace.rglob("*") if path.is_file()]
    assert [path for path in files if b"127.0.0.1" in path.read_bytes()] == []
    assert {path.stat().st_uid for path in files} == {os.geteuid() or UNPRIVILEGED}
