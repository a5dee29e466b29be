"""What can be done on a page, in which order, and with which values."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from enum import IntEnum
from urllib.parse import parse_qsl, urlsplit

from agent.runtime.browser.survey import Control, Step, Survey
from sandbox import is_loopback

_LOG_OUT = re.compile(r"(log|sign).?(out|off)|退出|登出|注销|(delete|close).{0,6}account", re.IGNORECASE)
_REMOVE = re.compile(
    r"delete|destroy|remove|trash|\b(del|clear|reset|archive)\b|删|移除|清[空除]|重置|[×✕✖❌🗑]", re.IGNORECASE
)
_DISMISS = re.compile(r"\b(cancel|close|dismiss|back)\b|取消|关闭|返回", re.IGNORECASE)
_SEARCH = re.compile(r"search|filter|搜索|筛选|查找", re.IGNORECASE)
_ID = re.compile(r"(?<![^/#])[^/#\d]*\d[^/#]*")
_KEYS = ("Space", "ArrowUp", "ArrowLeft", "Enter")
# The values for fields never vary, so signing in works after signing up.
_EMAIL = "sam.lee@example.com"
_PASSWORD = "Maple-tree-42!"
_URL = "https://example.com/page"
_PHONE = "13800138000"
_BY_TYPE = {"email": _EMAIL, "password": _PASSWORD, "url": _URL, "tel": _PHONE, "color": "#3366cc", "search": "a"}
_BY_WORDS = {
    r"e-?mail|邮箱|邮件": _EMAIL,
    r"password|密码": _PASSWORD,
    r"user.?name|\buser\b|login|handle|slug|alias|用户名|账号|帐号": "samlee",
    r"url|link|website|https?:|网址|链接": _URL,
    r"phone|mobile|\btel\b|手机|电话": _PHONE,
    r"zip|postal|otp|\bpin\b|验证码|邮编": "100001",
    r"card.?number|cc-number|卡号": "4242424242424242",
    r"json": '{"name": "Sam"}',
    r"\byear\b|年份": "2020",
    r"numeric|decimal|amount|price|cost|quantity|qty|\b(bill|tip|age|count|number)\b|金额|价格|数量|年龄": "25",
    r"(first|last|full|your).?name|姓名": "Sam",
}
_BIRTH = re.compile(r"birth|\bdob\b|bday|生日|出生", re.IGNORECASE)
_FILES = {"image|png|jp": "sample.png", "csv": "sample.csv", "json": "sample.json"}
TEXT = "Sample note"


class Rank(IntEnum):
    """Forms come first, as they make the data that the rest works on. What takes things away comes last."""

    FILL = 0
    USE = 1
    LOOK = 2
    SEND_AGAIN = 3
    DISMISS = 4
    FOLLOW = 5
    RELOAD = 6
    REMOVE = 7
    LOG_OUT = 8


@dataclass(frozen=True)
class Move:
    """Steps that belong together, such as filling a form and sending it. Moves with the same `key` count as one."""

    key: str
    steps: tuple[Step, ...]
    rank: Rank
    kind: str = ""
    """Shared by the moves on the same component in the same place, such as a list's filters."""
    optional: bool = False
    """It is not a control of its own, so it is not worth going back for."""
    sends_form: bool = False

    @property
    def control(self) -> Control | None:
        return self.steps[-1].control

    @property
    def is_button(self) -> bool:
        return not self.optional and self.control is not None and self.control.kind == "button"

    @property
    def may_be_button(self) -> bool:
        """Whether it does a button's work if it does anything: an element with no role, or Enter in a field."""
        return self.control is not None and (
            self.control.kind in ("clickable", "delegated") or self.steps[-1].action == "press"
        )

    @property
    def gives_password(self) -> bool:
        return any(step.control and step.control.type == "password" for step in self.steps)


ESCAPE = Move("escape", (Step(action="press", value="Escape"),), Rank.DISMISS)


def route_of(url: str) -> str:
    """The address without what tells one item from the next."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return url
    fragment = f"#{parts.fragment}" if parts.fragment.strip("/!") else ""
    return _ID.sub("*", (parts.path or "/") + fragment)


def kind_of(control: Control, route: str) -> str:
    """Pages under one path, such as /recipes/soup and /recipes/cake, share their kinds, and so do the links to them."""
    if control.kind == "link" and _leads_to_a_page(control):
        target = route_of(control.href)
        return f"link {target}" if control.shared else f"{control.target.place} {_section(target)}"
    # Each command of a menu and each tab leads somewhere else, though one component draws them all.
    component = _name(control) if control.type in ("menuitem", "tab") else 0 if control.is_option else control.component
    return f"{'' if control.shared else _section(route)} {control.target.place} {component}"


def _name(control: Control) -> str:
    """The name without what changes with use: a count, or the choice that a picker or a menu's button shows."""
    name = "" if control.kind == "picker" or control.opens in ("menu", "true") else control.target.name
    return re.sub(r"\d+", "0", name) if re.search(r"[^\W\d]", name) else name


def _section(route: str) -> str:
    parent = route.rstrip("/").rpartition("/")[0]
    if anchored := re.match("(.*)#[^/!]", route):
        return f"{anchored[1]}#*"
    return f"{parent}/*" if parent.strip("/#!") else route


def path_of(url: str) -> str:
    return "/" + "".join(url.split("/", 3)[3:]).lstrip("/")


def same_origin(url: str, other: str) -> bool:
    return _origin(url) == _origin(other)


def _origin(url: str) -> tuple[str, str, int | None] | str:
    """All names of loopback are one host."""
    try:
        parts = urlsplit(url)
        return parts.scheme, "localhost" if is_loopback(host := parts.hostname or "") else host, parts.port
    except ValueError:
        return url


def takes_away(step: Step) -> bool:
    return step.control is not None and step.action == "click" and _rank(step.control) >= Rank.REMOVE


def moves_of(survey: Survey, view: str, today: date, *, links_only: bool) -> dict[str, Move]:
    """`view` names the kind of page, so that its controls are used once however many addresses it has."""
    url = survey.visit.url
    moves = [Move(f"narrow {view}", (Step(action="narrow"),), Rank.LOOK, optional=True)]
    twins: Counter[tuple[str, str]] = Counter()
    controls = [control for control in survey.controls if not control.disabled]
    for control in controls:
        target, name, kind = control.target, _name(control), kind_of(control, route_of(url))
        place = f"{'' if control.shared else view} {target.place}"
        twins[place, name] += 1
        if control.kind == "link" and _leads_to_a_page(control):
            if same_origin(control.href, url) and not control.download:
                query = [(name, _ID.sub("*", value)) for name, value in parse_qsl(urlsplit(control.href).query)]
                moves.append(Move(f"link {route_of(control.href)} {query}", _click(control), _rank(control), kind))
        elif not links_only and twins[place, name] <= (2 if name else 9):
            moves += _uses(control, controls, place, name, kind, today)
    if links_only:
        moves = [move for move in moves if move.rank < Rank.REMOVE]
    elif survey.takes_keys:
        moves.append(
            Move(f"keys {view}", tuple(Step(action="press", value=key) for key in _KEYS), Rank.LOOK, optional=True)
        )
    if not survey.posted:
        moves.append(Move(f"reload {view}", (Step(action="reload"),), Rank.RELOAD, optional=True))
    first: dict[str, Move] = {}
    for move in moves:
        first.setdefault(move.key, move)
    return first


def _leads_to_a_page(link: Control) -> bool:
    return not link.href.startswith("javascript:") and not link.href.endswith("#")


def _uses(control: Control, controls: list[Control], place: str, name: str, kind: str, today: date) -> Iterator[Move]:
    group = [other for other in controls if control.group is not None and other.group == control.group]
    key, rank = f"{place} {control.target.index} {name}", _rank(control)
    form = str([other.target.name for other in group if other.kind == "field" and not other.row])
    if control.kind == "field":
        typed = _fill(control, group, today)
        enter = Step(action="press", control=control, value="Enter")
        if _is_search(control):
            # Text left in a filter would hide the items from the moves that follow.
            yield Move(key, (typed, enter), Rank.LOOK, kind)
            yield Move(
                f"{key} emptied", (Step(action="type", control=control, value=""), enter), Rank.LOOK, optional=True
            )
        elif not (control.in_form and any(_submits(other) for other in group)):
            others = [step for step in _fill_all(group, today) if step.control != control]
            is_last = control == [other for other in group or [control] if other.kind == "field"][-1]
            if control.type in ("file", "range", "color"):
                yield Move(key, (typed,), Rank.USE, kind)
            elif is_last:
                yield Move(key, (*others, typed, enter), Rank.FILL, kind + form)
    elif control.kind == "select":
        for index, option in enumerate(control.options[:1] if control.in_form else control.options[:2]):
            step = Step(action="select", control=control, value=option)
            yield Move(f"{place} {control.target.index} option {index}", (step,), Rank.LOOK, kind)
    elif control.kind == "picker":
        yield Move(key, (Step(action="choose", control=control, value="1"),), Rank.LOOK, kind)
        yield Move(f"{key} opened", _click(control), Rank.LOOK, kind)
    elif control.kind in ("double", "hover"):
        step = Step(action="hover" if control.kind == "hover" else "double_click", control=control)
        yield Move(f"{place} {min(control.target.index, 3)}", (step,), Rank.LOOK, kind)
    elif control.kind == "delegated":
        yield Move(place, _click(control), max(rank, Rank.LOOK), optional=True)
    else:
        sends = _may_send(control)
        filling = _fill_all(group, today) if sends and rank == Rank.USE else []
        if sends:
            # A wizard's "Next" is a new move on each of its forms.
            key, kind = key + form, kind + form
        if filling and control.in_form and not any(other.value for other in group if other.kind == "field"):
            yield Move(f"{key} empty", _click(control), Rank.FILL, optional=True)
        is_main = bool(filling) and control == [one for one in group if _may_send(one) and _rank(one) == Rank.USE][-1]
        kind += name if is_main else ""
        yield Move(key, (*filling, *_click(control)), Rank.FILL if filling else rank, kind, sends_form=is_main)


def _may_send(control: Control) -> bool:
    if control.in_form:
        return _submits(control)
    is_button = control.kind == "button" or (control.kind == "clickable" and bool(control.target.name))
    return is_button and not (control.row or control.opens or control.is_option or control.type in ("menuitem", "tab"))


def _submits(control: Control) -> bool:
    return control.kind == "button" and control.type in ("submit", "image")


def _click(control: Control) -> tuple[Step]:
    return (Step(action="click", control=control),)


def _is_search(field: Control) -> bool:
    return field.searches or bool(_SEARCH.search(words_of(field)))


def _fill(field: Control, group: list[Control], today: date) -> Step:
    value = value_for(field, today, group)
    if value == TEXT == field.value:
        value = f"{TEXT}, changed"
    return Step(action="upload" if field.type == "file" else "type", control=field, value=value)


def _fill_all(group: list[Control], today: date) -> list[Step]:
    steps = []
    chosen = {_set_of(control) for control in group if control.type == "radio" and control.value}
    # With no field to type in, pickers are a list's filters, and a button that opens a dialog is no date picker.
    is_form = any(control.in_form or (control.kind == "field" and not _is_search(control)) for control in group)
    pickers = [one for one in group if is_form and (one.kind == "picker" or (one.in_form and one.opens == "dialog"))]
    for control in group:
        if control in pickers:
            steps.append(Step(action="choose", control=control, value=str(len(pickers) - pickers.index(control))))
        elif control.kind == "field" and not _is_search(control):
            # A value that is already there may be the only right one, as with a demo account's password.
            if control.value in ("", "0", value_for(control, today, group)):
                steps.append(_fill(control, group, today))
        elif control.kind == "select" and not control.value and control.options:
            steps.append(Step(action="select", control=control, value=control.options[0]))
        elif control.kind == "toggle" and control.in_form and not control.value and _set_of(control) not in chosen:
            chosen.add(_set_of(control))
            steps += _click(control)
    return steps[:30]


def _set_of(toggle: Control) -> str:
    """Radio buttons with one name are one choice. Each checkbox is its own."""
    return toggle.hint.partition(" ")[0] if toggle.type == "radio" else str(toggle.target)


def _rank(control: Control) -> Rank:
    # Utility classes say nothing about purpose, but a control with only an icon has nothing else.
    name = control.target.name
    words = f"{name if len(name) < 40 else ''} {control.href} {'' if any(map(str.isalnum, name)) else control.hint}"
    if _LOG_OUT.search(words):
        return Rank.LOG_OUT
    if _DISMISS.search(words) and control.kind != "link":
        return Rank.DISMISS
    if _REMOVE.search(words):
        return Rank.REMOVE
    return Rank.FOLLOW if control.kind == "link" else Rank.USE


def words_of(control: Control) -> str:
    return f"{control.target.name} {control.hint} {control.placeholder}"


def value_for(control: Control, today: date, group: Sequence[Control] = ()) -> str:
    words = words_of(control)
    if control.type in ("number", "range"):
        return _number(control)
    if control.type == "file":
        return next((name for kinds, name in _FILES.items() if re.search(kinds, control.accept)), "sample.txt")
    if moment := _moment(control, today, group):
        return moment
    by_words = (value for pattern, value in _BY_WORDS.items() if re.search(pattern, words, re.IGNORECASE))
    value = _BY_TYPE.get(control.type) or next(by_words, TEXT)
    if control.type == "textarea" and value == TEXT:
        value = f"{TEXT} with a few more words in it."
    return value.ljust(min(control.min_length or 0, 500), "x")[: control.max_length or None]


def _number(control: Control) -> str:
    low, high = _bound(control.min, -math.inf), _bound(control.max, math.inf)
    if control.type == "range":
        # The lowest value is on the slider's scale, whatever its step.
        low, high = _bound(control.min, 0), _bound(control.max, 100)
        return f"{high if control.value == f'{low:g}' else low:g}"
    return f"{min(max(3, low), high):.12g}"


def _bound(text: str, default: float) -> float:
    return float(text) if re.fullmatch(r"-?(\d*\.)?\d+", text) else default


def _moment(control: Control, today: date, group: Sequence[Control]) -> str | None:
    """A date soon to come, as bookings need. Each is later than the one before it in the form, as an end must be."""
    alike = [other for other in group if other.type == control.type]
    earlier = min(alike.index(control), 9) if control in alike else 0
    day = date(1990, 5, 17) if _BIRTH.search(words_of(control)) else today + timedelta(days=7 + 2 * earlier)
    time = f"{10 + earlier}:00"
    forms = {"date": f"{day}", "time": time, "datetime-local": f"{day}T{time}", "month": f"{day:%Y-%m}"}
    value = (forms | {"week": f"{day:%G-W%V}"}).get(control.type)
    if value is None:
        return None
    value = max(value, control.min)
    return min(value, control.max or value)
