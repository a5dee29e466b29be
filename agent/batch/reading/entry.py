"""The rules for ids and prompts, whichever format they came in, and a task's hash."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from agent.batch.reading.config import read_config
from agent.batch.reading.problems import Problems
from agent.batch.task import RUNNERS, STEPS, Step, Task, digest
from agent.core.spec import MAX_TASK_BYTES
from agent.core.wording import _
from agent.store.textfile import read_task
from agent.transfer.source import source_files
from sandbox import in_generated

MAX_ID_BYTES = 100
INSTRUCTION = "instruction.md"

_Fact = tuple[str, str, str, bool, str]
"""A part, a path in it, and that path's `_content`."""
_GIVEN = ("prompt", "max_steps", "max_time", "max_cost")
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
        task = Task(id=id, prompt="", hash="")
        files: list[_Fact] = []
        if entry.folder:
            known = len(problems)
            task = task.model_copy(update=read_config(entry.folder / "task.toml", problems))
            task = task.model_copy(update={"folder": entry.folder.resolve()})
            if len(problems) > known and (entry.folder / STEPS).is_dir():
                continue  # Its steps are not known.
            files = _parts(entry.folder, PARTS, problems)
            task = _with_steps(task, entry.folder, files, problems)
            if task.part("tests") and not task.steps:
                _require_tests(files, entry.folder, problems)
        # As in Harbor, an instruction.md beside steps/ is not sent.
        prompt = task.steps[0].prompt if task.steps else _prompt(entry, problems)
        if not problems:
            tasks.append(_hashed(task.model_copy(update={"prompt": prompt}), files))
    return tasks


def _hashed(task: Task, files: list[_Fact]) -> Task:
    """A SHA-256 over the prompt, the parsed limits and hosts, and the files. The id and the location are not in it.

    The hash of a task without steps is the same in every format.
    """
    given = task.model_dump(include={*_GIVEN, "hosts"})
    facts = given | {"grading_time": float(task.grading_time)}
    if task.steps:
        facts |= task.model_dump(include={"steps", "last_step_decides"})
    steps = [step.model_dump(include={*_GIVEN, "name"}) for step in task.steps]
    work = [given, steps, [fact for fact in files if fact[0] == "start"], task.has_tests]
    return task.model_copy(update={"hash": digest([facts, digest(files) if files else ""]), "work_hash": digest(work)})


def _with_steps(task: Task, folder: Path, shared: list[_Fact], problems: Problems) -> Task:
    """With the prompts and hashes of the steps in task.toml, and the hash of all solutions."""
    steps: dict[str, Step] = {}
    solutions = [[fact for fact in shared if fact[0] == "solution"]]
    for step in task.steps:
        if problem := _id_problem(step.name) or (step.name in steps and _("is used twice")):
            problems.add(folder / "task.toml", _("the step {name!r} {problem}.", name=step.name[:60], problem=problem))
            continue
        home, steps[step.name] = folder / STEPS / step.name, step
        if not (instruction := home / INSTRUCTION).is_file():
            problems.add(instruction, _("it is missing. Write the step's request in it."))
        elif (
            not instruction.resolve().is_relative_to(folder.resolve()) or home.is_symlink() or home.parent.is_symlink()
        ):
            problems.add(instruction, _("it is reached through a link. Replace that with a copy."))
        elif (home / "start").exists():
            problems.add(home / "start", _("a step starts where the one before it ended. Move this to the task."))
        else:
            own = _parts(home, ("tests", "solution"), problems)
            _require_tests(shared + own, home, problems)
            hash = digest([shared, solutions, own, float(step.grading_time)])
            solutions.append([fact for fact in own if fact[0] == "solution"])
            prompt = _prompt(RawTask(str(instruction), step.name, instruction), problems)
            steps[step.name] = step.model_copy(update={"prompt": prompt, "hash": hash})
    for instruction in sorted(folder.glob(f"{STEPS}/*/{INSTRUCTION}")):
        if (name := instruction.parent.name) not in {step.name for step in task.steps}:
            advice = _('task.toml does not list this step. Add [[steps]] with name = "{name}".', name=name)
            problems.add(instruction.parent, advice)
    return task.model_copy(update={"steps": tuple(steps.values()), "solution_hash": digest(solutions)})


def _require_tests(files: list[_Fact], folder: Path, problems: Problems) -> None:
    if not any(part == "tests" and _is_test_file(Path(name)) for part, name, *__ in files):
        problems.add(
            folder / "tests", _("it has no Playwright specs (*.spec.* or *.test.*), judge.sh or test.sh. Add one.")
        )


def _id_problem(id: str) -> str | None:
    if not id:
        return _("is empty")
    if not id.replace("\u3000", " ").isprintable():
        return _("has a control character or an invisible one")
    if len(id.encode()) > MAX_ID_BYTES:
        return _("is over the limit of {max_id_bytes} bytes", max_id_bytes=MAX_ID_BYTES)
    if mark := re.search(r'[/\\:*?"<>|]', id):
        return _("has a {mark!r}", mark=mark[0])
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


def _parts(folder: Path, names: Iterable[str], problems: Problems) -> list[_Fact]:
    """The parts' files, in a form that is the same wherever the folder is."""
    facts: list[_Fact] = []
    for name in names:
        part = folder / name
        with problems.at(part):
            if part.is_symlink() or (part.exists() and not part.is_dir()):
                problems.add(part, _("it must be a folder, not a link or a file. Replace it with one."))
            elif part.is_dir():
                root = part.resolve()
                paths = sorted(source_files(root) if name == "start" else _safe_files(root, problems))
                facts += [(name, path.relative_to(root).as_posix(), *_content(path, name)) for path in paths]
    return facts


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
    return path.as_posix() in RUNNERS or (is_spec and not in_generated(path.as_posix()))


def _content(path: Path, part: str) -> tuple[str, bool, str]:
    """A link's target, whether the file may be run, and a hash of its bytes. Links in `start` are not followed."""
    target = os.readlink(path) if path.is_symlink() else ""
    if (target and part == "start") or not path.is_file():
        return target, False, ""
    with path.open("rb") as file:
        return target, bool(path.stat().st_mode & 0o100), hashlib.file_digest(file, "sha256").hexdigest()
