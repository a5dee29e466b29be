"""The records of the services' backups: which are kept for the user, and which one guards the work in hand."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict

from agent.core.events import BackedUp
from agent.core.state import State
from agent.store.folder import RunFolder, replace_file
from agent.store.rows import Rows
from sandbox import Table

KEPT_REQUESTS = 3


@dataclass(frozen=True)
class Guarded:
    """The tables as they were last accepted, and the label of their backup. With no row of the user's, it has none."""

    tables: Sequence[Rows]
    backup: str | None


def kept(state: State) -> list[BackedUp]:
    """All that were made before data was given up, and those from the start of the last few stretches of work."""
    old = [it for it in state.backups if it.cause == "work"][:-KEPT_REQUESTS]
    return [it for it in state.backups if it not in old]


def backup_for(state: State, step: int) -> BackedUp | None:
    """The earliest that was made after a step. With none, no work has changed the data since."""
    return min((it for it in reversed(kept(state)) if it.step >= step), key=lambda it: it.step, default=None)


class _Stored(BaseModel):
    model_config = ConfigDict(defer_build=True, ser_json_bytes="base64", val_json_bytes="base64")

    backup: str | None
    tables: list[tuple[Table, list[bytes] | None, bytes]]


def save_guarded(folder: RunFolder, guarded: Guarded) -> None:
    """After a kill, the next sandbox compares the data with this."""
    tables = [
        (it.table, None if it.cells is None else [array("q", column).tobytes() for column in it.cells], it.users)
        for it in guarded.tables
    ]
    replace_file(folder.guarded, _Stored(backup=guarded.backup, tables=tables).model_dump_json())


def load_guarded(folder: RunFolder) -> Guarded | None:
    try:
        stored = _Stored.model_validate_json(folder.guarded.read_bytes())
    except (FileNotFoundError, ValueError):  # A power cut can leave it empty.
        return None
    tables = [
        Rows(table, None if cells is None else [array("q", column) for column in cells], users)
        for table, cells, users in stored.tables
    ]
    return Guarded(tables, stored.backup)
