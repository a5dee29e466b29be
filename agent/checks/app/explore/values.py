"""Plausible values for a form's fields. They never vary, so signing in works after signing up."""

import math
import re
from datetime import date, timedelta

from agent.runtime.browser.survey import Control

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
_END = re.compile(r"\b(end|to|until)|_end|out\b|return|结束|截止|离", re.IGNORECASE)
_BIRTH = re.compile(r"birth|\bdob\b|bday|生日|出生", re.IGNORECASE)
_FILES = {"image|png|jp": "sample.png", "csv": "sample.csv", "json": "sample.json"}
TEXT = "Sample note"


def words_of(control: Control) -> str:
    return f"{control.target.name} {control.hint} {control.placeholder}"


def value_for(control: Control, today: date) -> str:
    words = words_of(control)
    if control.type in ("number", "range"):
        return _number(control)
    if control.type == "file":
        return next((name for kinds, name in _FILES.items() if re.search(kinds, control.accept)), "sample.txt")
    if moment := _moment(control, today):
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


def _moment(control: Control, today: date) -> str | None:
    """A date soon to come, as bookings need, with an end after its start."""
    words = words_of(control)
    is_end = bool(_END.search(words))
    day = date(1990, 5, 17) if _BIRTH.search(words) else today + timedelta(days=9 if is_end else 7)
    time = "11:00" if is_end else "10:00"
    forms = {"date": f"{day}", "time": time, "datetime-local": f"{day}T{time}", "month": f"{day:%Y-%m}"}
    value = (forms | {"week": f"{day:%G-W%V}"}).get(control.type)
    if value is None:
        return None
    value = max(value, control.min)
    return min(value, control.max or value)
