"""What a check works with. A clean room provides it, and so does the model's own sandbox when the app is served."""

from pathlib import Path
from typing import Protocol

from agent.runtime.browser import Browser
from agent.runtime.jobs import Jobs
from sandbox import Sandbox


class CheckContext(Protocol):
    command_timeout: float

    @property
    def box(self) -> Sandbox: ...

    @property
    def browser(self) -> Browser: ...

    @property
    def jobs(self) -> Jobs: ...

    @property
    def run_folder(self) -> Path:
        """Where screenshots are kept."""

    def announce(self, check: str) -> None:
        """Show the user which check begins."""
