"""Turns an OpenAPI or Swagger document into one passage for each operation, with its schemas written out."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any
from urllib.parse import unquote

import yaml

from agent.core.wording import _
from agent.knowledge.chunking import Chunk, pack
from agent.models.json_values import as_dict, as_text

Lines = dict[tuple[str, ...], int]
"""The lines of the keys near a document's top."""
MAX_OPERATION = 4000
MAX_OPERATIONS = 10_000
_OVERVIEW = 100_000
_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")
_GENERAL = ("info", "servers", "host", "basePath", "schemes", "security", "securityDefinitions", "tags")
_DEPTHS = (24, 10, 8, 6, 4, 2)
_MAX_KEYS = 500


def looks_like_spec(text: str) -> bool:
    return bool(re.search(r"""(?m)(?:^["']?|")(?:openapi|swagger)["']?\s{0,9}:\s{0,9}["']?[23]\.\d""", text))


def operations(spec: dict[str, Any], lines: Lines) -> Iterator[Chunk]:
    title = as_text(as_dict(spec.get("info")).get("title"))[:100]
    general = {key: spec[key] for key in _GENERAL if key in spec}
    if schemes := as_dict(spec.get("components")).get("securitySchemes"):
        general["securitySchemes"] = schemes
    overview = _render(spec, general, _OVERVIEW)
    yield from pack(((lines.get(("info",), 1), line) for line in overview.split("\n")), title)
    count = 0
    for section in ("paths", "webhooks"):
        if not isinstance(items := spec.get(section) or {}, dict):
            raise ValueError(_("`{section}` is not a mapping", section=section))
        for path, item in items.items():
            if reference := as_text(as_dict(item).get("$ref")):
                item = _resolve(spec, reference)
                if item is None:
                    yield Chunk(lines.get((section, path), 1), title, f"{path[:300]}: see {reference[:300]}")
            for method in _METHODS:
                if not isinstance(operation := as_dict(item).get(method), dict):
                    continue
                if (count := count + 1) > MAX_OPERATIONS:
                    raise ValueError(_("it has more than {most:,} operations", most=MAX_OPERATIONS))
                # The summary goes first, since embedding models read only the start.
                fields = {key: operation[key] for key in ("summary", "description") if key in operation}
                fields |= {f"{key} of the path": item[key] for key in ("parameters", "servers") if key in item}
                fields |= dict(islice(operation.items(), _MAX_KEYS))
                head = f"{method.upper()} {path[:300]}\n"
                line = lines.get((section, path, method)) or lines.get((section, path), 1)
                yield Chunk(line, title, head + _render(spec, fields, MAX_OPERATION - len(head)))


def _render(spec: dict[str, Any], fields: dict[str, Any], limit: int) -> str:
    """Show fewer levels until the text fits, so that a large request does not crowd out the responses."""
    for depth in _DEPTHS:
        text = ""
        for part in _fields(spec, fields, depth, limit // 3):
            text += part
            if len(text) > limit:
                break
        else:
            return text.rstrip()
    return f"{text[: limit - 1]}…"


def _fields(spec: dict[str, Any], fields: dict[str, Any], depth: int, longest: int) -> Iterator[str]:
    # Each step yields some text, so the caller's length limit also limits the work that YAML aliases can cause.
    def write(value: Any, depth: int, open_refs: tuple[str, ...]) -> Iterator[str]:
        if isinstance(value, dict) and (reference := as_text(value.get("$ref"))[:500]):
            target = _resolve(spec, reference)
            name = reference if target is None else reference.rpartition("/")[2]
            if target is None or reference in open_refs or depth <= 0 or len(open_refs) > _DEPTHS[0]:
                yield f"<{name}>"
                return
            yield f"{name} "
            yield from write(target, depth, (*open_refs, reference))
            if len(value) == 1:
                return
            yield " "
        if not isinstance(value, dict | list):
            text = value if isinstance(value, str) else json.dumps(value)
            yield (text[:longest] + "…" * (len(text) > longest)).strip() or '""'
        elif depth <= 0:
            yield "…"
        elif isinstance(value, list):
            yield "["
            for index, item in enumerate(value):
                yield ", " * bool(index)
                yield from write(item, depth - 1, open_refs)
            yield "]"
        else:
            yield "{"
            for index, key in enumerate(key for key in value if key != "$ref" or not isinstance(value[key], str)):
                yield f"{', ' * bool(index)}{key[:200]}: "
                yield from write(value[key], depth - 1, open_refs)
            yield "}"

    for key, value in fields.items():
        yield f"{key[:200]}: "
        yield from write(value, depth, ())
        yield "\n"


def _resolve(spec: dict[str, Any], reference: str) -> Any:
    """What a reference into the same file names, or None. Other files and addresses are never opened."""
    if not reference.startswith("#/"):
        return None
    node: Any = spec
    for step in unquote(reference[2:500]).split("/"):
        if isinstance(node, list):
            node = node[int(step)] if step.isdecimal() and int(step) < len(node) else None
        else:
            node = as_dict(node).get(step.replace("~1", "/").replace("~0", "~"))
    return node


_KEY_DEPTH = 3
_MAX_DEPTH = 100
_MAX_MERGED = 1_000_000
_JSON_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*+:)?|[{}\[\]\n]')


def from_json(text: str) -> tuple[Any, Lines]:
    """Bad input raises ValueError, as it does in `from_yaml`."""
    try:
        document = json.loads(text)
    except RecursionError:
        raise ValueError(_("it is nested too deeply")) from None
    lines: Lines = {}
    keys: list[str] = []
    line = 1
    for token in _JSON_TOKEN.finditer(text):
        if token[0] in "{[":
            keys.append("")
        elif token[0] in "}]":
            keys.pop()
        elif token[2] and len(keys) <= _KEY_DEPTH:
            keys[-1] = json.loads(token[1])
            lines[tuple(keys)] = line
        line += token[0].count("\n")
    return document, lines


def from_yaml(text: str) -> tuple[Any, Lines]:
    """Scalars stay text, as written. This reads parser events, as PyYAML's loader limits neither nesting nor merges."""
    events = yaml.parse(text, yaml.CSafeLoader)
    lines: Lines = {}
    anchors: dict[str, Any] = {}
    merged = 0

    def build(event: Any, path: tuple[str, ...]) -> Any:
        nonlocal merged
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise ValueError(_("the alias *{anchor} has no anchor", anchor=event.anchor))
            return anchors[event.anchor]
        if isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor or ""] = event.value
            return event.value
        if len(path) + 1 >= _MAX_DEPTH:
            raise ValueError(_("it is nested too deeply"))
        value: Any = {} if isinstance(event, yaml.MappingStartEvent) else []
        anchors[event.anchor] = value
        while not isinstance(child := next(events), yaml.CollectionEndEvent):
            item = build(child, (*path, ""))
            if isinstance(value, list):
                value.append(item)
            elif not isinstance(item, str):
                raise ValueError(_("a key is not text"))
            else:
                if len(path) < _KEY_DEPTH and child.start_mark:
                    lines[*path, item] = child.start_mark.line + 1
                value[item] = build(next(events), (*path, item))
        if isinstance(value, dict) and (bases := value.pop("<<", None)):
            for base in bases if isinstance(bases, list) else [bases]:
                if (merged := merged + len(base) + 1) > _MAX_MERGED:
                    raise ValueError(_("its merge keys expand too far"))
                if isinstance(base, dict):
                    value.update({key: item for key, item in base.items() if key not in value})
        return value

    try:
        documents = [build(event, ()) for event in events if isinstance(event, yaml.NodeEvent)]
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).replace('in "<unicode string>",', "at").split())) from None
    return documents[0] if documents else None, lines
