import os
from contextlib import AsyncExitStack

import pytest

from sandbox import Options, Sandbox, ServiceSetup, connect_engine, remove_programs


@pytest.fixture
async def open_run(tmp_path):
    """`await open_run()` starts a sandbox whose services keep their data in a run's folder."""
    async with AsyncExitStack() as boxes:

        async def start(name="run", report=lambda _: None, **options):
            setup = ServiceSetup(tmp_path / name / "services")
            box = Sandbox(tmp_path / name / "workspace", Options(**options), report=report, services=setup)
            return await boxes.enter_async_context(box)

        yield start


@pytest.fixture
def empty_volume():
    """A volume with no programs. Name it before the fixtures that open sandboxes, so that it is removed after them."""
    name = f"hutch-test-{os.urandom(6).hex()}"
    yield name
    assert remove_programs(connect_engine(), Options(programs_volume=name))
