"""Downloads a program from a conda channel, and writes it to stdout as a tar archive. It runs nothing of it.

This is a process of its own, as the library takes its proxy and certificates from the environment.
"""

import asyncio
import json
import os
import sys
import tarfile
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import rattler
from rattler.exceptions import SolverError

from sandbox.image import certificates
from sandbox.outbound import ca_files, proxy_for
from sandbox.services.install import LAST_MEMBER, NO_SUCH_VERSION, Order

_UNUSED = ("./conda-meta", "./include", "./share/doc", "./share/man", "./share/info", "./man")


class _Progress(rattler.InstallerReporter):
    """The methods that it leaves out do nothing."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._done: dict[int, int] = {}
        self._shown = -1

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._done[download_idx] = progress
        done = sum(self._done.values())
        if (fifth := 5 * done // max(self._size, 1)) > self._shown:
            self._shown = fifth
            _say(done=done >> 20, size=self._size >> 20)


def _say(**message: object) -> None:
    print(json.dumps(message), file=sys.stderr, flush=True)


def _use_hosts_settings(url: str, folder: Path) -> None:
    parts = urlsplit(url)
    proxy = proxy_for(parts.scheme, parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80))
    if ca_files():
        (folder / "ca.pem").write_bytes(certificates())
        os.environ["SSL_CERT_FILE"] = str(folder / "ca.pem")
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    os.environ.update({"ALL_PROXY": proxy.url} if proxy else {"NO_PROXY": "*"})


async def _download(order: Order, folder: Path) -> None:
    channel = rattler.Channel(order.channel)
    _use_hosts_settings(channel.base_url, folder)
    client = rattler.Client([rattler.networking.RetryMiddleware(2)])
    gateway = rattler.Gateway(folder / "index", client=client)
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
    await rattler.install(
        records,
        folder / "program",
        cache_dir=folder / "packages",
        platform=platform,
        execute_link_scripts=False,
        client=client,
        reporter=_Progress(sum(record.size or 0 for record in records)),  # type: ignore[abstract]
        alternative_target_prefix=order.prefix,
    )


def _needed(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    return None if member.name in _UNUSED or member.name.endswith(".a") else member


def main() -> None:
    order = Order.model_validate_json(sys.stdin.read())
    with tempfile.TemporaryDirectory(prefix="hutch-download-") as folder:
        try:
            asyncio.run(_download(order, Path(folder)))
        except Exception as error:  # The library's errors have no common root.
            _say(error=str(error))
            sys.exit(NO_SUCH_VERSION if isinstance(error, SolverError) else 1)
        with tarfile.open(fileobj=sys.stdout.buffer, mode="w|", bufsize=1 << 16) as archive:
            archive.add(Path(folder, "program"), ".", filter=_needed)
            archive.addfile(tarfile.TarInfo(LAST_MEMBER))


if __name__ == "__main__":
    main()
