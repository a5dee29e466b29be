"""Repairs a model's arguments, where only one meaning is possible.

Models are trained on other agents' tools, and bring those habits along. Whatever is unclear is left as it
came, so that validation refuses it.
"""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BeforeValidator, WithJsonSchema

from agent.core.actions import KINDS, NEED_VALUE, Action
from agent.core.notation import split_kind
from agent.tools.schema import Schema, resolved

Synonyms = Mapping[str, str]
"""For each name, the words that models use in its place."""

_NAMES: Synonyms = {
    "path": "file_path filepath file filename file_name target_file absolute_path relative_path directory dir dir_path",
    "content": "contents text file_text file_content",
    "old_text": "old_string old_str old old_content search find",
    "new_text": "new_string new_str new new_content replace replacement",
    "offset": "start_line",
    "pattern": "regex query",
    "glob": "include file_pattern",
    "command": "cmd script",
    "working_directory": "cwd workdir working_dir directory dir",
    "timeout": "timeout_seconds timeout_sec",
    "id": "process_id job_id",
    "actions": "steps",
    "requirement": "requirement_id requirement_number number id",
}
_REMARKS = ("description", "explanation", "reason", "reasoning", "thought", "justification", "comment", "purpose")
_JSON_FILE = re.compile(r"\.(\w*json[c5]?|webmanifest|(babel|eslint|prettier|swc)rc)$")


def known_name(word: str, known: Collection[str], synonyms: Synonyms) -> str:
    """The one known name that a word stands for, or else the word."""
    if word in known:
        return word
    spelling = _letters(word)
    names = [name for name in known if _letters(name) == spelling]
    names = names or [name for name in known if spelling in map(_letters, synonyms.get(name, "").split())]
    return names[0] if len(names) == 1 else word


def renamed(arguments: dict[str, Any], known: Collection[str], synonyms: Synonyms = _NAMES) -> dict[str, Any]:
    """Of two names for one argument that disagree, the second stays as it is."""
    result = dict(arguments)
    for word, value in arguments.items():
        name = known_name(word, known, synonyms)
        if name != word and result.get(name) in (None, value):
            result[name] = result.pop(word)
    return result


def repaired(value: Any, schema: Schema, definitions: Schema) -> Any:
    schema = resolved(schema, definitions)[0]
    kind = schema.get("type")
    if isinstance(value, str) and kind in ("array", "object"):
        with suppress(ValueError, RecursionError):
            value = parsed if isinstance(parsed := json.loads(value), list | dict) else value
    if kind == "array" and isinstance(value, list | dict):
        items = value if isinstance(value, list) else [value] if value else []
        return [repaired(item, schema.get("items", {}), definitions) for item in items]
    if isinstance(value, dict) and (fields := schema.get("properties")) is not None:
        if schema.get("additionalProperties") is False:  # Otherwise, an unknown name is allowed.
            value = _with_known_fields(value, fields)
        return {name: repaired(item, fields.get(name, {}), definitions) for name, item in value.items()}
    return value


def _with_known_fields(arguments: dict[str, Any], fields: Schema) -> dict[str, Any]:
    arguments = {
        name: value
        for name, value in renamed(arguments, fields).items()
        if name in fields or not (name in _REMARKS or value is None)
    }
    texts = {name for name, field in fields.items() if field.get("type") == "string"}
    match arguments:
        case {"path": str(path), "content": dict() | list() as data} if "content" in texts and _JSON_FILE.search(path):
            if not _could_be_lines(data):
                arguments["content"] = json.dumps(data, ensure_ascii=False, indent=2) + "\n"
        case {"command": ["bash" | "sh", "-c" | "-lc", str(script)]} if "command" in texts:
            arguments["command"] = script
    return arguments


def _could_be_lines(data: object) -> bool:
    return isinstance(data, list) and bool(data) and isinstance(data[0], str) and data[0].startswith(("{", "["))


def _letters(word: str) -> str:
    return re.sub(r"[-_ ]", "", word).lower()


_KIND_WORDS: Synonyms = {
    "click": "tap",
    "double_click": "dblclick",
    "type": "fill input type_text",
    "press": "key keypress press_key",
    "select": "select_option",
    "drag": "drag_to drag_and_drop",
    "upload": "upload_file set_input_files",
    "goto": "navigate visit",
    "reload": "refresh",
    "viewport": "resize set_viewport set_viewport_size",
    "wait": "wait_for",
    "expect": "assert expect_text expect_visible assert_text assert_visible",
    "expect_gone": "expect_hidden expect_not_visible assert_hidden assert_not_visible",
}
_FIELD_WORDS: Synonyms = {"action": "type kind", "name": "label placeholder"}
_VALUE_WORDS = {"press": "key", "select": "option", "goto": "url path", "upload": "file path", "drag": "to"}


def _repaired_action(step: Any) -> Any:
    if isinstance(step, str) and step.lstrip().startswith("{"):  # A provider made an object fit the schema.
        with suppress(ValueError, RecursionError):
            step = json.loads(step)
    if isinstance(step, str):
        kind, words = split_kind(step)
        return f"{known_name(kind, KINDS, _KIND_WORDS)} {words}"
    if not isinstance(step, dict):
        return step
    step = renamed(step, Action.model_fields, _FIELD_WORDS)
    step = _with_known_fields(step, {name: {} for name in Action.model_fields})
    if not isinstance(step.get("action"), str):
        return step
    kind = step["action"] = known_name(step["action"], KINDS, _KIND_WORDS)
    # `text` is what to enter, or else the target's text: a click on "Save" must not go to the first button.
    if kind in NEED_VALUE or (step.get("name") and kind.startswith("expect")):
        step = renamed(step, ["value"], {"value": f"text {_VALUE_WORDS.get(kind, '')}"})
    elif "text" in step:
        step = renamed(step, ["name"], {"name": "text"})
    elif not step.get("role") and not step.get("name") and kind != "wait":  # There, a value may be a time.
        step = renamed(step, ["name"], {"name": "value"})
    if kind == "viewport" and step.keys() == {"action", "width", "height"}:
        return {"action": kind, "value": f"{step['width']}x{step['height']}"}
    if unknown := [name for name in step if name not in Action.model_fields]:
        raise ValueError(f"an action has no {unknown[0][:50]!r}, only {', '.join(Action.model_fields)}")
    return step


def _as_list(steps: Any) -> Any:
    return [line for line in steps.split("\n") if line.strip()] if isinstance(steps, str) else steps


_Line = Annotated[Action, BeforeValidator(_repaired_action), WithJsonSchema({"type": "string"})]
Actions = Annotated[tuple[_Line, ...], BeforeValidator(_as_list)]
"""The model is shown the one-line form. It may send objects too."""
