"""What exploring needs of a running app."""

from pathlib import Path
from typing import Protocol

from agent.runtime.browser import Browser


class App(Protocol):
    browser: Browser
    run_folder: Path

    @property
    def url(self) -> str:
        """The front page's address. Its port may change at a reset."""

    async def reset(self) -> None:
        """Put the servers' data back as the checkpoint has it. Raises ToolError if they do not start again."""
