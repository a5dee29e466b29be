"""File operations, all carried out by the worker. Paths are relative to the workspace, and must stay in it."""

from pydantic import BaseModel

from sandbox.channel import Channel, Message

WORKSPACE = "/workspace"
MAX_FILE = 100 << 20


class Page(BaseModel):
    data: bytes
    start: int
    total: int


class Listing(BaseModel):
    entries: list[str]
    complete: bool


class Files:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    async def read(self, path: str, *, limit: int = MAX_FILE, anywhere: bool = False) -> bytes:
        """A whole regular file; one over `limit` bytes is refused. `anywhere` allows paths outside the workspace."""
        return (await self._fetch("read", limit, path=path, limit=limit, anywhere=anywhere))[0]

    async def page(self, path: str, *, skip: int, size: int) -> Page:
        """Up to `size` bytes after the first `skip` lines, with their position and the file's size."""
        data, message = await self._fetch("page", size, path=path, skip=skip, size=size)
        return self._channel.parse(Page, message | {"data": data})

    async def write(self, path: str, data: bytes, *, anywhere: bool = False) -> bool:
        """Replace a file atomically, making its parent folders. Returns whether it is new."""
        with self._channel.deadline(), self._channel.open("write", path=path, anywhere=anywhere) as stream:
            await stream.write(data)
            stream.write_eof()
            return bool((await stream.result()).get("created"))

    async def list(
        self, path: str = ".", *, depth: int = 1, limit: int = 500, closed: tuple[str, ...] = (), named: str = ""
    ) -> Listing:
        """Paths below a folder, sorted. Folders end in `/`, and those named in `closed` are not entered.

        With the pattern `named`, it gives only those of the `limit` paths whose last part matches.
        """
        message = await self._channel.call("listing", path=path, depth=depth, limit=limit, closed=closed, named=named)
        listing = self._channel.parse(Listing, message)
        listing.entries.sort()
        return listing

    async def _fetch(self, op: str, max_bytes: int, /, **arguments: object) -> tuple[bytes, Message]:
        data = bytearray()
        with self._channel.deadline(), self._channel.open(op, **arguments) as stream:
            while block := await stream.read():
                data += block
                if len(data) > max_bytes:
                    raise self._channel.protocol_error("more of a file than was asked for")
            return bytes(data), await stream.result()
