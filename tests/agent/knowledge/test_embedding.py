import pytest

from agent.core.errors import AccessError, ProviderError
from agent.knowledge.embedding import Embedder
from agent.models.endpoint import Endpoint
from tests.agent.knowledge.serving import embeddings, refusal, serving, vector
from tests.endpoint import KEY, Raw

TEXTS = ["car", "dog", "tea"] * 14


async def test_a_refused_batch_shrinks_and_stays_small():
    async with serving(lambda body: refusal(400) if len(body["input"]) > 6 else embeddings(body)) as (server, embedder):
        assert await embedder.embed(TEXTS) == [vector(text) for text in TEXTS]
        server.requests.clear()
        await embedder.embed(TEXTS)
        assert max(len(request["input"]) for request in server.requests) == 5
        assert set(server.paths) == {"/v1/embeddings"}


def test_dashscope_gets_ten_texts_at_a_time():
    assert Embedder(Endpoint("m", "https://dashscope.aliyuncs.com/compatible-mode/v1", KEY)).batch == 10


@pytest.mark.parametrize("reply", [refusal(413), refusal(500, "input is too large to process")])
async def test_a_text_that_is_too_long_is_cut_without_ending_batches(reply):
    async with serving(lambda body: reply if max(map(len, body["input"])) > 600 else embeddings(body)) as (_, embedder):
        texts = ["dog", "car " * 5000, *TEXTS]
        assert await embedder.embed(texts) == [vector(text) for text in texts]
        assert embedder.batch >= 10


async def test_a_rate_limit_is_waited_out():
    replies = [refusal(429, **{"Retry-After": "0.01"})]
    async with serving(lambda body: replies.pop() if replies else embeddings(body)) as (_, embedder):
        assert await embedder.embed(["dog"]) == [vector("dog")]


async def test_no_retry_comes_sooner_than_the_server_asks():
    async with serving(lambda _: refusal(429, **{"Retry-After": "3600"})) as (server, embedder):
        with pytest.raises(ProviderError, match="429"):
            await embedder.embed(["dog"])
        assert len(server.requests) == 1


@pytest.mark.parametrize(("status", "error"), [(401, AccessError), (404, AccessError), (400, ProviderError)])
async def test_errors_name_the_setting_and_hide_the_key(status, error):
    async with serving(lambda _: refusal(status, f"you sent {KEY}")) as (_, embedder):
        with pytest.raises(error, match="HUTCH_EMBEDDING") as caught:
            await embedder.embed(TEXTS)
        assert KEY not in str(caught.value)


@pytest.mark.parametrize("vectors", [[], [[1], [1, 2]], [[1], ["1"]], [[1], None], [[1], [float("nan")]]])
async def test_a_reply_without_usable_vectors_is_an_error(vectors):
    async with serving(lambda _: Raw(body={"data": [{"embedding": v} for v in vectors]})) as (_, embedder):
        with pytest.raises(ProviderError, match="vector"):
            await embedder.embed(["a", "b"])
