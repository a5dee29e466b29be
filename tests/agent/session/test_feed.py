import asyncio

from agent.core.events import Live, Noticed
from agent.session.feed import Feed


def fed(*texts):
    """A text in capitals is an event, and any other is live output."""
    feed = Feed()
    feed.journal = []
    add(feed, *texts)
    return feed


def add(feed, *texts):
    for text in texts:
        event = Noticed(text=text) if text.isupper() else Live("text", text)
        feed.journal += [event] * text.isupper()
        feed.add(event)


async def rest(follower):
    return [(position, event.text) async for position, event in follower]


async def test_a_late_reader_gets_the_events_and_only_the_live_output_since_the_last():
    feed = fed("A", "old", "B", "C", "new")
    feed.end()
    assert await rest(feed.follow(1)) == [(2, "B"), (3, "C"), (3, "new")]


async def test_a_waiting_reader_gets_all_in_order():
    feed = fed("A")
    follower = feed.follow(0)
    await anext(follower)
    reading = asyncio.create_task(rest(follower))
    await asyncio.sleep(0)
    add(feed, "a", "B", "b", "c", "C")
    feed.end()
    assert await reading == [(1, "a"), (2, "B"), (2, "b"), (2, "c"), (3, "C")]


async def test_a_stalled_reader_misses_only_live_output():
    feed = fed("A")
    follower = feed.follow(0)
    await anext(follower)
    add(feed, "first", "B", *["x"] * 5000, "C", "last")
    feed.end()
    texts = [text for _, text in await rest(follower)]
    assert [text for text in texts if text != "x"] == ["B", "C", "last"] and len(texts) < 5000
