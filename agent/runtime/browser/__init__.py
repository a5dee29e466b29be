"""Headless Chromium inside the sandbox, kept running between uses."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import TypeVar

from pydantic import BaseModel, JsonValue, ValidationError

from agent.core.actions import Action, Flow
from agent.core.errors import ToolError
from agent.core.messages import Value
from agent.core.wording import _
from agent.runtime.browser.connection import BrowserFailed, Connection
from agent.runtime.browser.report import Visit, port_of
from agent.runtime.browser.survey import Step, Survey
from agent.store.pictures import MAX_SCREENSHOT_BYTES
from sandbox import Sandbox

__all__ = ["Browser", "BrowserFailed", "Servers", "Visit"]

SECONDS = 90
_SECONDS_PER_ACTION = 4
_STEP_SECONDS = 50
_GRACE = 30
_LONGEST_TRAIL = 60
_MOST_PORTS = 100

Reply = TypeVar("Reply", bound=BaseModel)


@dataclass(frozen=True)
class Servers:
    """What the steps that go beyond the page need to know of the app. With no `restart`, that step only reloads."""

    ports: Sequence[int] = ()
    inbox: int | None = None
    clock_file: str | None = None
    restart: Callable[[], Awaitable[None]] | None = None


def _sent(actions: Sequence[Action]) -> list[JsonValue]:
    return [action.model_dump() | ({"call": action.call.model_dump()} if action.call else {}) for action in actions]


class Browser:
    """One driver and one Chromium. They start on first use, and again if they have died. Calls may overlap.

    `wrote` is set when any page sends something that may change a local server's data. The caller clears it.
    `other_ports` has an address for each port that any page asked for beside its own. The caller clears it too.
    `trail` is how the page that `browse` keeps came to be as it is, or None if that takes too many steps.
    """

    def __init__(self, box: Sandbox) -> None:
        self.box = box
        self.wrote = False
        self.other_ports: dict[int, str] = {}
        self.trail: Flow | None = None
        self._connection: Connection | None = None
        self._opening = asyncio.Lock()
        self._browsing = asyncio.Lock()
        self._runs = count(1)

    @property
    def is_open(self) -> bool:
        return self._connection is not None

    async def start(self) -> None:
        """Get ready ahead of the first use. If that fails, the first use tries again and says why."""
        with suppress(BrowserFailed):
            await self.call("start", Value, seconds=SECONDS)

    async def aclose(self) -> None:
        async with self._opening:
            if self._connection:
                self._connection.close(_("It was closed."))

    async def play(
        self,
        flow: Flow,
        servers: Servers | None = None,
        *,
        quiet: float = 0,
        screenshot: bool = True,
        seconds: float | None = None,
        probe: bool = False,
        save: str | None = None,
        restore: str | None = None,
    ) -> Visit:
        """Play a flow with an absolute `url`, from empty browsers.

        The first step waits until the page is ready, and until its network has been silent for `quiet` seconds.
        `save` keeps the visitors as they are at the end, under a label. `restore` takes those for the flow's start.
        """
        options: dict[str, JsonValue] = {"start": flow.start, "probe": probe, "save": save, "restore": restore}
        options["quiet"] = quiet * 1000
        return await self._visit("play", flow.url, flow.actions, servers, options, screenshot, seconds)

    async def browse(
        self,
        url: str | None,
        actions: Sequence[Action] = (),
        servers: Servers | None = None,
        *,
        screens: int = 1,
        empty: bool = False,
    ) -> Visit:
        """Act on the pages that are kept between calls, after loading `url` if one is given.

        Cookies, localStorage and IndexedDB last until a call with `empty`. The screenshot is up to `screens` high.
        """
        async with self._browsing:
            seen = await self._visit("browse", url, actions, servers, {"screens": screens, "empty": empty})
            trail = Flow(url=url) if url else self.trail
            steps = (*trail.actions, *(step for step in seen.steps if step.acts)) if trail else ()
            self.trail = Flow(url=trail.url, actions=steps) if trail and len(steps) <= _LONGEST_TRAIL else None
            return seen

    async def view(self, url: str, *, screens: int = 1) -> Visit:
        """Load a page with a copy of `browse`'s cookies and storage, and leave its page alone."""
        return await self._visit("view", url, (), None, {"screens": screens})

    async def survey(
        self,
        steps: Sequence[Step] = (),
        *,
        start: Flow | None = None,
        hurries: bool = False,
        trees: bool = False,
        final: bool = False,
    ) -> Survey:
        """Take steps on the page that is kept for exploring, and list its controls.

        With `start`, play that flow in an empty browser first. A `final` survey takes a picture and closes the page.
        The page of a start that `hurries` does not wait for its timers. With `trees`, a survey has the accessibility
        tree if it has a new control.
        """
        try:
            survey = await self.call(
                "survey",
                Survey,
                seconds=_seconds_for(start.actions) if start else _STEP_SECONDS + 2 * len(steps),
                start={"url": start.url, "actions": _sent(start.actions), "hurries": hurries, "trees": trees}
                if start
                else None,
                steps=[step.model_dump(mode="json") for step in steps],
                picture_limit=MAX_SCREENSHOT_BYTES if final else 0,
                closes=final,
            )
        except BrowserFailed:
            return Survey(visit=Visit(url=""), missed=True, unreadable=True)
        self._note_ports(survey.visit)
        return survey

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

    def _note_ports(self, seen: Visit) -> None:
        for url in seen.other_ports:
            if (port := port_of(url)) and len(self.other_ports) < _MOST_PORTS:
                self.other_ports.setdefault(port, url)

    async def _visit(
        self,
        op: str,
        url: str | None,
        actions: Sequence[Action],
        servers: Servers | None,
        options: dict[str, JsonValue],
        screenshot: bool = True,
        seconds: float | None = None,
    ) -> Visit:
        seconds = seconds or _seconds_for(actions)
        servers, run = servers or Servers(), next(self._runs)
        request: dict[str, JsonValue] = options | {
            "run": run,
            "url": url,
            "actions": _sent(actions),
            "ports": [*servers.ports],
            "inbox": servers.inbox and f"http://localhost:{servers.inbox}",
            "clockFile": servers.clock_file,
            "picture_limit": MAX_SCREENSHOT_BYTES if screenshot else 0,
        }
        first, *later = *(at for at, action in enumerate(actions, 1) if action.action == "restart"), None
        try:
            seen = await self.call(op, Visit, seconds=seconds, pause=first, **request)
            for pause in later:
                if not seen.paused:
                    break
                try:
                    if servers.restart:
                        await servers.restart()
                except ToolError:
                    await self.call("resume", Value, seconds=seconds, run=run, abandon=True)
                    raise
                seen = await self.call("resume", Visit, seconds=seconds, pause=pause, **request)
        except BrowserFailed as error:
            return Visit(url=(url or "")[:1000], failure=str(error))
        self._note_ports(seen)
        return seen


def _seconds_for(actions: Sequence[Action]) -> float:
    """A long flow on a busy machine must not be taken for a page that hangs."""
    return SECONDS + _SECONDS_PER_ACTION * len(actions)
