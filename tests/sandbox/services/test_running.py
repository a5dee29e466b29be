"""Real servers in real sandboxes."""

import asyncio
import json
import random
import socket
from contextlib import suppress
from dataclasses import replace

import pytest

from sandbox import (
    DiskLimitExceeded,
    InitFailed,
    InitScript,
    Limits,
    PortClash,
    Registry,
    Sandbox,
    SandboxDied,
    ServiceBusy,
    ServiceError,
    ServiceSetup,
    ServiceSpec,
    ServiceUnavailable,
    UnknownVersion,
    VersionMismatch,
    connect_engine,
    container,
)
from tests.sandbox.services.projects import INSERT, MAILPIT, MONGO, MYSQL, PASSWORD, POSTGRES, REDIS, counts, sh

exhaustive = pytest.mark.exhaustive
each_database = pytest.mark.parametrize(
    "spec",
    [POSTGRES, *(pytest.param(spec, marks=exhaustive) for spec in (MYSQL, MONGO, REDIS))],
    ids=lambda spec: spec.kind,
)


async def with_rows(box, spec, *ids):
    await box.services.start([spec])
    for id in ([1] if spec.kind == "redis" else []) + list(ids):
        await sh(box, INSERT[spec.kind].format(id))


@each_database
async def test_a_reset_brings_back_what_was_saved(box, spec):
    await with_rows(box, spec, 2)
    saved = await box.services.inventory()
    await box.services.save()
    for _ in range(2):
        await sh(box, INSERT[spec.kind].format(3))
        (changed,) = await box.services.inventory()
        assert changed.rows == 3 and changed.checksum != saved[0].checksum
        await box.services.reset()
        assert await box.services.inventory() == saved
    assert [row[0] for row in await box.services.rows(saved[0], 1, offset=1)] == ["2"]
    assert len(set((await box.services.hashes(saved[0]))[0])) == 2


@each_database
async def test_data_and_backups_outlast_a_kill_and_a_move(open_run, tmp_path, spec):
    box = await open_run()
    await with_rows(box, spec, 2)
    await box.services.backup("before")
    await sh(box, INSERT[spec.kind].format(3))
    with pytest.raises(ServiceBusy):
        await (second := await open_run()).services.start([spec])
    await asyncio.to_thread(connect_engine().api.kill, box.container_id)
    for closing in (box, second):
        await closing.__aexit__()
    (tmp_path / "run").rename(tmp_path / "moved")
    box = await open_run("moved")
    await box.services.start([replace(spec, version="")])
    assert await counts(box) == [3]
    await box.services.delete()
    await box.services.restore("before")
    assert await counts(box) == [2]
    (dump,) = await box.services.dumps()
    assert b"".join([block async for block in box.services.dump(dump)])
    await box.services.drop_backup("before")
    assert await box.services.backups() == []


async def test_compose_commands_work_and_keep_the_users_data(open_run):
    async def read():
        return [replace(POSTGRES, published={5433: 5432}, aliases=("app-db",), env={"POSTGRES_DB": "app"})]

    box = await open_run()
    box.service_setup.read = read
    ask = "-Atc 'select body from notes'"
    assert (await sh(box, f"docker compose -f compose.yml up -d --wait && psql -h db {ask}")).endswith("\n你好")
    for host in ("localhost -p 5433", "127.0.0.1 -p 5433", "app-db", "0.0.0.0"):
        assert await sh(box, f"psql -h {host} {ask}") == "你好"
    assert (await box.run(f"PGPASSWORD=wrong psql -h db {ask}")).exit_code
    assert await sh(box, "docker exec -it app-db sh -c 'psql -U app -d $POSTGRES_DB -At'", stdin=b"select 7") == "7"
    assert len((await sh(box, "docker-compose logs -f --tail 2 db")).splitlines()) == 2
    assert "KEPT" in await sh(box, "docker compose down -v")
    assert await sh(box, "docker compose ps -q") == ""
    assert await counts(box) == [1]
    for refused in ("docker build .", "docker compose up web", "docker compose exec web sh", "getent hosts other"):
        assert (await box.run(refused)).exit_code
    assert (await box.run("touch /opt/programs/mine || touch /opt/programs/*/ready")).exit_code


@exhaustive
async def test_a_server_that_is_killed_comes_back_and_its_port_is_no_commands(box):
    await box.services.start([POSTGRES])
    job = await box.start("sleep 300")
    assert await job.ports() == []
    await sh(box, "pkill -9 -x postgres; until psql -c 'select 1'; do sleep 0.1; done")
    assert await counts(box) == [1]


@exhaustive
async def test_a_backup_cuts_no_connection_and_a_dump_loads(open_run):
    box = await open_run()
    await box.services.start([POSTGRES])
    client = await box.start("psql -At -v ON_ERROR_STOP=1")
    await client.write(b"\\! touch /tmp/connected\n")
    await sh(box, "until [ -e /tmp/connected ]; do sleep 0.05; done")
    await box.services.backup("now")
    await client.write(b"select count(*) from notes;\n", close=True)
    await client.wait(60)
    assert client.read().output == "1\n"
    (dump,) = await box.services.dumps()
    data = b"".join([block async for block in box.services.dump(dump)])
    before = await box.services.inventory()
    await box.files.write("FILE", data)
    await sh(box, f"psql -c 'drop table notes' && {dump.load}")
    assert await box.services.inventory() == before


@exhaustive
async def test_a_backup_holds_the_data_of_a_service_that_the_project_has_dropped(open_run):
    box = await open_run()
    await with_rows(box, REDIS, 2)
    await box.services.start([])
    await box.services.backup("all")
    await box.services.delete()
    await box.services.restore("all")
    await box.services.start([REDIS])
    assert await counts(box) == [2]


@exhaustive
async def test_a_reset_keeps_a_databases_settings_and_drops_what_came_later(box):
    await box.services.start([POSTGRES])
    await sh(box, "psql -c 'create extension vector' -c \"alter database app set timezone = 'Asia/Shanghai'\"")
    await box.services.save()
    for _ in range(2):
        await sh(box, "createuser later && createdb -O later later && psql postgres -c 'create table later ()'")
        await box.services.reset()
    assert await sh(box, "psql -At -c 'show timezone' -c \"select '[1]'::vector\"") == "Asia/Shanghai\n[1]"


@exhaustive
@pytest.mark.parametrize(("spec", "client", "quote"), [(POSTGRES, "psql", '"'), (MYSQL, "mysql app", "`")])
async def test_any_name_and_text_is_read_as_it_is(box, spec, client, quote):
    name = "a'b\"c`d\\ $(e); 表"
    quoted = quote + name.replace(quote, 2 * quote) + quote
    script = f"create table {quoted} ({quoted} text, t int); insert into {quoted} values ('x\ny', null), ('', 1);"
    await box.services.start([replace(spec, init=())])
    await sh(box, client, stdin=script.encode())
    (table,) = await box.services.inventory()
    assert (table.name, table.columns, table.text_columns, table.key) == (name, (name, "t"), (name,), ())
    assert await box.services.rows(table, 10) == [["x\ny", None], ["", "1"]]
    with pytest.raises(ServiceError):
        await box.services.rows(replace(table, name="gone"), 10)
    login = {"PGPASSWORD": PASSWORD, "MYSQL_PWD": PASSWORD}
    await sh(box, f"{client} -h db --user=app", env=login, stdin=b"select 1;")


@exhaustive
async def test_another_version_leaves_tables_alone_and_replaces_only_what_has_none(open_run):
    box = await open_run()
    await box.services.start([replace(POSTGRES, version="", init=())])
    await box.services.start([replace(POSTGRES, init=())])
    await box.services.start([POSTGRES])
    with pytest.raises(VersionMismatch, match="PostgreSQL 16, and PostgreSQL 17"):
        await box.services.start([replace(POSTGRES, version="17")])
    assert [it.running for it in box.services.status()] == [True]
    assert await counts(box) == [1]


@exhaustive
async def test_a_failed_init_script_is_named_and_runs_again_from_the_start(open_run):
    box = await open_run()
    spec = replace(POSTGRES, init=(*POSTGRES.init, InitScript("more", "db/init")))
    await box.files.write("db/init/02.sh", b"psql -c 'insert into nowhere values (2)'\r\n")
    with pytest.raises(InitFailed, match=r"(?s)nowhere.*02\.sh"):
        await box.services.start([spec])
    await box.files.write("db/init/02.sh", b"psql -c 'insert into notes values (2)'\r\n")
    await box.services.start([spec])
    assert await counts(box) == [2]


@exhaustive
@pytest.mark.parametrize("port", [6379, 6380])
async def test_a_port_in_use_is_named_and_the_other_services_start(box, port):
    specs = [replace(REDIS, published={6380: 6379}), MAILPIT]
    app = await box.start(f"python3 -m http.server {port}")
    await sh(box, f"until curl -s localhost:{port}; do sleep 0.1; done")
    with pytest.raises(PortClash, match=f"db needs port {port}"):
        await box.services.start(specs)
    assert [it.running for it in box.services.status()] == [False, True]
    await app.stop()
    assert [it.running for it in await box.services.start(specs)] == [True, True]


@exhaustive
async def test_two_servers_share_a_port_and_mail_reaches_the_inbox(box):
    test = ServiceSpec("test", "redis", published={6380: 6379})
    *_, mail = await box.services.start([ServiceSpec("db", "redis"), test, MAILPIT])
    await sh(box, "redis-cli set who db && redis-cli -h test set who test")
    assert await sh(box, "redis-cli -h localhost get who; redis-cli -h localhost -p 6380 get who") == "db\ntest"
    await sh(box, "curl smtp://mail:1025 --mail-from a@b.test --mail-rcpt c@d.test -T -", stdin=b"Subject: Hi\r\n\r\n")
    script = f"fetch('http://mail:{mail.inbox}/api/v1/messages').then(r => r.text()).then(console.log)"
    assert json.loads(await sh(box, "node", stdin=script.encode()))["messages"][0]["Subject"] == "Hi"


@exhaustive
@pytest.mark.parametrize("spec", [POSTGRES, MYSQL], ids=lambda spec: spec.kind)
async def test_a_server_starts_where_the_user_has_uid_zero_as_under_rootless_docker(monkeypatch, spec):
    monkeypatch.setattr(container, "host_owner", lambda *_: (0, 0))
    async with Sandbox(None) as box:
        await with_rows(box, spec, 2)
        assert (await sh(box, "id -u"), await counts(box)) == ("0", [2])


@exhaustive
async def test_the_data_counts_against_the_disk_limit(open_run):
    box = await open_run(limits=Limits(disk=120 << 20))
    await box.services.start([POSTGRES])
    with pytest.raises(DiskLimitExceeded):
        await box.run("psql -c 'create table big as select generate_series(1, 5000000)'; sleep 120")


async def test_a_program_that_was_never_fetched_is_unavailable_offline(empty_volume, open_box):
    box = await open_box(programs_volume=empty_volume, registry=Registry(offline=True))
    with pytest.raises(ServiceUnavailable, match="--offline"):
        await box.services.start([REDIS])


@exhaustive
async def test_a_channel_that_is_down_is_not_the_projects_fault_and_keeps_its_login(empty_volume, open_box):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        channel = f"http://me:hunter2@127.0.0.1:{closed.getsockname()[1]}/conda-forge"
        box = await open_box(programs_volume=empty_volume, conda_channel=channel)
        with pytest.raises(ServiceUnavailable, match="HUTCH_CONDA_CHANNEL") as failure:
            await box.services.start([REDIS])
    assert "hunter2" not in str(failure.value)


@exhaustive
@pytest.mark.parametrize(("scheme", "greeting"), [("http", b"CONNECT mirror.invalid:443"), ("socks5", b"\5")])
async def test_a_program_is_fetched_through_the_users_proxy(empty_volume, open_box, monkeypatch, scheme, greeting):
    heard = []

    async def hang_up(reader, writer):
        heard.append(await reader.read(100))
        writer.close()

    box = await open_box(programs_volume=empty_volume, conda_channel="https://mirror.invalid/conda-forge")
    async with await asyncio.start_server(hang_up, "127.0.0.1", 0) as proxy:
        monkeypatch.setenv("https_proxy", f"{scheme}://127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
        with pytest.raises(ServiceUnavailable):
            await box.services.start([REDIS])
    assert heard and heard[0].startswith(greeting)


@exhaustive
async def test_a_version_that_does_not_exist_is_the_projects_fault(box):
    with pytest.raises(UnknownVersion, match="no version 99"):
        await box.services.start([replace(POSTGRES, version="99")])


@exhaustive
async def test_a_fetch_that_is_cut_short_is_done_again_and_only_once_for_two_sandboxes(empty_volume, open_box):
    lines, under_way = [], asyncio.Event()

    def report(line):
        lines.append(line)
        if line.endswith("MB"):
            under_way.set()

    boxes = [await open_box(programs_volume=empty_volume, report=report) for _ in range(2)]
    first = asyncio.create_task(boxes[0].services.start([MAILPIT]))
    await under_way.wait()
    first.cancel()
    await asyncio.wait([first])
    lines.clear()
    await asyncio.gather(*(box.services.start([MAILPIT]) for box in boxes))
    assert lines.count("Setting up Mailpit 1.") == 1
    offline = await open_box(programs_volume=empty_volume, registry=Registry(offline=True))
    assert (await offline.services.start([MAILPIT]))[0].running


WRITERS = {
    "postgres": "psql -qAt -v ON_ERROR_STOP=1",
    "mysql": "mysql app --batch --skip-column-names --unbuffered",
}


@exhaustive
@pytest.mark.timeout(3000)
@pytest.mark.parametrize("spec", [POSTGRES, MYSQL], ids=lambda spec: spec.kind)
async def test_fifty_kills_under_writes_lose_no_committed_row(tmp_path, spec):
    """Each kill takes the container, the channel (as when Hutch is killed) or all the container's processes."""
    chance, client, committed = random.Random(20), WRITERS[spec.kind], {1}
    for round in range(51):
        async with Sandbox(None, services=ServiceSetup(tmp_path / "services")) as box:
            await box.services.start([spec])
            stored = await sh(box, client, stdin=b"select id from notes;", keep=1 << 26)
            assert committed - set(map(int, stored.split())) == set()
            if round == 50:
                break
            output, writing = [], asyncio.Event()

            def hear(source, text, output=output, writing=writing):
                if source == "stdout":
                    output.append(text)
                    writing.set()

            statements = "sed \"s/.*/insert into notes values (&, repeat('x', 500)); select &;/\""
            await box.start(f"seq {(round + 1) * 10**6} {10**9} | {statements} | {client}", on_output=hear)
            await writing.wait()
            await asyncio.sleep(chance.uniform(0, 0.5))
            if round % 3 == 0:
                await asyncio.to_thread(connect_engine().api.kill, box.container_id)
            elif round % 3 == 1:
                with suppress(SandboxDied):
                    await box.run("kill -9 -1")
            box.channel.fail(SandboxDied("Killed."))
            committed.update(map(int, "".join(output).split("\n")[:-1]))
    print(f"{len(committed)} committed rows")
    assert len(committed) > 50
