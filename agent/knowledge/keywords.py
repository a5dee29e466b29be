"""Keyword search: which words are indexed, and a ranking by BM25 whose work is bounded however common they are.

The bound has a price: in an index of over _SCORED passages, a query of only very common words can miss its best match.
"""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain

import apsw

_CJK = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
_RUN = rf"[{_CJK}]+|[^\W{_CJK}]+"  # Compiled on first use: the large ranges would slow every start.
_ASCII_RUN = r"[0-9A-Z_a-z]+"
_WORD_BOUNDARY = re.compile(r"_+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_STOP_WORD = re.compile(
    "a|an|and|are|as|at|be|by|can|do|does|for|from|how|i|if|in|is|it|me|my|of|on|or|our|s|should|t|that|the|this|to"
    "|was|we|what|when|where|which|who|why|will|with|you|[的了吗呢是在我们和么怎什]|怎么|什么|如何|我们|可以"
)


def words(text: str) -> Iterator[str]:
    """The words to index. SQLite's tokenizer knows neither Chinese nor camelCase.

    Identifiers come whole and in parts. Chinese has no spaces, so each character and each pair is a word.
    """
    runs = re.findall(_ASCII_RUN if text.isascii() else _RUN, unicodedata.normalize("NFKC", text))
    return chain.from_iterable(map(_forms, runs))


@lru_cache(4096)
def _forms(run: str) -> tuple[str, ...]:
    if not run.isascii() and re.match(f"[{_CJK}]", run):
        return *(run[start : start + 2] for start in range(len(run) - 1)), *run
    if run.islower() and "_" not in run:
        return (run,)
    parts = [part.lower() for part in _WORD_BOUNDARY.split(run) if part]
    return ("".join(parts), *parts) if len(parts) > 1 else tuple(parts)


def terms(query: str) -> list[str]:
    """A query's distinct words, quoted so that FTS5 reads none as an operator. Stop words go, if others remain."""
    distinct = list(dict.fromkeys(words(query)))
    return [f'"{word}"' for word in [word for word in distinct if not _STOP_WORD.fullmatch(word)] or distinct]


MAX_TERMS = 128
_SCORED = 4000
_COMMON = 2000
_RARE_TERMS = 24
_COMMON_TERMS = 4
_ENOUGH_TERMS = 8


def rank(db: apsw.Connection, query: str, limit: int, among: Sequence[int] | None) -> list[int]:
    wanted = terms(query)[:MAX_TERMS]
    if among is None and wanted and db.execute("SELECT 1 FROM passages LIMIT 1 OFFSET ?", (_SCORED,)).get:
        wanted, among = _narrow(db, wanted)
    if not wanted:
        return []
    # The plus makes SQLite filter one scan. Without it, FTS5 starts the query again for each id.
    rows = db.execute(
        "SELECT rowid FROM words WHERE words MATCH ?1 AND (?2 IS NULL OR +rowid IN (SELECT value FROM json_each(?2))) "
        "ORDER BY bm25(words, 2, 1), rowid LIMIT ?3",
        (" OR ".join(wanted), None if among is None else json.dumps(among), limit),
    )
    return [row[0] for row in rows]


def rank_all(db: apsw.Connection, query: str, among: Sequence[int] | None) -> list[int]:
    """Every match, best first, and the newer of two equals first. One character of a longer word is no match."""
    wanted = terms(query)[:MAX_TERMS]
    alone = {f'"{piece}"' for piece in query.split()}
    telling = [term for term in wanted if len(term.strip('"')) > 1 or term in alone] or wanted
    if not wanted:
        return []
    rows = db.execute(
        "SELECT rowid FROM words WHERE words MATCH ?1 AND +rowid IN (SELECT rowid FROM words WHERE words MATCH ?2) "
        "AND (?3 IS NULL OR +rowid IN (SELECT value FROM json_each(?3))) ORDER BY bm25(words), rowid DESC",
        (" OR ".join(wanted), " OR ".join(telling), None if among is None else json.dumps(among)),
    )
    return [row[0] for row in rows]


def coverage(db: apsw.Connection, query: str, passages: Sequence[int]) -> list[float]:
    """The share of the query's terms that each passage holds. For a long query, _ENOUGH_TERMS count as all."""
    wanted = terms(query)[:MAX_TERMS]
    holds = "SELECT rowid FROM words WHERE words MATCH ? AND rowid IN (SELECT value FROM json_each(?))"
    hits = Counter(row[0] for term in wanted for row in db.execute(holds, (term, json.dumps(passages))))
    return [min(1, hits[passage] / min(len(wanted), _ENOUGH_TERMS)) for passage in passages]


def _narrow(db: apsw.Connection, wanted: list[str]) -> tuple[list[str], list[int]]:
    """The most selective terms, and the passages worth scoring: those with a rare term, or with all common ones."""
    count = "SELECT count(*), -max(rowid) FROM (SELECT rowid FROM words WHERE words MATCH ? LIMIT ?)"
    # Counting stops early. Of two common terms, the rarer one reaches a higher rowid before the count stops.
    counts = {term: db.execute(count, (term, _COMMON)).get for term in wanted}
    present = sorted((term for term in wanted if counts[term][0]), key=counts.__getitem__)
    rare = [term for term in present if counts[term][0] < _COMMON][:_RARE_TERMS]
    common = [term for term in present if counts[term][0] == _COMMON][:_COMMON_TERMS]
    found: set[int] = set()
    for expression in [*rare, *([" AND ".join(common), " OR ".join(common)] if common else [])]:
        if (room := _SCORED - len(found)) > 0:
            matches = "SELECT json_group_array(rowid) FROM (SELECT rowid FROM words WHERE words MATCH ? LIMIT ?)"
            found.update(json.loads(db.execute(matches, (expression, room)).get))
    return rare + common, sorted(found)
