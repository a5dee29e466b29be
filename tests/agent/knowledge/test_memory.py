import asyncio
import subprocess
import sys
from contextlib import closing

import apsw
import pytest

from agent.core.errors import UsageError
from agent.knowledge.memory import MAX_NOTE, MAX_RECALLED, Memory
from tests.agent.knowledge.serving import embedded, refusal, serving


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data/memory.sqlite"


@pytest.fixture
def memory(path):
    with closing(Memory(path)) as memory:
        yield memory


async def crowd(memory):
    for number in range(20):
        await memory.add(f"filler {number}", None)


async def test_a_project_sees_global_notes_and_its_own(memory, path):
    notes = [await memory.add("tabs", project) for project in (None, "a", "b")]
    assert await memory.add(" tabs\n", "a") == notes[1]
    with closing(Memory(path)) as later:
        assert await later.notes() == notes[:1]
        assert await later.recall("anything", "a") == notes[:2]
        assert await later.notes(everything=True) == notes
    assert path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("text", [" \n", "x" * (MAX_NOTE + 1)], ids=["empty", "long"])
async def test_an_empty_or_long_note_is_refused(memory, text):
    with pytest.raises(UsageError, match="The note"):
        await memory.add(text, None)


async def test_a_forgotten_note_leaves_no_trace_and_its_id_is_not_reused(memory, path):
    await crowd(memory)
    note = await memory.add("zqxjkvw", None)
    assert b"qxjkvw" in path.read_bytes()
    assert [await memory.forget(id) for id in (note.id, note.id, 10**30)] == [True, False, False]
    assert all(b"qxjkvw" not in file.read_bytes() for file in path.parent.iterdir())
    assert (await memory.add("next", None)).id > note.id


async def test_past_a_handful_the_relevant_notes_are_topped_up_with_the_newest(memory):
    await memory.add("按钮用蓝色", "a")
    await memory.add("按钮用红色", "b")
    await crowd(memory)
    texts = [note.text for note in await memory.recall("加一个按钮", "a")]
    assert texts == ["按钮用蓝色", *(f"filler {number}" for number in range(21 - MAX_RECALLED, 20))]


async def test_vectors_recall_a_note_in_other_words(memory, path):
    note = await memory.add("the dog is blue", None)
    await crowd(memory)
    async with serving() as (server, embedder):
        with closing(Memory(path, embedder)) as smart:
            assert note in await smart.recall("puppy", None)
            await smart.recall("puppy", None)
        assert embedded(server).count(note.text) == 1


async def test_notes_are_kept_and_recalled_while_embedding_fails(path):
    notices = []
    async with serving(lambda _: refusal(401)) as (_, embedder):
        with closing(Memory(path, embedder, notices.append)) as memory:
            note = await memory.add("use pnpm", None)
            await crowd(memory)
            assert note in await memory.recall("pnpm", None)
    assert "keywords alone" in notices[0]


async def test_concurrent_writers_lose_and_double_nothing(path):
    memories = [Memory(path) for _ in range(6)]
    await asyncio.gather(*(m.add(text, None) for n, m in enumerate(memories) for text in ("same", f"own {n}")))
    assert len(await memories[0].notes()) == 7
    for memory in memories:
        memory.close()


async def test_a_newer_or_damaged_file_is_refused_and_left_alone(memory, path):
    path.parent.mkdir()
    with closing(apsw.Connection(str(path))) as db:
        db.pragma("user_version", 99)
    with pytest.raises(UsageError, match="format 99"):
        await memory.add("x", None)
    path.write_text("not a database" * 99)
    with pytest.raises(UsageError, match="damaged"):
        await memory.add("x", None)
    assert path.read_text() == "not a database" * 99


def test_reading_a_missing_memory_creates_nothing_and_loads_no_slow_library(path):
    code = (
        "import asyncio, pathlib, sys; from agent.knowledge.memory import Memory;"
        "m = Memory(pathlib.Path(sys.argv[1])); print(asyncio.run(m.recall('x', None)), asyncio.run(m.forget(1)));"
        "m.close(); print({'tenacity', 'httpx2', 'yaml', 'sqlite_vec'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "[] False\nset()\n"
    assert not path.parent.exists()
