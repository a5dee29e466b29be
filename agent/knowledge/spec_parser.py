"""Parses JSON or YAML, and notes the lines of the keys near the top. Bad input raises ValueError."""

import json
import re
from typing import Any

import yaml

Lines = dict[tuple[str, ...], int]
_KEY_DEPTH = 3
_MAX_DEPTH = 100
_MAX_MERGED = 1_000_000
_JSON_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*+:)?|[{}\[\]\n]')


def from_json(text: str) -> tuple[Any, Lines]:
    try:
        document = json.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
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
                raise ValueError(f"the alias *{event.anchor} has no anchor")
            return anchors[event.anchor]
        if isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor or ""] = event.value
            return event.value
        if len(path) + 1 >= _MAX_DEPTH:
            raise ValueError("it is nested too deeply")
        value: Any = {} if isinstance(event, yaml.MappingStartEvent) else []
        anchors[event.anchor] = value
        while not isinstance(child := next(events), yaml.CollectionEndEvent):
            item = build(child, (*path, ""))
            if isinstance(value, list):
                value.append(item)
            elif not isinstance(item, str):
                raise ValueError("a key is not text")
            else:
                if len(path) < _KEY_DEPTH and child.start_mark:
                    lines[*path, item] = child.start_mark.line + 1
                value[item] = build(next(events), (*path, item))
        if isinstance(value, dict) and (bases := value.pop("<<", None)):
            for base in bases if isinstance(bases, list) else [bases]:
                if (merged := merged + len(base) + 1) > _MAX_MERGED:
                    raise ValueError("its merge keys expand too far")
                if isinstance(base, dict):
                    value.update({key: item for key, item in base.items() if key not in value})
        return value

    try:
        documents = [build(event, ()) for event in events if isinstance(event, yaml.NodeEvent)]
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).replace('in "<unicode string>",', "at").split())) from None
    return documents[0] if documents else None, lines
