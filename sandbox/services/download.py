"""Downloads a program from a conda channel, and writes it to stdout as a tar archive. It runs nothing of it.

This is a process of its own, so that Hutch never loads the solver and can end it at any moment.
"""

import asyncio
import json
import os
import secrets
import socket
import sys
import tarfile
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

import rattler
from aiohttp import web
from rattler.exceptions import SolverError

from sandbox.mirror import MirrorError, Registry, UpstreamRefused
from sandbox.mirror.upstream import Upstream
from sandbox.services.install import LAST_MEMBER, NO_SUCH_VERSION, Order

_UNUSED = ("./conda-meta", "./share/doc", "./share/man", "./share/info", "./man")
_PROGRESS_SECONDS = 1.0
_PROGRESS_BYTES = 10 << 20


def _say(**message: object) -> None:
    print(json.dumps(message), file=sys.stderr, flush=True)


class _Relay:
    """The solver asks on loopback, as it knows neither SOCKS proxies nor all the certificates that Hutch trusts."""

    def __init__(self, channel: str, folder: Path) -> None:
        url = channel if "://" in channel else rattler.Channel(channel).base_url
        self._upstream = Upstream(Registry(), other=("HUTCH_CONDA_CHANNEL", url))
        self._folder = folder
        self._files: list[Path] = []
        self._whole: dict[str, Path] = {}
        self._size = 0
        self.failure = ""

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[str]:
        secret = secrets.token_hex(16)  # The channel may have a login, which is not for the machine's other users.
        app = web.Application()
        app.router.add_get(f"/{secret}/{{path:.+}}", self._answer)
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._upstream.aclose)
            runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            listener = socket.create_server(("127.0.0.1", 0))
            await web.SockSite(runner, listener).start()
            stack.callback(asyncio.create_task(self._show_progress()).cancel)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/{secret}"

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        name = request.match_info["path"]
        if name in self._whole:  # A GET follows a HEAD.
            return web.FileResponse(self._whole[name])
        self._files.append(path := self._folder / secrets.token_hex(8))
        try:
            with path.open("w+b") as file:
                await self._upstream.fetch(self._upstream.url(f"/{name}"), file)
        except MirrorError as error:
            if not isinstance(error, UpstreamRefused):
                self.failure = str(error)
            # The solver asks for several forms of the index, and goes on to the next only after a 404.
            return web.Response(status=404 if isinstance(error, UpstreamRefused) else 502)
        self._whole[name] = path
        return web.FileResponse(path)

    def expect(self, size: int) -> None:
        self._files, self._size = [], size
        _say(done=0, size=size >> 20)

    async def _show_progress(self) -> None:
        shown = 0
        while True:
            await asyncio.sleep(_PROGRESS_SECONDS)
            done = sum(path.stat().st_size for path in self._files)
            if (step := done // _PROGRESS_BYTES) not in (0, shown):
                _say(done=done >> 20, size=self._size >> 20)
            shown = step


def _direct_client() -> rattler.Client:
    """It reads the proxy's variables once, here."""
    before = dict(os.environ)
    os.environ.update(NO_PROXY="127.0.0.1", no_proxy="127.0.0.1")
    try:
        return rattler.Client()
    finally:
        os.environ.clear()
        os.environ.update(before)


async def _download(order: Order, relay: _Relay, channel: str, folder: Path) -> None:
    client = _direct_client()
    gateway = rattler.Gateway(folder / "index", rattler.SourceConfig(bz2_enabled=False), client=client)
    platform = rattler.Subdir("linux-64" if order.machine == "x86_64" else f"linux-{order.machine}")
    system = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in (("__unix", "0"), ("__linux", "4.18"), ("__glibc", order.glibc))
    ]

    async def solve(specs: list[str]) -> list[rattler.RepoDataRecord]:
        return await rattler.solve([channel], specs, gateway, [platform, "noarch"], virtual_packages=system)

    try:
        records = await solve(order.packages + order.optional)
    except SolverError:
        records = await solve(order.packages)
    records = [record for record in records if not record.name.normalized.startswith(order.without)]
    relay.expect(sum(record.size or 0 for record in records))
    await rattler.install(
        records,
        folder / "program",
        cache_dir=folder / "packages",
        platform=platform,
        execute_link_scripts=False,
        show_progress=False,
        client=client,
        alternative_target_prefix=order.prefix,
    )


async def _fetch(order: Order, folder: Path) -> int:
    """The exit code."""
    relay = None
    try:
        relay = _Relay(order.channel, folder)
        async with relay.serving() as channel:
            await _download(order, relay, channel, folder)
    except Exception as error:  # The library's errors have no common root.
        cause = relay and relay.failure
        _say(error=cause or str(error))
        return NO_SUCH_VERSION if isinstance(error, SolverError) and not cause else 1
    return 0


def _needed(order: Order, member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    for_building = member.name == "./include" or member.name.endswith(".a")
    return None if member.name in _UNUSED or (for_building and not order.builds) else member


def main() -> None:
    order = Order.model_validate_json(sys.stdin.read())
    with tempfile.TemporaryDirectory(prefix="hutch-download-") as folder:
        if code := asyncio.run(_fetch(order, Path(folder))):
            sys.exit(code)
        with tarfile.open(fileobj=sys.stdout.buffer, mode="w|", bufsize=1 << 16) as archive:
            archive.add(Path(folder, "program"), ".", filter=partial(_needed, order))
            archive.addfile(tarfile.TarInfo(LAST_MEMBER))


if __name__ == "__main__":
    main()
