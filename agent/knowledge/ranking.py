"""Keeps a vector for each passage, searches by keywords and by vectors, and fuses the two rankings."""

import asyncio
import json
from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence

import apsw

from agent.core.errors import ProviderError
from agent.core.wording import _
from agent.knowledge import keywords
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
                by_meaning = await rank_by_meaning(database, embedder, vector, depth, among)
            return fuse(by_words, await database.run(keywords.coverage, query, by_words), by_meaning)[:k]
        except ProviderError as error:
            notice(_("Searching by keywords alone. {error}", error=error))
        except TimeoutError:
            notice(
                _(
                    "Searching by keywords alone: the embedding model gave no answer in {seconds} s.",
                    seconds=EMBED_TIMEOUT,
                )
            )
    return by_words[:k]


def fuse(by_words: Sequence[int], coverage: Sequence[float], by_meaning: Sequence[int]) -> list[int]:
    """Reciprocal rank fusion, in which a keyword hit counts for less if it holds little of the query."""
    scores: dict[int, float] = defaultdict(float)
    for rank, (passage, share) in enumerate(zip(by_words, coverage, strict=True), 1):
        scores[passage] += max(share, _MIN_WEIGHT) / (_DAMPING + rank)
    for rank, passage in enumerate(by_meaning, 1):
        scores[passage] += 1 / (_DAMPING + rank)
    return sorted(scores, key=lambda passage: -scores[passage])


async def embed_missing(database: Database, embedder: Embedder) -> None:
    """Embed the passages that have no vector yet. Each request's result is kept at once."""
    with await database.indexing_lock():
        after = 0
        while rows := await database.run(_missing, embedder.identity, after, embedder.batch):
            vectors = await embedder.embed([text for __, text in rows])
            emptied = await database.run(_save, embedder.identity, [passage for passage, __ in rows], vectors)
            after = 0 if emptied else rows[-1][0]


async def rank_by_meaning(
    database: Database, embedder: Embedder, vector: Sequence[float], limit: int, among: Sequence[int] | None
) -> list[int]:
    if await database.run(_stored_model) != (embedder.identity, len(vector)):
        # Another process uses another model, or the server has a new one under the old name.
        with await database.indexing_lock():
            await database.run(_switch_model, embedder.identity, len(vector))
        await embed_missing(database, embedder)
    return await database.run(_nearest, embedder.identity, vector, limit, among)


def _stored_model(db: apsw.Connection) -> tuple[str, int]:
    return db.execute("SELECT model, size FROM space").get or ("", 0)


def _switch_model(db: apsw.Connection, model: str, size: int) -> bool:
    """Drop the vectors if they can't be compared with this model's, and say whether that happened."""
    if _stored_model(db) == (model, size):
        return False
    with db:
        db.execute("DELETE FROM vectors; DELETE FROM space; INSERT INTO space VALUES (?, ?)", (model, size))
    return True


def _missing(db: apsw.Connection, model: str, after: int, limit: int) -> list[tuple[int, str]]:
    rows = db.execute(
        "SELECT id, title, text FROM passages WHERE id > ? AND (? OR id NOT IN (SELECT id FROM vectors)) "
        "ORDER BY id LIMIT ?",
        (after, _stored_model(db)[0] != model, limit),
    )
    return [(passage, f"{title}\n{text}".strip()) for passage, title, text in rows]


def _save(db: apsw.Connection, model: str, passages: list[int], vectors: list[list[float]]) -> bool:
    emptied = _switch_model(db, model, len(vectors[0]))
    with db:
        # The passage may have been deleted while its request was under way.
        db.executemany(
            "INSERT OR REPLACE INTO vectors SELECT id, ? FROM passages WHERE id = ?",
            [(array("f", vector).tobytes(), passage) for passage, vector in zip(passages, vectors, strict=True)],
        )
    return emptied


def _nearest(
    db: apsw.Connection, model: str, vector: Sequence[float], limit: int, among: Sequence[int] | None
) -> list[int]:
    if not db.execute("SELECT 1 FROM pragma_function_list WHERE name = 'vec_distance_cosine'").get:
        import sqlite_vec  # type: ignore[import-untyped]  # Late, as it imports numpy where that is installed.

        db.enable_load_extension(True)
        db.load_extension(sqlite_vec.loadable_path())
        db.enable_load_extension(False)
    # A plain table, not vec0: both scan every vector, and this one takes part in cascades and secure deletion.
    rows = db.execute(
        "SELECT id FROM vectors WHERE (SELECT model = ?1 AND size = ?2 FROM space) "
        "AND (?3 IS NULL OR id IN (SELECT value FROM json_each(?3))) "
        "ORDER BY vec_distance_cosine(vector, ?4) NULLS LAST, id LIMIT ?5",
        (model, len(vector), None if among is None else json.dumps(among), array("f", vector).tobytes(), limit),
    )
    return [row[0] for row in rows]
