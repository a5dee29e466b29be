"""Cuts prose, source code and HTML into passages with line numbers."""

import re
from collections.abc import Iterable, Iterator
from html.parser import HTMLParser
from typing import NamedTuple

MAX_CHUNK = 1200
_HEADING = re.compile(r"(#{1,6})[ \t]+(\S.*)")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})")
_BLOCKS = re.compile(r"h[1-6]|p|div|li|tr|br|pre|dt|dd|section|article|title|blockquote|table|ul|ol|body")
_HIDDEN = ("script", "style", "template", "svg", "nav")

Line = tuple[int, str]


class Chunk(NamedTuple):
    line: int
    title: str
    """The headings above the chunk, which often say what it is about."""
    text: str


def plain(text: str) -> Iterator[Chunk]:
    return pack(enumerate(text.split("\n"), 1), "")


def markdown(text: str) -> Iterator[Chunk]:
    return _sections(enumerate(text.split("\n"), 1))


def html(text: str) -> Iterator[Chunk]:
    page = _Page()
    # Without close(), which takes quadratic time over unclosed tags. The line end flushes the last text.
    try:
        page.feed(f"{text}\n")
    except AssertionError as error:  # The parser's way to refuse a malformed declaration.
        raise ValueError(str(error)[:200]) from None
    page.end_line()
    return _sections(page.lines)


def pack(lines: Iterable[Line], title: str) -> Iterator[Chunk]:
    """Join lines up to the size limit, and end at a blank line where one is near."""
    start, buffer = 0, ""
    for number, line in lines:
        for part in _parts(line):
            if buffer and (len(buffer) + len(part) > MAX_CHUNK or (not part.strip() and len(buffer) > MAX_CHUNK * 0.6)):
                yield Chunk(start, title, buffer.rstrip())
                buffer = ""
            if buffer or part.strip():
                start = start if buffer else number
                buffer += f"{part}\n"
    if buffer:
        yield Chunk(start, title, buffer.rstrip())


def _parts(line: str) -> Iterator[str]:
    start = 0
    while len(line) - start > MAX_CHUNK:
        end = max(line.rfind(mark, start + MAX_CHUNK // 2, start + MAX_CHUNK) for mark in " 。，,") + 1
        yield line[start : (start := end or start + MAX_CHUNK)]
    yield line[start:]


def _sections(lines: Iterable[Line]) -> Iterator[Chunk]:
    headings: dict[int, str] = {}
    section: list[Line] = []
    fence, has_body = "", False
    for number, line in lines:
        if mark := _FENCE.match(line):
            fence = ("" if mark[1].startswith(fence) else fence) if fence else mark[1]
        if not fence and (heading := _HEADING.match(line)):
            if has_body:
                yield from pack(section, " > ".join(headings.values()))
                section, has_body = [], False
            level = len(heading[1])
            headings = {above: name for above, name in headings.items() if above < level} | {level: heading[2][:100]}
        elif line.strip():
            has_body = True
        section.append((number, line))
    yield from pack(section, " > ".join(headings.values()))


class _Page(HTMLParser):
    """Gathers a page's visible text as lines of Markdown."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[Line] = []
        self._buffer: list[str] = []
        self._start, self._prefix, self._hidden_depth, self._verbatim = 0, "", 0, False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._boundary(tag, opens=True)
        if re.fullmatch("h[1-6]", tag):
            self._prefix = "#" * int(tag[1]) + " "
        elif tag in ("td", "th") and self._buffer:
            self._buffer.append(" | ")

    def handle_endtag(self, tag: str) -> None:
        self._boundary(tag, opens=False)

    def handle_data(self, data: str) -> None:
        if self._hidden_depth:
            return
        for offset, part in enumerate(data.split("\n")):
            if offset and self._verbatim:
                self.end_line()
            if part.strip():
                self._start = self._start or self.getpos()[0] + offset
            self._buffer.append(f" {part}" if offset and not self._verbatim else part)

    def end_line(self) -> None:
        if self._start:
            text = "".join(self._buffer)
            self.lines.append((self._start, text if self._verbatim else self._prefix + " ".join(text.split())))
        self._buffer, self._start, self._prefix = [], 0, ""

    def _boundary(self, tag: str, opens: bool) -> None:
        if tag in _HIDDEN:
            self._hidden_depth = max(0, self._hidden_depth + (1 if opens else -1))
        elif _BLOCKS.fullmatch(tag):
            self.end_line()
            if tag == "pre" and opens != self._verbatim:
                self._verbatim = opens
                self.lines.append((self.getpos()[0], "```"))
