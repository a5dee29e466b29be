"""A small app with a server, and flows on it that go beyond one visitor's page."""

import json
from pathlib import Path

from agent.core.actions import Flow


def flow(*lines):
    return Flow(actions=lines)


def club(*faults):
    source = Path(__file__).with_name("club.js").read_text()
    return {
        "package.json": json.dumps({"name": "club", "scripts": {"start": "node server.js"}}),
        "server.js": source.replace("FAULTS = []", f"FAULTS = {json.dumps(faults)}"),
    }


def join(name):
    return [f"type Name: {name}", "click button 'Join'", f"expect Hello {name}"]


SAVE = ["type Note: milk", "click Save", "expect listitem: milk"]
PRIVATE = flow("as Ann", *join("alice"), *SAVE, "as Bob", *join("bob"), "expect_gone milk", "as Ann", "expect milk")
GUARDED = flow(
    *join("alice"),
    *SAVE,
    'request GET /api/notes -> 200 {"notes": [{"text": "milk"}]}',
    "as Bob",
    "request again -> 401 Please join",
    *join("bob"),
    "request GET /api/notes/{answer.id} -> 403",
    "request GET /api/notes -> 200 without milk",
)
API = flow(
    'request POST /api/join {"name": "u{unique}"} -> 201',
    'request POST /api/notes {"text": "牛奶"} with Authorization: Bearer {answer.token} -> 2xx 牛奶',
    'request GET /api/notes/{answer.id} with Authorization: Bearer {answer.token} -> 200 {"id": {answer.id}}',
)
LASTING = flow(*join("alice"), *SAVE, "restart", "expect milk")
LATE = flow(
    *join("alice"),
    "type Due: {today+3}",
    *SAVE,
    "expect_gone is late",
    "clock {today+40} 09:00",
    "reload",
    "expect milk is late",
    "expect It is {today+40:MMM D, YYYY}",
)
