import asyncio
import socket
from urllib.parse import urlsplit

import aiohttp
import pytest

from sandbox.engine import connect_engine
from tests.agent.tools.visiting import fetch, is_running, preview, process_id, server


@pytest.fixture
def bench(empty_bench):
    return empty_bench


@pytest.mark.parametrize("host", ["127.0.0.1", "::1", "0.0.0.0", "::"])
async def test_a_silent_server_is_reached_from_the_host_whatever_it_binds(bench, host):
    outcome = await bench.call("start_server", command=server(host, host=host))
    assert await fetch(preview(outcome)) == (200, host)


async def test_the_port_keeps_its_number_only_if_that_is_free(bench):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        moved = await bench.call("start_server", command=server("moved", port))
        assert f"address: http://localhost:{port}\n" in moved.text and urlsplit(preview(moved)).port != port
        assert await fetch(preview(moved)) == (200, "moved")
        await bench.call("stop_process", id=process_id(moved))
    assert preview(await bench.call("start_server", command=server("same", port))) == preview(moved)
    assert await fetch(f"http://localhost:{port}") == (200, "same")


async def test_previews_listen_on_loopback_only(bench, monkeypatch):
    bound, start_server = [], asyncio.start_server

    async def watched(*arguments, **options):
        listener = await start_server(*arguments, **options)
        bound.extend(one.getsockname()[0] for one in listener.sockets)
        return listener

    monkeypatch.setattr(asyncio, "start_server", watched)
    await bench.call("start_server", command=server("open", host="0.0.0.0"))
    assert bound and set(bound) <= {"127.0.0.1", "::1"}
    assert not connect_engine().api.inspect_container(bench.box.container_id)["HostConfig"]["PortBindings"]


async def test_a_server_has_its_input_held_open(bench):
    command = server("held", before="process.stdin.on('end', () => process.exit(1)).resume();")
    outcome = await bench.call("start_server", command=command)
    assert "is running" in (await bench.call("read_process", id=process_id(outcome), wait=0.3)).text


async def test_a_server_that_crashes_is_a_failure_with_its_output(bench):
    outcome = await bench.call("start_server", command="echo broken >&2; exit 3")
    assert not outcome.ok and "exit code 3" in outcome.text and outcome.text.endswith("broken")


async def test_reading_a_process_gives_only_its_new_output(bench):
    command = f"echo old; {server('up')}; echo new"
    outcome = await bench.call("start_server", command=command)
    assert outcome.text.endswith("\nold")
    await fetch(preview(outcome) + "/quit")
    later = await bench.call("read_process", id=process_id(outcome), wait=30)
    assert later.text.endswith("has ended with exit code 0.\nnew")


async def test_stopping_ends_a_server_that_ignores_term_and_closes_its_preview(bench):
    command = "setsid sleep 800 & " + server("deaf", before="process.on('SIGTERM', () => {});")
    outcome = await bench.call("start_server", command=command)
    assert "is stopped" in (await bench.call("stop_process", id=process_id(outcome))).text
    assert not await is_running(bench, "sleep 800|createServer")
    assert bench.context.jobs.previews() == []
    with pytest.raises(aiohttp.ClientConnectorError):
        await fetch(preview(outcome))


async def test_a_server_sent_as_a_command_goes_on_and_its_exit_code_is_read_later(bench):
    outcome = await bench.call("execute_command", command=server("up"))
    assert "has not finished" in outcome.text and "Exit code" not in outcome.text
    assert await fetch(preview(outcome) + "/quit") == (200, "up")
    assert "exit code 7" in (await bench.call("read_process", id=process_id(outcome), wait=30)).text


async def test_a_command_that_opens_a_port_briefly_runs_to_its_end(bench):
    command = server("test", before="setTimeout(() => process.exit(5), 1000);")
    assert (await bench.call("execute_command", command=command)).text.startswith("Exit code 5.")


async def test_a_server_put_in_the_background_gets_its_preview_when_read(bench):
    outcome = await bench.call(
        "execute_command", command=f"{server('behind', 4100)} &\nuntil curl -s localhost:4100; do sleep 0.05; done"
    )
    assert await fetch(preview(await bench.call("read_process", id=process_id(outcome)))) == (200, "behind")


@pytest.mark.parametrize("tool", ["read_process", "stop_process"])
async def test_an_unknown_id_is_answered_with_the_running_ones(bench, tool):
    id = process_id(await bench.call("execute_command", command="sleep 801 &"))
    outcome = await bench.call(tool, id=99999)
    assert not outcome.ok and f"{id} (`sleep 801 &`)" in outcome.text


async def test_eight_tasks_on_one_port_each_get_their_own_preview(open_bench):
    async def serve(name):
        return preview(await (await open_bench()).call("start_server", command=server(name, 5173)))

    names = [f"task {number}" for number in range(8)]
    urls = await asyncio.gather(*map(serve, names))
    assert [await fetch(url) for url in urls] == [(200, name) for name in names]


async def test_a_servers_private_port_is_left_alone(bench):
    script = """
    require('net').createServer(() => console.log('a stranger came')).listen(0)
    setTimeout(() => require('http').createServer((_, response) => response.end()).listen(3000), 700)"""
    await bench.call("write_file", path="server.js", content=script)
    outcome = await bench.call("start_server", command="node server.js")
    assert outcome.text.count("address:") == 1 and "localhost:3000" in outcome.text and "stranger" not in outcome.text
