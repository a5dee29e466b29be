"""Cuts a request into requirements: its list items, table rows and other sentences, in English or Chinese.

The request is read as an outline, which is opened as far as `MAX_REQUIREMENTS` allows. Only list markers and rules
are dropped, so a wrong guess moves a boundary and never loses a wish. What the words mean is left to the model's plan.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, pairwise

MAX_REQUIREMENTS = 20
_MAX_DEPTH = 12
_WRAPPED_BYTES = 50
"""A shorter line was ended on purpose."""

_HAN = "\u4e00-\u9fff"
_HEADING = re.compile(r"(#{1,6})\s+(.+)|\*\*([^*]{1,60})\*\*[:：]?$|【([^】]{1,30})】[:：]?$")
_RULE = re.compile(r"[-=*_]{3,}$|(?=.*\|)(?=.*--)[-|: ]+$")
_FENCE = re.compile(r"`{3,}(?=[^`]*$)|~{3,}")
_MARKER = re.compile(
    rf"(?:(?P<bullet>[-*+](?=\s)|-(?=[{_HAN}])|[•·●▪◦])|(?P<number>\d{{1,3}}(?:[.．、](?!\d)|[)）]))"
    r"|(?P<section>\d{1,2}(?:\.\d{1,2})+\.?(?=\s+[^\sa-z]))|(?P<bracket>[(（](?:\d{1,3}|[a-z一二三四五六七八九十])[)）])"
    r"|(?P<circle>[①-⑳])|(?P<chinese>[一二三四五六七八九十]{1,3}、)|(?P<letter>[a-z][.)](?=\s)))\s*(?:\[[ xX]\]\s+)?"
)
_INLINE_MARKER = re.compile(
    rf"(?<![A-Za-z0-9.$(（])(?:[(（](\d\d?)[)）]|(\d\d?)(?:[.)](?=[\s{_HAN}])|[、）](?!\d)))|([①-⑳])"
)
_PASTED = re.compile(
    r"Traceback \(|File \"|at \S+(?: \S+)? \(|at \S+:\d|Caused by:|Uncaught |npm (?:ERR|WARN|error)|[$>] "
    r"|[{}]|</?\w+[ >]"
    r"|[\w.]*(?:Error|Exception|Warning)(?: \[\w+\])?:|\[?\d{4}-\d\d-\d\d[T ]\d|\[?\d\d:\d\d:\d\d|!\[|\d+ \|"
    r"|\[?(?:ERROR|WARN|WARNING|INFO|DEBUG|FATAL|FAIL|FAILED)\b|\[[\w:-]+\] |\S+:\d+:\d+"
)
# Quotations, code and brackets are matched first, so that a stop inside them ends nothing.
_SENTENCE_END = re.compile(
    r"`[^`]*`|\"[^\"]{0,200}\"|“[^“”]*”|「[^「」]*」|\([^()]*\)|（[^（）]*）"
    r"|\b(?i:e\.g|i\.e|vs|cf|approx|incl|mrs?|dr|prof)\.|\b(?:etc|Inc|Ltd|No|[ap]\.m|U\.S)\.(?!\s+[A-Z])|\.{2,}"
    rf"|(?P<end>[。！？]+|；(?!否则)|[.!?](?=\s)|(?<=[{_HAN}])[!?;])"
)


@dataclass
class _Node:
    """A heading, a list item or a sentence, with the code that follows it and the nodes under it."""

    text: str
    kind: str = "sentence"
    rank: int = 0
    """A heading's level, or an item's indentation."""
    pasted: list[str] = field(default_factory=list)
    children: list["_Node"] = field(default_factory=list)

    @property
    def own_text(self) -> str:
        return "\n".join([self.text, *self.pasted]).strip()

    @property
    def is_label(self) -> bool:
        """Whether it only introduces its children, as "It should:" does."""
        short = len(self.text.encode()) <= {"heading": 80, "header": 200}.get(self.kind, 50)
        return short and not self.pasted

    @property
    def size(self) -> int:
        """How many requirements it makes when fully opened."""
        details = self.kind not in ("sentence", "heading", "header") and not self.is_label
        if not self.children or details:
            return 1
        return sum(child.size for child in self.children) + (not self.is_label)

    def whole(self, depth: int = 0) -> str:
        own = "  " * (depth - 1) + "- " * bool(depth) + self.own_text
        return "\n".join([own, *(child.whole(depth + 1) for child in self.children)])


def split_request(text: str) -> list[str]:
    """The requirements in `text`, in order. There are at most `MAX_REQUIREMENTS`, and none only if it is blank."""
    nodes = _outline(_read(text))
    return _cut(nodes, MAX_REQUIREMENTS) or ([text.strip()] if text.strip() else [])


def _cut(nodes: list[_Node], budget: int) -> list[str]:
    """At most `budget` texts. Each node gets one, and a share of the rest by its size."""
    if sum(node.size for node in nodes) > budget and any(node.children for node in nodes):
        nodes = list(_joined_prose(nodes))  # The lists of a long specification need the room more than its prose.
    if len(nodes) > budget:
        edges = [len(nodes) * index // budget for index in range(budget + 1)]
        return ["\n".join(node.whole() for node in nodes[start:end]) for start, end in pairwise(edges)]
    wanted = [node.size - 1 for node in nodes]
    spare, total = budget - len(nodes), sum(wanted)
    parts = []
    for node, more in zip(nodes, wanted, strict=True):
        share = more if total <= spare else more * spare // total
        if not share and (more or len(node.children) != 1):
            parts.append(node.whole())
        elif not node.is_label:
            parts += [node.own_text, *_cut(node.children, share)] if share else [node.whole()]
        else:
            label = node.text.rstrip(":：") + (": " if node.text.rstrip(":：")[-1:].isascii() else "：")
            # A document's title is said once. Any other label may change what its items mean, as "Never:" does.
            is_title = node.kind == "heading" and len(nodes) == 1
            inner = _cut(node.children, share + 1)
            parts += [part if is_title and index else label + part for index, part in enumerate(inner)]
    return parts


def _joined_prose(nodes: list[_Node]) -> Iterator[_Node]:
    for is_prose, run in groupby(nodes, lambda node: node.kind == "sentence" and not node.children):
        neighbours = list(run)
        yield from [_Node("\n".join(node.own_text for node in neighbours))] if is_prose else neighbours


def _outline(nodes: list[_Node]) -> list[_Node]:
    """Puts each node under the heading, introduction or outer item that it belongs to."""
    top: list[_Node] = []
    path: list[_Node] = []
    for node in nodes:
        if node.kind == "heading":
            path = [outer for outer in path if outer.kind == "heading" and outer.rank < node.rank]
        elif node.kind == "sentence":
            path = [outer for outer in path if outer.kind == "heading" or (outer.kind == "chinese" and outer.is_label)]
        else:
            path = [outer for outer in path if outer.kind == "heading" or outer.rank <= node.rank]
            siblings = [i for i, outer in enumerate(path) if (outer.kind, outer.rank) == (node.kind, node.rank)]
            path = path[: siblings[0]] if siblings else path
        (path[-1].children if path else top).append(node)
        if len(path) < _MAX_DEPTH and (node.kind != "sentence" or node.text.endswith((":", "："))):
            path.append(node)
    return top


def _read(text: str) -> list[_Node]:
    nodes: list[_Node] = []
    for block, lines in _blocks(text):
        joined = re.sub(r"(?<=[^\x00-\x7f])\n(?=[^\x00-\x7f])", "", "\n".join(lines)).replace("\n", " ")
        texts = list(_sentences(joined)) if block.kind == "sentence" else [joined]
        nodes += [_Node(part, block.kind, block.rank) for part in texts if part]
        if nodes:
            nodes[-1].pasted += block.pasted
        elif block.pasted:
            nodes.append(_Node("", pasted=block.pasted))
    # Code that opens a request has no sentence before it, so it goes with the one after it.
    if len(nodes) > 1 and not nodes[0].text:
        nodes[1].pasted += nodes.pop(0).pasted
    return nodes


def _blocks(text: str) -> list[tuple[_Node, list[str]]]:
    """The paragraphs, headings, items and rows, each with its lines."""
    blocks: list[tuple[_Node, list[str]]] = [(_Node(""), [])]
    fence = previous = ""
    in_paste = False
    for raw in text.expandtabs(4).splitlines():
        line, indent = raw.strip(), len(raw) - len(raw.lstrip())
        block, lines = blocks[-1]
        in_item = block.kind not in ("sentence", "heading")
        opening = _FENCE.match(line)
        if fence or opening:
            block.pasted.append(raw)
            fence = opening[0] if opening and not fence else "" if line.startswith(fence) else fence
            line = ""
        elif not line:
            pass
        elif _RULE.match(line):
            if previous and len(lines) == 1 and (block.kind == "row" or line[0] in "=-") and len(lines[0]) <= 200:
                if block.kind == "row":
                    block.kind = "header"
                elif not in_item:
                    block.kind, block.rank = "heading", 1 + (line[0] == "-")
            line = ""
        elif heading := _HEADING.match(line):
            title = heading[2] or heading[3] or heading[4]
            blocks.append((_Node("", "heading", len(heading[1] or "#######")), [title]))
        elif not _MARKER.match(line) and (
            _PASTED.match(line) or (indent and in_paste) or (indent >= 4 and lines and not in_item and not previous)
        ):
            block.pasted.append(raw)
            in_paste = True
            continue
        elif line.startswith("|"):
            blocks.append((_Node("", "row", indent), [line.strip("| ")]))
        else:
            for piece in _inline_items(line):
                if marker := _MARKER.match(piece):
                    blocks.append((_Node("", str(marker.lastgroup), indent), [piece[marker.end() :]]))
                elif not block.pasted and ((in_item and indent > block.rank) or _wraps(block, previous, piece)):
                    lines.append(piece)
                else:
                    blocks.append((_Node(""), [piece]))
        previous, in_paste = line, in_paste and not line
    return blocks


def _wraps(block: _Node, previous: str, line: str) -> bool:
    """Whether `line` goes on with the sentence of the line before it."""
    if not previous or block.kind in ("heading", "row") or previous.endswith(tuple(".!?。！？；")):
        return False
    is_long = len(previous.encode()) >= _WRAPPED_BYTES * (1 if line[0].islower() else 1.4)
    return is_long or previous.endswith(tuple(",，、:："))


def _inline_items(line: str) -> list[str]:
    """Cuts "Rules: 1. this 2. that" before each number. They must count from 1, and begin after a stop or a colon."""
    starts: list[int] = []
    for match in _INLINE_MARKER.finditer(line):
        number = ord(match[3]) - ord("①") + 1 if match[3] else int(match[1] or match[2])
        before = line[max(0, match.start() - 3) : match.start()].strip()
        if number == len(starts) + 1 and (starts or not match[2] or not before[-1:].isalnum()):
            starts.append(match.start())
    if len(starts) < 2:
        return [line]
    return [piece for start, end in pairwise([0, *starts, len(line)]) if (piece := line[start:end].strip())]


def _sentences(text: str) -> Iterator[str]:
    ends = [match.end() for match in _SENTENCE_END.finditer(text) if match["end"]]
    return filter(None, (text[start:end].strip() for start, end in pairwise([0, *ends, len(text)])))
