"""A step as one line: `KIND [ROLE] [NAME] [within 'TEXT'] [: VALUE]`.

A name with no quotes ends at a colon only if the step needs a value, so `expect Total: 5` is one text.
"""

import re
from enum import Enum, auto

ROLES = frozenset(
    """alert alertdialog application article banner blockquote button canvas caption cell checkbox code columnheader
    combobox complementary contentinfo definition deletion dialog document emphasis feed figure form generic grid
    gridcell group heading iframe img insertion link list listbox listitem log main marquee math menu menubar menuitem
    menuitemcheckbox menuitemradio meter navigation note option paragraph progressbar radio radiogroup region row
    rowgroup rowheader scrollbar search searchbox separator slider spinbutton status strong subscript superscript switch
    tab table tablist tabpanel term text textbox time timer toolbar tooltip tree treegrid treeitem""".split()  # noqa: SIM905
)

_QUOTED = r""""(?:\\.|[^\\])*?"|'.*?'|“.*?”|「.*?」"""
_COLON = r"(?:：|:(?![0-9A-Za-z/])|(?<![0-9A-Za-z]):)"  # Not that of a time or an address.
_WITHIN = rf"(?:\s*\bwithin(?:\s*(?P<within>{_QUOTED})|\s+(?P<bare_within>(?:(?!{_COLON}).)++)))?"
_ROLE = rf"(?P<role>{'|'.join(sorted(ROLES))})"
_EXACT = rf"(?:{_ROLE}\b\s*)?(?P<name>{_QUOTED})?{_WITHIN}\s*(?:[:：](?P<value>.*))?"
_BARE = rf"(?:{_ROLE}\s+)?(?P<bare>.+?){_WITHIN}"


class Rest(Enum):
    """What the words after a step's kind are, where no role or quote says it."""

    TARGET = auto()
    TARGET_AND_VALUE = auto()
    VALUE = auto()
    ONLY_VALUE = auto()
    """The step never has a target."""


def split_kind(line: str) -> tuple[str, str]:
    found = re.fullmatch(r"\s*([A-Za-z_]*)\s*(.*?)\s*", line, re.S)
    assert found
    return found[1], found[2]


def read_fields(words: str, rest: Rest, *, expects: bool) -> dict[str, str]:
    """An expectation that is misread may still hold, so there words with two readings are refused."""
    if not words:
        return {}
    found = None if rest is Rest.ONLY_VALUE else re.fullmatch(_EXACT, words, re.S)
    if rest in (Rest.VALUE, Rest.ONLY_VALUE) and not (found and found["value"] is not None):
        if words[0] not in ":：" and rest is Rest.VALUE:
            return {"value": " | ".join(_unquoted(text.strip()) for text in words.split("|"))}
        return {"value": _unquoted(re.sub("^[:：]", "", words).strip())}
    if not found and rest is Rest.TARGET_AND_VALUE:
        found = re.fullmatch(rf"{_BARE}\s*{_COLON}(?P<value>.*)", words, re.S)
    found = found or re.fullmatch(_BARE, words, re.S)
    assert found
    fields = {field: text.strip() for field, text in found.groupdict().items() if text is not None}
    if expects and "role" in fields and "bare" in fields:
        role, name = fields["role"], fields["bare"]
        raise ValueError(f"write {role} '{name}' for a role and its name, or '{role} {name}' for a text")
    if expects and "bare_within" in fields and "bare" in fields:
        raise ValueError("put quotes around what follows `within`, or around the whole text if that word is part of it")
    names = {"bare": "name", "bare_within": "within"}
    return {names.get(field, field): _unquoted(text) for field, text in fields.items()}


def write(kind: str, role: str | None, name: str | None, within: str | None, value: str | None) -> str:
    head = " ".join(filter(None, [kind, role, name and _quoted(name), within and f"within {_quoted(within)}"]))
    if value is None:
        return head
    return f"{head}: {value if value and value == _unquoted(value.strip()) else _quoted(value)}"


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


def _unquoted(text: str) -> str:
    if re.fullmatch(r'"(?:\\.|[^"\\])*"', text, re.S):
        return re.sub(r'\\(["\\])', r"\1", text[1:-1])
    # An apostrophe is no end, but `'a' | 'b'` is not one quotation.
    return text[1:-1] if re.fullmatch(r"'(?:[^']|(?<=\w)'(?!\s*\|))*'|“[^”]*”|「[^」]*」", text) else text
