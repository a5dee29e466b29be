"""The `docker` command of a sandbox. It knows only the services, and asks the host to start and stop them."""

import argparse
import json
import os
import socket
import sys

from .frames import COMPOSE_PORT

_HELP = (
    "There is no Docker here. The databases, caches and mail servers of the project's Compose file run as programs on "
    "localhost, and `docker compose` has up, down, start, stop, restart, ps, logs, exec and config for them. "
    "Nothing can be built or run from an image: start an app with its own command."
)
_ACTIONS = {"start": "up", "stop": "down", "kill": "down", "rm": "down", "pull": "config"}
# Options that take a value, which must not be taken for a service's name.
_BEFORE = "-f --file -p --project-name --env-file --profile --project-directory --progress --ansi"
_AFTER = "-t --timeout --wait-timeout --pull --scale --rmi --since --until --format --filter --status -s --signal"


def _parser(name: str, ignored: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"docker compose {name}", description=_HELP, allow_abbrev=False)
    parser.add_argument(*ignored.split(), dest="ignored", help=argparse.SUPPRESS)
    return parser


def ask(**request: object) -> str:
    with socket.create_connection(("127.0.0.1", COMPOSE_PORT)) as host, host.makefile("rb") as replies:
        host.sendall(json.dumps(request).encode())
        host.shutdown(socket.SHUT_WR)
        reply = json.loads(replies.read() or '{"ok": false, "text": "The request was not understood."}')
    if not reply["ok"]:
        sys.exit(reply["text"])
    return str(reply["text"])


def _exec(words: list[str]) -> None:
    parser = _parser("exec", "-u --user -w --workdir --index")
    parser.add_argument("-e", "--env", action="append", default=[])
    parser.add_argument("service")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    given = parser.parse_known_args(words)[0]
    if not given.command:
        parser.error("name a command")
    script = ask(action="exec", names=[given.service]) + "/exec"
    os.execv(script, [script, "env", *(pair for pair in given.env if "=" in pair), *given.command])


def main() -> None:
    words = sys.argv[1:]
    parser = _parser("", _BEFORE)
    parser.add_argument("--version", action="version", version=_HELP)
    parser.add_argument("action")
    parser.add_argument("rest", nargs=argparse.REMAINDER)
    given = parser.parse_known_args(words[1:] if words[:1] == ["compose"] else words)[0]
    action = _ACTIONS.get(given.action, given.action)
    if action == "exec":
        _exec(given.rest)
    elif action == "version":
        print(_HELP)
    elif action in ("up", "down", "restart", "config", "ps", "logs"):
        parser = _parser(given.action, _AFTER.removeprefix("-t ") if action == "logs" else _AFTER)
        parser.add_argument("-v", "--volumes", action="store_true")
        parser.add_argument("-q", "--quiet", action="store_true")
        parser.add_argument("-n", "--tail", default="all")
        parser.add_argument("names", nargs="*")
        asked, others = parser.parse_known_args(given.rest)
        names = asked.names + [word for word in others if not word.startswith("-")]
        tail = int(asked.tail) if asked.tail.isdecimal() else None
        # `rm -v` removes only anonymous volumes, which a service here does not have.
        volumes = asked.volumes and given.action == "down"
        if text := ask(action=action, names=names, volumes=volumes, quiet=asked.quiet, tail=tail):
            print(text)
    else:
        sys.exit(_HELP)
