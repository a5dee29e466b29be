import pytest

from agent.core.messages import Usage
from agent.models import Endpoint, Prices
from agent.models.prices import context_window, read_usage
from tests.agent.models.talk import stream, talking, usage
from tests.endpoint import KEY, chunk

CACHED = {"prompt_tokens_details": {"cached_tokens": 600}}


@pytest.mark.parametrize(
    ("events", "prices", "expected"),
    [
        ([usage(1000, 10, **CACHED)], None, Usage(input=1000, cached=600, output=10)),
        ([usage(1000, 10, prompt_cache_hit_tokens=600)], None, Usage(input=1000, cached=600, output=10)),
        ([usage(1000, 1), usage(1000, 10)], None, Usage(input=1000, output=10)),
        ([usage(1000, 10, total_tokens=1090)], None, Usage(input=1000, output=90)),
        ([usage(1000, 10, cost=0.5)], None, Usage(input=1000, output=10, cost=0.5)),
        (
            [usage(1000, 10, cost=0.5, **CACHED)],
            Prices(2, 10, 1),
            Usage(input=1000, cached=600, output=10, cost=0.0015),
        ),
        ([usage(1000, 10, **CACHED)], Prices(2, 10), Usage(input=1000, cached=600, output=10, cost=0.0021)),
        ([], Prices(2, 10), Usage()),
        ([usage("many", -1, cost=float("nan"))], Prices(2, 10), Usage()),
    ],
)
async def test_usage_is_read_and_priced_or_its_cost_left_unknown(events, prices, expected):
    async with talking([stream(chunk("stop", content="Done."), *events)], model="gpt-5.4", prices=prices) as talk:
        assert (await talk.ask()).usage == expected


@pytest.mark.parametrize("url", [None, "", "https://me:secret@api.openai.com/v1"])
def test_a_listed_model_has_a_window_and_a_price_that_caching_lowers(url):
    endpoint = Endpoint("gpt-5.4", url, KEY)
    cold = read_usage(usage(1000, 10)["usage"], endpoint)
    warm = read_usage(usage(1000, 10, **CACHED)["usage"], endpoint)
    assert 0 < warm.cost < cold.cost
    assert context_window(endpoint) > 100_000


@pytest.mark.parametrize(
    ("model", "url"), [("gpt-oss-20b", "http://localhost/v1"), ("gpt-5.4", "https://llm.test/v1"), ("unlisted", None)]
)
def test_an_unlisted_model_or_host_has_neither_price_nor_window(model, url):
    endpoint = Endpoint(model, url, KEY)
    assert read_usage(usage(1000, 10)["usage"], endpoint).cost is None
    assert context_window(endpoint) is None
