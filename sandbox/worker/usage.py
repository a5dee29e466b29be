"""When the app was handling a request from the user's preview that can store something.

A file that changed in such a span was written by the app, whatever command ran beside it. The spans are kept in a file,
as a visiting worker needs them too.
"""

import os
import struct
import time
from contextlib import suppress
from itertools import count

_FILE = "/tmp/.hutch-requests"
_SPAN = struct.Struct("qq")
_MOST_SPANS = 4096
_STORING = (b"POST ", b"PUT ", b"PATCH ", b"DELETE ")
_READING = (b"GET ", b"HEAD ", b"OPTIONS ")
_TICK = 20_000_000  # The file system's clock lags by up to this.
_AFTER_ANSWER = 1_000_000_000  # An app may answer first, and save then.
_UNANSWERED = 2**63 - 1

_slots = count()


class Requests:
    """Those of one connection."""

    def __init__(self) -> None:
        self._slot = self._start = self._end = 0

    def received(self, data: bytes) -> None:
        if data.startswith(_STORING + _READING):
            self.close()
        if data.startswith(_STORING):
            self._slot, self._start = next(_slots) % _MOST_SPANS, time.time_ns() - _TICK
            self._record(_UNANSWERED)

    def answered(self) -> None:
        if self._start:
            self._record(time.time_ns() + _AFTER_ANSWER)

    def close(self) -> None:
        if self._end == _UNANSWERED:
            self.answered()
        self._start = 0

    def _record(self, end: int) -> None:
        self._end = end
        with suppress(OSError), open(_open(os.O_WRONLY | os.O_CREAT), "wb", buffering=0) as file:
            os.pwrite(file.fileno(), _SPAN.pack(self._start, end), self._slot * _SPAN.size)


def spans() -> list[tuple[int, int]]:
    """The first and the last nanosecond of each."""
    with suppress(OSError, struct.error), open(_open(os.O_RDONLY), "rb", buffering=0) as file:
        return list(_SPAN.iter_unpack(os.pread(file.fileno(), _MOST_SPANS * _SPAN.size, 0)))
    return []


def _open(flags: int) -> int:
    return os.open(_FILE, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
