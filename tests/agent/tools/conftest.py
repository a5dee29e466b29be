import pytest


@pytest.fixture
async def tidy_bench(shared_bench):
    """The module's container, with no process left from another test."""
    shared_bench.events.clear()
    yield shared_bench
    for job in shared_bench.context.jobs.running():
        await shared_bench.context.jobs.stop(job)


@pytest.fixture
async def empty_bench(tidy_bench):
    await tidy_bench.sh("find . -mindepth 1 -delete")
    return tidy_bench
