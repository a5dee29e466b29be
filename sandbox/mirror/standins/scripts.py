"""Reads what a JavaScript file imports and exports, without running it. It blocks, so call it from a thread."""

import re
import time
from dataclasses import dataclass, field

import tree_sitter_javascript
from tree_sitter import Language, Node, Parser, Query, QueryCursor

from sandbox.mirror.standins import NotCovered

_PARSE_SECONDS = 60
_PIECE = 16 * 1024
_NAME = re.compile(r"[A-Za-z_$][\w$]*", re.ASCII)
_LANGUAGE = Language(tree_sitter_javascript.language())
_QUERY = Query(
    _LANGUAGE,
    """
    [(import_statement) (export_statement)] @statement
    (import_statement source: (string) @import)
    (export_statement source: (string) @import)
    (call_expression function: (import) arguments: (arguments . (string) @import))
    (call_expression function: (identifier) @_f arguments: (arguments . (string) .) (#eq? @_f "require")) @require
    ((identifier) @commonjs (#any-of? @commonjs "module" "exports"))
    (member_expression property: (property_identifier) @_p (#eq? @_p "NODE_ENV")) @mode
    (export_statement "default" @default)
    (export_specifier) @export
    (namespace_export) @export
    (assignment_expression left: (member_expression property: (property_identifier) @name))
    (pair key: (property_identifier) @name)
    (shorthand_property_identifier) @name
    (object (method_definition name: (property_identifier) @name))
    (arguments . (identifier) . (string (string_fragment) @name))
    """,
)


@dataclass
class Script:
    """`imports` and `modes` hold byte offsets: of each imported address, and of each `process.env.NODE_ENV`.

    CommonJS makes its exports as it runs. So `names` has every property that the file sets, which are too many, and
    `reexports` has each required module that is assigned or passed on.
    """

    is_module: bool
    has_default: bool
    imports: list[tuple[int, int, str]] = field(default_factory=list)
    modes: list[tuple[int, int]] = field(default_factory=list)
    requires: list[str] = field(default_factory=list)
    reexports: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)


def read_script(source: bytes, *, module_by_default: bool = False) -> Script:
    """`module_by_default` decides for a file that shows no sign of being either a module or CommonJS."""
    deadline = time.monotonic() + _PARSE_SECONDS

    # Given in pieces, as the parser keeps the interpreter lock for as long as it does not call back.
    def piece(offset: int, _: object) -> bytes:
        return source[offset : offset + _PIECE] if time.monotonic() < deadline else b""

    tree = Parser(_LANGUAGE).parse(piece)
    if time.monotonic() >= deadline:
        raise NotCovered("a script of the package took too long to read")
    found = QueryCursor(_QUERY).captures(tree.root_node)

    def text(node: Node) -> str:
        return source[node.start_byte : node.end_byte].decode(errors="replace")

    if "statement" in found or (module_by_default and not found.keys() & {"commonjs", "require"}):
        exported = (text(node.children[-1]).strip("'\"") for node in found.get("export", []))
        return Script(
            is_module=True,
            has_default="default" in found or "default" in exported,
            imports=[(node.start_byte, node.end_byte, text(node)[1:-1]) for node in found.get("import", [])],
            modes=[
                (node.start_byte, node.end_byte)
                for node in found.get("mode", [])
                if text(node) == "process.env.NODE_ENV"
            ],
        )
    calls = [(call, text(call.children[-1].named_children[0])[1:-1]) for call in found.get("require", [])]
    passed_on = ("assignment_expression", "arguments", "spread_element")
    return Script(
        is_module=False,
        has_default=True,
        requires=sorted({name for _, name in calls}),
        reexports=sorted({name for call, name in calls if call.parent and call.parent.type in passed_on}),
        names=sorted(filter(_NAME.fullmatch, set(map(text, found.get("name", []))))),
    )
