"""An app on the host, mapped as a sandbox's app is."""

import asyncio
import tempfile
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from pathlib import Path

from aiohttp import web

from agent.runtime.preview import Previews
from agent.runtime.preview.ports import PortLedger
from sandbox import Service, bind_loopback
from sandbox.network import HostConnection, Network


def free_port():
    sockets = bind_loopback([0] * 20)
    port = sockets[0].getsockname()[1]
    for bound in sockets:
        bound.close()
    return port


class HostNetwork(Network):
    def __init__(self):
        super().__init__(None)
        self.really_at = {}

    async def connect(self, port):
        return HostConnection(*await asyncio.open_connection("127.0.0.1", self.really_at[port]))


@asynccontextmanager
async def served(apps, ledger, page_port=7420, tls=None):
    """`apps` has a handler for each port that the app believes it has, its page first. Yields their addresses."""
    async with AsyncExitStack() as stack:
        network, urls = await stack.enter_async_context(aclosing(HostNetwork())), []
        previews = Previews(network, ledger, page_port)
        for number, handler in apps.items():
            runner = web.ServerRunner(web.Server(handler, max_field_size=1 << 20), shutdown_timeout=0.1)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
            network.really_at[number] = runner.addresses[0][1]
            urls.append(await previews.map(Service(number, 200, not urls, "https" if tls else "http")))
        yield urls


@asynccontextmanager
async def previewed(handler, number=None, **options):
    """Yields the address of an app with one port."""
    with tempfile.TemporaryDirectory() as folder:
        async with served({number or free_port(): handler}, PortLedger(Path(folder), folder), **options) as [url]:
            yield url
