"""Fits an edit to a file whose lines differ from the model's only in the white space around them."""

from fractions import Fraction

_BLANK = b" \t"


def fit(data: bytes, old: bytes, new: bytes) -> tuple[int, bytes, bytes] | None:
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
