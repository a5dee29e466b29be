"""Searches a store by keywords and by vectors, and fuses the two rankings."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence

from agent.core.errors import ProviderError
from agent.knowledge import keywords, vectors
from agent.knowledge.database import Database
from agent.knowledge.embedding import Embedder
from agent.models.json_values import fix_surrogates

MAX_QUERY = 4000
EMBED_TIMEOUT = 20
"""The seconds that a search waits for vectors. Keyword search still works without them."""
_DEPTH = 20
# With the usual 60, a passage that is average in both lists beats the best of one list. But for a reworded or
# translated question, only one list is useful.
_DAMPING = 2
# The one word that matches may be an identifier, which vectors miss.
_MIN_WEIGHT = 0.5


async def search(
    database: Database,
    embedder: Embedder | None,
    query: str,
    k: int,
    notice: Callable[[str], None],
    among: Sequence[int] | None = None,
) -> list[int]:
    """The ids of the best `k` passages, out of `among` if that is given."""
    query = fix_surrogates(query[:MAX_QUERY]).strip()
    if not query or k < 1:
        return []
    depth = max(k, _DEPTH)
    by_words = await database.run(keywords.rank, query, depth, among)
    if embedder:
        try:
            async with asyncio.timeout(EMBED_TIMEOUT):
                [vector] = await embedder.embed([query])
                by_meaning = await vectors.rank(database, embedder, vector, depth, among)
            return fuse(by_words, await database.run(keywords.coverage, query, by_words), by_meaning)[:k]
        except ProviderError as error:
            notice(f"Searching by keywords alone. {error}")
        except TimeoutError:
            notice(f"Searching by keywords alone: the embedding model gave no answer in {EMBED_TIMEOUT} s.")
    return by_words[:k]


def fuse(by_words: Sequence[int], coverage: Sequence[float], by_meaning: Sequence[int]) -> list[int]:
    """Reciprocal rank fusion, in which a keyword hit counts for less if it holds little of the query."""
    scores: dict[int, float] = defaultdict(float)
    for rank, (passage, share) in enumerate(zip(by_words, coverage, strict=True), 1):
        scores[passage] += max(share, _MIN_WEIGHT) / (_DAMPING + rank)
    for rank, passage in enumerate(by_meaning, 1):
        scores[passage] += 1 / (_DAMPING + rank)
    return sorted(scores, key=lambda passage: -scores[passage])
