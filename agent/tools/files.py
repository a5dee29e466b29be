"""The file tools."""

import codecs
import posixpath
import shlex
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import Field

from agent.errors import ToolError
from agent.tools import editing
from agent.tools.tool import tool
from sandbox import WORKSPACE, OperationError, Sandbox

_PAGE_BYTES = 24_000
_EDIT_LIMIT = 10 << 20
_MOST_MATCHES = 100
_CLOSED = ("node_modules", ".git", ".next", ".svelte-kit", ".nuxt")

Count = Annotated[int, Field(ge=1)]


@tool(writes=False)
async def read_file(
    box: Sandbox,
    path: str,
    offset: Annotated[int, Field(ge=0), "The first line to show, counted from 1."] = 1,
    limit: Annotated[Count, "How many lines to show."] = 1000,
) -> str:
    """Read a text file. Each line comes after its number and a tab, which are not part of the file."""
    offset = max(offset, 1)
    page = await box.files.page(path, skip=offset - 1, size=_PAGE_BYTES)
    if b"\0" in page.data:
        raise ToolError(f"{path} is a binary or UTF-16 file of {page.total:,} bytes, and can't be shown.")
    if not page.data:
        return f"{path} has fewer than {offset} lines." if page.total else f"{path} is empty."
    *lines, rest = page.data.split(b"\n")
    at_end = page.start + len(page.data) >= page.total
    if not lines and not at_end:
        more = f"tail -c +{page.start + len(rest) + 1} <{shlex.quote(path)} | head -c 10000"
        return (
            f"{offset}\t{rest.decode(errors='replace')}\n[Line {offset} is cut; the file has {page.total:,} bytes. "
            f"Run `{more}` for more of it, or go on with offset={offset + 1}.]"
        )
    if rest and at_end:
        lines.append(rest)
    limit = min(limit, 2000)
    lines[0] = lines[0].removeprefix(codecs.BOM_UTF8)
    shown = [line.removesuffix(b"\r").decode(errors="replace") for line in lines[:limit]]
    text = "\n".join(f"{number}\t{line}" for number, line in enumerate(shown, offset))
    if len(lines) > limit or not at_end:
        text += f"\n[The file has {page.total:,} bytes. Go on with offset={offset + len(shown)}.]"
    return text


@tool(writes=True)
async def write_file(box: Sandbox, path: str, content: str) -> str:
    """Create a file or replace all of it. Missing folders are made."""
    created = await box.files.write(path, editing.utf8(content))
    return f"{'Created' if created else 'Replaced'} {path} ({len(content.splitlines())} lines)."


@tool(writes=True)
async def edit_file(
    box: Sandbox,
    path: str,
    old_text: Annotated[str, "The exact text to replace, indentation included. It must occur once."],
    new_text: str,
    replace_all: Annotated[bool, "Replace every occurrence."] = False,
) -> str:
    """Replace a piece of a file, and leave the rest as it is."""
    data, lines = editing.replace(await box.files.read(path, limit=_EDIT_LIMIT), old_text, new_text, replace_all)
    await box.files.write(path, data)
    return f"Edited {path} at line {lines[0]}." if len(lines) == 1 else f"Edited {path} in {len(lines)} places."


@tool(writes=False)
async def list_directory(box: Sandbox, path: str, depth: Annotated[Count, "Levels to show; 2 by default."] = 2) -> str:
    """List a folder. node_modules, .git and build caches are entered only if the path names them."""
    listing = await box.files.list(path, depth=depth, limit=300, closed=_CLOSED)
    if not listing.entries:
        return f"{path} is empty."
    return "\n".join(listing.entries + ([] if listing.complete else ["[There is more. List a folder further down.]"]))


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
    words = ["rg", "--no-config", "-nH", "--hidden", "--no-require-git", "--max-columns=240", "--max-columns-preview"]
    words += [f"--glob={glob}"] if glob else []
    if set(inside.split("/")) & set(_CLOSED):
        words.append("--no-ignore")
    else:
        words += [f"--glob=!{name}" for name in _CLOSED]
    command = shlex.join([*words, "--sort=path", f"--regexp={pattern}", inside])
    result = await box.run(f"{command} | head -n {_MOST_MATCHES + 1}", timeout=60, keep=60_000)
    if result.timed_out or (result.stderr and not result.stdout):
        raise ToolError(f"The search failed: {result.output or 'it took over a minute'}")
    matches = [line.removeprefix("./") for line in result.output.splitlines()]
    if len(matches) > _MOST_MATCHES:
        matches[_MOST_MATCHES:] = ["[There are more matches. Narrow the search.]"]
    return "\n".join(matches) or "No matches."
