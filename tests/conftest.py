"""Fixtures for all tests. Containers are real: with no engine, their tests fail and never skip."""

import os
from contextlib import AsyncExitStack

import pytest
from hypothesis import settings

from sandbox import Options, Sandbox

pytest_plugins = ["tests.agent.driving", "tests.proxy"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# The reaper's image can't be pulled everywhere, and each test removes its own containers.
os.environ["TESTCONTAINERS_RYUK_DISABLED"] = "true"
# These are not addresses, so a test that sets up no stand-in can't reach shadcn's or Prisma's real host.
os.environ["REGISTRY_URL"] = os.environ["PRISMA_ENGINES_MIRROR"] = "unset-in-tests"


@pytest.fixture(autouse=True)
def no_user_settings(monkeypatch, tmp_path):
    """Keep the developer's model, limits, notes, language and .env out of the tests."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "HUTCH_")) or name == "MODEL_NAME":
            monkeypatch.delenv(name)
    monkeypatch.setenv("HUTCH_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("HUTCH_TESTER", "false")  # A test that scripts the tester's replies turns it on.
    monkeypatch.setenv("LC_MESSAGES", "C")
    monkeypatch.delenv("LC_ALL", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
async def open_box(tmp_path):
    """`await open_box(limits=...)` starts a sandbox that lasts until the test ends."""
    async with AsyncExitStack() as boxes:

        async def start(workspace=None, report=lambda _: None, **options):
            box = Sandbox(workspace or tmp_path / f"workspace-{os.urandom(3).hex()}", Options(**options), report=report)
            return await boxes.enter_async_context(box)

        yield start


@pytest.fixture
async def box(open_box):
    return await open_box()
