"""What counts as a loss of the user's rows."""

import pytest

from agent.core.events import BackedUp
from agent.core.state import State
from agent.store.backups import Guarded, backup_for, load_guarded, save_guarded
from agent.store.folder import RunFolder
from agent.store.rows import Rows, compare
from sandbox import Table


def table(columns, *rows, name="notes", key=("id",)):
    """A column with a `$` holds text."""
    names = tuple(it.removeprefix("$") for it in columns.split())
    text = tuple(it[1:] for it in columns.split() if it.startswith("$"))
    cells = [[0 if row[at] is None else hash(f"={row[at]}") for row in rows] for at in range(len(names))]
    return Rows(Table("db", "app", "public", name, names, text, key, len(rows), repr(rows)), cells)


def lost(before, *after):
    losses = compare([before.all_of(user=True)], after, by_user=False)[0]
    return [(loss.kind, loss.column, loss.count) for loss in losses]


NOTES = table("id $body done $tag", (1, "tea", False, None), (2, "milk", True, None))


@pytest.mark.parametrize(
    "after",
    [
        table("id $body done $tag", (3, "new", False, None), (2, "milk", True, None), (1, "tea", False, None)),
        table("id $body done $tag rank", (1, "tea", False, None, 0), (2, "milk", True, None, 0)),
        table("id $body done $tag", (1, "tea", True, "filled"), (2, "milk", True, "filled")),
        table("id $body done", (1, "tea", False), (2, "milk", True)),
        table("id $title done $tag", (1, "tea", False, None), (2, "milk", True, None)),
        table("key $body done $tag", (1, "tea", False, None), (2, "milk", True, None), key=("key",)),
        table("id $body done $tag", (1, "tea", False, None), (2, "milk", True, None), name="items"),
    ],
    ids=["row", "column", "backfill", "empty column", "renamed column", "renamed key", "renamed table"],
)
def test_a_change_that_keeps_every_value_is_no_loss(after):
    assert lost(NOTES, after) == []


@pytest.mark.parametrize(
    ("after", "losses"),
    [
        (table("id", name="other"), [("table", "", 2)]),
        (table("id $body done $tag"), [("rows", "", 2)]),
        (table("id done $tag $title", (1, False, None, ""), (2, True, None, "")), [("column", "body", 2)]),
        (table("id $body done $tag", (1, "tea", False, None), (3, "a", True, None)), [("rows", "", 1)]),
        (table("id $body done $tag", (1, "seed", False, None), (2, "seed", True, None)), [("values", "body", 2)]),
        (table("id $body done $tag", (1, "tea", None, None), (2, "milk", True, None)), [("values", "done", 1)]),
    ],
    ids=["dropped", "truncated", "replaced column", "same count", "reset and seeded", "nulled"],
)
def test_a_loss_is_found_whatever_the_counts(after, losses):
    assert lost(NOTES, after) == losses


def test_a_table_of_numbers_that_is_seeded_anew_under_the_same_keys_has_lost_its_rows():
    before = table("id at value", (1, 10, 36.6), (2, 11, 37))
    assert lost(before, table("id at value", (1, 90, 1), (2, 11, 38))) == [("rows", "", 1)]


def test_equal_rows_with_no_key_are_counted():
    before = table("$body", ("tea",), ("tea",), key=())
    assert lost(before, table("$body", ("tea",), ("seed",), key=())) == [("rows", "", 1)]


def test_a_new_version_in_a_migration_tools_table_is_no_loss():
    before, after = (table("$version", (it,), key=("version",)) for it in ("a1", "b2"))
    assert lost(before, after) == []


def test_the_model_may_delete_its_own_rows_but_not_those_that_the_user_entered_or_edited():
    tables = [table("id $body")]
    for by_user, rows in [
        (False, [(1, "test"), (2, "test")]),
        (True, [(1, "test"), (2, "edited"), (3, "mine")]),
        (False, [(2, "edited"), (3, "mine")]),
    ]:
        losses, tables = compare(tables, [table("id $body", *rows)], by_user=by_user)
        assert not losses
    assert [loss.count for loss in compare(tables, [table("id $body")], by_user=False)[0]] == [2]


def test_a_table_that_is_too_large_is_compared_by_its_count_and_columns():
    after = Rows(table("id done $tag", (1, False, None)).table, None)
    assert lost(Rows(NOTES.table, None), after) == [("column", "body", 2), ("rows", "", 1)]


def test_the_last_look_is_read_back_as_it_was_stored(tmp_path):
    save_guarded(folder := RunFolder(tmp_path), Guarded([NOTES.all_of(user=True)], "label"))
    [rows] = (guarded := load_guarded(folder)).tables
    assert (guarded.backup, rows.table, rows.users) == ("label", NOTES.table, b"\1\1")
    assert list(map(list, rows.cells)) == NOTES.cells


def test_a_step_gets_the_first_backup_after_it_that_is_still_kept():
    made = [(2, "work"), (5, "work"), (5, "loss"), (8, "work"), (9, "work"), (12, "work")]
    state = State(BackedUp(label=f"{cause} {step}", step=step, cause=cause) for step, cause in made)
    found = [backup and backup.label for backup in (backup_for(state, step) for step in (2, 5, 6, 13))]
    assert found == ["loss 5", "loss 5", "work 8", None]
