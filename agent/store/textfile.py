"""Reads the text files that users hand to Hutch."""

import io
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO

from agent.core.errors import UsageError
from agent.core.spec import MAX_TASK_BYTES
from agent.core.wording import _


def read_text(source: Path | BinaryIO, limit: int) -> str:
    """UTF-8 text with plain line ends, or an error that names the file and the cause."""
    name = _name(source)
    try:
        with source.open("rb") if isinstance(source, Path) else nullcontext(source) as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UsageError(_("{name} can't be read: {strerror}.", name=name, strerror=error.strerror)) from None
    if len(data) > limit:
        raise UsageError(_("{name} is over the limit of {limit:,} bytes.", name=name, limit=limit))
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(_("{name} is not UTF-8 text (line {line}). Save it as UTF-8.", name=name, line=line)) from None
    if "\0" in text:
        raise UsageError(_("{name} is not UTF-8 text: it holds NUL bytes. Save it as UTF-8.", name=name))
    return text


def read_task(source: Path | BinaryIO) -> str:
    if task := read_text(source, MAX_TASK_BYTES).strip():
        return task
    raise UsageError(_("{name} is empty. Write the task in it.", name=_name(source)))


def _name(source: Path | BinaryIO) -> str:
    return str(source) if isinstance(source, Path) else _("The standard input")
