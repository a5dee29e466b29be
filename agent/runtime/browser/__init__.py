"""Headless Chromium inside the sandbox, kept running between uses."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

from pydantic import BaseModel, JsonValue, ValidationError

from agent.core.actions import Action, Flow
from agent.core.messages import Value
from agent.core.wording import _
from agent.runtime.browser.connection import BrowserFailed, Connection
from agent.runtime.browser.report import Visit
from agent.runtime.browser.survey import Step, Survey
from agent.store.pictures import MAX_SCREENSHOT_BYTES
from sandbox import Sandbox

__all__ = ["Browser", "BrowserFailed", "Visit"]

SECONDS = 90
_STEP_SECONDS = 50
_GRACE = 30
_LONGEST_TRAIL = 60

Reply = TypeVar("Reply", bound=BaseModel)


class Browser:
    """One driver and one Chromium. They start on first use, and again if they have died. Calls may overlap.

    `wrote` is set when any page sends something that may change a local server's data. The caller clears it.
    `trail` is how the page that `browse` keeps came to be as it is, or None if that takes too many steps.
    """

    def __init__(self, box: Sandbox) -> None:
        self.box = box
        self.wrote = False
        self.trail: Flow | None = None
        self._connection: Connection | None = None
        self._opening = asyncio.Lock()
        self._browsing = asyncio.Lock()

    async def start(self) -> None:
        """Get ready ahead of the first use. If that fails, the first use tries again and says why."""
        with suppress(BrowserFailed):
            await self.call("start", Value, seconds=SECONDS)

    async def aclose(self) -> None:
        async with self._opening:
            if self._connection:
                self._connection.close(_("It was closed."))

    async def play(self, flow: Flow, *, quiet: float = 0, screenshot: bool = True, seconds: float = SECONDS) -> Visit:
        """Play a flow with an absolute `url`, from an empty browser.

        The first step waits until the page is ready, and until its network has been silent for `quiet` seconds.
        """
        return await self._visit("play", flow.url, flow.actions, quiet=quiet, screenshot=screenshot, seconds=seconds)

    async def browse(self, url: str | None, actions: Sequence[Action] = (), *, screens: int = 1) -> Visit:
        """Act on the page that is kept between calls, after loading `url` if one is given.

        Its cookies, localStorage and IndexedDB last as long as the sandbox. The screenshot is up to `screens` high.
        """
        async with self._browsing:
            seen = await self._visit("browse", url, actions, screens=screens)
            trail = Flow(url=url) if url else self.trail
            steps = (*trail.actions, *(step for step in seen.steps if step.acts)) if trail else ()
            self.trail = Flow(url=trail.url, actions=steps) if trail and len(steps) <= _LONGEST_TRAIL else None
            return seen

    async def view(self, url: str, *, screens: int = 1) -> Visit:
        """Load a page with a copy of `browse`'s cookies and storage, and leave its page alone."""
        return await self._visit("view", url, (), screens=screens)

    async def survey(self, steps: Sequence[Step] = (), *, start: Flow | None = None, final: bool = False) -> Survey:
        """Take steps on the page that is kept for exploring, and list its controls.

        With `start`, play that flow in an empty browser first. A `final` survey takes a picture and closes the page.
        """
        try:
            return await self.call(
                "survey",
                Survey,
                seconds=SECONDS if start else _STEP_SECONDS + 2 * len(steps),
                start=start.model_dump(mode="json") if start else None,
                steps=[step.model_dump(mode="json") for step in steps],
                picture_limit=MAX_SCREENSHOT_BYTES if final else 0,
                closes=final,
            )
        except BrowserFailed:
            return Survey(visit=Visit(url=""), missed=True, unreadable=True)

    async def call(self, op: str, reply: type[Reply], *, seconds: float, **arguments: JsonValue) -> Reply:
        """Run one of the operations in driver.mjs, or raise BrowserFailed.

        The operation keeps to `seconds` by itself. A driver that is well past that is ended.
        """
        request: dict[str, JsonValue] = {**arguments, "op": op, "seconds": seconds}
        try:
            result = await self._send(request, seconds + _GRACE)
        except BrowserFailed as error:
            if error.begun:
                raise
            result = await self._send(request, seconds + _GRACE)
        try:
            return reply.model_validate(result)
        except ValidationError:
            raise BrowserFailed(_("Its answer was malformed.")) from None

    async def _send(self, request: dict[str, JsonValue], seconds: float) -> JsonValue:
        async with self._opening:
            if self._connection is None or self._connection.failure is not None:
                self._connection = await Connection.open(self.box, self._note_write)
        try:
            return await self._connection.call(request, seconds)
        except BrowserFailed:
            if failure := self.box.channel.failure:  # The sandbox is gone, and the page is not to blame.
                raise failure from None
            raise

    def _note_write(self) -> None:
        self.wrote = True

    async def _visit(
        self,
        op: str,
        url: str | None,
        actions: Sequence[Action],
        *,
        quiet: float = 0,
        screenshot: bool = True,
        screens: int = 1,
        seconds: float = SECONDS,
    ) -> Visit:
        steps: list[JsonValue] = [action.model_dump() for action in actions]
        limit = MAX_SCREENSHOT_BYTES if screenshot else 0
        try:
            return await self.call(
                op,
                Visit,
                seconds=seconds,
                url=url,
                actions=steps,
                quiet=quiet * 1000,
                picture_limit=limit,
                screens=screens,
            )
        except BrowserFailed as error:
            return Visit(url=(url or "")[:1000], failure=str(error))
