"""What a tool or a check is handed."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from agent.core.events import Event, Live
from agent.runtime.browser import Browser
from agent.runtime.jobs import Jobs
from agent.runtime.services import WorkspaceServices
from agent.runtime.supervisor import SandboxSupervisor
from sandbox import Sandbox


@dataclass
class ToolContext:
    sandbox: SandboxSupervisor
    command_timeout: float
    approve: Callable[[str, str], Awaitable[None]] | None = None
    """Takes a command and its folder, and raises ToolError if it may not run."""

    @property
    def box(self) -> Sandbox:
        return self.sandbox.box

    @property
    def browser(self) -> Browser:
        return self.sandbox.browser

    @property
    def jobs(self) -> Jobs:
        return self.sandbox.jobs

    @property
    def services(self) -> WorkspaceServices:
        return self.sandbox.services

    @property
    def run_folder(self) -> Path:
        return self.sandbox.workspace.parent

    def announce(self, check: str) -> None:
        self.emit(Live("check", check))

    def emit(self, event: Event | Live) -> None:
        self.sandbox.emit(event)
