"""Splits text into the words that are indexed. SQLite's tokenizer knows neither Chinese nor camelCase."""

import re
import unicodedata
from collections.abc import Iterator

_CJK = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
_RUN = rf"([{_CJK}]+)|([^\W{_CJK}]+)"  # Compiled on first use: the large ranges would slow every start.
_WORD_BOUNDARY = re.compile(r"_+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_STOP_WORD = re.compile(
    "a|an|and|are|as|at|be|by|can|do|does|for|from|how|i|if|in|is|it|me|my|of|on|or|our|s|should|t|that|the|this|to"
    "|was|we|what|when|where|which|who|why|will|with|you|[的了吗呢是在我们和么怎什]|怎么|什么|如何|我们|可以"
)


def words(text: str) -> Iterator[str]:
    """Identifiers come whole and in parts. Chinese has no spaces, so each character and each pair is a word."""
    for unspaced, word in re.findall(_RUN, unicodedata.normalize("NFKC", text)):
        if unspaced:
            yield from (unspaced[start : start + 2] for start in range(len(unspaced) - 1))
            yield from unspaced
        elif word.islower() and "_" not in word:
            yield word
        elif parts := [part.lower() for part in _WORD_BOUNDARY.split(word) if part]:
            yield "".join(parts)
            if len(parts) > 1:
                yield from parts


def terms(query: str) -> list[str]:
    """A query's distinct words, quoted so that FTS5 reads none as an operator. Stop words go, if others remain."""
    distinct = list(dict.fromkeys(words(query)))
    return [f'"{word}"' for word in [word for word in distinct if not _STOP_WORD.fullmatch(word)] or distinct]
