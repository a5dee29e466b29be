"""The rules for ids and prompts, whichever format they came in, and a task's hash."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from agent.batch.reading.config import read_config
from agent.batch.reading.parts import digest_parts
from agent.batch.reading.problems import Problems
from agent.batch.task import Task
from agent.core.spec import MAX_TASK_BYTES
from agent.store.textfile import read_task

MAX_ID_BYTES = 100

_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class RawTask:
    """A task as it was found. A `prompt` that is a path is read once the batch is known to be within its limit."""

    where: str
    id: str
    prompt: str | Path
    folder: Path | None = None


def build_tasks(entries: Iterable[RawTask], problems: Problems) -> list[Task]:
    tasks = []
    seen: dict[str, RawTask] = {}
    for entry in entries:
        id = unicodedata.normalize("NFC", entry.id.strip())
        if problem := _id_problem(id):
            problems.add(entry.where, f"the id {id[:60]!r} {problem}. Ids are used in folder names and CSV cells.")
        elif (first := seen.setdefault(unicodedata.normalize("NFKC", id).casefold(), entry)) is not entry:
            alike = "" if first.id == entry.id else f" as {first.id!r} (case and Unicode form don't count)"
            problems.add(entry.where, f"duplicate id {id!r}, first used in {first.where}{alike}. Rename one.")
        task = Task(id=id, prompt=_prompt(entry, problems), hash="")
        files = ""
        if entry.folder:
            limits = read_config(entry.folder / "task.toml", problems)
            task = task.model_copy(update=limits | {"folder": entry.folder.resolve()})
            files = digest_parts(entry.folder, problems)
        if not problems:
            facts = task.model_dump(exclude={"id", "hash", "folder"}) | {"grading_time": float(task.grading_time)}
            digest = hashlib.sha256(json.dumps([facts, files], sort_keys=True).encode())
            tasks.append(task.model_copy(update={"hash": digest.hexdigest()}))
    return tasks


def _id_problem(id: str) -> str | None:
    if not id:
        return "is empty"
    if not id.replace("\u3000", " ").isprintable():
        return "has a control character or an invisible one"
    if len(id.encode()) > MAX_ID_BYTES:
        return f"is over the limit of {MAX_ID_BYTES} bytes"
    if mark := re.search(r'[/\\:*?"<>|]', id):
        return f"has a {mark[0]!r}"
    # Spreadsheets in East Asian locales start a formula at the full-width signs too.
    if unicodedata.normalize("NFKC", id)[0] in ".=+-@":
        return f"starts with {id[0]!r}"
    return "ends with '.'" if id.endswith(".") else None


def _prompt(entry: RawTask, problems: Problems) -> str:
    if isinstance(entry.prompt, Path):
        with problems.at(entry.where):
            return read_task(entry.prompt)
        return ""
    prompt = re.sub(r"\r\n?", "\n", entry.prompt).strip()
    if not prompt:
        problems.add(entry.where, "the prompt is empty. Write the task, or remove the row.")
    elif half := _SURROGATE.search(prompt):
        problems.add(entry.where, f"the prompt has a lone surrogate, {half[0]!a}: half a character. Remove it.")
    elif "\0" in prompt:
        problems.add(entry.where, "the prompt has a NUL character. Remove it.")
    elif len(prompt.encode()) > MAX_TASK_BYTES:
        problems.add(entry.where, f"the prompt is over the limit of {MAX_TASK_BYTES:,} bytes. Shorten it.")
    return prompt
