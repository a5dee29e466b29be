"""Stores samples of what format 2 added: `python -m tests.formats.record_2 NEW_FOLDER`, with that `hutch` on PATH.

The folder's path ends up inside the samples, so choose one that says nothing about your machine.
"""

import asyncio
import hashlib
import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from mcp import Client, StdioServerParameters

from tests.formats.record import FINDING, hand_over, hutch, record_batch, record_memory, sh, write
from tests.pictures import plain

COUNTER = """<!doctype html><html lang="en"><title>Counter</title><meta name="viewport" content="width=device-width">
<h1>Counter</h1><p id="count">Count: 0</p>
<button onclick="count.textContent = 'Count: ' + (window.n = (window.n || 0) + 1)">Add</button></html>
"""
SERVER = """const fs = require('fs')
const db = new (require('node:sqlite').DatabaseSync)('shop.db')
db.exec('CREATE TABLE IF NOT EXISTS orders (item)')
const name = 'Shop'
require('http').createServer((request, response) => {
  const notes = JSON.parse(fs.readFileSync('notes.json'))
  if (request.method === 'POST') {
    db.exec("INSERT INTO orders VALUES ('tea')")
    fs.writeFileSync('notes.json', JSON.stringify([...notes, 'ordered']))
  }
  response.setHeader('content-type', 'application/json')
  response.end(JSON.stringify({name, notes}))
}).listen(process.env.PORT || 3000)
"""
SHOP = {
    "package.json": '{"name": "shop", "scripts": {"start": "node server.js", "test": "node test.js"}}\n',
    "server.js": SERVER,
    "notes.json": '["seed"]',
    "test.js": "console.error('Error: the tax is wrong'); process.exit(1)\n",
}
CLICK = [{"action": "click", "role": "button", "name": "Add"}, {"action": "expect", "name": "Count: 1"}]


def prove(requirement, **proof):
    return [("prove", {"requirement": requirement, **proof})]


def edit(path, old, new):
    return [("edit_file", {"path": path, "old_text": old, "new_text": new})]


def lay_out(folder, files):
    Path(folder).mkdir()
    for path, text in files.items():
        Path(folder, path).write_text(text)


def record_proofs():
    Path("sketch.png").write_bytes(plain())
    request = "- A button that counts clicks\n- The heading is Counter\n- It should feel calm"
    proofs = prove(1, actions=CLICK) + prove(2, command="grep Countr index.html") + prove(3, skip="A matter of taste.")
    replies = [write("index.html", COUNTER), proofs, prove(2, command="grep '<h1>Counter' index.html"), "Made."]
    hutch("run", "-p", request, "--attach", "sketch.png", "--out", "runs/proofs", replies=replies)
    Path("sketch.png").unlink()
    replies = [write("about.txt", "About\n"), prove(4, command="grep About about.txt"), "Added."]
    hutch("resume", "runs/proofs", "-p", "Add about.txt.", replies=replies)
    hutch("undo", "runs/proofs")
    replies = [write("help.txt", "Help\n"), prove(5, command="grep Help help.txt"), "Added."]
    hutch("resume", "runs/proofs", "-p", "Add help.txt.", replies=replies)
    hutch("resume", "runs/proofs", "-p", "What does the button do?", replies=["It counts."])


def record_project():
    """The app stores an order during a command of the model's, and the user adds one between the requests."""
    lay_out("shop", SHOP)
    replies = [
        edit("server.js", "'Shop'", "'Tea shop'"),
        [("start_server", {"command": "node server.js"})],
        sh("curl -s -X POST localhost:3000"),
        prove(1, command="curl -s $APP_URL | grep 'Tea shop'"),
        "Renamed.",
    ]
    hutch("run", "-p", "Call it Tea shop.", "--from", "shop", "--out", "runs/project", replies=replies)
    Path("runs/project/workspace/notes.json").write_text('["seed","ordered","mine"]')
    with closing(sqlite3.connect("runs/project/workspace/shop.db")) as db, db:
        db.execute("INSERT INTO orders VALUES ('mine')")
    replies = [write("hours.txt", "9 to 5\n"), prove(2, command="grep 9 hours.txt"), "Added."]
    hutch("resume", "runs/project", "-p", "Add the opening hours.", replies=replies)
    hutch("check", "shop", "--out", "runs/check", exit_code=1)


def record_team():
    replies = [
        hand_over(criteria=["app.txt greets"]),
        hand_over(approach="One file.", files=[{"path": "app.txt", "purpose": "the greeting"}]),
        write("app.txt", "hello password\n"),
        "Built.",
        prove(1, command="grep hello app.txt") + hand_over(summary="One proof.", findings=[]),
        hand_over(findings=[FINDING]),
        write("app.txt", "hello\n"),
        "Fixed.",
        hand_over(findings=[]),
    ]
    hutch("run", "-p", "Greet in app.txt.", "--team", "--out", "runs/team", replies=replies)


def record_agent():
    shutil.copy(Path(__file__).parents[1] / "agent/drivers/agents/fake.toml", "fake.toml")
    replies = [[("bash", {"command": "echo 42 > answer.txt"})], "Written."]
    flags = ["--agent", "fake.toml", "--check", "grep 42 answer.txt", "--out", "runs/agent"]
    hutch("run", "-p", "Write 42 to answer.txt.", *flags, replies=replies)
    Path("fake.toml").unlink()


async def record_client(run, calls):
    env = os.environ | {"HUTCH_DATA_DIR": "memory"}
    async with Client(StdioServerParameters(command="hutch", args=["mcp", "--out", run], env=env)) as client:
        for name, arguments in calls:
            result = await client.call_tool(name, arguments)
            assert not result.is_error, result.content[0].text


def record_clients():
    state, check = [("state_request", {"text": "Greet in hello.txt."})], [("check", {"summary": "It greets."})]
    work, proof = write("hello.txt", "hello\n"), prove(1, command="grep hello hello.txt")
    asyncio.run(record_client("runs/mcp", state + work + proof + check))
    asyncio.run(record_client("runs/mcp-late", write("early.txt", "early\n") + state + work + proof + check))


def record_outputs():
    """What the commands give. They work on copies, as they add to a run's journal."""
    outputs = {}
    for run in sorted(Path("runs").iterdir()):
        shutil.copytree(run, "copy", symlinks=True)
        Path(f"{run.name}.diff").write_bytes(hutch("diff", "copy"))
        hutch("export", "copy", "out")
        files = sorted(path for path in Path("out").rglob("*") if path.is_file())
        outputs[run.name] = {str(it.relative_to("out")): hashlib.sha256(it.read_bytes()).hexdigest() for it in files}
        shutil.rmtree("copy")
        shutil.rmtree("out")
    Path("exports.json").write_text(json.dumps(outputs, indent=2) + "\n")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    for record in (record_memory, record_proofs, record_project, record_team, record_agent, record_clients):
        record()
    record_batch()
    record_outputs()
