"""What exploring needs of a running app."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from agent.core.proofs import Flow
from agent.runtime.browser import Browser
from agent.runtime.browser.survey import Step, Survey


class App(Protocol):
    browser: Browser
    run_folder: Path
    refused_hosts: Counter[str]
    """How often the sandbox has refused each outside host, to the browser or to a server."""

    @property
    def url(self) -> str:
        """The front page's address. Its port may change at a reset, and it is empty while the server is down."""

    async def reset(self) -> None:
        """Put the servers' data back as the checkpoint has it. Raises ToolError if they do not start again."""


async def survey_app(app: App, steps: Sequence[Step] = (), *, start: Flow | None = None, final: bool = False) -> Survey:
    """`Browser.survey`, with what only the host can see: a refused host that the page did not ask for."""
    before = app.refused_hosts.copy()
    survey = await app.browser.survey(steps, start=start, final=final)
    by_server = set(app.refused_hosts - before) - {request.host for request in survey.visit.requests}
    return survey.model_copy(update={"server_was_refused": True}) if by_server else survey
