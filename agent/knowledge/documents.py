"""Chooses the files of a documents folder, and reads each into passages."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from agent.core.errors import UsageError
from agent.knowledge import chunking, openapi, spec_parser
from agent.knowledge.chunking import Chunk
from agent.models.json_values import fix_surrogates
from agent.store.textfile import read_text
from agent.transfer.secrets import holds_secret, is_secret_name
from agent.transfer.source import is_included, project_files

MAX_FILES = 50_000
MAX_BYTES = 2 * 2**20
MAX_SPEC_BYTES = 20 * 2**20
_MARKDOWN = (".md", ".mdx", ".markdown")
_DATA = (".json", ".yaml", ".yml")
_OFFICE = (".pdf", ".doc", ".docx", ".ppt", ".pptx", ".xls", ".xlsx", ".odt", ".rtf", ".epub")
_GENERATED = re.compile(r".*(\.(lock|map|svg|pyc|min\.js|min\.css)|-lock\.(json|yaml))", re.IGNORECASE)
# Part of each stamp. Raise it when more counts as a secret, so that files which were indexed before are read again.
_SECRET_RULE = 2


def list_files(root: Path, skipped: Callable[[str], None], include: Sequence[str]) -> dict[str, str]:
    """Each file to index, with a stamp that changes when the file does."""
    stamps: dict[str, str] = {}
    try:
        for name, path in project_files(root, include):
            wanted = is_included(name, include)
            # Hidden files are tools' settings, not documents.
            unusual = ("/." in f"/{name}" and not name.endswith(_MARKDOWN)) or _GENERATED.fullmatch(path.name)
            if not wanted and is_secret_name(name) and not path.is_dir():
                skipped(_left_out(path))
            elif not wanted and unusual:
                continue
            elif path.is_symlink():  # A target inside the folder is handled under its own name.
                if not Path(os.path.realpath(path)).is_relative_to(root):
                    skipped(f"{path} is a link that leaves the folder.")
            elif fix_surrogates(name) != name:
                skipped(f"{path} has a name that is not UTF-8. Rename it.")
            elif path.is_file():
                stat = path.stat()
                stamps[name] = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {_SECRET_RULE}"
            if len(stamps) > MAX_FILES:
                raise UsageError(f"{root} holds more than {MAX_FILES:,} files. Give --docs a smaller folder.")
    except OSError as error:
        raise UsageError(
            f"{error.filename} can't be read: {error.strerror}. Fix it, or put it in .gitignore."
        ) from None
    return stamps


def _left_out(path: Path) -> str:
    return f"{path} may hold secrets. --include takes it all the same."


def read(path: Path, *, allow_secrets: bool = False) -> list[Chunk]:
    """A file's passages, or a UsageError that names the file and the cause."""
    suffix = path.suffix.lower()
    if suffix in _OFFICE:
        raise UsageError(f"{path} is in a format that can't be indexed. Export it as Markdown, text or HTML.")
    text = read_text(path, MAX_SPEC_BYTES if suffix in _DATA else MAX_BYTES)
    if not allow_secrets and holds_secret(path.name, text):
        raise UsageError(_left_out(path))
    try:
        if suffix in _DATA and openapi.looks_like_spec(text):
            spec, lines = spec_parser.from_json(text) if suffix == ".json" else spec_parser.from_yaml(text)
            if isinstance(spec, dict) and ("openapi" in spec or "swagger" in spec):
                found = openapi.operations(spec, lines)
                return [Chunk(line, fix_surrogates(title), fix_surrogates(body)) for line, title, body in found]
        if len(text.encode()) > MAX_BYTES:
            raise UsageError(f"{path} is over the limit of {MAX_BYTES:,} bytes.")
        if suffix in (".html", ".htm", ".xhtml"):
            return list(chunking.html(text))
    except ValueError as error:
        kind = "OpenAPI spec" if suffix in _DATA else "page"
        raise UsageError(f"{path} is not a valid {kind}: {fix_surrogates(str(error)[:300])}.") from None
    return list(chunking.markdown(text) if suffix in _MARKDOWN else chunking.plain(text))
