"""The services' databases as files of an export."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass
from itertools import count
from typing import IO

from agent.core.errors import UsageError
from agent.core.wording import _
from agent.store.tree import Tree, TreeEntry
from sandbox import Dump, Sandbox

_CHUNK = 1 << 20


@dataclass(frozen=True)
class DumpFile:
    dump: Dump
    file: IO[bytes]
    size: int

    def chunks(self) -> Iterator[bytes]:
        self.file.seek(0)
        while chunk := self.file.read(_CHUNK):
            yield chunk


async def dump_all(box: Sandbox, files: AsyncExitStack) -> list[DumpFile]:
    """Each is whole before any is given out. They last as long as `files`."""
    made, room = [], box.options.limits.disk
    for dump in await box.services.dumps():
        file = files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        async with aclosing(box.services.dump(dump)) as chunks:
            async for chunk in chunks:
                if (room := room - file.write(chunk)) < 0:
                    raise UsageError(_("The dumps of the databases are larger than the run's disk limit."))
        made.append(DumpFile(dump, file, file.tell()))
    return made


def with_dumps(tree: Tree, dumps: Sequence[DumpFile]) -> tuple[Tree, dict[str, str]]:
    """The tree with the dumps in a folder of their own, and for each path the command that loads it."""
    if not dumps:
        return tree, {}
    taken = {path.casefold() for path in tree.entries}
    folder = free_name("database-dumps", "", taken)
    entries, loads = {**tree.entries, folder: TreeEntry("folder", 0o755)}, dict[str, str]()
    files: dict[int, DumpFile] = {}
    for it in dumps:
        name = re.sub(r"[^\w-]+", "_", "-".join(filter(None, [it.dump.service, it.dump.database])))[:60]
        path = free_name(f"{folder}/{name}", it.dump.suffix, taken)
        entries[path] = entry = TreeEntry("file", 0o600, it.size)
        files[id(entry)], loads[path] = it, path.join(it.dump.load.rsplit("FILE", 1))
    return Tree(entries, lambda it: files[id(it)].chunks() if id(it) in files else tree.chunks(it), tree.tracked), loads


def free_name(stem: str, suffix: str, taken: set[str]) -> str:
    names = (f"{stem}{f'-{number}' * (number > 1)}{suffix}" for number in count(1))
    name = next(name for name in names if name.casefold() not in taken)
    taken.add(name.casefold())
    return name
