"""What probe.mjs saw of a flow's page. That comes from the sandbox, so all of it is bounded."""

from typing import Annotated

from pydantic import Field

from agent.core.messages import Value

_Texts = Annotated[tuple[Annotated[str, Field(max_length=400)], ...], Field(max_length=200)]


class Moment(Value):
    """The page at one time, without its messages and dialogs. A typed text goes by the index of its step."""

    view: _Texts = ()
    """The headings, text fields and chosen tabs, which tell one view from another at the same address."""
    items: _Texts = ()
    """The text and the ticks of each row of a list or table."""
    listed: Annotated[dict[int, int], Field(max_length=1000)] = {}
    """How often each typed text is shown as an item, and not as a part of a sentence."""
    in_fields: Annotated[frozenset[int], Field(max_length=1000)] = frozenset()
    """The typed texts that a field holds."""
    writes: int = 0
    """It grows when the page sends something to its server, or changes the browser's storage."""
    clicked_item: bool = False
    """The last click was inside a row."""
    is_awaited: bool = False
    """The page is at rest, and an expectation that comes straight after this action is false."""


class Probe(Value):
    """The page before each action, by the action's index; at the flow's end; and after a reload."""

    before: Annotated[dict[int, Moment], Field(max_length=1000)] = {}
    end: Moment | None = None
    reloaded: Moment | None = None
