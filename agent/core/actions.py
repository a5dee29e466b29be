"""What a visitor does in the browser, and what they expect to see."""

import re
from collections.abc import Iterable
from typing import Annotated, Literal, Self, get_args

from pydantic import ConfigDict, Field, model_validator

from agent.core.calls import Call
from agent.core.messages import Value
from agent.core.notation import Rest, read_fields, split_kind, write

MAX_TEXT = 2000
Text = Annotated[str, Field(max_length=MAX_TEXT)]

Kind = Literal[
    "click",
    "double_click",
    "dismiss",
    "type",
    "press",
    "select",
    "check",
    "uncheck",
    "hover",
    "drag",
    "scroll",
    "upload",
    "download",
    "goto",
    "reload",
    "viewport",
    "wait",
    "expect",
    "expect_gone",
    "expect_style",
    "expect_count",
    "expect_order",
    "expect_enabled",
    "expect_disabled",
    "expect_url",
    "expect_clipboard",
    "expect_mail",
    "follow_mail",
    "as",
    "request",
    "clock",
    "restart",
    "remember",
    "from",
]
KINDS: tuple[Kind, ...] = get_args(Kind)

_NEED_TARGET = (
    *("click", "double_click", "dismiss", "select", "check", "uncheck", "hover", "drag", "download", "wait"),
    *("expect", "expect_gone", "expect_count", "expect_enabled", "expect_disabled", "expect_mail"),
)
ONLY_VALUE = ("goto", "viewport", "expect_url", "expect_clipboard", "as", "request", "clock", "remember", "from")
NEED_VALUE = ("type", "press", "select", "drag", "upload", "expect_style", "expect_count", "expect_order", *ONLY_VALUE)

_PLACE = r"top|bottom|[+-]?[0-9]{1,6}"
_STYLE = r"\s*[\w-]+\s*:\s*[^\s;].*"
_DAY = r"[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])|\{today([+-][0-9]{1,4})?\}"
_TIME = r"([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?"
_FORMS = {
    "expect_style": (_STYLE, 'a property and a value, such as "color: red"'),
    "expect_count": (r"[0-9]{1,6}", "a number, as in: expect_count listitem: 3"),
    "expect_order": (r"[^|]*[^|\s][^|]*(\|[^|]*[^|\s][^|]*)+", "two texts or more, as in: expect_order Ann | Bob"),
    "scroll": (_PLACE, "a target, or top, bottom, or pixels such as +600"),
    "clock": (
        rf"\+([0-9]{{1,5}} ?[smhd] ?)+|({_DAY})([ T]{_TIME})?|{_TIME}",
        "a time such as 2030-01-31 23:59, {today+1} 09:00 or 09:00, or an advance in s, m, h or d, such as +2h",
    ),
    **dict.fromkeys(("as", "remember", "from"), (r"\S.{0,59}", "a name of up to 60 characters")),
}


def _is_viewport(text: str) -> bool:
    size = re.fullmatch(r"([0-9]+) ?[x×] ?([0-9]+)", text)
    return size is not None and all(200 <= int(side) <= 4000 for side in size.groups())


def _fields_of(line: str) -> dict[str, str]:
    if len(line) > 4 * MAX_TEXT:
        raise ValueError(f"a step has at most {4 * MAX_TEXT} characters")
    kind, words = split_kind(line)
    if kind not in KINDS:
        raise ValueError(f"a step starts with one of {', '.join(KINDS)}")
    if kind in ("reload", "restart") and words:
        raise ValueError(f"{kind} takes nothing more")
    colons = len(re.findall("[:：]", words))
    if kind in ONLY_VALUE or (kind == "scroll" and re.fullmatch(_PLACE, words)):
        rest = Rest.ONLY_VALUE
    elif kind == "expect_order" or (kind, colons) in (("expect_style", 1), ("press", 0), ("upload", 0)):
        rest = Rest.VALUE
    else:
        rest = Rest.TARGET_AND_VALUE if kind in (*NEED_VALUE, "expect_mail") else Rest.TARGET
    return {"action": kind, **read_fields(words, rest, expects=kind.startswith("expect"))}


class Action(Value):
    """One step. It is given as these fields, or as the line that `str` makes of it."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    action: Kind
    role: Text | None = Field(None, description="The element's ARIA role, as the tree shows it.")
    name: Text | None = Field(None, description="Its name; with no role, its text, label or placeholder.")
    within: Text | None = Field(None, description="Text of the row, card or section that holds it.")
    value: Text | None = Field(None, description="What to type, press, select or expect.")

    @model_validator(mode="before")
    @classmethod
    def _from_line(cls, given: object) -> object:
        return _fields_of(given) if isinstance(given, str) else given

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        has_target = bool(self.role or self.name)
        if self.action in _NEED_TARGET and not has_target:
            raise ValueError(f"{self.action} needs a role or a name")
        if self.action in NEED_VALUE and self.value is None:
            raise ValueError(f"{self.action} needs a value")
        if self.action == "viewport" and not _is_viewport(self.value or ""):
            raise ValueError("viewport needs a width and a height from 200 to 4000, such as 390x844")
        if self.action in _FORMS and (self.value is not None or not has_target):
            pattern, wanted = _FORMS[self.action]
            if not re.fullmatch(pattern, self.value or "", re.S):
                raise ValueError(f"{self.action} needs {wanted}")
        if self.action == "request":
            Call.read(self.value or "")
        return self

    @classmethod
    def read(cls, line: str) -> Self:
        return cls.model_validate(line)

    @property
    def call(self) -> Call | None:
        return Call.read(self.value or "") if self.action == "request" else None

    @property
    def is_expectation(self) -> bool:
        """A `download` and a `request` with a status act as well."""
        return self.action.startswith("expect") or self.action == "download" or bool(self.call and self.call.status)

    @property
    def only_looks(self) -> bool:
        return self.action.startswith("expect") or self.action == "wait" or bool(self.call and self.call.only_reads)

    @property
    def acts(self) -> bool:
        """Whether the steps after it may depend on it."""
        return not self.only_looks and self.action not in ("remember", "from")

    @property
    def sets_scene(self) -> bool:
        """It changes who looks at the app, when or how, and asks nothing of the app."""
        return self.action in ("as", "viewport", "scroll", "clock", "restart")

    @property
    def uses_app(self) -> bool:
        return self.acts and not self.sets_scene

    @property
    def navigates(self) -> bool:
        return self.action in ("goto", "reload", "follow_mail")

    def __str__(self) -> str:
        return write(self.action, self.role, self.name, self.within, self.value)


class Flow(Value):
    """What visitors do, from new browsers. `url` is a path on the app's page server, or a full address."""

    url: str = "/"
    actions: tuple[Action, ...] = ()
    start: int = Field(0, ge=0, exclude_if=lambda count: not count)
    """How many of the actions came from a named start. The last of those is its `remember`."""

    @property
    def steps(self) -> list[str]:
        return [f"open {self.url}", *map(str, self.actions)]

    @property
    def own_actions(self) -> tuple[Action, ...]:
        return self.actions[self.start :]

    def resolved(self, earlier: Iterable["Flow"]) -> "Flow":
        """The flow with the steps of its start in place of `from NAME`, so that it stands alone. Raises ValueError.

        `earlier` is oldest first. The newest flow that named the start gives it, or else the newest that used it.
        """
        if any(action.action == "from" for action in self.actions[1:]):
            raise ValueError("`from` can only be the first step.")
        if not self.actions or self.actions[0].action != "from":
            return self
        marks = [(flow, at) for flow in earlier for at, it in enumerate(flow.actions) if it.action == "remember"]
        marks.sort(key=lambda mark: mark[1] >= mark[0].start)
        starts = {flow.actions[at].value: (flow.url, flow.actions[: at + 1]) for flow, at in marks}
        if (name := self.actions[0].value) not in starts:
            known = f"There are: {', '.join(map(str, starts))}." if starts else "There is none yet."
            raise ValueError(f"No earlier proof has the step `remember {name}`. {known}")
        url, steps = starts[name]
        onward = () if self.url == "/" else (Action(action="goto", value=self.url),)
        return Flow(url=url, actions=(*steps, *onward, *self.actions[1:]), start=len(steps))
