"""Makes a container's text safe to print, and limits its length."""

import re
from collections import deque

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|[ -/]*[0-~])")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def strip_controls(text: str) -> str:
    """Drop colour codes, and whatever else could move a terminal's cursor or reorder what it shows."""
    return _CONTROLS.sub("", _ESCAPES.sub("", text).replace("\r\n", "\n").replace("\r", "\n"))


class Clip:
    """The start and the end of a text of any length, in `keep` characters."""

    def __init__(self, keep: int) -> None:
        self._head_room = keep // 3
        self._tail_room = keep - self._head_room
        self._head: list[str] = []
        self._tail: deque[str] = deque()
        self._tail_size = self._dropped = 0

    def add(self, text: str) -> None:
        if self._head_room:
            self._head.append(text[: self._head_room])
            text = text[self._head_room :]
            self._head_room -= len(self._head[-1])
        if text:
            self._tail.append(text)
            self._tail_size += len(text)
            while self._tail_size - len(self._tail[0]) > self._tail_room:
                oldest = len(self._tail.popleft())
                self._tail_size -= oldest
                self._dropped += oldest

    @property
    def omitted(self) -> int:
        return self._dropped + max(0, self._tail_size - self._tail_room)

    def __str__(self) -> str:
        gap = f"\n[... {self.omitted:,} characters omitted ...]\n" if self.omitted else ""
        return "".join(self._head) + gap + "".join(self._tail)[-self._tail_room :]


def clip(text: str, keep: int) -> str:
    kept = Clip(keep)
    kept.add(text)
    return str(kept)
