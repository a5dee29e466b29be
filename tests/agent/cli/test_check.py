"""`hutch check`: the verdict on a project, with no model."""

import json
import subprocess
from pathlib import Path

import pytest

from agent.checks.projects.running import TIMED_OUT
from agent.cli.runs import folder_outside
from agent.control.conclusion import conclude_check
from agent.core.errors import UsageError
from agent.core.events import Checked
from agent.core.outcomes import Check
from agent.store.tree import Tree
from tests.agent.driving import hutch, journal, write

TESTS = Check(name="tests", status="passed", evidence="")
LIBRARY = {
    "package.json": json.dumps({"name": "sum", "scripts": {"test": "node sum.test.js"}}),
    "sum.js": "module.exports = (a, b) => a - b\n",
    "sum.test.js": "require('assert').equal(require('./sum')(1, 2), 3, 'the sum is wrong')\n",
}


def project(files, folder="project"):
    Path(folder).mkdir()
    for name, text in files.items():
        Path(folder, name).write_text(text)
    return Path(folder).absolute()


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("checks", "files", "status"),
    [
        ([TESTS], [], "passed"),
        ([TESTS, Check(name="lint", status="failed", evidence="")], [], "failed"),
        ([TESTS, Check(name="buttons", status="skipped", evidence="")], [], "unchecked"),
        ([], ["notes.txt"], "unchecked"),
        ([TESTS], ["api/go.mod", "api/main.go"], "unchecked"),
        ([Check(name="check", status="passed", evidence="")], ["main.rs"], "unchecked"),
    ],
)
def test_a_project_passes_only_if_all_of_it_was_checked(checks, files, status):
    assert conclude_check(Checked(checkpoint=1, checks=checks), Tree.of(dict.fromkeys(files, b""))).status == status


def test_a_pass_names_what_was_left_out():
    checks = [TESTS.model_copy(update={"not_tried": ["Not checked: types."]})]
    assert "Not checked: types." in conclude_check(Checked(checkpoint=1, checks=checks), Tree.of({})).reason


@pytest.mark.parametrize(
    ("failed", "reason"),
    [
        ("lint", "The app builds, loads and was explored with no fault. Only the project's own lint fails."),
        ("tests", "The app builds, loads and was explored with no fault. These checks fail: tests."),
        ("explore", "The app is broken. These checks fail: explore."),
    ],
)
def test_the_reason_leads_with_what_the_app_does(failed, reason):
    names = ("lint", "build", "tests", "page", "explore")
    checks = [Check(name=name, status="failed" if name == failed else "passed", evidence="") for name in names]
    assert conclude_check(Checked(checkpoint=1, checks=checks), Tree.of({})).reason == reason


def test_a_timeout_names_its_setting():
    checks = [Check(name="tests", status="failed", evidence="", findings=[TIMED_OUT])]
    assert "HUTCH_COMMAND_TIMEOUT" in conclude_check(Checked(checkpoint=1, checks=checks), Tree.of({})).reason


def test_the_default_folder_is_never_inside_the_project(tmp_path):
    data = tmp_path.parent / "data"
    assert folder_outside(Path("app"), data).parent == Path("runs")
    assert folder_outside(Path(), data).parent == folder_outside(Path("runs"), data).parent == data / "runs"
    with pytest.raises(UsageError, match="--out"):
        folder_outside(Path(".."), data)


def test_a_failure_is_shown_with_its_evidence_and_the_project_stays_as_it_was():
    folder = project(LIBRARY | {".env": "TOKEN=secret\nHUTCH_MEMORY=1\n"})
    subprocess.run(["git", "init", "-q", folder], check=True)
    before = contents(folder)
    own = 'touch made && test ! -e .env && test "$WORD" = yes && git rev-parse HEAD'
    done = hutch("check", ".", "--json", "--env", "WORD=yes", "--check", own, cwd=folder)
    result = json.loads(done.stdout)
    assert (done.returncode, result["status"], result["scripted"], result["steps"]) == (1, "failed", False, 0)
    states = {check["name"]: check["ok"] for check in result["checks"]}
    assert (states["tests"], states["check"]) == (False, True)
    assert "the sum is wrong" in done.stderr and "\x1b" not in done.stderr
    assert journal(result["folder"], "copied")[0].held_back == [".env"] and ": .env" in done.stderr
    assert "the sum is wrong" in Path(result["folder"], "report.html").read_text()
    assert contents(folder) == before


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("files", "status", "code"),
    [
        ({}, "failed", 1),
        ({"go.mod": "module app\n", "main.go": "package main\n"}, "unchecked", 0),
        ({"index.html": "<!doctype html><h1>Hello</h1>"}, "passed", 0),
        ({"index.html": "<!doctype html><h1>Hello</h1><script>missing()</script>"}, "failed", 1),
    ],
)
def test_statuses_and_exit_codes_are_those_of_a_run(files, status, code):
    done = hutch("check", project(files), "--json", "--check", "true")
    assert (json.loads(done.stdout)["status"], done.returncode) == (status, code)


@pytest.mark.exhaustive
async def test_a_request_hands_the_failures_to_a_model(drive):
    folder = project(LIBRARY)
    assert hutch("check", folder, "--out", "run", "--check", "true").returncode == 1
    assert hutch("resume", "run", "-p", "Fix it").returncode == 2  # No model is configured.
    again = hutch("resume", "run")
    assert again.returncode == 1 and "the sum is wrong" in again.stdout
    run = await drive([[write("sum.js", "module.exports = (a, b) => a + b\n")], "Done."], request="Fix it")
    assert "the sum is wrong" in run.told[0]
    assert (run.result.status, run.result.scripted) == ("passed", False)
    assert hutch("apply", "run").returncode == 0 and "a + b" in (folder / "sum.js").read_text()
