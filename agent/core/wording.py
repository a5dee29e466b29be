"""Hutch's own sentences, in the language of the current task. docs/architecture.md says how to mark one."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from agent.core.language import N_, Language, Translations, translations
from sandbox import TRANSLATIONS, _, ngettext

__all__ = [
    "N_",
    "_",
    "current_language",
    "dollars",
    "labelled",
    "listed",
    "ngettext",
    "one_line",
    "set_language",
    "using_language",
]


def current_language() -> Language:
    current = TRANSLATIONS.get()
    return current.language if isinstance(current, Translations) else "en"


def set_language(language: Language) -> None:
    """For the rest of this task, and for the tasks and `to_thread` calls that it starts."""
    TRANSLATIONS.set(translations(language))


@contextmanager
def using_language(language: Language) -> Iterator[None]:
    """For a block. A task that is started in it keeps the language."""
    token = TRANSLATIONS.set(translations(language))
    try:
        yield
    finally:
        TRANSLATIONS.reset(token)


def labelled(label: object, text: object) -> str:
    return _("{label}: {text}", label=label, text=text)


def listed(items: Iterable[object]) -> str:
    return _(", ").join(map(str, items))


def one_line(text: str, length: int = 200) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else text[: length - 1] + "…"


def dollars(amount: float) -> str:
    return _("under $0.0001") if 0 < amount < 0.0001 else f"${amount:.4f}"
