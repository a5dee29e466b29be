"""What a test file holds, as far as it can be read without running it."""

from dataclasses import dataclass
from pathlib import PurePosixPath


@dataclass(frozen=True)
class Cases:
    """One test file. `imports` maps the name of each module that it imports to the names that it takes."""

    is_live: bool
    running: set[str]
    skipped: set[str]
    imports: dict[str, set[str]]


def module_name(path: str) -> str:
    """What an import calls a file, whichever folder, alias or suffix it goes by."""
    file = PurePosixPath(path)
    name = file.name.partition(".")[0]
    return file.parent.name if name in ("index", "__init__") and file.parent.name not in ("", "..") else name
