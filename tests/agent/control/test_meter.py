"""Money and time that no reply accounts for."""

import asyncio
import threading

import pytest

from agent.control.meter import RunMeter
from agent.core.errors import LimitReached, ModelFailed, ProviderError
from agent.core.events import Finished, Started, Waited
from agent.core.messages import Usage
from agent.core.spec import Spec
from agent.core.state import State
from agent.models import Prices, SharedRateLimit
from tests.agent.models.talk import error, stream, talking, usage
from tests.endpoint import Raw, chunk, sse

CUT_OFF = stream(chunk("length", content="First I"), usage(1000, 4096, cost=2.5))
HALF = chunk(content="word" * 100)
DAY = 86_400


def metered(**limits):
    spec = Spec(prompt="Do the task.", **limits)
    state = State([Started(spec=spec, model="m", settings={}, request=spec.prompt, time=0)])
    return RunMeter(spec, state, state.apply), state


async def test_replies_that_are_all_cut_off_are_all_counted():
    meter, state = metered()
    async with talking(lambda _: CUT_OFF, meter=meter) as talk:
        with pytest.raises(ModelFailed):
            await talk.ask()
    assert state.usage == Usage(input=3000, output=3 * 4096, cost=7.5)


async def test_the_cost_limit_holds_between_the_attempts_of_one_request():
    async with talking(lambda _: CUT_OFF, meter=metered(max_cost=4)[0]) as talk:
        with pytest.raises(LimitReached, match=r"\$5\.0000 is spent"):
            await talk.ask()
    assert len(talk.requests) == 2


async def test_a_stream_that_breaks_before_its_counts_is_estimated_and_a_refusal_is_free():
    async with talking([error(429, "Wait"), Raw(body=sse(HALF)), "Done."], prices=Prices(0, 1e4), retry_for=9) as talk:
        await talk.ask()
    assert [(spent.output, spent.cost, estimated) for spent, estimated in talk.meter.discarded] == [(100, 1, True)]


async def test_counts_that_come_with_an_error_are_used():
    failed = stream(HALF, {"error": {"code": 502, "message": "Gone"}, **usage(7, 9, cost=0.5)})
    async with talking([failed, "Done."]) as talk:
        await talk.ask()
    assert talk.meter.discarded == [(Usage(input=7, output=9, cost=0.5), False)]


async def test_a_cancelled_attempt_is_counted():
    released, (meter, state) = threading.Event(), metered()

    def pieces():
        yield sse(HALF).encode()
        released.wait(60)

    async with talking([Raw(body=pieces())], meter=meter, prices=Prices(0, 1e4)) as talk:
        talk._hear = lambda *_: asking.cancel()
        asking = asyncio.create_task(talk.ask())
        await asyncio.wait([asking])
        released.set()
    assert asking.cancelled() and state.usage.cost == 1


async def test_an_estimate_without_a_price_is_neither_free_nor_the_end_of_a_known_total():
    meter, state = metered(max_cost=9)
    async with talking([Raw(body=sse(HALF)), error(401, "No")], meter=meter) as talk:
        with pytest.raises(ProviderError):
            await talk.ask()
    assert (state.usage.output, state.usage.cost, state.spent.usage.cost) == (100, None, 0)


@pytest.fixture
def limits(monkeypatch):
    """The run's time limits, which are the timeouts of about a day."""
    made, real = [], asyncio.timeout

    def timeout(seconds):
        limit = real(seconds)
        made.extend([limit] if seconds and seconds > DAY / 2 else [])
        return limit

    monkeypatch.setattr(asyncio, "timeout", timeout)
    return made


async def test_throttling_stops_the_clock_and_ends_as_the_providers_error(limits):
    (meter, state), deadlines = metered(max_time=DAY), []
    async with talking(lambda _: error(429, "Wait"), meter=meter, retry_for=1) as talk, meter.time_limit():
        first, talk._hear = limits[0].when(), lambda *_: deadlines.append(limits[0].when())
        with pytest.raises(ProviderError):
            await talk.ask()
        waited = sum(event.seconds for event in state.events if event.type == "waited")
        assert limits[0].when() - first == pytest.approx(waited, abs=1e-3)
    assert set(deadlines) == {None} and waited > 0.9


async def test_waiting_for_another_runs_rate_limit_stops_the_clock_too(limits):
    (meter, state), shared = metered(max_time=DAY), SharedRateLimit()
    shared.pause(DAY)
    async with talking([], shared, meter=meter) as talk, meter.time_limit():
        asking = asyncio.create_task(talk.ask())
        await asyncio.sleep(0)
        assert limits[0].when() is None
        asking.cancel()
        await asyncio.wait([asking])
    assert state.events[-1].type == "waited"


def test_a_resumed_run_has_the_time_back_that_it_waited():
    _, state = metered()
    for event in (Waited(seconds=180, time=185), Finished(status="error", reason="429", time=186)):
        state.apply(event)
    state.apply(state.started.model_copy(update={"request": None, "time": 900}))
    assert state.spent.seconds == 6


async def test_discarded_attempts_count_in_the_result_and_against_the_limit_after_a_resume(drive):
    first = await drive([CUT_OFF, error(401, "No")], max_cost=4)
    assert (first.result.status, first.result.usage.cost) == ("error", 2.5)
    second = await drive(lambda _: CUT_OFF)
    assert (second.result.status, second.result.usage.cost, len(second.requests)) == ("limit", 5, 1)


@pytest.mark.exhaustive
async def test_a_provider_that_throttles_past_the_time_limit_is_an_error(drive):
    run = await drive(lambda _: error(429, "Wait"), max_time=15, settings={"retry_for": 20})
    assert run.result.status == "error"
