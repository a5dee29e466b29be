"""What a driver is, and what it works with."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import KW_ONLY, dataclass, field

from agent.checks.checker import Checker
from agent.context.notices import Notices
from agent.control.asking import Questions
from agent.control.data_guard import DataGuard
from agent.control.meter import RunMeter
from agent.core.events import Emit, Finished
from agent.core.spec import Spec
from agent.core.wording import _
from agent.models import SharedRateLimit
from agent.runtime.tool_context import ToolContext
from agent.settings import Settings
from agent.store.run_store import RunStore
from agent.tools.tool import Tool


@dataclass(frozen=True)
class Resources:
    """What the calling program lends to a run."""

    settings: Settings = field(default_factory=Settings.load)
    on_event: Emit | None = None
    tools: Sequence[Tool] = ()
    _: KW_ONLY
    rate_limit: SharedRateLimit | None = None
    """Runs that share this object all wait when one of them meets a rate limit."""
    slot: Callable[[], AbstractAsyncContextManager[object]] | None = None
    """It is held while the model and the checks work, and not while the run waits for the user. Waiting for it uses
    no --max-time."""
    load_settings: Callable[[], Settings] | None = None
    """An open run calls it before it goes on, so that a key or a model that was corrected is used."""
    page_port: int | None = None
    """The port of the page that shows the previews in a frame."""
    driver: "Driver | None" = None
    """It does the work, whatever the spec says."""


@dataclass(frozen=True)
class Workplace:
    """What a run gives its driver for one stretch of work."""

    store: RunStore
    context: ToolContext
    resources: Resources
    checker: Checker
    notices: Notices
    meter: RunMeter
    questions: Questions | None
    """None if there is no user to ask."""
    guard: DataGuard

    async def catch_up(self) -> None:
        """Start the sandbox, and store what changed while Hutch was not at work."""
        sandbox = self.context.sandbox
        await sandbox.start()
        await sandbox.retry_on_restart(lambda: self.store.catch_up(sandbox.box))


class Driver(ABC):
    """Who does the work."""

    uses_workspace = True
    """Whether the app is served from the workspace afterwards."""

    @abstractmethod
    def name(self, spec: Spec, settings: Settings) -> str:
        """What the run's results give as its model. Raises UsageError if it needs one, and none is set."""

    @abstractmethod
    async def work(self, place: Workplace) -> Finished:
        """Take the waiting requests, and return the verdict. If one still waits then, the run picks a driver anew."""

    def stopped(self, store: RunStore, reason: str | None) -> Finished:
        return Finished(status="interrupted", reason=reason or _("Stopped by the user."))
