"""The files that a user attaches to a request. Each is stored once, under a hash of its content."""

import hashlib
import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agent.core.errors import UsageError
from agent.core.messages import Attachment
from agent.core.wording import _
from agent.store.folder import RunFolder, enclosing_run, keep_file
from agent.store.pictures import BadPicture, Scaled, is_picture, scale

MAX_BYTES = 20 << 20
MAX_COUNT = 10
_LONGEST_NAME = 200


@dataclass(frozen=True)
class Upload:
    """A file that has been checked and is not stored yet, so that bad input is refused before a run is made."""

    name: str
    data: bytes
    scaled: Scaled | None

    @classmethod
    def of(cls, name: str, data: bytes) -> "Upload":
        """Raises UsageError. It decodes a picture: call it in a thread."""
        name = _file_name(name)
        if len(data) > MAX_BYTES:
            raise UsageError(
                _("{name} can't be attached: it is larger than {most} MB.", name=name, most=MAX_BYTES >> 20)
            )
        try:
            return cls(name, data, scale(data) if is_picture(data) else None)
        except BadPicture as error:
            raise UsageError(_("{name} can't be attached: it {error}.", name=name, error=error)) from None

    def store(self, folder: RunFolder | Path) -> Attachment:
        run = folder.path if isinstance(folder, RunFolder) else folder
        path = f"attachments/{hashlib.sha256(self.data).hexdigest()[:12]}/{self.name}"
        keep_file(run / path, self.data)
        if self.scaled:
            return Attachment(name=self.name, kind="picture", path=path, pictures=self.scaled.keep(run))
        return Attachment(name=self.name, kind="file", path=path)


def store_attachment(folder: RunFolder | Path, name: str, data: bytes) -> Attachment:
    """Check a file and keep it in a run's folder, or raise UsageError. It decodes a picture: call it in a thread."""
    return Upload.of(name, data).store(folder)


def read_uploads(files: Sequence[Path | str | Upload]) -> list[Upload]:
    """Read and check the files of one request, or raise UsageError. Call it in a thread."""
    if isinstance(files, str):
        raise UsageError(_("Attachments are a list of files, such as [{files!r}].", files=files))
    if len(files) > MAX_COUNT:
        raise UsageError(
            _("{files} files are attached, and the limit for one request is {most}.", files=len(files), most=MAX_COUNT)
        )
    return [file if isinstance(file, Upload) else _read(Path(file)) for file in files]


def _read(path: Path) -> Upload:
    # A task could have put a link to any of the user's files there.
    if run := enclosing_run(path):
        raise UsageError(
            _("{path} can't be attached: it is in the workspace of the run {run}. Attach a copy.", path=path, run=run)
        )
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise UsageError(
                _("{path} can't be attached: it is not a file. For a folder, use --from or --docs.", path=path)
            )
        with path.open("rb") as file:
            return Upload.of(path.name, file.read(MAX_BYTES + 1))
    except OSError as error:
        raise UsageError(_("{path} can't be attached: {error}.", path=path, error=error.strerror)) from None


def _file_name(name: str) -> str:
    """The last part of a name, printable and short enough for any file system. Its ending is kept."""
    name = "".join(c if c.isprintable() else "_" for c in name.replace("\\", "/").rpartition("/")[2]).strip()
    name = name.encode()[-_LONGEST_NAME:].decode(errors="ignore")
    return name if name.strip(".") else "attachment"
