"""Tasks as the rows of a JSONL, CSV or TSV file."""

import csv
import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from agent.batch.reading.entry import RawTask
from agent.batch.reading.problems import Problems
from agent.core.errors import UsageError
from agent.store.textfile import read_text

MAX_TABLE_BYTES = 50_000_000

_COLUMNS = ("id", "prompt")
_HEADER_WITHIN = 20


class _Number(str):
    """A JSON number as it was written, so that the id 1.10 is not 1.1."""


def jsonl_entries(path: Path, problems: Problems) -> Iterator[RawTask]:
    decoder = json.JSONDecoder(object_pairs_hook=tuple, parse_int=_Number, parse_float=_Number)
    text = read_text(path, MAX_TABLE_BYTES)
    if re.match(r"\s*\[\s*\{", text):
        raise UsageError(f"{path}, line 1: this is a JSON array. Write one object per line, as `jq -c '.[]'` does.")
    for number, line in enumerate(_lines(text), 1):
        if line.isspace():
            continue
        where = f"{path}, line {number}"
        try:
            yield RawTask(where, *_fields(decoder.decode(line.rstrip())))
        except json.JSONDecodeError as error:
            problems.add(where, f"not JSON at column {error.colno} ({error.msg}). Write one whole object per line.")
        except RecursionError:
            problems.add(where, "the JSON is nested too deeply. Keep only id and prompt.")
        except ValueError as error:
            problems.add(where, f'{error}. Write each line like {{"id": "todo", "prompt": "Build a to-do app."}}.')


def _fields(pairs: Any) -> tuple[str, str]:
    if not isinstance(pairs, tuple):
        raise ValueError("the line is not a JSON object")
    names = _names([name for name, _ in pairs])
    for column in _COLUMNS:
        if names.count(column) != 1:
            raise ValueError(f"{column} is {'given twice' if column in names else 'missing'}")
    id, prompt = (pairs[names.index(column)][1] for column in _COLUMNS)
    if not isinstance(id, str):
        raise ValueError("id is neither text nor a number")
    if type(prompt) is not str:
        raise ValueError("prompt is not text")
    return str(id), prompt


def csv_entries(path: Path, problems: Problems) -> Iterator[RawTask]:
    text = read_text(path, MAX_TABLE_BYTES)
    # The module's own limit is below that of a prompt, and it can only be set for the whole process.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TABLE_BYTES))
    delimiter, header_line, names = _header(path, text)
    id, prompt = map(names.index, _COLUMNS)
    for line, row in _rows(text, delimiter):
        where = f"{path}, line {line}"
        if isinstance(row, csv.Error):
            problems.add(where, f'bad quoting ({row}). Put the cell in double quotes, and write each " in it as "".')
        elif not (filled := sum(bool(cell.strip()) for cell in row)) or line == header_line:
            continue
        elif line < header_line:
            if filled > 1:  # One cell is a title or a sep= line.
                problems.add(where, f"this row is above the header on line {header_line}. Move it down, or remove it.")
        elif _names(row) == names:
            problems.add(where, "the header is repeated. Remove this row.")
        elif len(row) <= max(id, prompt):
            problems.add(
                where,
                f"the row has no {'prompt' if len(row) <= prompt else 'id'} cell. Separate cells with {delimiter!r}, "
                "and put a prompt of several lines in double quotes.",
            )
        elif _has_extra_cells(row, names):
            problems.add(
                where,
                f"the row has more cells than the header names. Put a cell that holds {delimiter!r} in double quotes.",
            )
        else:
            yield RawTask(where, row[id], row[prompt])


def _has_extra_cells(row: list[str], names: list[str]) -> bool:
    """Whether an unquoted delimiter may have cut a cell in two. The second half may be in a later, empty column."""
    width = max(at for at, name in enumerate(names) if name) + 1
    return any(map(str.strip, row[width:])) or (len(row) > len(names) and names[width - 1] not in _COLUMNS)


def _header(path: Path, text: str) -> tuple[str, int, list[str]]:
    """The delimiter, line and names of the first row that names both columns."""
    declared = re.match(r'(?i)"?sep=([^"\n])', text)
    headers = [
        (line, delimiter, _names(row))
        for delimiter in (declared[1] if declared else ",;\t|")
        for line, row in islice(_rows(text, delimiter), _HEADER_WITHIN)
        if isinstance(row, list) and set(_COLUMNS) <= set(_names(row))
    ]
    if not headers:
        first = text[:200].strip().partition("\n")[0][:60]
        raise UsageError(f"{path}, line 1: no header names the columns id and prompt (found {first!r}). Add one.")
    line, delimiter, names = min(headers)
    for column in _COLUMNS:
        if names.count(column) > 1:
            raise UsageError(f"{path}, line {line}: two columns are named {column}. Rename one.")
    return delimiter, line, names


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str] | csv.Error]]:
    """Each row with the line on which it starts."""
    reader = csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=delimiter != " ", strict=True)
    while True:
        line = reader.line_num + 1
        try:
            yield line, next(reader)
        except csv.Error as error:
            yield line, error
        except StopIteration:
            return


def _lines(text: str) -> Iterator[str]:
    """`splitlines` would also split at characters that a prompt may hold, such as U+2028."""
    return (found[0] for found in re.finditer(r".+\n?|\n", text))


def _names(cells: list[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]
