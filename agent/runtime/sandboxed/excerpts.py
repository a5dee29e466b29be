"""Prints the first rows of `rg --null --line-number --column`, with each long line cut around its match."""

import sys
from itertools import islice

WIDTH = 240


def excerpt(row: bytes) -> bytes:
    # Importing `re` would take twice as long as a search of a small project.
    path, _, rest = row.removesuffix(b"\n").partition(b"\0")
    line, column, data = (*rest.split(b":", 2), b"", b"")[:3]
    if not (line.isdigit() and column.isdigit()):
        return row
    text = data.decode(errors="surrogateescape")
    if len(text) > WIDTH:
        at = len(data[: int(column) - 1].decode(errors="surrogateescape"))
        start = max(0, min(at - WIDTH // 3, len(text) - WIDTH))
        before, after = start, len(text) - start - WIDTH
        parts = [
            f"[{before} characters] " * bool(before),
            text[start : start + WIDTH],
            f" [{after} more]" * bool(after),
        ]
        data = "".join(parts).encode(errors="surrogateescape")
    return b"%s:%s:%s\n" % (path, line, data)


if __name__ == "__main__":
    sys.stdout.buffer.writelines(map(excerpt, islice(sys.stdin.buffer, int(sys.argv[1]))))
