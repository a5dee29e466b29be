"""The calls that read what a run holds. Its files come from checkpoints, never from the workspace."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing, nullcontext
from urllib.parse import quote

from aiohttp import web

from agent.core.errors import UsageError
from agent.core.events import Event, Prompted, Replied, Sent
from agent.core.state import State
from agent.report import parts
from agent.service.archive import zipped
from agent.service.bodies import number_in
from agent.service.errors import Conflict, NotFound
from agent.service.runs import Runs
from agent.service.stream import CHUNK, RunStream
from agent.session.stored import read_code
from agent.store.checkpoints import Checkpoints
from agent.store.code import CodeHistory
from agent.store.tree import Tree
from agent.transfer.outgoing import outgoing
from agent.transfer.patch import changed_paths, file_patch

STALL_SECONDS = 60
_PICTURE = re.compile(r"(screenshots|pictures)/[0-9a-f]{1,64}\.(png|jpg)")
_LANGUAGES: dict[str, parts.Language] = {"en": "en", "zh": "zh"}


class Contents:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    def routes(self) -> list[web.RouteDef]:
        calls = {
            "events": self.events,
            "diff": self.diff,
            "files": self.files,
            r"files/{path:[\s\S]+}": self.file,
            "pictures/{path:.+}": self.picture,
            "download": self.download,
            "parts/{name}": self.part,
        }
        return [web.get(f"/api/runs/{{id}}/{path}", call, allow_head=False) for path, call in calls.items()]

    async def events(self, request: web.Request) -> web.StreamResponse:
        stream, position = await self._stream(request), number_in(request, "from") or 0
        if position > stream.tail.count:
            raise UsageError(f"Bad from: the run has only {stream.tail.count} events.")
        if request.query.get("until") not in (None, "idle"):
            raise UsageError("Bad until: it can only be `idle`.")
        return await _send(request, stream.follow(position, until_idle="until" in request.query), "x-ndjson")

    async def diff(self, request: web.Request) -> web.StreamResponse:
        async with self._code(request) as code:
            old, new = await asyncio.to_thread(_versions, code, number_in(request, "request"))
            prefix = code.state.origin.prefix if code.state.origin else ""

            def patch() -> Iterator[bytes]:
                for path in changed_paths(old, new):
                    yield from file_patch(old, new, path, prefix)

            return await _send(request, _in_thread(patch()), None)

    async def files(self, request: web.Request) -> web.Response:
        if not (await self._stream(request)).tail.state.checkpoints:
            return web.json_response({"files": []})
        async with self._code(request) as code:
            entries = sorted(item for item in code.workspace.entries.items() if item[1].kind != "folder")
            files = [
                {"path": path, "kind": it.kind, "size": it.size, "data": code.is_data(path)} for path, it in entries
            ]
        return web.json_response({"files": files})

    async def file(self, request: web.Request) -> web.StreamResponse:
        path = request.match_info["path"]
        async with self._code(request) as code:
            if not (entry := code.workspace.entries.get(path)) or entry.kind == "folder":
                raise NotFound(f"The run has no file {path[:200]!r}.")
            pieces = _in_thread(code.workspace.chunks(entry))
            return await _send(request, pieces, "octet-stream", path.rpartition("/")[2])

    async def picture(self, request: web.Request) -> web.Response:
        folder, path = self._runs.find(request.match_info["id"]), request.match_info["path"]
        if not (_PICTURE.fullmatch(path) and (folder.path / path).is_file()):
            raise NotFound(f"The run has no picture {path[:200]!r}.")
        kind = "image/png" if path.endswith(".png") else "image/jpeg"
        return web.Response(body=await asyncio.to_thread((folder.path / path).read_bytes), content_type=kind)

    async def download(self, request: web.Request) -> web.StreamResponse:
        """As for `hutch export`, a sandbox first reads what was changed since the last checkpoint."""
        folder = _with_files(await self._stream(request)).tail.folder
        runs, id = self._runs, folder.path.name
        async with AsyncExitStack() as stack:
            async with nullcontext() if runs.activity(id).owner == "other" else runs.exclusive(id):
                code = await stack.enter_async_context(read_code(folder, runs.host.settings, lambda _: None))
            return await _send(request, _in_thread(zipped(code.workspace, id)), "zip", f"{id}.zip")

    async def part(self, request: web.Request) -> web.Response:
        state, name = (await self._stream(request)).tail.state, request.match_info["name"]
        if not (language := _LANGUAGES.get(request.query.get("lang", "en"))):
            raise UsageError("Bad lang: it must be en or zh.")
        if name == "requirements":
            html = await asyncio.to_thread(parts.requirements, state.requirements, language)
        elif name == "checks":
            html = await asyncio.to_thread(parts.checks, state.checks, language)
        elif name == "text":
            html = await asyncio.to_thread(parts.markdown, _text_at(state.events, number_in(request, "position")))
        elif name == "diff" and not state.checkpoints:
            html = parts.diff(Tree.of({}), Tree.of({}), language)
        elif name == "diff":
            number = number_in(request, "request")
            async with self._code(request) as code:
                html = await asyncio.to_thread(lambda: parts.diff(*_versions(code, number), language))
        else:
            raise NotFound(f"There is no part {name[:100]!r}. The parts are requirements, checks, diff and text.")
        return web.Response(body=html.encode(errors="replace"), content_type="text/html", charset="utf-8")

    async def _stream(self, request: web.Request) -> RunStream:
        stream = self._runs.stream(self._runs.find(request.match_info["id"]).path.name)
        await stream.tail.read()
        return stream

    @asynccontextmanager
    async def _code(self, request: web.Request) -> AsyncIterator[CodeHistory]:
        tail = _with_files(await self._stream(request)).tail
        state = await asyncio.to_thread(State, list(tail.state.events))  # The stream's own goes on changing.
        checkpoints = await asyncio.to_thread(Checkpoints, tail.folder.checkpoints, state.checkpoints[-1].id)
        with closing(checkpoints):
            yield await asyncio.to_thread(CodeHistory, state, checkpoints)


def _with_files(stream: RunStream) -> RunStream:
    if not stream.tail.state.checkpoints:
        raise Conflict("The run has stored no files yet.")
    return stream


def _versions(code: CodeHistory, request: int | None) -> tuple[Tree, Tree]:
    """The code before and after a request, or the whole run. As in `hutch diff`, new secrets are left out."""
    old, new = code.first, code.latest
    if request is not None:
        if not 1 <= request <= len(code.state.asked):
            raise NotFound(f"There is no request {request}: the run has {len(code.state.asked)}.")
        change = code.requests()[request - 1]
        old, new = outgoing(change.before, code.first, code.state.origin)[0], change.after
    return old, outgoing(new, code.first, code.state.origin)[0]


def _text_at(events: list[Event], position: int | None) -> str:
    match events[position] if position is not None and position < len(events) else None:
        case Replied(reply=reply):
            return reply.text
        case Prompted(text=text) | Sent(text=text):
            return text
    raise NotFound("`position` must be that of a replied, prompted or sent event.")


async def _in_thread(pieces: Iterator[bytes]) -> AsyncGenerator[bytes]:
    def next_chunk() -> bytes:
        chunk = bytearray()
        while len(chunk) < CHUNK and (piece := next(pieces, None)) is not None:
            chunk += piece
        return bytes(chunk)

    while chunk := await asyncio.to_thread(next_chunk):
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
