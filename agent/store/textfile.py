"""Reads the text files that users hand to Hutch."""

import io
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO

from agent.core.errors import UsageError
from agent.core.spec import MAX_TASK_BYTES


def read_text(source: Path | BinaryIO, limit: int) -> str:
    """UTF-8 text with plain line ends, or an error that names the file and the cause."""
    name = source if isinstance(source, Path) else "The standard input"
    try:
        with source.open("rb") if isinstance(source, Path) else nullcontext(source) as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"{name} can't be read: {error.strerror}.") from None
    if len(data) > limit:
        raise UsageError(f"{name} is over the limit of {limit:,} bytes.")
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{name} is not UTF-8 text (line {line}). Save it as UTF-8.") from None
    if "\0" in text:
        raise UsageError(f"{name} is not UTF-8 text: it holds NUL bytes. Save it as UTF-8.")
    return text


def read_task(source: Path | BinaryIO) -> str:
    if task := read_text(source, MAX_TASK_BYTES).strip():
        return task
    raise UsageError(f"{source if isinstance(source, Path) else 'The standard input'} is empty. Write the task in it.")
