"""Headless Chromium inside the sandbox."""

import json
from collections.abc import Sequence
from importlib.resources import files
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from agent.runtime.browser.report import Visit
from agent.store.screenshots import MAX_BYTES
from sandbox import Sandbox, clip, strip_controls

# The image's own node, with the script on stdin: nothing that a task can write decides what runs.
_NODE = "cd /opt/hutch && exec /usr/bin/env -u NODE_OPTIONS /opt/hutch/node/bin/node --input-type=module"
_STORAGE = "/tmp/browser-storage.json"
_SECONDS = 90


class Action(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    action: Literal["click", "type", "press", "select", "wait"]
    role: str | None = Field(None, description="The element's ARIA role, as the tree shows it.")
    name: str | None = Field(None, description="Its name; with no role, its text, label or placeholder.")
    value: str | None = Field(None, description="The text to type, the key to press or the option to select.")

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.action in ("click", "select", "wait") and not (self.role or self.name):
            raise ValueError(f"{self.action} needs a role or a name")
        if self.action in ("type", "press", "select") and self.value is None:
            raise ValueError(f"{self.action} needs a value")
        return self


async def visit(
    box: Sandbox, url: str, actions: Sequence[Action] = (), *, remember: bool = False, quiet: float = 0.4
) -> Visit:
    """Load a page until its network has been quiet for `quiet` seconds, and act on it.

    Visits that `remember` share cookies, localStorage and IndexedDB for as long as the sandbox lives.
    """
    request = {
        "url": url,
        "actions": [action.model_dump() for action in actions],
        "storage": _STORAGE if remember else None,
        "quiet": quiet * 1000,
        "seconds": _SECONDS,
        "picture_limit": MAX_BYTES,
    }
    script = f"const request = {json.dumps(request)};\n".encode() + (files(__name__) / "driver.mjs").read_bytes()
    result = await box.run(_NODE, stdin=script, timeout=_SECONDS + 30, keep=2 * MAX_BYTES)
    try:
        return Visit.model_validate_json(result.stdout)
    except ValidationError:
        cause = "It ran out of memory." if result.out_of_memory else clip(strip_controls(result.stderr), 1000)
        return Visit(url=url[:1000], failure=f"The browser gave no usable report. {cause}".strip())
