"""Replaces text in a file's bytes. Nothing is decoded, so no byte outside the match can change."""

import codecs
import difflib
import itertools
import re
from fractions import Fraction
from typing import NamedTuple

from agent.core.errors import ToolError
from agent.tools.text import how_to_convert, is_utf8, numbered, utf8, without_numbers

_BREAK = re.compile(rb"\r?\n")
# In GBK, Big5 and Shift JIS, these can also be the second half of a character.
_SECOND_HALF = re.compile(rb"(?<=[\x80-\xff])[0-9@-~]")


class Edit(NamedTuple):
    data: bytes
    lines: list[int]
    """Where the matches began."""
    reindented: bool


def replace(path: str, data: bytes, old_text: str, new_text: str, replace_all: bool) -> Edit:
    """Line ends match either way, and so does indentation if that leaves no doubt."""
    if not old_text:
        raise ToolError("old_text is empty. To write a whole file, use write_file.")
    if b"\0" in data:
        raise ToolError(f"{path} is a binary or UTF-16 file, which edit_file can't change. {how_to_convert(path)}")
    old, new = (utf8(text).removeprefix(codecs.BOM_UTF8) for text in (old_text, new_text))
    if old == new:
        raise ToolError("old_text and new_text are the same, so nothing would change.")
    plain, wanted = data.replace(b"\r\n", b"\n"), old.replace(b"\r\n", b"\n")
    starts = _find(plain, wanted, len(wanted) if replace_all else 1, None if replace_all else 20)
    fitted = None if starts else _fit_indentation(plain, wanted, new.replace(b"\r\n", b"\n"))
    if fitted:
        starts, wanted, new = [fitted[0]], fitted[1], fitted[2]
    if not is_utf8(data) and (not (old + new).isascii() or any(_SECOND_HALF.match(plain, at) for at in starts)):
        raise ToolError(f"{path} is not UTF-8, so this edit could damage it. It is unchanged. {how_to_convert(path)}")
    if not starts or not wanted:
        raise ToolError(f"old_text is not in the file, which is unchanged. {_why_not_found(plain, old_text)}")
    lines = list(itertools.accumulate(plain.count(b"\n", a, b) for a, b in itertools.pairwise([0, *starts])))
    if len(starts) > 1 and not replace_all:
        raise ToolError(
            f"old_text occurs more than once, at lines {', '.join(str(line + 1) for line in lines)}. "
            "The file is unchanged. Add the lines around the one you mean, or set replace_all."
        )
    if len(data) + len(starts) * (len(new) - len(wanted)) > 100 << 20:
        raise ToolError("The file would grow past 100 MB. It is unchanged.")
    # For each line, how many carriage returns come before it: that turns a place in `plain` into one in `data`.
    is_crlf = [len(found[0]) - 1 for found in _BREAK.finditer(data)] if len(plain) < len(data) else []
    returns = [0, *itertools.accumulate(is_crlf)]
    pieces, done, breaks, new_lines = [], 0, wanted.count(b"\n"), _BREAK.split(new)
    for start, line in zip(starts, lines, strict=True):
        ending = b"\r\n" if is_crlf and is_crlf[min(line, len(is_crlf) - 1)] else b"\n"
        pieces += [data[done : start + returns[min(line, len(is_crlf))]], ending.join(new_lines)]
        done = start + len(wanted) + returns[min(line + breaks, len(is_crlf))]
    return Edit(b"".join([*pieces, data[done:]]), [line + 1 for line in lines], bool(fitted))


def _find(data: bytes, wanted: bytes, stride: int, most: int | None) -> list[int]:
    starts: list[int] = []
    at = data.find(wanted) if wanted else -1
    while at >= 0 and len(starts) != most:
        starts.append(at)
        if len(starts) > 10_000:
            raise ToolError("old_text occurs more than 10,000 times. The file is unchanged. Use sed for this.")
        at = data.find(wanted, at + stride)
    return starts


def _why_not_found(data: bytes, old_text: str) -> str:
    text = data.decode(errors="replace")
    bare, wanted, unnumbered = ("".join(part.split()) for part in (text, old_text, without_numbers(old_text)))
    if wanted and (count := bare.count(wanted)):
        places = f", and fits {count} places" if count > 1 else ""
        return f"It differs only in tabs, spaces or line breaks{places}: copy them exactly. {_nearest(text, old_text)}"
    if unnumbered and unnumbered in bare:
        return "It holds read_file's line numbers, which are not part of the file. Leave them out."
    return _nearest(text, old_text)


def _nearest(text: str, old_text: str) -> str:
    lines = text.split("\n")[:20_000]
    wanted = [line.strip()[:200] for line in old_text.strip().splitlines()[:40]]
    places: dict[str, list[int]] = {}
    for number, line in enumerate(lines):
        places.setdefault(line.strip()[:200], []).append(number)
    votes: dict[int, int] = {}
    for offset, line in enumerate(wanted):
        for number in places.get(line, ())[:100]:
            votes[number - offset] = votes.get(number - offset, 0) + len(line)
    if wanted and max(votes.values(), default=0) < 10:
        longest = max(wanted, key=len)
        for close in difflib.get_close_matches(longest, list(places)[:3000], 1, 0.4):
            votes[places[close][0] - wanted.index(longest)] = 10
    if not any(votes.values()):
        return "Nothing in it is close: read the file again."
    first = max(0, max(votes, key=votes.__getitem__) - 1)
    shown = [line[:300] + " [cut]" * (len(line) > 300) for line in lines[first : first + len(wanted) + 2]]
    return f"The nearest lines are:\n{numbered(shown, first + 1)}"


_BLANK = b" \t"


def _fit_indentation(data: bytes, old: bytes, new: bytes) -> tuple[int, bytes, bytes] | None:
    """Where `old` is, how it stands there, and `new` indented likewise; None unless all three are certain.

    All lines end in LF.
    """
    core = old.strip(b"\n")
    if not core.strip() or old.split() == new.split():  # Such an edit is about the white space itself.
        return None
    lines, wanted = data.split(b"\n"), core.split(b"\n")
    bare, needle = _bare(lines), _bare(wanted)
    at = bare.find(needle)
    if at < 0 or bare.find(needle, at + 1) >= 0:
        return None
    first = bare.count(b"\n", 0, at)
    found = lines[first : first + len(wanted)]
    before, _, after = old.partition(core)
    start, actual = sum(map(len, lines[:first])) + first - len(before), before + b"\n".join(found) + after
    pairs = {(_indent(sent), _indent(real)) for sent, real in zip(wanted, found, strict=True) if sent.strip()}
    levels = dict(pairs)
    if start < 0 or not data.startswith(actual, start) or not len(pairs) == len(levels) == len(set(levels.values())):
        return None
    fitted = []
    for line in new.split(b"\n"):
        indent = _translate(_indent(line), levels) if line.strip() else b""
        if indent is None:
            return None
        fitted.append(indent + line.lstrip(_BLANK))
    return start, actual, b"\n".join(fitted)


def _bare(lines: list[bytes]) -> bytes:
    return b"\n".join([b"", *(line.strip(_BLANK) for line in lines), b""])


def _indent(line: bytes) -> bytes:
    return line[: len(line) - len(line.lstrip(_BLANK))]


def _translate(indent: bytes, levels: dict[bytes, bytes]) -> bytes | None:
    """The file's indentation for one of the model's. A new level is worked out from the known ones."""
    if indent in levels:
        return levels[indent]
    sent, real = set(b"".join([indent, *levels])), set(b"".join(levels.values()))
    if len(sent) != 1 or len(real) != 1:
        return None
    widths = sorted((len(key), len(value)) for key, value in levels.items())
    (low, real_low), (high, real_high) = widths[0], widths[-1]
    if high > low:
        scale = Fraction(real_high - real_low, high - low)
    elif len(indent) < low:  # One level does not show how far out this line is meant to go.
        return None
    elif sent == real:
        scale = Fraction(1)
    elif low:
        scale = Fraction(real_low, low)
    else:
        return None
    width = real_low + scale * (len(indent) - low)
    is_regular = scale > 0 and all(real_low + scale * (key - low) == value for key, value in widths)
    return bytes(real) * int(width) if is_regular and width >= 0 and width.denominator == 1 else None
