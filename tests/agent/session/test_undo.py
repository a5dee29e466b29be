"""An undo on a real app, whose user enters rows through the preview."""

import json
import re
import sqlite3
import urllib.request
from asyncio import to_thread
from contextlib import closing
from pathlib import Path

from agent.checks.app.serving import serve_project
from agent.session import stored
from agent.session.stored import undo_open_run
from agent.settings import Settings
from agent.store.folder import find_run
from tests.agent.driving import hutch, plan, prove, write

SERVER = """
const db = new (require('node:sqlite').DatabaseSync)('data.db')
db.exec('PRAGMA journal_mode = WAL; CREATE TABLE IF NOT EXISTS rows (n)')
const theme = 'light'
require('http').createServer((request, response) => {
  if (request.method === 'POST') db.exec('INSERT INTO rows VALUES (1)')
  response.setHeader('content-type', 'application/json')
  response.end(JSON.stringify({theme, rows: db.prepare('SELECT count(*) AS n FROM rows').get().n}))
}).listen(process.env.PORT || 3000)
"""
APP = [write("package.json", '{"scripts": {"start": "node server.js"}}'), write("server.js", SERVER)]
DARK = ("edit_file", {"path": "server.js", "old_text": "light", "new_text": "dark"})


def visit(context, data=None):
    return json.load(urllib.request.urlopen(context.jobs.previews()[0], data))


async def test_the_theme_goes_and_the_rows_stay_and_no_patch_or_proof_has_them(drive):
    await drive([[*APP, prove(1, command="curl -s $APP_URL | grep '\"rows\":0'")]], max_steps=1)
    await drive([[DARK, prove(2, command="grep dark server.js")]], request="Make it dark.", max_steps=1)
    async with stored.revisit(find_run("run"), Settings.load()) as (store, context):
        await serve_project(context, store.checkpoints.latest, store.state.servers)
        for _ in range(20):
            await to_thread(visit, context, b"row")
        assert await to_thread(visit, context) == {"theme": "dark", "rows": 20}
        done = await undo_open_run(store, context)
        assert await to_thread(visit, context) == {"theme": "light", "rows": 20}
    assert (done.request, done.restored, done.data) == (2, ("server.js",), ("data.db", "data.db-shm", "data.db-wal"))

    patch, exported = hutch("diff", "run"), hutch("export", "run", "out", "--data").stdout
    assert "b/server.js" in patch.stdout and "b/data.db" not in patch.stdout and "data.db" in patch.stderr
    assert "data.db" in exported and re.search(r"It ran on Node \d+\.\d+", exported)
    with closing(sqlite3.connect(Path("out/data.db"))) as db:
        assert db.execute("SELECT count(*) FROM rows").fetchone() == (20,)

    run = await drive([[plan((3, "none", "A question"))], "It is light."], request="What is the theme?", max_steps=5)
    assert [(part.number, part.state) for part in run.result.requirements] == [(1, "proven")]
    assert any("took back their request 2" in text for text in run.told)


NOTES = """
const fs = require('fs')
const db = new (require('node:sqlite').DatabaseSync)('shop.db')
const {item} = db.prepare('SELECT item FROM items').get()
require('http').createServer((request, response) => {
  if (request.method === 'POST') fs.appendFileSync('notes.txt', 'note\\n')
  response.setHeader('content-type', 'application/json')
  response.end(JSON.stringify({item, notes: fs.readFileSync('notes.txt', 'utf8')}))
}).listen(process.env.PORT || 3000)
"""
SQL = "new (require('node:sqlite').DatabaseSync)('shop.db').exec(process.argv[2])"
SCRIPTS = {
    "start": "node server.js",
    "db:migrate": "node sql.js 'CREATE TABLE items (item)'",
    "db:seed": "node sql.js 'INSERT INTO items VALUES (7)'",
}


async def test_the_checks_migrate_and_seed_and_learn_which_files_the_app_writes(drive):
    files = {"package.json": json.dumps({"scripts": SCRIPTS}), "server.js": NOTES, "sql.js": SQL, "notes.txt": "seed\n"}
    calls = [
        ("execute_command", {"command": "npm run db:migrate && npm run db:seed"}),
        ("start_server", {"command": "node server.js", "data": ["/workspace/uploads/"]}),
    ]
    use = [("execute_command", {"command": "curl -s -d 'name=sunflower seeds' localhost:3000"})]
    proof = prove(1, command="""curl -s -X POST $APP_URL | grep '"item":7.*note'""")
    run = await drive([[*(write(*file) for file in files.items()), *calls], use, [proof], "Done."])
    assert run.result.status == "passed", run.result.reason
    assert [(it.how, it.paths) for it in run.events("data_found")] == [
        ("declared", ["uploads"]),
        ("seen", ["notes.txt"]),
    ]
    patch = hutch("diff", "run")
    assert "+seed\n" in patch.stdout and "+note\n" not in patch.stdout and "notes.txt:" in patch.stderr
    assert "shop.db:" in patch.stderr
