"""What a visitor does in the browser, and what they expect to see."""

import re
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from agent.core.messages import Value

Text = Annotated[str, Field(max_length=2000)]

_EXPECTATIONS = ("expect", "expect_gone", "expect_style", "download")
_NEED_TARGET = ("click", "double_click", "select", "check", "uncheck", "hover", "drag", "download", "wait")
NEED_VALUE = ("type", "press", "select", "drag", "upload", "goto", "viewport", "expect_style")


def _is_viewport(text: str) -> bool:
    size = re.fullmatch(r"([0-9]+) ?[x×] ?([0-9]+)", text)
    return size is not None and all(200 <= int(side) <= 4000 for side in size.groups())


class Action(Value):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    action: Literal[
        "click",
        "double_click",
        "type",
        "press",
        "select",
        "check",
        "uncheck",
        "hover",
        "drag",
        "upload",
        "download",
        "goto",
        "reload",
        "viewport",
        "wait",
        "expect",
        "expect_gone",
        "expect_style",
    ]
    role: Text | None = Field(None, description="The element's ARIA role, as the tree shows it.")
    name: Text | None = Field(None, description="Its name; with no role, its text, label or placeholder.")
    within: Text | None = Field(None, description="Text of the row, card or section that holds it.")
    value: Text | None = Field(None, description="What to type, press, select or expect.")

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.action in (*_NEED_TARGET, "expect", "expect_gone") and not (self.role or self.name):
            raise ValueError(f"{self.action} needs a role or a name")
        if self.action in NEED_VALUE and self.value is None:
            raise ValueError(f"{self.action} needs a value")
        if self.action == "viewport" and not _is_viewport(self.value or ""):
            raise ValueError("viewport needs a width and a height from 200 to 4000, such as 390x844")
        if self.action == "expect_style" and not re.fullmatch(r"\s*[\w-]+\s*:\s*[^\s;].*", self.value or "", re.S):
            raise ValueError('expect_style needs a property and a value, such as "color: red"')
        return self

    @property
    def is_expectation(self) -> bool:
        return self.action in _EXPECTATIONS

    @property
    def acts(self) -> bool:
        """Whether it does something to the app, and does not only look at it."""
        return self.action not in ("wait", "expect", "expect_gone", "expect_style")

    @property
    def uses_app(self) -> bool:
        """A change of the window's size only looks at the app in another way."""
        return self.acts and self.action != "viewport"

    def __str__(self) -> str:
        words = [self.action, self.role, self.name and f'"{self.name}"', self.within and f'within "{self.within}"']
        return " ".join(filter(None, words)) + ("" if self.value is None else f": {self.value}")


class Flow(Value):
    """What a visitor does, from a new browser. `url` is a path on the app's page server, or a full address."""

    url: str = "/"
    actions: tuple[Action, ...] = ()

    @property
    def steps(self) -> list[str]:
        return [f"open {self.url}", *map(str, self.actions)]
