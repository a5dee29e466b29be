"""Which language Hutch writes in, and its catalogue. This module is light enough for `hutch --help`."""

import os
import re
from functools import cache, cached_property
from gettext import NullTranslations
from pathlib import Path
from typing import Literal

Language = Literal["en", "zh"]
CATALOGUE = Path(__file__).with_name("zh_CN.po")


def N_(sentence: str) -> str:
    """Marks a constant for the catalogue. `_(constant)` translates it where it is shown."""
    return sentence


def language_of(tag: str | None) -> Language | None:
    """The language of a tag or locale such as zh-CN or en_GB.UTF-8, or of the first in a list, if Hutch has it."""
    known: dict[str, Language] = {"en": "en", "zh": "zh"}
    return known.get(re.split("[^a-z]", (tag or "").strip().lower())[0])


def choose_language(setting: str | None = None, page: str | None = None, request: str = "") -> Language:
    """The setting, or else the page's language, or else Chinese if the request or the locale is."""
    locale = next(filter(None, map(os.environ.get, ("LC_ALL", "LC_MESSAGES", "LANG"))), None)
    return language_of(setting) or language_of(page) or ("zh" if _is_chinese(request) else language_of(locale) or "en")


def _is_chinese(text: str) -> bool:
    """Its Chinese characters are at least as many as its other words. Japanese has them too, but among kana."""
    characters = len(re.findall("[\u4e00-\u9fff]", text))
    kana = len(re.findall("[\u3041-\u30fa]", text))
    return characters > 4 * kana and characters >= len(re.findall("[^\\W\\d_\u4e00-\u9fff]+", text))


class Translations(NullTranslations):
    """Reads the .po file itself, so that no compiled copy can go stale. Chinese has one form for all numbers."""

    def __init__(self, language: Language) -> None:
        super().__init__()
        self.language = language

    @cached_property
    def sentences(self) -> dict[str, str]:
        """Each translation, by the English sentence or its singular."""
        if self.language == "en":
            return {}
        from babel.messages.pofile import read_po

        with CATALOGUE.open("rb") as file:
            pairs = ((_first(entry.id), _first(entry.string)) for entry in read_po(file) if not entry.fuzzy)
            return {english: translated for english, translated in pairs if english and translated}

    def gettext(self, message: str) -> str:
        return self.sentences.get(message, message)

    def ngettext(self, msgid1: str, msgid2: str, n: int) -> str:
        return self.sentences.get(msgid1) or super().ngettext(msgid1, msgid2, n)


def _first(forms: str | tuple[str, ...] | list[str] | None) -> str | None:
    return forms[0] if isinstance(forms, tuple | list) else forms


@cache
def translations(language: Language) -> Translations:
    return Translations(language)
