"""Puts other versions of some files into the clean room for a while.

A read of such a file shows in its access time, so it is missed on a volume that is mounted with `noatime`.
"""

import io
import secrets
import tarfile
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager

from agent.checks.projects.running import CheckContext
from agent.core.wording import _
from agent.store.tree import Tree

_MOST_BYTES = 64 << 20


class CannotSwap(Exception):
    """The files are too large, or can't be put in place."""


@asynccontextmanager
async def swapped(context: CheckContext, tree: Tree, paths: Collection[str]) -> AsyncIterator[None]:
    """Inside, each of `paths` is as in `tree`, or absent if `tree` has no such file."""
    archive = _archive(tree, paths)
    kept = f"/tmp/hutch-swap-{secrets.token_hex(8)}"
    remove = f"xargs -0 rm -f -- < {kept}.list"
    save = f"cat > {kept}.list && tar -cf {kept}.tar --ignore-failed-read --null -T {kept}.list"
    await _run(context, save, _listing(paths))
    try:
        # With -m the files are new, so that no cache takes them for those that they replace.
        await _run(context, f"{remove} && tar -xmf -", archive)
        yield
    finally:
        await _run(context, f"{remove}; tar -xmpf {kept}.tar && rm {kept}.list {kept}.tar")


async def forget_reads(context: CheckContext, paths: Sequence[str]) -> None:
    await context.box.run("xargs -0 touch -c -a -d @1", stdin=_listing(paths))


async def files_read(context: CheckContext, paths: Sequence[str]) -> list[str]:
    """Those of these files that were read since `forget_reads`, as their access times show."""
    times = await context.box.run("xargs -0 -n1 sh -c 'stat -c %X \"$0\" 2>/dev/null || echo 1'", stdin=_listing(paths))
    return [path for path, time in zip(paths, times.output.split(), strict=False) if time != "1"]


def _listing(paths: Collection[str]) -> bytes:
    return "".join(f"./{path}\0" for path in paths).encode(errors="surrogateescape")


def _archive(tree: Tree, paths: Collection[str]) -> bytes:
    entries = {path: entry for path in paths if (entry := tree.entries.get(path)) and entry.kind == "file"}
    if sum(entry.size for entry in entries.values()) > _MOST_BYTES:
        raise CannotSwap(_("the files that differ hold over {size} MiB", size=_MOST_BYTES >> 20))
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, entry in entries.items():
            member = tarfile.TarInfo(path)
            member.size, member.mode = entry.size, entry.mode
            archive.addfile(member, io.BytesIO(b"".join(tree.chunks(entry))))
    return buffer.getvalue()


async def _run(context: CheckContext, command: str, stdin: bytes | None = None) -> None:
    result = await context.box.run(command, stdin=stdin, keep=500)
    if result.exit_code != 0:
        raise CannotSwap(result.output.strip())
