"""What a flow must be, to be tried as a proof."""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from agent.core.actions import Flow
from agent.core.errors import ToolError
from agent.core.proofs import Proof
from sandbox import WORKSPACE, is_loopback


def validated(flow: Flow, earlier: Iterable[Proof] = ()) -> Flow:
    """The flow as it is stored. Raises ToolError."""
    flow = resolved(flow, earlier)
    if not any(action.is_expectation for action in flow.own_actions):
        raise ToolError("The proof is refused: it expects nothing, so it can't fail. End it with an `expect` action.")
    return flow


def resolved(flow: Flow, earlier: Iterable[Proof]) -> Flow:
    """With the start that it names taken from the `earlier` proofs, and addresses in the app. Raises ToolError."""
    try:
        flow = flow.resolved(proof.flow for proof in earlier if proof.flow)
    except ValueError as error:
        raise ToolError(str(error)) from None
    for call in filter(None, (action.call for action in flow.own_actions)):
        address_in_app(call.path or "/")
    actions = [
        action.model_copy(update={"value": address_in_app(action.value or "")}) if action.action == "goto" else action
        for action in flow.actions
    ]
    return flow.model_copy(update={"url": address_in_app(flow.url), "actions": tuple(actions)})


def address_in_app(url: str) -> str:
    """A path, or an address on loopback."""
    try:
        parts = urlsplit(f"http://{url}" if is_loopback(urlsplit(f"//{url}").hostname or "") else url)
        if parts.scheme in ("http", "https") and is_loopback(parts.hostname or "") and parts.port != 0:
            return parts.geturl()
    except ValueError as error:
        raise ToolError(f"{url!r} is not an address: {error}.") from None
    if parts.scheme or parts.netloc or "\\" in url:
        raise ToolError(f"A proof stays in the app, and {url!r} is outside it. Give a path, such as /login.")
    return "/" + re.sub(rf"^{WORKSPACE}/(?=.*\.html?$)|^/+", "", url)  # Weak models give the page's file.
