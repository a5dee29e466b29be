"""A browser action as a model writes it, often in the words of Playwright or of another agent."""

from typing import Annotated, Any, get_args

from pydantic import BeforeValidator

from agent.core.proofs import NEED_VALUE, Action
from agent.tools.slips import Synonyms, meant, renamed

_KINDS = get_args(Action.model_fields["action"].annotation)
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


def _as_meant(step: Any) -> Any:
    if not isinstance(step, dict):
        return step
    step = renamed(step, Action.model_fields, _FIELD_WORDS)
    if not isinstance(step.get("action"), str):
        return step
    kind = step["action"] = meant(step["action"], _KINDS, _KIND_WORDS)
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


Actions = tuple[Annotated[Action, BeforeValidator(_as_meant)], ...]
