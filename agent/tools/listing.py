"""The numbered lines that a read shows, and how to tell when they come back as a file's text."""

import itertools
import re
from collections.abc import Iterable

from agent.core.errors import ToolError

_NUMBERED = re.compile(r" {0,8}([0-9]{1,9})(?:\t(.*)|$)")
_TABLES = (".tsv", ".tab", ".csv", ".txt", ".dat", ".log")


def numbered(lines: Iterable[str], first: int) -> str:
    return "\n".join(f"{number}\t{line}" for number, line in enumerate(lines, first))


def without_numbers(text: str) -> str:
    return "\n".join(found[2] or "" if (found := _NUMBERED.match(line)) else line for line in text.split("\n"))


def refuse_listing(path: str, before: str, text: str) -> None:
    """A table may number its rows too. So there, only the old lines behind new numbers count as a listing."""
    lines = [line.rstrip("\r") for line in text.split("\n") if line.strip()]
    rows = [found for line in lines if (found := _NUMBERED.match(line))]
    steps = sum(int(b[1]) == int(a[1]) + 1 for a, b in itertools.pairwise(rows))
    texts = [row for row in rows if row[2]]
    if not texts or 2 * (steps + 1) <= len(lines):
        return
    old = {line.strip() for line in before.split("\n")}
    repeats_old = 2 * sum(row[2].strip() in old for row in texts) >= len(texts)
    starts_numbered = rows[0].string == lines[0]
    if path.lower().endswith(_TABLES) or not steps or any(row.string.strip() in old for row in texts):
        is_listing = repeats_old and starts_numbered
    else:
        is_listing = repeats_old or starts_numbered
    if is_listing:
        raise ToolError(
            "The lines start with a number and a tab, as read_file shows them. Those are not part of a file, so "
            "nothing was written. Send the text without them. If the numbers are data, write it with a command."
        )
