"""A file's text as the tools show and take it: UTF-8, never a guessed encoding, with numbers before its lines."""

import codecs
import itertools
import re
import shlex
from collections.abc import Iterable

from agent.core.errors import ToolError

REPLACEMENT = "\ufffd"


def utf8(text: str) -> bytes:
    """JSON can carry half of a surrogate pair, which no file can."""
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise ToolError(
            f"The text holds {text[error.start]!a}, which is half of a Unicode character. "
            "The file is unchanged. Send the whole character."
        ) from None


def is_utf8(data: bytes, *, whole: bool = True) -> bool:
    """Data that is not `whole` may end in the middle of a character."""
    try:
        codecs.getincrementaldecoder("utf-8")().decode(data, final=whole)
    except UnicodeDecodeError:
        return False
    return True


def how_to_convert(path: str) -> str:
    file = shlex.quote(path)
    return (
        f"To convert text, find out its encoding, run `iconv -f ENCODING -t UTF-8 <{file} >/tmp/utf8 && "
        f"cat /tmp/utf8 >{file}`, and update any charset that the project declares for it."
    )


def replacement_note(text: str) -> list[str]:
    """A line to go with output that was decoded already, if bytes were lost in that."""
    return [f"[{REPLACEMENT} stands for bytes that are not UTF-8.]"] if REPLACEMENT in text else []


_NUMBERED = re.compile(r" {0,8}([0-9]{1,9})(?:\t(.*)|$)")
_TABLES = (".tsv", ".tab", ".csv", ".txt", ".dat", ".log")


def numbered(lines: Iterable[str], first: int) -> str:
    return "\n".join(f"{number}\t{line}" for number, line in enumerate(lines, first))


def without_numbers(text: str) -> str:
    return "\n".join(found[2] or "" if (found := _NUMBERED.match(line)) else line for line in text.split("\n"))


def refuse_listing(path: str, before: str, text: str) -> None:
    """A table may number its rows too. So there, only the old lines behind new numbers count as a listing."""
    if "\t" not in text:
        return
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
