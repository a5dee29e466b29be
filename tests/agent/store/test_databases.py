"""A database that is being written is stored as it was at one moment, and its writer is not disturbed."""

import json
import sqlite3
import subprocess
from contextlib import aclosing, closing
from pathlib import Path

import pytest

from agent.store.checkpoints import Checkpoints, restore
from agent.transfer.export import write_tree
from sandbox import scan_files, visit
from tests.agent.driving import hutch, spawn, write
from tests.test_main_job import served

# It sets no busy timeout, so it would die at a lock of Hutch's. Each transaction changes rows all over the file.
WRITER = """
const db = new (require('node:sqlite').DatabaseSync)('app.db')
db.exec(`PRAGMA journal_mode = ${process.argv[2]}; PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = 50;
  CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance, filler);
  WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < ${process.argv[3]} - 1)
  INSERT INTO accounts SELECT i, 0, zeroblob(2000) FROM n`)
const add = db.prepare('UPDATE accounts SET balance = balance + ? WHERE id = ?')
setInterval(() => {
  db.exec('BEGIN')
  for (let i = 0; i < 20; i++) add.run((i % 2 ? 1 : -1) * (1 + (i >> 1)), Math.floor(Math.random() * process.argv[3]))
  db.exec('COMMIT')
}, 5)
require('fs').writeFileSync('/tmp/ready', '')
"""
STOPPED = "ps -eo stat=,comm= | awk '/^T/ { print $2 }'"


async def start_writer(box, mode, rows):
    await box.files.write("writer.js", WRITER.encode())
    await box.start(f"exec node writer.js {mode} {rows}")
    await box.run("until [ -e /tmp/ready ]; do sleep 0.05; done")


def health(folder):
    with closing(sqlite3.connect(folder / "app.db")) as db:
        return [
            db.execute(sql).fetchone()[0] for sql in ("PRAGMA integrity_check", "SELECT sum(balance) FROM accounts")
        ]


@pytest.mark.parametrize("mode", ["WAL", "DELETE"])
@pytest.mark.parametrize(("rows", "takes"), [(2000, 4), pytest.param(10_000, 26, marks=pytest.mark.exhaustive)])
async def test_each_checkpoint_of_a_busy_database_is_consistent(box, tmp_path, mode, rows, takes):
    await start_writer(box, mode, rows)
    with closing(Checkpoints(None, 0)) as store:
        for number in range(takes):
            while not await store.take(box):
                pass
            write_tree(store.latest, tmp_path / str(number))
        assert [health(tmp_path / str(number)) for number in range(takes)] == [["ok", 0]] * takes
        assert (await box.run("kill -9 $(pgrep -xf 'node writer.js.*')")).exit_code == 0, "the writer has died"
        await store.take(box)
        await restore(box, store.latest, store.tree(2))
    assert health(box.workspace) == ["ok", 0]


async def test_a_visitor_reads_a_busy_database_and_leaves_each_process_as_it_was(box, tmp_path):
    await start_writer(box, "DELETE", 2000)
    await box.start("sleep 300 & kill -STOP $!; touch /tmp/stopped; wait")
    await box.run("until [ -e /tmp/stopped ]; do sleep 0.05; done")
    before = (await box.run(STOPPED)).output
    with closing(Checkpoints(None, 0)) as store:
        async with visit(box.container_id, box.options) as visitor:
            await store.take(visitor)
        write_tree(store.latest, tmp_path / "copy")
    assert health(tmp_path / "copy") == ["ok", 0]
    async with (
        visit(box.container_id, box.options) as visitor,
        aclosing(scan_files(visitor.channel, full=True)) as scan,
    ):
        await anext(scan)
        assert len((await box.run(STOPPED)).output.split()) > len(before.split())
        visitor.channel.protocol_error("nothing")  # This cuts the connection with no word, as a kill would.
    await box.run("while pgrep -f 'worker[.]snapshots' >/dev/null; do sleep 0.05; done", timeout=60)
    assert (await box.run(STOPPED)).output == before != ""


async def test_export_diff_and_show_are_current_while_the_app_is_served(drive):
    await drive([[write("index.html", "<h1>Hi</h1>"), write(".envrc", "echo hi")], "done"], max_steps=1)
    with served(spawn("serve", "run", stdout=subprocess.PIPE, text=True, start_new_session=True)):
        Path("run/workspace/data.json").write_text("[1]\n")
        exported, patch = hutch("export", "run", "out"), hutch("diff", "run").stdout
        shown = json.loads(hutch("show", "run", "--json").stdout)
    assert (exported.returncode, exported.stderr, Path("out/data.json").read_text()) == (0, "", "[1]\n")
    assert "+[1]" in patch
    assert shown == json.loads(Path("run/result.json").read_text())
    assert [finding["kind"] for finding in shown["audit"]].count("runs_on_host") == 1
