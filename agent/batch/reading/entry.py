"""The rules for ids and prompts, whichever format they came in, and a task's hash."""

import hashlib
import json
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from agent.batch.reading.config import read_config
from agent.batch.reading.problems import Problems
from agent.batch.task import Task
from agent.core.spec import MAX_TASK_BYTES
from agent.core.wording import _
from agent.store.textfile import read_task
from agent.transfer.source import source_files
from sandbox import in_generated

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
            problems.add(
                entry.where,
                _("the id {id!r} {problem}. Ids are used in folder names and CSV cells.", id=id[:60], problem=problem),
            )
        elif (first := seen.setdefault(unicodedata.normalize("NFKC", id).casefold(), entry)) is not entry:
            alike = "" if first.id == entry.id else _(" as {id!r} (case and Unicode form don't count)", id=first.id)
            problems.add(
                entry.where,
                _(
                    "duplicate id {id!r}, first used in {where}{alike}. Rename one.",
                    id=id,
                    where=first.where,
                    alike=alike,
                ),
            )
        task = Task(id=id, prompt=_prompt(entry, problems), hash="")
        files = ""
        if entry.folder:
            limits = read_config(entry.folder / "task.toml", problems)
            task = task.model_copy(update=limits | {"folder": entry.folder.resolve()})
            files = _digest_parts(entry.folder, problems)
        if not problems:
            facts = task.model_dump(exclude={"id", "hash", "folder"}) | {"grading_time": float(task.grading_time)}
            digest = hashlib.sha256(json.dumps([facts, files], sort_keys=True).encode())
            tasks.append(task.model_copy(update={"hash": digest.hexdigest()}))
    return tasks


def _id_problem(id: str) -> str | None:
    if not id:
        return _("is empty")
    if not id.replace("\u3000", " ").isprintable():
        return _("has a control character or an invisible one")
    if len(id.encode()) > MAX_ID_BYTES:
        return _("is over the limit of {max_id_bytes} bytes", max_id_bytes=MAX_ID_BYTES)
    if mark := re.search(r'[/\\:*?"<>|]', id):
        return f"has a {mark[0]!r}"
    # Spreadsheets in East Asian locales start a formula at the full-width signs too.
    if unicodedata.normalize("NFKC", id)[0] in ".=+-@":
        return _("starts with {id!r}", id=id[0])
    return _("ends with '.'") if id.endswith(".") else None


def _prompt(entry: RawTask, problems: Problems) -> str:
    if isinstance(entry.prompt, Path):
        with problems.at(entry.where):
            return read_task(entry.prompt)
        return ""
    prompt = re.sub(r"\r\n?", "\n", entry.prompt).strip()
    if not prompt:
        problems.add(entry.where, _("the prompt is empty. Write the task, or remove the row."))
    elif half := _SURROGATE.search(prompt):
        problems.add(
            entry.where, _("the prompt has a lone surrogate, {half!a}: half a character. Remove it.", half=half[0])
        )
    elif "\0" in prompt:
        problems.add(entry.where, _("the prompt has a NUL character. Remove it."))
    elif len(prompt.encode()) > MAX_TASK_BYTES:
        problems.add(
            entry.where,
            _("the prompt is over the limit of {max_task_bytes:,} bytes. Shorten it.", max_task_bytes=MAX_TASK_BYTES),
        )
    return prompt


PARTS = ("start", "tests", "solution")


def _digest_parts(folder: Path, problems: Problems) -> str:
    """A hash of the parts' files that is the same wherever the folder is. It is empty if there are none."""
    facts = []
    for name in PARTS:
        part = folder / name
        with problems.at(part):
            if part.is_symlink() or (part.exists() and not part.is_dir()):
                problems.add(part, _("it must be a folder, not a link or a file. Replace it with one."))
            elif part.is_dir():
                root = part.resolve()
                paths = sorted(source_files(root) if name == "start" else _safe_files(root, problems))
                if name == "tests" and not any(_is_test_file(path.relative_to(root)) for path in paths):
                    problems.add(
                        part, _("it has no Playwright specs (*.spec.* or *.test.*) and no test.sh. Add either.")
                    )
                facts += [(name, path.relative_to(root).as_posix(), *_content(path, name)) for path in paths]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest() if facts else ""


def _safe_files(root: Path, problems: Problems) -> Iterator[Path]:
    """The files and links of a part. A task from elsewhere must not bring the host's files into a container."""
    folders = [root]
    while folders:
        for path in sorted(folders.pop().iterdir()):
            if path.is_symlink():
                if path.readlink().is_absolute() or not Path(os.path.realpath(path)).is_relative_to(root.parent):
                    problems.add(path, _("this link is absolute or leaves the task folder. Replace it with a copy."))
                else:
                    yield path
            elif path.is_dir():
                folders.append(path)
            elif path.is_file():
                yield path
            else:
                problems.add(path, _("it is a pipe, socket or device. Remove it."))


def _is_test_file(path: Path) -> bool:
    is_spec = fnmatchcase(path.name, "*.spec.*") or fnmatchcase(path.name, "*.test.*")
    return path == Path("test.sh") or (is_spec and not in_generated(path.as_posix()))


def _content(path: Path, part: str) -> tuple[str, bool, str]:
    """A link's target, whether the file may be run, and a hash of its bytes. Links in `start` are not followed."""
    target = os.readlink(path) if path.is_symlink() else ""
    if (target and part == "start") or not path.is_file():
        return target, False, ""
    with path.open("rb") as file:
        return target, bool(path.stat().st_mode & 0o100), hashlib.file_digest(file, "sha256").hexdigest()
