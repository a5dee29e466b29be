"""What the services' tables hold, as a hash of each cell, and what a change to them costs the user."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, repeat
from typing import Literal

from sandbox import Table

NULL = 0
Kind = Literal["table", "column", "rows", "values"]


@dataclass(frozen=True)
class Rows:
    """`cells` has the hashes of each column. It is None if the table is too large, and then only counts compare."""

    table: Table
    cells: Sequence[Sequence[int]] | None
    users: bytes = b""
    """For each row in `cells`, whether it is the user's. With no `cells`, all are."""

    @property
    def place(self) -> tuple[str, ...]:
        return place_of(self.table)

    @property
    def user_rows(self) -> int:
        return self.table.rows if self.cells is None else self.users.count(1)

    def column(self, name: str) -> Sequence[int]:
        assert self.cells is not None
        return self.cells[self.table.columns.index(name)]

    def all_of(self, *, user: bool) -> "Rows":
        return replace(self, users=bytes([user]) * len(self.cells[0]) if self.cells else b"")


@dataclass(frozen=True)
class Loss:
    """A dropped table or column, deleted rows, or overwritten values, in `count` of the user's rows."""

    kind: Kind
    table: Table
    count: int
    column: str = ""

    @property
    def subject(self) -> tuple[str, ...]:
        return self.kind, *place_of(self.table), self.column


def place_of(table: Table) -> tuple[str, ...]:
    return table.service, table.database, table.schema, table.name


def compare(before: Sequence[Rows], after: Sequence[Rows], *, by_user: bool) -> tuple[list[Loss], list[Rows]]:
    """What the user lost, and `after` with the user's rows marked. With `by_user`, the new rows are theirs too."""
    known = {rows.place for rows in before}
    now = {rows.place: rows for rows in after}
    marked = {place: rows.all_of(user=by_user) for place, rows in now.items() if place not in known}
    unclaimed, losses = set(marked), list[Loss]()
    for old in before:
        if new := now.get(old.place):
            lost, marked[old.place] = ([], old) if new is old else _follow(old, new, by_user)
            losses += lost
        elif old.user_rows:
            tried = (_follow(old, now[place], by_user) for place in sorted(unclaimed))
            if renamed := next((rows for lost, rows in tried if not lost), None):
                marked[renamed.place] = renamed
                unclaimed.remove(renamed.place)
            else:
                losses.append(Loss("table", old.table, old.user_rows))
    return losses, [marked[place] for place in now]


def _follow(old: Rows, new: Rows, by_user: bool) -> tuple[list[Loss], Rows]:
    table = old.table
    if not old.user_rows and not by_user:
        return [], new.all_of(user=False)
    if old.cells is None or new.cells is None:
        losses = [Loss("column", table, table.rows, name) for name in table.columns if name not in new.table.columns]
        fewer = min(old.user_rows, table.rows - new.table.rows)
        return [*losses, *[Loss("rows", table, fewer)] * (fewer > 0)], new.all_of(user=True)
    if all(name in new.table.columns and _begins_with(new.column(name), old.column(name)) for name in table.columns):
        return [], replace(new, users=old.users + new.all_of(user=by_user).users[len(old.users) :])
    names = _new_names(old, new)
    places = _places(old, new, names)
    users = bytearray(new.all_of(user=by_user).users)
    for place, is_users in zip(places, old.users, strict=True):
        if place is not None:
            users[place] = is_users
    found = [(at, place) for at, place in enumerate(places) if place is not None]
    losses, changed = [], Counter[int]()
    for name in table.columns:
        was = old.column(name)
        if name not in names:
            count = sum(was[at] != NULL and old.users[at] for at, __ in found)
            losses.append(Loss("column", table, count, name))
            continue
        now = new.column(names[name])
        differing = [(at, place) for at, place in found if was[at] != now[place]]
        for __, place in differing if by_user else ():
            users[place] = True
        theirs = [(at, place) for at, place in differing if old.users[at] and was[at] != NULL]
        changed.update(at for at, __ in theirs)
        # An app in use changes its counters, flags and times. Text that is replaced is gone.
        count = sum(name in table.text_columns or now[place] == NULL for __, place in theirs)
        losses.append(Loss("values", table, count, name))
    gone = sum(place is None for place in compress(places, old.users))
    if not set(table.text_columns) - set(table.key) and (values := len(table.columns) - len(table.key)) > 1:
        gone += sum(count == values for count in changed.values())  # Another row has its key.
    if _is_marker(table) and _is_marker(new.table):
        gone, users = 0, bytearray(old.users)
    return [loss for loss in (Loss("rows", table, gone), *losses) if loss.count], replace(new, users=bytes(users))


def _begins_with(cells: Sequence[int], start: Sequence[int]) -> bool:
    """Most changes only add, and this shows it with no loop over the rows."""
    return cells[: len(start)] == start


def _new_names(old: Rows, new: Rows) -> dict[str, str]:
    """The present name of each column that is left. A new column that has all of a dropped one's values is that one."""
    names = {name: name for name in old.table.columns if name in new.table.columns}
    added = [name for name in new.table.columns if name not in names]
    for name in (name for name in old.table.columns if name not in names):
        values = Counter(filter(None, compress(old.column(name), old.users)))
        if values and (renamed := next((it for it in added if values <= Counter(new.column(it))), None)):
            names[name] = renamed
            added.remove(renamed)
    return names


def _places(old: Rows, new: Rows, names: dict[str, str]) -> list[int | None]:
    """Where each old row is now. It is known by its key, or else by its text, or else by all that it holds."""
    table = old.table
    key = table.key if names.keys() >= set(table.key) else ()
    identity = key or [name for name in table.text_columns if name in names] or list(names)
    free: dict[tuple[int, ...], list[int]] = {}
    for place, row in enumerate(_tuples(new, [names[name] for name in identity])):
        free.setdefault(row, []).append(place)
    rows = list(_tuples(old, identity))
    places: list[int | None] = [None] * len(rows)
    for at in sorted(range(len(rows)), key=old.users.__getitem__, reverse=True):  # Of equal rows, the user's stay.
        if identity and (equal := free.get(rows[at])):
            places[at] = equal.pop()
    return places


def _tuples(rows: Rows, columns: Sequence[str]) -> Iterator[tuple[int, ...]]:
    return zip(*map(rows.column, columns), strict=True) if columns else repeat((), len(rows.users))


def _is_marker(table: Table) -> bool:
    """Migration tools keep the schema's version as the key of a table's only row."""
    return table.rows == 1 and bool(table.key) and set(table.text_columns) <= set(table.key)
