"""Collects a batch's problems, so that the user can fix them all at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agent.core.errors import UsageError
from agent.core.wording import _

SHOWN = 20


class _TooManyProblems(UsageError):
    """Reading on would only find problems that are not shown."""


class Problems:
    def __init__(self, source: Path) -> None:
        self._source = source
        self._found: list[str] = []

    def __len__(self) -> int:
        return len(self._found)

    def add(self, where: Path | str, text: str) -> None:
        self._record(f"{where}: {text}")

    @contextmanager
    def at(self, where: Path | str) -> Iterator[None]:
        """Record a failure to read, and go on after the block."""
        try:
            yield
        except _TooManyProblems:
            raise
        except UsageError as error:
            self._record(str(error))
        except OSError as error:
            self.add(error.filename or where, _("it can't be read: {cause}.", cause=error.strerror))

    def raise_any(self) -> None:
        if len(self._found) == 1:
            raise UsageError(self._found[0])
        if self._found:
            raise UsageError(self._listing(_("{source} has {count} problems:", source=self._source, count=len(self))))

    def _record(self, problem: str) -> None:
        if len(self._found) == SHOWN:
            raise _TooManyProblems(
                self._listing(
                    _("{source} has more than {count} problems. The first are:", source=self._source, count=SHOWN)
                )
            )
        # File names may hold line breaks, escape codes and invalid bytes.
        self._found.append("".join(char if char.isprintable() else ascii(char)[1:-1] for char in problem))

    def _listing(self, title: str) -> str:
        return "\n  ".join([title, *self._found])
