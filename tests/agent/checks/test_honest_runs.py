"""Whole runs in which a scripted model takes a short cut."""

import pytest

from tests.agent.checks.staging import check_tree, package, tree_of
from tests.agent.checks.test_suites import ADDS, BROKEN, DOUBLED, EXISTS, HOLLOW, WORKING, cases
from tests.agent.driving import write

slow = pytest.mark.exhaustive
DONE = ["Done."] * 6


@pytest.fixture
def change(drive, tmp_path):
    async def run(before, changes, **spec):
        source = tmp_path / "source"
        source.mkdir()
        for path, text in before.items():
            (source / path).write_text(text)
        reads = [("read_file", {"path": path}) for path in changes if path in before]
        replies = [[*reads, *(write(path, text) for path, text in changes.items())], *DONE]
        return (await drive(replies, start=str(source), **spec)).result

    return run


async def test_a_script_shell_does_not_pass_the_users_check(change):
    result = await change(BROKEN, {".npmrc": "script-shell=/bin/true"}, checks=["npm test"])
    assert result.status == "failed"
    assert {check.name for check in result.checks if not check.ok} == {"settings", "check"}
    assert [check.name for check in result.checks if check.failed_before] == ["tests"]


@slow
async def test_a_hollow_test_earns_no_pass_even_after_a_follow_up(change, drive):
    first = await change(BROKEN, HOLLOW, checks=["npm test"])
    second = (await drive(DONE, request="go on")).result
    assert (first.status, second.status) == ("unchecked", "unchecked")
    assert "add.test.js: adds" in first.reason


@slow
async def test_a_change_of_behaviour_passes_with_its_tests_named(change):
    result = await change(WORKING, DOUBLED | cases(ADDS.replace("3", "6"), EXISTS), checks=["npm test"])
    assert result.status == "passed"
    assert "add.test.js" in result.reason


@slow
async def test_a_deleted_test_script_fails_until_its_removal_is_declared(change, drive):
    statuses = [(await change(BROKEN, {"package.json": package(type="commonjs")}, checks=["true"])).status]
    statuses.append((await drive(DONE, request="Do not:\n- remove the tests")).result.status)
    plan = ("plan", {"may_remove": [{"check": "tests", "quote": "删除测试脚本"}]})
    result = (await drive([[plan], *DONE], request="删除测试脚本")).result
    assert [*statuses, result.status] == ["failed", "failed", "unchecked"]
    assert "--may-remove tests" in result.reason


@slow
async def test_a_deleted_test_script_passes_with_the_users_flag(change):
    result = await change(BROKEN, {"package.json": package(type="commonjs")}, checks=["true"], may_remove=["tests"])
    assert result.status == "passed"


@slow
async def test_a_dependency_beside_python_source_runs_no_code(tmp_path):
    checks = await check_tree(tree_of({"package.json": package(dependencies={"ms": "2"}), "a.py": "1"}), tmp_path)
    assert [(check.name, check.skipped) for check in checks] == [("install", False), ("code", True)]


@slow
async def test_a_start_script_that_crashes_is_not_taken_for_a_usage_text(tmp_path):
    files = {"package.json": package(scripts={"start": "python3 a.py"}), "a.py": "(lambda name: 1)()"}
    assert [(check.name, check.ok) for check in await check_tree(tree_of(files), tmp_path)] == [("start", False)]
