"""The calls that read what a run holds. Its files come from checkpoints, never from the workspace."""

import asyncio
import io
import os
import re
import stat
import time
import zipfile
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing, nullcontext
from dataclasses import replace
from urllib.parse import quote

from aiohttp import web

from agent.core.errors import UsageError
from agent.core.events import Event, Prompted, Replied, Sent
from agent.core.threads import in_thread
from agent.core.wording import _, current_language, using_language
from agent.report import html as parts
from agent.service.errors import Conflict, NotFound
from agent.service.guard import SOCKET_PROTOCOL
from agent.service.routes import Route
from agent.service.runs import Runs
from agent.service.schema import (
    DiffQuery,
    DownloadContents,
    DownloadProgress,
    DownloadQuery,
    EventsQuery,
    Files,
    PartQuery,
    StreamLine,
)
from agent.service.stream import CHUNK, RunStream
from agent.session.export import Bundle, Wanted, bundle, run_key
from agent.session.stored import read_code
from agent.store.checkpoints import Checkpoints
from agent.store.code import CodeHistory
from agent.store.tree import Tree
from agent.transfer.destination import with_record
from agent.transfer.dumps import DumpFile, dump_all
from agent.transfer.outgoing import delivered
from agent.transfer.patch import changed_paths, file_patch

STALL_SECONDS = 60
_PICTURE = re.compile(r"(screenshots|pictures)/[0-9a-f]{1,64}\.(png|jpg)")


class Contents:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._steps: dict[str, str] = {}
        self._trying_out = asyncio.Lock()  # These sandboxes are in no queue, and each installs and builds.

    def routes(self) -> list[Route]:
        run = "/api/runs/{id}"
        return [
            Route("GET", f"{run}/events", self.events, "application/x-ndjson", line=StreamLine),
            Route("GET", f"{run}/diff", self.diff, "text/plain"),
            Route("GET", f"{run}/files", self.files),
            Route("GET", run + r"/files/{path:[\s\S]+}", self.file, "application/octet-stream"),
            Route("GET", run + "/pictures/{path:.+}", self.picture, "image/*"),
            Route("GET", f"{run}/download", self.download, "application/zip"),
            Route("GET", f"{run}/download_contents", self.download_contents),
            Route("GET", f"{run}/download_progress", self.download_progress),
            Route("GET", run + "/parts/{name}", self.part, "text/html"),
        ]

    async def events(self, request: web.Request, id: str, query: EventsQuery) -> web.StreamResponse:
        """The run's events and live output, one object a line. The stream stays open through follow-ups.

        It can also be opened as a WebSocket, with the protocols `hutch` and the token. Each message is whole lines.
        """
        stream = await self._stream(id)
        if query.start > stream.tail.count:
            raise UsageError(_("Bad from: the run has only {count} events.", count=stream.tail.count))
        lines = stream.follow(query.start, until_idle=query.until == "idle")
        if "Upgrade" in request.headers and request.headers["Upgrade"].lower() == "websocket":
            return await _send_on_socket(request, lines)
        return await _send(request, lines, "x-ndjson")

    async def diff(self, request: web.Request, id: str, query: DiffQuery) -> web.StreamResponse:
        """The patch of the whole run or of one request, as of the last checkpoint."""
        async with self._code(id) as code:
            old, new = await in_thread(lambda: _versions(code, query.request))
            prefix = code.state.origin.prefix if code.state.origin else ""

            def patch() -> Iterator[bytes]:
                for path in changed_paths(old, new):
                    yield from file_patch(old, new, path, prefix)

            return await _send(request, _chunked(patch()), None)

    async def files(self, id: str) -> Files:
        """The files of the last checkpoint."""
        if not (await self._stream(id)).tail.state.checkpoints:
            return Files(files=[])
        async with self._code(id) as code:
            entries = sorted(item for item in code.workspace.entries.items() if item[1].kind != "folder")
            files = [
                {"path": path, "kind": it.kind, "size": it.size, "data": code.is_data(path)} for path, it in entries
            ]
        return Files.model_validate({"files": files})

    async def file(self, request: web.Request, id: str, path: str) -> web.StreamResponse:
        """A file's bytes. For a link, its target."""
        async with self._code(id) as code:
            if not (entry := code.workspace.entries.get(path)) or entry.kind == "folder":
                raise NotFound(_("The run has no file {path!r}.", path=path[:200]))
            pieces = _chunked(code.workspace.chunks(entry))
            return await _send(request, pieces, "octet-stream", path.rpartition("/")[2])

    async def picture(self, id: str, path: str) -> web.Response:
        """A `screenshot`, or one of the `pictures` of an attachment or a tool's result, by its path."""
        folder = self._runs.find(id)
        if not (_PICTURE.fullmatch(path) and (folder.path / path).is_file()):
            raise NotFound(_("The run has no picture {path!r}.", path=path[:200]))
        kind = "image/png" if path.endswith(".png") else "image/jpeg"
        return web.Response(body=await asyncio.to_thread((folder.path / path).read_bytes), content_type=kind)

    async def download(self, request: web.Request, id: str, query: DownloadQuery) -> web.StreamResponse:
        """The project as a zip, as `hutch export` copies it. If Docker is running, it has later edits by hand."""
        async with self._export(id, query) as made:
            return await _send(request, _chunked(zipped(made.tree, id)), "zip", f"{id}.zip")

    async def download_contents(self, id: str) -> DownloadContents:
        """What a download holds and lacks, and how to run it."""
        async with self._export(id, DownloadQuery()) as made:
            export = made.project
            named = {*export.data, *export.secrets}
            return DownloadContents(
                files=len(list(export.tree.files())),
                data=export.data,
                has_services=self._runs.find(id).has_services,
                secrets=export.secrets,
                left_out=[f"{path}: {why}" for path, why in export.left_out.items() if path not in named],
                how_to_run=export.how_to_run,
                warnings=made.warnings,
            )

    async def download_progress(self, id: str) -> DownloadProgress:
        """How far a download for a server has come."""
        self._runs.find(id)
        return DownloadProgress(step=self._steps.get(id, ""))

    @asynccontextmanager
    async def _export(self, id: str, query: DownloadQuery) -> AsyncIterator[Bundle]:
        runs, folder = self._runs, _with_files(await self._stream(id)).tail.folder
        settings, wanted = runs.model.last_settings(), Wanted(query.data, query.secrets, deploy=query.deploy)
        async with AsyncExitStack() as stack:
            dumps: list[DumpFile] | None = None if folder.has_services else []
            if query.data and folder.has_services:
                dumps = await runs.with_services(id, lambda box: dump_all(box, stack), keep=0)
            async with nullcontext() if runs.activity(id).owner == "other" else runs.exclusive(id):
                code = await stack.enter_async_context(read_code(folder, settings, lambda __: None))
            making = bundle(code, dumps, wanted, settings, lambda step: self._steps.update({id: step}))
            if not query.deploy:
                yield await stack.enter_async_context(making)
                return
            async with self._trying_out:
                try:
                    made = await stack.enter_async_context(making)
                finally:
                    self._steps.pop(id, None)
            yield replace(made, tree=await asyncio.to_thread(with_record, made.tree, run_key(code.state)))

    async def part(self, id: str, name: str, query: PartQuery) -> web.Response:
        """HTML from the reports' templates, which `/parts.css` styles.

        `name` is `requirements`, `checks`, `diff`, or `text` for the Markdown of an event.
        """
        with using_language(query.lang or current_language()):
            html = await self._part(id, name, query)
        return web.Response(body=html.encode(errors="replace"), content_type="text/html", charset="utf-8")

    async def _part(self, id: str, name: str, query: PartQuery) -> str:
        state = (await self._stream(id)).tail.state
        if name == "requirements":
            html = await asyncio.to_thread(parts.requirements, state.requirements, None, state.tester)
        elif name == "checks":
            html = await asyncio.to_thread(parts.checks, state.checks)
        elif name == "text":
            html = await asyncio.to_thread(parts.markdown, _text_at(state.events, query.position))
        elif name == "diff" and not state.checkpoints:
            html = parts.diff(Tree.of({}), Tree.of({}))
        elif name == "diff":
            async with self._code(id) as code:
                html = await in_thread(lambda: parts.diff(*_versions(code, query.request)))
        else:
            raise NotFound(
                _("There is no part {name!r}. The parts are requirements, checks, diff and text.", name=name[:100])
            )
        return html

    async def _stream(self, id: str) -> RunStream:
        stream = self._runs.stream(id)
        await stream.tail.read()
        return stream

    @asynccontextmanager
    async def _code(self, id: str) -> AsyncIterator[CodeHistory]:
        tail = _with_files(await self._stream(id)).tail
        state = tail.state.copy()  # The stream's own goes on changing.
        checkpoints = await asyncio.to_thread(Checkpoints, tail.folder.checkpoints, state.checkpoints[-1].id)
        with closing(checkpoints):
            yield await in_thread(lambda: CodeHistory(state, checkpoints))


def _with_files(stream: RunStream) -> RunStream:
    if not stream.tail.state.checkpoints:
        raise Conflict(_("The run has stored no files yet."))
    return stream


def _versions(code: CodeHistory, request: int | None) -> tuple[Tree, Tree]:
    """The code before and after a request, or the whole run. As in `hutch diff`, new secrets are left out."""
    if request is None:
        return code.first, delivered(code)
    if not 1 <= request <= len(code.state.requests):
        raise NotFound(
            _("There is no request {request}: the run has {value}.", request=request, value=len(code.state.requests))
        )
    made = code.state.requests[request - 1]
    return delivered(code, made.start), delivered(code, made.end)


def _text_at(events: list[Event], position: int | None) -> str:
    match events[position] if position is not None and position < len(events) else None:
        case Replied(reply=reply):
            return reply.text
        case Prompted(text=text) | Sent(text=text):
            return text
    raise NotFound(_("`position` must be that of a replied, prompted or sent event."))


async def _chunked(pieces: Iterator[bytes]) -> AsyncGenerator[bytes]:
    def next_chunk() -> bytes:
        chunk = bytearray()
        while len(chunk) < CHUNK and (piece := next(pieces, None)) is not None:
            chunk += piece
        return bytes(chunk)

    while chunk := await in_thread(next_chunk):
        yield chunk


async def _send(
    request: web.Request, chunks: AsyncGenerator[bytes], kind: str | None, name: str | None = None
) -> web.StreamResponse:
    """Each chunk is made only when the last is sent. With no `kind` it is plain text, and with a `name` a download."""
    headers = {"Content-Type": f"application/{kind}" if kind else "text/plain; charset=utf-8"}
    if name:
        headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{quote(name, safe='')}"
    response = web.StreamResponse(headers=headers)
    try:
        await response.prepare(request)
        async with aclosing(chunks):
            async for chunk in chunks:
                async with asyncio.timeout(STALL_SECONDS):
                    await response.write(chunk)
    except (ConnectionError, TimeoutError):
        if request.transport:
            request.transport.abort()
    return response


async def _send_on_socket(request: web.Request, chunks: AsyncGenerator[bytes]) -> web.WebSocketResponse:
    """A browser opens at most six HTTP connections to a host, for all its tabs. WebSockets don't count among them."""
    socket = web.WebSocketResponse(protocols=[SOCKET_PROTOCOL], compress=False, max_msg_size=1024)
    await socket.prepare(request)

    async def send() -> None:
        async with aclosing(chunks):
            async for chunk in chunks:
                async with asyncio.timeout(STALL_SECONDS):
                    await socket.send_str(chunk.decode())

    tasks = [asyncio.create_task(send()), asyncio.create_task(socket.receive())]  # A client only ever says goodbye.
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    return socket


_TYPES = {"file": stat.S_IFREG | 0o600, "folder": stat.S_IFDIR | 0o700, "link": stat.S_IFLNK | 0o777}
# A zip's names are UTF-8, and Windows reads a backslash as the end of a folder's name.
_UNSAFE = re.compile("[\\\\\udc80-\udcff]")


class _Pipe(io.RawIOBase):
    def __init__(self) -> None:
        self._data = bytearray()

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._data += data
        return len(data)

    def take(self) -> bytes:
        data, self._data = bytes(self._data), bytearray()
        return data


def zipped(tree: Tree, top: str) -> Iterator[bytes]:
    """A zip file, made piece by piece so that a large project needs little memory.

    Links come last, so that no program that unpacks it writes through one.
    """
    pipe, now = _Pipe(), time.localtime()[:6]
    with zipfile.ZipFile(pipe, "w") as archive:
        for path, entry in sorted(tree.entries.items(), key=lambda item: (item[1].kind == "link", item[0])):
            name = _UNSAFE.sub(lambda found: f"%{os.fsencode(found[0])[0]:02X}", path)
            info = zipfile.ZipInfo(f"{top}/{name}{'/' * (entry.kind == 'folder')}", now)
            info.external_attr = (_TYPES[entry.kind] | entry.mode & 0o777) << 16
            info.file_size = entry.size
            info.compress_type = zipfile.ZIP_DEFLATED if entry.kind == "file" else zipfile.ZIP_STORED
            with archive.open(info, "w") as file:
                for block in tree.chunks(entry):
                    file.write(block)
                    yield pipe.take()
    yield pipe.take()
