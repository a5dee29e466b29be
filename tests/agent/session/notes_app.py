"""A model-written app that keeps its notes in PostgreSQL. It needs no packages: each request's body is run as SQL."""

import urllib.request

from tests.agent.driving import sh, write

URL = "postgres://app:secret@db/app"
COMPOSE = """services:
  db:
    image: postgres:16
    environment: {POSTGRES_USER: app, POSTGRES_PASSWORD: secret, POSTGRES_DB: app}
"""
MIGRATION = "create table if not exists notes (id serial primary key, body text, tag text)"
SERVER = """const { execFileSync } = require('child_process')
const sql = (input) => execFileSync('psql', ['-qAt', '-v', 'ON_ERROR_STOP=1', '%s'], { input })
sql(`%s`)
require('http').createServer(async (request, response) => {
  const body = Buffer.concat(await request.toArray()).toString()
  response.setHeader('content-type', 'text/html')
  try {
    response.end(body ? sql(body) : '<!doctype html><html lang=en><title>Notes</title><h1>Notes</h1>')
  } catch (error) {
    response.writeHead(500).end(error.message)
  }
}).listen(14720)"""


def server(migration=MIGRATION):
    return write("server.js", SERVER % (URL, migration))


def building(compose=COMPOSE, command="node server.js"):
    return [write("compose.yaml", compose), server(), ("start_server", {"command": command})]


def psql(statement):
    return sh(f'psql -qAt -v ON_ERROR_STOP=1 {URL} -c "{statement}"')


def enter(preview, statement):
    """What the user does in the preview."""
    with urllib.request.urlopen(preview, statement.encode(), timeout=120) as answer:
        return answer.read().decode().split()
