"""Keeps what each apply replaced and what it wrote, in the run's folder, so that it can be reverted."""

import shutil
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from agent.store.folder import RunFolder, replace_file
from agent.transfer.apply.folder import Folder
from agent.transfer.apply.merge import Changes

_RECORD = "apply.json"


class _Record(BaseModel):
    place: str
    """The project's folder, as `ascii` gives it: a name need not be UTF-8."""
    earlier_marks: int
    """How many applies the run had recorded before this one."""


class Backup:
    """`before` and `after` are folders of ordinary files. A file that only one has was deleted, or added."""

    def __init__(self, path: Path) -> None:
        self.path, self.before, self.after = path, path / "before", path / "after"

    @classmethod
    def make(cls, run: RunFolder, project: Folder, changes: Changes, earlier_marks: int) -> Self:
        """It counts once its record is written, which is before the project is touched."""
        run.backups.mkdir(mode=0o700, exist_ok=True)
        backup = cls(run.backups / str(max(_numbers(run), default=0) + 1))
        try:
            old = {path: file for path in changes if (file := project.read(path))}
            for folder, files in ((backup.before, old), (backup.after, changes)):
                folder.mkdir(parents=True)
                Folder(folder).write({path: file for path, file in files.items() if file}, like=project)
            record = _Record(place=ascii(str(project.root)), earlier_marks=earlier_marks)
            replace_file(backup.path / _RECORD, record.model_dump_json())
        except BaseException:
            backup.discard()
            raise
        return backup

    @classmethod
    def last(cls, run: RunFolder, project: Folder) -> Self | None:
        """That of the last apply to the project that has not been reverted."""
        for number in sorted(_numbers(run), reverse=True):
            backup = cls(run.backups / str(number))
            if (backup.path / _RECORD).exists() and backup.record.place == ascii(str(project.root)):
                return backup
        return None

    @property
    def record(self) -> _Record:
        return _Record.model_validate_json((self.path / _RECORD).read_bytes())

    def retire(self) -> None:
        """The files stay, as one that could not be merged is only here."""
        (self.path / _RECORD).unlink()

    def discard(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)


def _numbers(run: RunFolder) -> list[int]:
    return [int(path.name) for path in run.backups.glob("*") if path.name.isdecimal()]
