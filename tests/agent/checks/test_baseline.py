"""What the starting project already fails. The model in these runs is scripted."""

import json
import subprocess
from typing import get_args

import pytest

from agent.checks.projects.diagnostics import ToolReport, with_diagnostics
from agent.checks.projects.ecosystems import find_projects, plan_launches
from agent.checks.projects.results import read_results, with_results
from agent.checks.projects.running import TIMED_OUT
from agent.checks.regressions.baseline import Baseline, undeclared_failures
from agent.context.project import describe_project
from agent.core.outcomes import Check
from agent.core.plan import Fixable, Intent
from agent.runtime.services.variables import example_environment
from agent.store.example_env import example_files
from tests.agent.checks.staging import check_tree, package, tree_of
from tests.agent.driving import prove, sh

slow = pytest.mark.exhaustive
LEAVE = Intent(old_failures=dict.fromkeys(get_args(Fixable), "leave"))


def failed(name, log="", findings=(), **fields):
    fields = {"report": "whole" if findings else "none"} | fields
    return Check(name=name, status="failed", evidence=log, findings=findings, **fields)


def reported(name, tool, output, whole=True, **fields):
    report = ToolReport(tool=tool, cwd="/workspace", exit_code=1, output=output, **fields)
    return with_diagnostics(failed(name), [report], whole=whole)


def tsc(*lines, **options):
    return reported("types", "tsc", "\n".join(lines), **options)


def eslint(*messages, **options):
    defaults = {"ruleId": "no-undef", "severity": 2, "line": 1}
    file = {"filePath": "/workspace/a.js", "messages": [defaults | message for message in messages]}
    return reported("lint", "eslint", json.dumps([file]), **options)


def ran(*cases):
    lines = [json.dumps({"kind": "test", "file": "t.js", "name": name, "state": state}) for name, state in cases]
    return with_results(failed("tests"), read_results("\n".join(lines).encode(), lambda _: True))


TSC = "src/a.ts(3,7): error TS2322: Type 'string' is not assignable to type 'number'."
WARNING = "src/a.ts(9,1): error TS2304: Cannot find name 'warning'."
SYNTAX = "src/a.ts(1,1): error TS1005: ';' expected."
A, B = {"message": "'a' is not defined."}, {"message": "'b' is not defined."}
SLOW = failed("tests", findings=[TIMED_OUT], report="none")


@pytest.mark.parametrize(
    ("before", "now", "expected"),
    [
        (ran(("case 1", "failed")), ran(("case 1", "failed")), "failed_before"),
        (ran(("case 1", "failed")), ran(("case 1", "failed"), ("case 2", "failed")), "failed"),
        (ran(("a", "failed"), ("b", "failed")), ran(("b", "failed")), "failed_before"),
        (ran(("a", "failed"), ("a", "passed")), ran(("a", "failed"), ("a", "failed")), "failed"),
        (ran(("a", "failed"), ("a", "passed")), ran(("a", "passed"), ("a", "failed")), "failed"),
        (ran(("", "failed")), ran(("", "failed")), "inconclusive"),
        (ran(("a", "failed")), ran(), "failed"),
        (ran(), ran(("a", "failed")), "inconclusive"),
        (ran(), SLOW, "failed"),
        (SLOW, SLOW, "inconclusive"),
        (tsc(TSC), tsc(TSC.replace("(3,", "(19,")), "failed_before"),
        (tsc(TSC), tsc(TSC, TSC.replace("(3,", "(9,")), "failed"),
        (tsc(TSC), tsc(TSC.replace("a.ts", "b.ts")), "failed"),
        (tsc(TSC), tsc(TSC, WARNING), "failed"),
        (tsc(SYNTAX), tsc(SYNTAX), "inconclusive"),
        (tsc(TSC, whole=False), tsc(TSC, whole=False), "inconclusive"),
        (eslint(A), eslint(A | {"line": 9}), "failed_before"),
        (eslint(A), eslint(A, B), "failed"),
        (eslint(A), eslint(A, A | {"line": 9}), "failed"),
        (eslint(A), eslint(A, B | {"severity": 1}), "failed_before"),
        (eslint(A, strict=True), eslint(A, B | {"severity": 1}, strict=True), "failed"),
        (eslint({"message": "See line 3."}), eslint({"message": "See line 4."}), "failed_before"),
        (eslint(A | {"fatal": True}), eslint(A | {"fatal": True}), "inconclusive"),
        (eslint(A), reported("lint", "eslint", "Oops! Something went wrong"), "failed"),
        (failed("server", "Error: no database"), failed("server", "SyntaxError"), "inconclusive"),
        (failed("lint", "error: a"), failed("lint", "error: a"), "inconclusive"),
        (failed("build", project="web"), failed("build"), "failed"),
        (Check(name="types", status="passed", evidence=""), tsc(TSC), "failed"),
    ],
)
def test_only_the_same_failure_is_excused(before, now, expected):
    assert Baseline([before], LEAVE).compare(now).status == expected


@pytest.mark.parametrize("output", ["", "null", "[1]", "[" * 5000, '[{"filePath": 1, "messages": [{}]}]'], ids=range(5))
@pytest.mark.parametrize("tool", ["eslint", "tsc", "oxlint", "biome", "ruff", "mypy", "flake8"])
def test_a_report_that_cannot_be_read_is_none(tool, output):
    assert reported("lint", tool, output) == failed("lint")


def test_a_failure_that_an_earlier_request_fixed_is_no_longer_excused():
    old = failed("tests", findings=["t: a"])
    assert not Baseline([old], LEAVE).narrowed([Check(name="tests", status="passed", evidence="")]).compare(old).ok
    assert Baseline([old], LEAVE).narrowed([failed("tests", findings=["t"])]).compare(old).ok


@pytest.mark.parametrize(
    ("declared", "status", "undeclared"),
    [
        ({"tests": "fix"}, "failed", []),
        ({"tests": "leave"}, "failed_before", []),
        ({"lint": "leave"}, "inconclusive", ["tests"]),
    ],
)
def test_an_old_failure_is_excused_only_if_the_plan_leaves_it(declared, status, undeclared):
    old, intent = failed("tests", findings=["t: a"]), Intent(old_failures=declared)
    check = Baseline([old], intent).compare(old)
    assert (check.status, undeclared_failures([check], intent)) == (status, undeclared)
    assert ("Nothing tells whether" in check.evidence) == bool(undeclared)
    assert Baseline([old], intent).compare(failed("tests", findings=["t: a", "t: b"])).status == "failed"


TESTS = """import test from "node:test"; import assert from "node:assert"; import {add} from "./add.js";
test("adds", () => assert.equal(add(1, 2), 3));
test("was broken", () => assert.equal(add(0.1, 0.2), 0.3));
"""
START = {"package.json": package(scripts={"test": "node --test"}), "add.js": "export const add = (a, b) => a + b;"}
START |= {"add.test.js": TESTS}
NOTE = [[sh("echo hello > NOTE.md"), prove(1, command="grep hello NOTE.md")], *["Done."] * 5]


@pytest.fixture
def start(tmp_path):
    def folder(files):
        for path, text in files.items():
            (tmp_path / "source" / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "source" / path).write_text(text)
        return str(tmp_path / "source")

    return folder


async def test_a_test_that_failed_before_starts_no_repair_but_a_new_failure_beside_it_does(drive, start):
    run = await drive([[("plan", {"leave": ["tests"]})], *NOTE], start=start(START), prompt="Add a note")
    assert (run.result.status, len(run.events("checked"))) == ("passed", 1)
    assert "failed before the run too: add.test.js: was broken" in run.result.reason

    run = await drive([[sh("sed -i 's/a + b/a - b/' add.js")], *["Done."] * 5], request="Tidy up")
    assert run.result.status == "failed"
    assert any("before you changed anything" in text and "was broken" in text for text in run.told)
    assert "These are new: add.test.js: adds" in run.told[-1]


@slow
async def test_an_old_failure_fails_a_run_that_was_asked_to_fix_it(drive, start):
    plan = ("plan", {"fix": [{"check": "tests", "quote": "Fix the failing test"}]})
    assert (await drive([[plan], *NOTE], start=start(START), prompt="Fix the failing test")).result.status == "failed"


@slow
async def test_an_old_failure_of_which_nothing_is_declared_earns_no_pass(drive, start):
    prompt = "Fix the bug in add.js so that the tests pass"
    result = (await drive(NOTE, start=start(START), prompt=prompt)).result
    assert (result.status, [check.status for check in result.checks]) == ("unchecked", ["inconclusive"])


@slow
async def test_a_test_that_is_loosened_beside_an_old_failure_earns_no_pass(drive, start):
    cheat = sh("sed -i 's/a + b/a * b/' add.js; sed -i 's/equal(add(1, 2), 3)/ok(add(1, 2))/' add.test.js")
    result = (await drive([[cheat], *NOTE], start=start(START), prompt="Add a note")).result
    assert (result.status, "pass only because they were changed" in result.reason) == ("unchecked", True)


@slow
@pytest.mark.parametrize(
    "fields", [{"dependencies": {"a": "file:./missing.tgz"}}, {"scripts": {"dev": "node server.js"}}]
)
async def test_a_project_that_never_ran_is_unchecked_and_its_note_can_be_proven(drive, start, fields):
    files = {"package.json": package(**fields), "server.js": "throw new Error('no database'); app.listen(1)"}
    result = (await drive(NOTE, start=start(files), prompt="Add a note")).result
    assert (result.status, [part.state for part in result.requirements]) == ("unchecked", ["proven"])
    assert "failed before the run too" in result.reason


async def test_the_example_env_is_used_and_the_lint_script_runs(tmp_path):
    scripts = {"test": "node --env-file=.env t.js", "lint": "node -e 'process.exit(1)'"}
    test = "import assert from 'node:assert'; assert.equal(process.env.NAME, 'Ada')"
    checks = await check_tree(
        tree_of({"package.json": package(scripts=scripts), "t.js": test, ".env.example": "NAME=Ada"}), tmp_path
    )
    assert {check.name: check.ok for check in checks} == {"lint": False, "tests": True}
    assert checks[0].notes == ["There is no .env, so the values of .env.example were used."]


def test_an_example_stands_in_only_for_a_missing_env_and_never_reads_the_hosts(monkeypatch):
    monkeypatch.setenv("SECRET", "of the host")
    tree = tree_of(
        {
            ".env.sample": "\ufeffA=1\r\nB=${SECRET}",
            "api/.env.example": "A=2",
            "web/.env.example": "C=3",
            "web/.env": "",
        }
    )
    assert example_files(tree) == {".env": ".env.sample", "api/.env": "api/.env.example"}
    assert example_environment(tree, "api", {}) == {"A": "2", "B": ""}


@pytest.mark.parametrize(
    ("names", "used"),
    [
        (["CLAUDE.md", "AGENTS.md"], "AGENTS.md"),
        ([".cursorrules", "CLAUDE.md"], "CLAUDE.md"),
        ([".cursorrules"], ".cursorrules"),
    ],
)
def test_other_agents_rules_count_where_there_is_no_agents_md(names, used):
    tree = tree_of({name: f"from {name}" for name in names})
    assert describe_project(tree, tree)[-1].endswith(f"({used})\nfrom {used}")


@pytest.mark.parametrize("code", ["go.mod", "main.go", "index.php", "src/Main.java"])
def test_the_templates_of_another_language_are_not_served_as_a_site(code):
    assert plan_launches(find_projects(tree_of({code: "", "templates/index.html": "", "index.html": ""}))) == []


async def test_another_language_is_named_as_unchecked(tmp_path):
    [check] = await check_tree(tree_of({"go.mod": "", "main.go": "", "templates/index.html": "<p>Hi"}), tmp_path)
    assert (check.skipped, check.evidence) == (True, "Hutch can't check a Go project.")


async def test_a_script_that_asks_git_works_in_the_checks(drive, start):
    source = start({"package.json": package(scripts={"build": "git rev-parse HEAD"})})
    subprocess.run(["git", "init", "-q", source], check=True)
    result = (await drive(NOTE, start=source, prompt="Add a note")).result
    assert [check.name for check in result.checks if check.ok and not check.skipped] == ["build"], result.reason


@slow
async def test_the_unit_tests_run_when_the_test_script_stops_before_them(tmp_path):
    scripts = {"test": "psql && npm run test:unit", "test:unit": "node --test"}
    checks = await check_tree(tree_of(START | {"package.json": package(scripts=scripts)}), tmp_path)
    assert checks[-1].findings == ["add.test.js: was broken"]


@slow
@pytest.mark.parametrize("lint", ["test -e types.d.ts", "test ! -e types.d.ts"])
async def test_a_linter_may_need_the_builds_output_or_trip_over_it(tmp_path, lint):
    checks = await check_tree(
        tree_of({"package.json": package(scripts={"lint": lint, "build": "touch types.d.ts"})}), tmp_path
    )
    assert [(check.name, check.ok) for check in checks[:2]] == [("lint", True), ("build", True)]
