"""What holds for the samples of every release. Only the `hutch` command and the public API are used here."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from agent import Event
from tests.endpoint import ScriptedEndpoint
from tests.formats.record import write
from tests.formats.samples import FORMATS, assert_history_is_kept, copy_samples, events, hutch, known_part, load

JOURNALS = sorted(str(path.parent.relative_to(FORMATS)) for path in FORMATS.rglob("events.jsonl"))
WRONG = "batch/runs/wrong.scripted-model.1"
# Each case starts `hutch`, so `make test` takes a few of them.
RUNS = [("1", "runs/solo"), ("1", "runs/team"), ("2", "runs/proofs")]
MORE_RUNS = [("2", f"runs/{name}") for name in ("project", "team", "agent", "mcp", "mcp-late", "check")]


def slow(cases):
    return [pytest.param(*case, marks=pytest.mark.exhaustive) for case in cases]


@pytest.fixture(params=["1", *slow([["2"]])])
def stored(request, tmp_path):
    copy_samples(FORMATS / request.param, tmp_path)
    return FORMATS / request.param


@pytest.mark.parametrize("run", JOURNALS)
def test_every_field_of_every_event_is_read(run):
    lines, adapter = events(FORMATS / run), TypeAdapter(list[Event])
    assert known_part(adapter.dump_python(adapter.validate_python(lines), mode="json"), lines) == lines


@pytest.mark.parametrize(
    ("stored", "run"), [*RUNS, ("1", WRONG), *slow([*MORE_RUNS, ("2", WRONG)])], indirect=["stored"]
)
def test_a_run_gives_the_result_that_it_stored(stored, run):
    result = load(f"{run}/result.json") | {"folder": str(Path(run).absolute()), "previews": []}
    del result["format"]
    if stored.name == "1":  # That release put the flag over the limit.
        result["settings"]["use_memory"] = result["settings"].pop("memory")
    assert known_part(json.loads(hutch("show", run, "--json")), result) == result


@pytest.mark.parametrize(("stored", "run"), [*RUNS[:2], *slow([RUNS[2], *MORE_RUNS[:3]])], indirect=["stored"])
def test_show_has_every_request_step_and_call_in_order(stored, run):
    expected = []
    for event in events(run):
        if event["type"] == "started":
            expected.append(event["request"])
        elif event["type"] == "replied":
            expected += [f"step {event['step']}", event["reply"]["text"]]
        elif event["type"] == "call_started":
            expected.append(event["name"])
    rest = hutch("show", run)
    for text in expected:
        rest = rest[rest.index(text) + len(text) :]
    assert load(f"{run}/result.json")["status"] in rest


def test_a_batch_keeps_its_grades_and_finishes_the_attempt_that_was_left(stored):
    manifest = Path("batch/batch.json")
    with ScriptedEndpoint(["Done."] * 3, proves=True) as model:
        old_url = load(manifest)["models"]["scripted-model"]["endpoint"]
        manifest.write_text(manifest.read_text().replace(old_url, model.url))
        hutch("batch", "tasks", "--out", "batch", env=model.env, exit_code=1)
    assert all("the task 'unfinished'" in json.dumps(request) for request in model.requests)
    right, finished, wrong = load("batch/summary.json")["results"]
    rows = [row for row in load(stored / "batch/summary.json")["results"] if row["graded"]]
    for row in rows:
        del row["format"]
    assert known_part([right, wrong], rows) == rows
    assert wrong["failures"] == ["test.sh"]  # The row of format 1 lacks it, and the journal has it.
    assert (finished["graded"], finished["steps"]) == (True, 1 + len(model.requests))
    with open("batch/results.csv", encoding="utf-8-sig", newline="") as table:
        statuses = {row["id"]: row["status"] for row in csv.DictReader(table)}
    assert statuses == {"right": "passed", "unfinished": "passed", "wrong": "failed"}
    for row in (right, finished, wrong):
        assert_history_is_kept(stored, f"batch/runs/{row['run']}")


def test_notes_keep_their_numbers_and_projects_and_can_be_changed(stored):
    env = {"HUTCH_DATA_DIR": "memory"}
    listed = [line.split(maxsplit=2) for line in hutch("memory", "list", env=env).splitlines()]
    assert listed == [["1", "[global]", "Use plain CSS."], ["3", "[shop]", "价格以分为单位。"]]
    hutch("memory", "add", "New.", env=env)
    hutch("memory", "forget", "1", env=env)
    assert [line.split()[0] for line in hutch("memory", "list", env=env).splitlines()] == ["3", "4"]


def test_a_new_run_is_given_the_stored_notes(stored):
    shutil.rmtree("shop", ignore_errors=True)  # With such a folder, --project would name its path.
    with ScriptedEndpoint([write("a.txt", "a"), *["Done."] * 3]) as model:
        hutch("run", "-p", "Write a.txt.", "--project", "shop", env=model.env | {"HUTCH_DATA_DIR": "memory"})
    told = json.dumps(model.requests[0], ensure_ascii=False)
    assert "Use plain CSS." in told and "价格以分为单位。" in told and "forgotten" not in told
