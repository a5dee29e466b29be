import asyncio
import os
import socket
from contextlib import AsyncExitStack

import aiohttp
import pytest
from yarl import URL

from sandbox.mirror import Delays, Registry, upstream
from sandbox.mirror.server import Mirror
from tests.registry import MockRegistry, Reply


class Client:
    """A mirror behind a loopback port, and a client for it."""

    def __init__(self, registry):
        self.events, self.delays = [], Delays()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setblocking(False)
        self.address = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.mirror = Mirror(registry, self.address, self.events.append, self.delays)
        self._session = aiohttp.ClientSession()
        self._tasks = [asyncio.create_task(self._accept())]

    async def _accept(self):
        while True:
            sock, _ = await asyncio.get_running_loop().sock_accept(self._listener)
            self._tasks.append(asyncio.create_task(self.mirror.serve(sock)))

    async def ask(self, path, method="GET", **options):
        async with self._session.request(method, URL(self.address + path, encoded=True), **options) as response:
            return Reply(response.status, await response.read(), response.headers.copy())

    async def aclose(self):
        await self._session.close()
        await self.mirror.aclose()
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)
        self._listener.close()


@pytest.fixture(autouse=True)
def plain_host(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"):
            monkeypatch.delenv(name)
    monkeypatch.setattr(upstream, "RETRY_SECONDS", 0)


@pytest.fixture
def registry():
    with MockRegistry() as registry:
        registry.publish("left")
        yield registry


@pytest.fixture
async def start(registry, tmp_path):
    async with AsyncExitStack() as stack:

        def start(url=registry.url, cache=tmp_path / "cache", **settings):
            client = Client(Registry(url, cache=cache, **settings))
            stack.push_async_callback(client.aclose)
            return client

        yield start
