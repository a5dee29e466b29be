"""What the calling program brings to a run. Unlike the spec, none of it is stored."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field

from agent.core.events import Emit
from agent.models import SharedRateLimit
from agent.session.client import Client
from agent.session.handle import RunHandle
from agent.settings import Settings
from agent.tools.tool import Tool
from sandbox import Relay, relay_unchanged


@dataclass(frozen=True)
class Host:
    settings: Settings = field(default_factory=Settings.load)
    preview_relay: Relay = field(default=relay_unchanged, kw_only=True)
    """Carries each connection to a preview."""
    on_event: Emit | None = None
    tools: Sequence[Tool] = ()
    handle: RunHandle | None = None
    rate_limit: SharedRateLimit | None = None
    """Runs that share this object all wait when one of them meets a rate limit."""
    slot: Callable[[], AbstractAsyncContextManager[object]] | None = None
    """It is held while the model and the checks work, and not between requests. Waiting for it uses no --max-time."""
    client: Client | None = field(default=None, kw_only=True)
    """An outside program that makes the calls. The run then needs no model."""
