"""Reads a batch's tasks, and reports all their problems before anything is spent."""

import os
from itertools import islice
from pathlib import Path

from agent.batch.reading.entry import build_tasks
from agent.batch.reading.folders import file_entry, folder_entries
from agent.batch.reading.problems import Problems
from agent.batch.reading.tables import csv_entries, jsonl_entries
from agent.batch.task import Task
from agent.core.errors import UsageError
from agent.core.wording import _, listed
from agent.transfer.source import require_folder

MAX_TASKS = 100_000

_READERS = {
    ".csv": csv_entries,
    ".tsv": csv_entries,
    ".jsonl": jsonl_entries,
    ".ndjson": jsonl_entries,
    ".txt": file_entry,
    ".md": file_entry,
}


def read_tasks(path: Path) -> list[Task]:
    """The tasks of a folder, a table or a single file, or one UsageError that lists the problems."""
    problems = Problems(path)
    if os.path.isdir(path):
        require_folder(path, "A batch")
        found = folder_entries(path, problems)
    elif not os.path.exists(path):
        raise UsageError(_("{path} does not exist. Name a folder of tasks, or a JSONL or CSV file.", path=path))
    elif reader := _READERS.get(path.suffix.lower()):
        found = reader(path, problems)
    else:
        raise UsageError(
            _(
                "{path} is not a supported task file. Name a folder, or a {names} file.",
                path=path,
                names=listed(_READERS),
            )
        )
    with problems.at(path):
        entries = list(islice(found, MAX_TASKS + 1))
        if len(entries) > MAX_TASKS:
            raise UsageError(
                _(
                    "{path} is over the limit of {max_tasks:,} tasks. Split it into several batches.",
                    path=path,
                    max_tasks=MAX_TASKS,
                )
            )
        if not entries and not problems:
            raise UsageError(_("{path} holds no tasks. See docs/tasks.md for the formats.", path=path))
        tasks = build_tasks(entries, problems)
    problems.raise_any()
    return tasks
