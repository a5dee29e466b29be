import asyncio
from contextlib import closing

import pytest

from agent.core.errors import AccessError, UsageError
from agent.knowledge.chunking import MAX_CHUNK
from agent.knowledge.docs import Docs
from tests.agent.knowledge.serving import embedded, embedder_for, embeddings, refusal, serving
from tests.agent.transfer.made_up import pem
from tests.endpoint import Raw


class Shelf:
    def __init__(self, root):
        self.folder, self.cache, self.notices = root / "docs", root / "cache", []

    def write(self, files):
        for name, content in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)

    async def search(self, query, embedder=None):
        with closing(await Docs.open(self.folder, self.cache, embedder, self.notices.append)) as docs:
            return await docs.search(query)

    async def places(self, query, embedder=None):
        return [(passage.path, passage.line) for passage in await self.search(query, embedder)]


@pytest.fixture
def shelf(tmp_path):
    return Shelf(tmp_path)


@pytest.mark.parametrize(
    ("query", "place"),
    [
        ("退款", ("a.md", 4)),
        ("税", ("a.md", 7)),
        ("请问退款多久到账？", ("a.md", 4)),
        ("retried", ("a.md", 1)),
        ("user_profile", ("src/b.ts", 2)),
        ("fetchuserprofile", ("src/b.ts", 2)),
        ("maxAge", ("src/b.ts", 2)),
        ("ｃｈｉｐｓ", ("c.html", 3)),
    ],
)
async def test_keywords_find_the_file_and_line(shelf, query, place):
    shelf.write(
        {
            "a.md": "# Retries\nWe wait.\n\n# 售后\n申请退款后三天到账。\n\n# 跨境\n含税价格。\n",
            "src/b.ts": "\nexport const fetchUserProfile = (MAX_AGE) => 1\n",
            "c.html": "<script>retried</script><p>Hello</p>\n\n<h2>Menu</h2>\n<p>Fish &amp; <b>chips</b>",
        }
    )
    assert await shelf.places(query) == [place]


@pytest.mark.parametrize(
    "query", ['"{}', "{} AND (", "NEAR({}, *)", "text:{} -^", "{}\0\ud800", "{} " + "x1 " * 9999], ids=range(6)
)
async def test_query_syntax_is_only_text(shelf, query):
    shelf.write({"a.txt": "walrus"})
    assert await shelf.places(query.format("walrus")) == [("a.txt", 1)]
    assert await shelf.places("*") == []


async def test_a_long_line_is_cut_into_bounded_passages_without_loss(shelf):
    shelf.write({"a.txt": "\n" + "word " * 3000 + "walrus"})
    [passage] = await shelf.search("walrus")
    assert passage.line == 2
    assert all(len(passage.text) <= MAX_CHUNK for passage in await shelf.search("word"))


async def test_a_large_index_still_weighs_common_words(shelf):
    sections = ["# x\nalpha\n", "# x\nbeta\n", "# x\ngamma\n"] * 2100 + [
        "# x\nalpha beta\n",
        "# x\nrare other\n",
        "# x\nrare beta\n",
    ]
    shelf.write({"a.md": "".join(sections)})
    assert (await shelf.search("alpha beta"))[0].text.endswith("alpha beta")
    assert (await shelf.search("rare beta"))[0].text.endswith("rare beta")
    assert len(await shelf.search("alpha")) == 5
    assert await shelf.search("absent") == []


async def test_ignored_files_secrets_and_links_stay_out(shelf, tmp_path):
    hidden = ["ignored.md", ".env", ".aws/config", "secrets.yaml", "tls.key", "../outside/a.md"]
    shelf.write(dict.fromkeys(hidden, "walrus") | {".gitignore": "ignored.md", "a.md": "hello"})
    shelf.write({"k.txt": "walrus\n" + pem("PRIVATE KEY")})
    (shelf.folder / "file.md").symlink_to(tmp_path / "outside/a.md")
    (shelf.folder / "folder").symlink_to(tmp_path / "outside")
    (shelf.folder / "inside.md").symlink_to(".env")
    assert await shelf.search("walrus") == []
    assert [path.stat().st_mode & 0o077 for path in (shelf.cache, *shelf.cache.iterdir())] == [0, 0, 0]


async def test_each_unreadable_file_is_named_on_every_open(shelf):
    bad = {"gbk.md": "退款".encode("gbk"), "a.pdf": "%PDF", "big.txt": "x" * 2**22, "api.yaml": "openapi: 3.0.0\na: ["}
    shelf.write(bad | {"a.md": "hello"})
    for _ in range(2):
        shelf.notices.clear()
        await shelf.search("hello")
        assert [sum(name in notice for notice in shelf.notices) for name in bad] == [1] * len(bad)


async def test_a_folder_with_nothing_to_index_is_refused(shelf):
    shelf.write({"empty.md": "\n"})
    with pytest.raises(UsageError, match="nothing to index"):
        await shelf.search("hello")


async def test_only_changed_passages_are_embedded_again(shelf):
    shelf.write({"a.md": "# A\ncar\n", "b.md": "tea", "c.md": "dog"})
    async with serving() as (server, embedder):
        assert (await shelf.places("puppy", embedder))[0] == ("c.md", 1)
        shelf.write({"a.md": "# New\nthing\n# A\ncar\n"})
        (shelf.folder / "c.md").unlink()
        server.requests.clear()
        places = await shelf.places("automobile", embedder)
        assert embedded(server) == ["New\n# New\nthing", "automobile"]
        assert (places[0], len(places)) == (("a.md", 3), 3)


async def test_vectors_are_redone_for_another_model(shelf):
    shelf.write({"a.md": "car"})
    async with serving() as (server, embedder):
        await shelf.search("q", embedder)
        await shelf.search("q", other := embedder_for(server, "large"))
        await other.aclose()
        assert embedded(server) == ["car", "q"] * 2


async def test_vectors_are_redone_when_their_length_changes(shelf):
    shelf.write({"a.md": "car"})
    replies = [Raw(body={"data": [{"embedding": [1]}]})] * 2
    async with serving(lambda body: replies.pop() if replies else embeddings(body)) as (server, embedder):
        await shelf.search("q", embedder)
        later = embedder_for(server)
        assert await shelf.places("automobile", later) == [("a.md", 1)]
        await later.aclose()


async def test_an_interrupted_index_goes_on_where_it_stopped(shelf):
    shelf.write({f"{number}.md": f"page {number}" for number in range(40)})
    async with serving(lambda body: refusal(401) if len(server.requests) == 2 else embeddings(body)) as (
        server,
        embedder,
    ):
        with pytest.raises(AccessError):
            await shelf.search("", embedder)
        await shelf.search("", embedder)
        assert [len(request["input"]) for request in server.requests] == [32, 8, 8]


async def test_concurrent_opens_embed_each_passage_once(shelf):
    shelf.write({f"{number}.md": f"page {number}" for number in range(40)})
    async with serving() as (server, embedder):
        await asyncio.gather(*(shelf.search("", embedder) for _ in range(5)))
        assert len(embedded(server)) == 40


async def test_a_query_that_cannot_be_embedded_falls_back_to_keywords(shelf):
    shelf.write({"a.md": "red car"})
    async with serving(lambda body: refusal(503) if body["input"] == ["car"] else embeddings(body)) as (_, embedder):
        assert await shelf.places("car", embedder) == [("a.md", 1)]
    assert "keywords alone" in shelf.notices[0]
