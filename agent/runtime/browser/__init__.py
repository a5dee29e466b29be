"""Headless Chromium inside the sandbox."""

import json
from collections.abc import Sequence
from importlib.resources import files

from pydantic import ValidationError

from agent.proofs import Action
from agent.runtime.browser.report import Visit
from agent.store.screenshots import MAX_BYTES
from sandbox import Sandbox, clip, strip_controls

# The image's own node, with the script on stdin: nothing that a task can write decides what runs.
_NODE = "cd /opt/hutch && exec /usr/bin/env -u NODE_OPTIONS /opt/hutch/node/bin/node --input-type=module"
_STORAGE = "/tmp/browser-storage.json"
_SECONDS = 90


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
