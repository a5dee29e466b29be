"""The file tools."""

import asyncio
import codecs
import io
import itertools
import posixpath
import shlex
from collections import deque
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import Field

from agent.core.errors import ToolError
from agent.core.messages import ATTACHMENTS
from agent.runtime import sandboxed
from agent.store import attachments, pictures
from agent.tools import editing
from agent.tools.placeholders import refuse_placeholder
from agent.tools.text import how_to_convert, is_utf8, numbered, refuse_listing, replacement_note, utf8
from agent.tools.tool import Shown, show, tool
from sandbox import GENERATED, WORKSPACE, OperationError, Page, Sandbox, in_generated

_PAGE_BYTES = 24_000
_EDIT_LIMIT = 10 << 20
_MOST_MATCHES = 100
_CLOSED = (".git", "site-packages", *GENERATED)

Count = Annotated[int, Field(ge=1)]


@tool(writes=False)
async def read_file(
    box: Sandbox,
    path: str,
    offset: Annotated[int, Field(ge=0), "The first line to show, counted from 1."] = 1,
    limit: Annotated[Count, "How many lines to show."] = 1000,
) -> str | Shown:
    """Read a text file, or look at a PNG, JPEG, WebP, GIF or HEIC picture. Each line of text comes after its number and
    a tab, which are not part of the file."""
    offset = max(offset, 1)
    attached = posixpath.normpath(path).startswith(f"{ATTACHMENTS}/")
    page = await (
        _attached_page(box, path, offset - 1) if attached else box.files.page(path, skip=offset - 1, size=_PAGE_BYTES)
    )
    if not page.start and pictures.is_picture(page.data):
        return await show(path, await box.files.read(path, limit=pictures.MAX_BYTES, anywhere=attached))
    if b"\0" in page.data:
        raise ToolError(
            f"{path} is a binary or UTF-16 file of {page.total:,} bytes, and can't be shown. {how_to_convert(path)}"
        )
    if not page.data:
        return f"{path} has fewer than {offset} lines." if page.total else f"{path} is empty."
    at_end = page.start + len(page.data) >= page.total
    notes = []
    if not is_utf8(page.data, whole=at_end):
        notes.append(f"[{path} is not UTF-8, so only its ASCII is sure to be shown right. {how_to_convert(path)}]")
    if b"\r\n" in page.data:
        notes.append("[Lines end with CRLF, which is not shown. edit_file and write_file keep it.]")
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    text = decoder.decode(page.data, final=at_end)
    *lines, rest = (text if page.start else text.removeprefix("\ufeff")).replace("\r\n", "\n").split("\n")
    if not lines and not at_end:
        end = page.start + len(page.data) - len(decoder.getstate()[0])
        more = f"tail -c +{end + 1} <{shlex.quote(path)} | head -c 10000"
        cut = (
            f"[Line {offset} is cut; the file has {page.total:,} bytes. "
            f"Run `{more}` for more of it, or go on with offset={offset + 1}.]"
        )
        return "\n".join([*notes, numbered([rest], offset), cut])
    if rest and at_end:
        lines.append(rest)
    shown = lines[: min(limit, 2000)]
    text = "\n".join([*notes, numbered(shown, offset)])
    if len(lines) > len(shown) or not at_end:
        text += f"\n[The file has {page.total:,} bytes. Go on with offset={offset + len(shown)}.]"
    return text


async def _attached_page(box: Sandbox, path: str, skip: int) -> Page:
    """The worker gives pages only of the workspace's files."""
    data = await box.files.read(path, limit=attachments.MAX_BYTES, anywhere=True)
    file = io.BytesIO(data)
    await asyncio.to_thread(deque, itertools.islice(file, min(skip, len(data))), 0)
    return Page(start=file.tell(), data=file.read(_PAGE_BYTES), total=len(data))


@tool(writes=True)
async def write_file(box: Sandbox, path: str, content: str) -> str:
    """Create a file or replace all of it. Missing folders are made."""
    data, before = utf8(content), ""
    with suppress(OperationError):  # The file is new, or else the write fails too and says why.
        old = await box.files.page(path, skip=0, size=_EDIT_LIMIT)
        if not is_utf8(old.data, whole=len(old.data) >= old.total):
            raise ToolError(
                f"{path} is not UTF-8, so it holds what read_file can't show, and that would be lost. It is unchanged. "
                f"{how_to_convert(path)} To discard what it holds, delete it first."
            )
        before = old.data.decode("utf-8-sig", errors="ignore")
    await asyncio.to_thread(_refuse_loss, path, before, content)
    keeps_crlf = 2 * before.count("\r\n") > before.count("\n") and "\r\n" not in content
    created = await box.files.write(path, data.replace(b"\n", b"\r\n") if keeps_crlf else data)
    ends = " Its lines still end with CRLF. To change that, use a command." * keeps_crlf
    lines = len(data.splitlines())
    return f"{'Created' if created else 'Replaced'} {path} ({lines:,} line{'s' * (lines != 1)}).{ends}"


@tool(writes=True)
async def edit_file(
    box: Sandbox,
    path: str,
    old_text: Annotated[str, "The exact text to replace, indentation included. It must occur once."],
    new_text: str,
    replace_all: Annotated[bool, "Replace every occurrence."] = False,
) -> str:
    """Replace a piece of a file, and leave the rest as it is."""
    before = await box.files.read(path, limit=_EDIT_LIMIT)
    data, lines, reindented = await asyncio.to_thread(editing.replace, path, before, old_text, new_text, replace_all)
    await asyncio.to_thread(_refuse_loss, path, old_text, new_text)
    await box.files.write(path, data)
    place = f"at line {lines[0]}" if len(lines) == 1 else f"in {len(lines)} places"
    return f"Edited {path} {place}." + " The file's indentation differs from yours, and was kept." * reindented


def _refuse_loss(path: str, before: str, after: str) -> None:
    refuse_listing(path, before, after)
    refuse_placeholder(before, after)


@tool(writes=False)
async def list_directory(
    box: Sandbox, path: str = ".", depth: Annotated[Count, "Levels to show; 2 by default."] = 2
) -> str:
    """List a folder. node_modules, .git and build caches are entered only if the path names them."""
    listing = await box.files.list(path, depth=depth, limit=300, closed=_CLOSED)
    if not listing.entries:
        return f"{path} is empty."
    # A line break in a name would look like two entries.
    text = "\n".join(repr(entry) if "\n" in entry or "\r" in entry else entry for entry in listing.entries)
    more = [] if listing.complete else ["[There is more. List a folder further down.]"]
    if not more and any(entry.endswith("/") and entry.count("/") == depth > 1 for entry in listing.entries):
        more = [f"[Folders {depth} levels down were not entered.]"]
    return "\n".join([text, *replacement_note(text), *more])


@tool(writes=False)
async def search_files(
    box: Sandbox,
    pattern: Annotated[str, "A regular expression, as for ripgrep."],
    path: str = ".",
    glob: Annotated[str, "Search only the files that match, such as *.tsx"] = "",
) -> str:
    """Search the files' contents. Ignored files and node_modules are searched only if the path names them."""
    try:
        await box.files.list(path, limit=0)  # These refuse what is outside the workspace, or not a regular file.
    except OperationError as error:
        if error.code != "ENOTDIR":
            raise
        await box.files.page(path, skip=0, size=0)
    # `..` is kept, as after a link it leads elsewhere than its spelling says. `./` keeps `-` from meaning stdin.
    inside = str(PurePosixPath(path)).removeprefix(f"{WORKSPACE}/")
    inside = "." if inside in (".", WORKSPACE) else posixpath.join(".", inside)
    words = ["rg", "--no-config", "-nH", "--hidden", "--no-require-git"]
    words += [f"--glob={glob}"] if glob else []
    if in_generated(inside) or set(inside.split("/")) & set(_CLOSED):
        words.append("--no-ignore")
    else:
        words += [f"--glob=!{name}" for name in _CLOSED]
    wanted = ["--crlf", f"--regexp={pattern}", inside]
    command = shlex.join([*words, "--sort=path", "--null", "--column", *wanted])
    result = await box.run(
        f"{command} | {sandboxed.command('excerpts', str(_MOST_MATCHES + 1))}", timeout=60, keep=60_000
    )
    if result.timed_out or (result.stderr and not result.stdout):
        raise ToolError(f"The search failed: {'it took over a minute' if result.timed_out else result.output}")
    matches = _rows(result.stdout)
    if len(matches) > _MOST_MATCHES:
        matches[_MOST_MATCHES:] = ["[There are more matches. Narrow the search.]"]
    notes = _rows(result.stderr) + replacement_note(result.stdout)
    if not matches and (names := await _some_files(box, [*words, "--no-ignore", "--binary", *wanted])):
        notes.append(f"[Ignored and binary files were left out. It occurs in some, such as: {names}]")
    # `.` matches only valid UTF-8, so this finds the files that have a line of something else.
    if not pattern.isascii() and (names := await _some_files(box, [*words, "--invert-match", "--regexp=^.*$", inside])):
        notes.append(f"[The pattern can't match in files that are not UTF-8, such as: {names}]")
    return "\n".join([*(matches or ["No matches."]), *notes])


async def _some_files(box: Sandbox, search: list[str]) -> str:
    result = await box.run(f"{shlex.join(search)} --files-with-matches | head -n 10", timeout=10)
    return ", ".join(sorted(_rows(result.stdout)))


def _rows(output: str) -> list[str]:
    """Only LF ends a row, and control characters stay: a match must read as it does in read_file."""
    return [row.removeprefix("./").removesuffix("\r") for row in output.split("\n") if row]
