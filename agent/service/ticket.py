"""Lets the browser that `hutch ui` starts fetch the token.

Every user of a machine can read a command line, so the token can't stand on the browser's. Nor can it be in a private
file, which a snap or Flatpak browser may not open. The browser gets a ticket that works once, and only for this user.
"""

import hmac
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from aiohttp import web

_SOCKET_TABLES = (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))
_ESTABLISHED = "01"


class Ticket:
    def __init__(self, secret: str | None, token: str) -> None:
        self._secret, self._token = secret, token

    async def redeem(self, request: web.Request) -> web.Response:
        """Without a valid ticket the page still opens, and says where the token is."""
        given = request.query.get("ticket", "").encode(errors="replace")
        if not (self._secret and hmac.compare_digest(given, self._secret.encode()) and _is_own_user(request)):
            return web.Response(status=303, headers={"Location": "/"})
        self._secret = None
        return web.Response(status=303, headers={"Location": f"/#token={self._token}"})


def _is_own_user(request: web.Request) -> bool:
    if sys.platform != "linux":
        return True  # On macOS, Python hands the address to the browser through a pipe.
    ports = (request.get_extra_info(end)[1] for end in ("peername", "sockname"))
    rows = [row for table in _SOCKET_TABLES if table.exists() for row in table.read_text().splitlines()[1:]]
    return socket_owners(rows, *ports) == {os.geteuid()}


def socket_owners(rows: Iterable[str], from_port: int, to_port: int) -> set[int]:
    """The users with an open connection between two ports, by the rows of the kernel's tables."""
    return {
        int(uid)
        for __, local, remote, state, __, __, __, uid, *_rest in map(str.split, rows)
        if state == _ESTABLISHED and local.endswith(f":{from_port:04X}") and remote.endswith(f":{to_port:04X}")
    }
