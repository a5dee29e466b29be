"""The difference between two checkpoints, as a patch that `git apply` takes."""

import base64
import difflib
import hashlib
import io
import os
import re
import string
import zlib
from collections.abc import Iterator

from agent.store.tree import Tree, TreeEntry

_CONTEXT = 3
_MAX_TEXT_BYTES = 8 << 20
# difflib can take time in proportion to the product of both lengths. Past this, the lines are replaced as one block.
_MAX_PAIRS = 25_000_000
_LENGTH_MARKS = (string.ascii_uppercase + string.ascii_lowercase).encode()


def changed_paths(old: Tree, new: Tree) -> list[str]:
    """The source files that differ. `old` is a run's start, so all that it holds is source, even if ignored."""
    paths = old.entries.keys() | new.source().entries.keys()
    return sorted(path for path in paths if _mode_and_content(old, path) != _mode_and_content(new, path))


def file_patch(old: Tree, new: Tree, path: str, prefix: str = "") -> Iterator[bytes]:
    """`prefix` is the project's place in its repository. `git apply` silently skips paths that lack it."""
    before, after = _entry(old, path), _entry(new, path)
    if before and after and before.kind != after.kind:
        yield from _patch(prefix + path, old, before, new, None)
        before = None
    yield from _patch(prefix + path, old, before, new, after)


def _entry(tree: Tree, path: str) -> TreeEntry | None:
    entry = tree.entries.get(path)
    return entry if entry and entry.kind != "folder" else None


def _mode_and_content(tree: Tree, path: str) -> tuple[bytes, bytes] | None:
    return (_mode(entry), entry.content) if (entry := _entry(tree, path)) else None


def _mode(entry: TreeEntry) -> bytes:
    return b"120000" if entry.kind == "link" else b"100755" if entry.mode & 0o100 else b"100644"


def _patch(path: str, old: Tree, before: TreeEntry | None, new: Tree, after: TreeEntry | None) -> Iterator[bytes]:
    a, b = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    yield b"diff --git %b %b\n" % (a, b)
    if before and after:
        if _mode(before) != _mode(after):
            yield b"old mode %b\nnew mode %b\n" % (_mode(before), _mode(after))
        if before.content == after.content:
            return
    elif entry := before or after:
        yield b"%b file mode %b\n" % (b"new" if after else b"deleted", _mode(entry))
    texts = [_text(old, before), _text(new, after)]
    if texts[0] is None or texts[1] is None:
        yield b"index %b..%b\nGIT binary patch\n" % (_blob_id(old, before), _blob_id(new, after))
        yield from _literal(new, after)
    elif any(texts):
        yield b"--- %b\n+++ %b\n" % (a if before else b"/dev/null", b if after else b"/dev/null")
        yield from _hunks(texts[0], texts[1])


def _quoted(path: str) -> bytes:
    name = os.fsencode(path)
    if path.isprintable() and not set(path) & set(' "\\'):
        return name
    return b'"%b"' % re.sub(rb'[^ -~]|["\\]', lambda found: b"\\%03o" % found[0][0], name)


def _text(tree: Tree, entry: TreeEntry | None) -> list[bytes] | None:
    """A file's lines, or None if it has to go as binary."""
    if entry and entry.size > _MAX_TEXT_BYTES:
        return None
    data = b"".join(tree.chunks(entry)) if entry else b""
    return None if b"\0" in data else io.BytesIO(data).readlines()


def _hunks(old: list[bytes], new: list[bytes]) -> Iterator[bytes]:
    head = _common_prefix(old, new)
    tail = _common_prefix(old[head:][::-1], new[head:][::-1])
    a, b = old[head : len(old) - tail], new[head : len(new) - tail]
    middle = [("replace", 0, len(a), 0, len(b))]
    if len(a) * len(b) <= _MAX_PAIRS:
        middle = list(difflib.SequenceMatcher(None, a, b).get_opcodes())
    groups: list[list[tuple[int, int, int, int]]] = []
    for tag, *bounds in middle:
        i1, i2, j1, j2 = (bound + head for bound in bounds)
        if tag != "equal":
            if not groups or i1 - groups[-1][-1][1] > 2 * _CONTEXT:
                groups.append([])
            groups[-1].append((i1, i2, j1, j2))
    for group in groups:
        lead, trail = min(_CONTEXT, group[0][0]), min(_CONTEXT, len(old) - group[-1][1])
        at, end = group[0][0] - lead, group[-1][1] + trail
        yield b"@@ -%b +%b @@\n" % (_range(at, end), _range(group[0][2] - lead, group[-1][3] + trail))
        for i1, i2, j1, j2 in [*group, (end, end, 0, 0)]:
            for mark, lines in ((b" ", old[at:i1]), (b"-", old[i1:i2]), (b"+", new[j1:j2])):
                for line in lines:
                    yield mark + (line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n")
            at = i2


def _common_prefix(first: list[bytes], second: list[bytes]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(first), len(second)))


def _range(start: int, end: int) -> bytes:
    return b"%d,%d" % (start + (end > start), end - start)


def _blob_id(tree: Tree, entry: TreeEntry | None) -> bytes:
    if not entry:
        return b"0" * 40
    digest = hashlib.sha1(b"blob %d\0" % entry.size)
    for block in tree.chunks(entry):
        digest.update(block)
    return digest.hexdigest().encode()


def _literal(tree: Tree, entry: TreeEntry | None) -> Iterator[bytes]:
    yield b"literal %d\n" % (entry.size if entry else 0)
    packer, rest = zlib.compressobj(), b""
    for block in tree.chunks(entry) if entry else ():
        rest += packer.compress(block)
        whole = len(rest) - len(rest) % len(_LENGTH_MARKS)
        yield _base85(rest[:whole])
        rest = rest[whole:]
    yield _base85(rest + packer.flush()) + b"\n"


def _base85(data: bytes) -> bytes:
    rows = (data[at : at + len(_LENGTH_MARKS)] for at in range(0, len(data), len(_LENGTH_MARKS)))
    return b"".join(b"%c%b\n" % (_LENGTH_MARKS[len(row) - 1], base64.b85encode(row, pad=True)) for row in rows)
