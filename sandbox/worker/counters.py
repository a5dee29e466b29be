"""Counts the sockets that were aimed at an outside IPv4 address. With only loopback, the kernel has no route for them.

IPv6 has such a counter too, but Chromium moves it whenever it tests for a route.
"""

from contextlib import suppress

from .streams import Result, Stream
from .tasks import sleep

_INTERVAL = 0.25
_stream: Stream | None = None
_noted = 0


def unrouted(counters: str) -> int:
    """The count in the text of /proc/net/snmp. Raises ValueError if it has none."""
    names, values = (line.split() for line in counters.splitlines() if line.startswith("Ip:"))
    return int(dict(zip(names, values, strict=True)).get("OutNoRoutes", ""))


def _read() -> int:
    with open("/proc/net/snmp", "rb", buffering=0) as counters:
        return unrouted(counters.read().decode())


def note_increase() -> None:
    global _noted
    with suppress(OSError):  # The counter keeps its value for the next look.
        if _stream and (count := _read()) > _noted:
            _stream.note({"kind": "direct", "count": count - _noted})
            _noted = count


async def count_unrouted(stream: Stream) -> Result:
    global _stream, _noted
    _noted = _read()
    _stream = stream
    while True:
        await sleep(_INTERVAL)
        note_increase()
