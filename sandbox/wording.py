"""Marks sentences for translation. They stay English unless the program that uses the sandbox sets `TRANSLATIONS`."""

from contextvars import ContextVar
from gettext import NullTranslations

ENGLISH = NullTranslations()
# A context variable, as tasks of different languages share a process, and any function may raise an error for a user.
TRANSLATIONS = ContextVar("translations", default=ENGLISH)


def _(sentence: str, /, **values: object) -> str:
    """The sentence in the current language, with `values` in its `{placeholders}`."""
    text = TRANSLATIONS.get().gettext(sentence)
    return text.format_map(values) if values else text


def ngettext(singular: str, plural: str, count: int, /, **values: object) -> str:
    """Like `_`, in the form that suits the number. `{count}` stands for it."""
    return TRANSLATIONS.get().ngettext(singular, plural, count).format(count=f"{count:,}", **values)
