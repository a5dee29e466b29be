"""The user's browser gets what Hutch's got, or the user is told. The runs are scripted."""

import asyncio
import json
import signal
import socket
import subprocess
from itertools import takewhile
from urllib.parse import urlsplit

import aiohttp
import pytest

from agent.runtime.jobs import Crash
from tests.agent.checks.staging import package
from tests.agent.driving import prove, spawn, while_served, write
from tests.agent.tools.visiting import fetch, preview, process_id, server

CERTIFICATE = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout /tmp/key -out /tmp/cert"
SECURE = """const keys = { key: fs.readFileSync('/tmp/key'), cert: fs.readFileSync('/tmp/cert'), allowHTTP1: true }
http2.createSecureServer(keys, (_, r) => { r.setHeader('content-type', 'text/html'); r.end('<h1>Safe</h1>') })
  .listen(4443)"""
ECHO = """http.createServer((q, r) => r.end(q.headers.host)).on('upgrade', (q, socket) => {
  const key = q.headers['sec-websocket-key'] + '258EAFA5-E914-47DA-95CA-C5AB0DC85B11'
  const accept = require('crypto').createHash('sha1').update(key).digest('base64')
  socket.write('HTTP/1.1 101 OK\\r\\nUpgrade: websocket\\r\\nConnection: Upgrade\\r\\n')
  socket.write(`Sec-WebSocket-Accept: ${accept}\\r\\n\\r\\n`)
  socket.end(Buffer.from([0x81, q.headers.host.length, ...Buffer.from(q.headers.host)]))
}).listen(8501, '::1')"""


async def fetch_previews(result):
    return [(await fetch(url))[1] for url in result.previews]


@pytest.fixture
async def bench(shared_bench):
    yield shared_bench
    for job in shared_bench.context.jobs.running():
        await shared_bench.context.jobs.stop(job)


@pytest.mark.parametrize("host", ["127.0.0.1", "::1", "0.0.0.0", "::"])
async def test_a_port_that_is_taken_on_any_address_gets_a_warning(bench, host):
    with socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as holder:
        port = holder.getsockname()[1]
        url = preview(await bench.call("start_server", command=server("ours", port)))
        assert urlsplit(url).port != port and await fetch(url) == (200, "ours")
    [warning] = bench.context.jobs.preview_warnings()
    assert f"Port {port} is in use" in warning and url in warning


async def test_a_run_whose_api_port_is_taken_says_so_in_its_result_and_report(drive):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        app = f"""import http from 'node:http'
        const page = "<h1>Hi</h1><script>fetch('http://localhost:{port}/', {{ mode: 'no-cors' }})</script>"
        http.createServer((_, r) => r.setHeader('content-type', 'text/html').end(page)).listen(24680)
        http.createServer((_, r) => r.end('api')).listen({port})"""
        files = [write("server.js", app), write("package.json", package(scripts={"dev": "node server.js"}))]
        run, pages = await while_served(drive, [files, "done", "done"], fetch_previews)
    [warning] = json.loads((run.folder / "result.json").read_text())["preview_warnings"]
    assert f"Port {port} is in use" in warning and pages[1:] == ["api"]
    assert f"Port {port} is in use" in (run.folder / "report.html").read_text()


@pytest.mark.exhaustive
async def test_the_terminal_says_that_a_port_is_taken(drive):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        app = f"require('http').createServer((_, r) => r.end('api')).listen({port})"
        run = await drive([[write("server.js", app)], "done", "done"], previews=False)
        with spawn("serve", run.folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as serving:
            shown = "".join(takewhile(lambda line: "Serving until" not in line, serving.stdout))
            serving.send_signal(signal.SIGINT)
    assert f"Port {port} is in use" in shown


async def test_an_api_that_nothing_waited_for_is_mapped(bench):
    await bench.sh(f"{server('api', 24681)} &\nuntil curl -s localhost:24681; do sleep 0.05; done")
    await bench.context.jobs.map_ports()
    assert [await fetch(url) for url in bench.context.jobs.previews()] == [(200, "api")]


async def until(jobs, condition):
    changed = asyncio.Event()
    jobs.on_change = changed.set
    async with asyncio.timeout(60):
        while not condition():
            await changed.wait()
            changed.clear()


async def test_an_api_is_mapped_whenever_it_opens(bench):
    late = "process.on('SIGUSR2', () => http.createServer((_, r) => r.end('api')).listen(14685));"
    await bench.call("start_server", command=server("page", 14684, before=f"process.title = 'late'; {late}"))
    jobs = bench.context.jobs
    await bench.box.run("pkill -USR2 -x late")
    await until(jobs, lambda: len(jobs.previews()) == 2)
    assert [await fetch(url) for url in (*jobs.previews(), "http://localhost:14685")] == [
        (200, "page"),
        (200, "api"),
        (200, "api"),
    ]


async def test_a_server_that_ends_by_itself_leaves_its_last_output(bench):
    jobs, command = (
        bench.context.jobs,
        server("page", 14688, before="process.on('exit', () => console.log('Out of tea'));"),
    )
    await fetch(preview(await bench.call("start_server", command=command)) + "/quit")
    await until(jobs, lambda: jobs.crash)
    assert (jobs.crash, jobs.previews()) == (Crash(command, 7, "Out of tea"), [])
    await bench.call("stop_process", id=process_id(await bench.call("start_server", command=command)))
    assert jobs.crash is None


async def test_a_server_that_ends_under_a_watcher_is_a_crash_until_it_is_back(bench, monkeypatch):
    monkeypatch.setattr("agent.runtime.jobs.RESTART_SECONDS", 0)
    jobs, once = bench.context.jobs, server("page", 14686)
    url = preview(await bench.call("start_server", command=f"{once}; echo Waiting; read; {once}"))
    await fetch(f"{url}/quit")
    await until(jobs, lambda: jobs.crash)
    assert (jobs.crash.exit_code, jobs.crash.output, jobs.previews()) == (None, "Waiting", [])
    await jobs.running()[0].process.write(b"\n")
    await until(jobs, lambda: not jobs.crash)
    assert jobs.previews() == [url]


@pytest.mark.parametrize("reaction", ["socket.destroy()", pytest.param("0", marks=pytest.mark.exhaustive)])
async def test_a_port_that_is_not_http_is_ready_without_being_asked_again_and_again(bench, reaction):
    script = f"net.createServer((socket) => socket.on('data', () => (console.log('junk'), {reaction}))).listen(14687)"
    outcome = await bench.call("start_server", command=f'node -e "{script}"')
    assert "localhost:14687" in outcome.text and outcome.text.count("junk") <= 2


async def test_a_high_port_is_mapped_only_if_the_project_names_it(bench):
    await bench.call("write_file", path=".env", content="API=http://localhost:45002")
    # The command must not name the high ports itself.
    serve = "for (const port of [24682, 45000 + 1, 45000 + 2]) http.createServer((_, r) => r.end()).listen(port)"
    await bench.sh(f"node -e '{serve}' &\nuntil curl -s localhost:$((45000 + 2)); do sleep 0.05; done")
    await bench.context.jobs.map_ports()
    assert [sorted(job.previews) for job in bench.context.jobs.running()] == [[24682, 45002]]


@pytest.mark.exhaustive
async def test_the_preview_has_the_example_values_that_the_checks_had(drive):
    app = "require('http').createServer((_, r) => r.end(`${process.env.NAME}`)).listen(24683)"
    files = [write("server.js", app), write(".env.example", "NAME=example")]
    replies = [[*files, ("start_server", {"command": "node server.js"})], "done", "done"]
    _, pages = await while_served(drive, replies, fetch_previews)
    assert pages == ["example"]


async def test_the_host_header_and_a_websocket_pass_unchanged(bench):
    await bench.call("write_file", path="echo.js", content=ECHO)
    url = preview(await bench.call("start_server", command='node -e "$(cat echo.js)"'))
    assert await fetch(url) == (200, urlsplit(url).netloc)
    async with aiohttp.ClientSession() as session, session.ws_connect(url) as connection:
        assert await connection.receive_str() == urlsplit(url).netloc


async def test_a_server_on_https_is_found_browsed_and_previewed(bench):
    await bench.call("write_file", path="secure.js", content=SECURE)
    await bench.sh(CERTIFICATE)
    outcome = await bench.call("start_server", command='node -e "$(cat secure.js)"')
    assert "address: https://localhost:4443\n" in outcome.text
    assert await fetch(preview(outcome)) == await fetch("https://localhost:4443") == (200, "<h1>Safe</h1>")
    assert 'heading "Safe"' in (await bench.call("browse", url="localhost:4443")).text


async def test_a_self_signed_certificate_is_refused_for_any_other_host(open_bench):
    bench = await open_bench(env={"HTTP_PROXY": "http://127.0.0.1:4444"})
    tunnel = """http.createServer().on('connect', (_, client) => {
      client.on('error', () => {}).write('HTTP/1.1 200 OK\\r\\n\\r\\n')
      client.pipe(net.connect(4443).on('error', () => {})).pipe(client)
    }).listen(4444)"""
    await bench.call("write_file", path="secure.js", content=f"{tunnel}\n{SECURE}")
    await bench.sh(CERTIFICATE)
    await bench.call("start_server", command='node -e "$(cat secure.js)"')
    assert "ERR_CERT_" in (await bench.call("browse", url="https://app.example.com/")).text


@pytest.mark.exhaustive
async def test_vite_on_https_is_checked_explored_proven_and_previewed(drive):
    page = "<input aria-label=Item id=i><button id=b>Add</button><p id=o></p><script type=module src=/main.js></script>"
    packages = {"vite": "latest", "@vitejs/plugin-basic-ssl": "latest"}
    files = [
        write("package.json", package(scripts={"dev": "vite", "build": "vite build"}, devDependencies=packages)),
        write("vite.config.js", "import ssl from '@vitejs/plugin-basic-ssl'\nexport default { plugins: [ssl()] }"),
        write("index.html", page),
        write("main.js", "b.onclick = () => (o.textContent = i.value)"),
    ]
    proof = prove(1, ("type", "Item", "Buy milk"), ("click", "Add"), ("expect", "Buy milk"))
    run, pages = await while_served(drive, [[*files, proof], "done"], fetch_previews, prompt="Show what I add")
    assert run.result.status == "passed", run.result.checks
    assert {"server", "page", "explore", "production"} <= {check.name for check in run.result.checks if not check.notes}
    assert "/@vite/client" in pages[0]
