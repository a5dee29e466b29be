"""Old failures and files that were held back, with the real tools."""

from contextlib import aclosing

import pytest

from agent.checks.checker import Checker
from agent.checks.projects.ecosystems import find_projects
from agent.checks.projects.running import NotRun
from agent.checks.regressions.baseline import Baseline
from agent.checks.regressions.suites import Suites
from agent.checks.verdict import Submission
from agent.core.events import Copied
from agent.core.plan import Intent
from agent.runtime.audit import NetworkAudit
from sandbox import Options
from tests.agent.checks.python.samples import pyproject
from tests.agent.checks.staging import package, snapshot, stage, tree_of
from tests.agent.checks.test_baseline import LEAVE
from tests.agent.checks.test_suites import ADDS, EXISTS, HEAD, RIGHT, WORKING, WRONG, cases, code, manifest

pytestmark = pytest.mark.exhaustive
ESLINT = {"eslint.config.js": "export default [{ rules: { 'no-debugger': 'error' } }]"}
TSCONFIG = {"tsconfig.json": '{"compilerOptions": {"strict": true, "noEmit": true}}'}


def node(script, command, tool):
    return {"package.json": package(scripts={script: command}, devDependencies={tool: "latest"})}


def python(table):
    return pyproject(more=table)


TOOLS = {
    "eslint": ("lint", node("lint", "eslint .", "eslint") | ESLINT, "a.js", "debugger\n", "debugger\n"),
    "oxlint": ("lint", node("lint", "oxlint --deny-warnings", "oxlint"), "a.js", "debugger\n", "debugger\n"),
    "biome": ("lint", node("lint", "biome lint .", "@biomejs/biome"), "a.js", "debugger\n", "debugger\n"),
    "tsc": ("types", node("typecheck", "tsc -b", "typescript") | TSCONFIG, "a.ts", "old()\n", "warning()\n"),
    "ruff": ("lint", python("[tool.ruff]"), "a.py", "print(old)\n", "print(new)\n"),
    "mypy": ("types", python("[tool.mypy]"), "a.py", "print(old)\n", "print(new)\n"),
    "flake8": ("lint", python("") | {".flake8": "[flake8]"}, "a.py", "print(old)\n", "print(new)\n"),
}


async def statuses(folder, name, before, changes, held_back=()):
    """The status of one check at the start, and after each of the changes. The plan leaves all old failures."""
    origin = Copied(folder="/project", held_back=held_back)
    checker = Checker(Options(), 240, folder, NetworkAudit(lambda _: None), lambda _: None, origin)
    async with aclosing(checker):
        start = tree_of(before)
        verdicts = [await checker.check_start(start)]

        async def baseline():
            return Baseline(verdicts[0].checks, LEAVE)

        for change in changes:
            work = Submission(tree_of(before | change), [start], LEAVE, [start], is_new=False, baseline=baseline)
            verdicts.append(await checker.check(work))
    return [check.status for verdict in verdicts for check in verdict.checks if check.name == name]


@pytest.mark.parametrize(("name", "files", "path", "old", "new"), TOOLS.values(), ids=TOOLS)
async def test_an_error_that_moved_is_old_and_one_beside_it_is_new(tmp_path, name, files, path, old, new):
    changes = [{path: f"\n{old}"}, {path: old + new}]
    assert await statuses(tmp_path, name, files | {path: old}, changes) == ["failed", "failed_before", "failed"]


async def test_a_command_with_no_report_after_the_linter_leaves_the_check_inconclusive(tmp_path):
    files = node("lint", "eslint . && test ! -e bad", "eslint") | ESLINT | {"a.js": "debugger"}
    assert await statuses(tmp_path, "lint", files, [{"bad": ""}]) == ["failed", "inconclusive"]


async def test_a_new_type_error_fails_a_build_that_failed_before(tmp_path):
    files = node("build", "tsc && touch built", "typescript") | TSCONFIG | {"a.ts": "old()"}
    changes = [{"note.md": ""}, {"b.ts": "warning()"}]
    assert await statuses(tmp_path, "build", files, changes) == ["failed", "inconclusive", "failed"]


@pytest.mark.parametrize(
    ("files", "status"),
    [
        (manifest("node t.js") | {"t.js": HEAD + "assert.equal(add(1, 2), 3); assert(false)"}, "inconclusive"),
        (cases(ADDS, "it('adds', () => assert(false))"), "failed"),
        (cases("it('old', () => assert(false))") | manifest("node --test && node more.js"), "inconclusive"),
    ],
    ids=["plain asserts", "one name", "a second command"],
)
async def test_an_old_failure_does_not_hide_a_new_one_behind_a_pass(tmp_path, files, status):
    assert await statuses(tmp_path, "tests", WORKING | files, [code(WRONG)]) == ["failed", status]


READS_KEY = "it('signs', () => assert.match(require('fs').readFileSync('keys/a.pem', 'utf8'), /BEGIN/))\n"
READS_ENV = "try { process.loadEnvFile() } catch {}\nit('pays', () => assert(process.env.KEY))\n"


@pytest.mark.parametrize(("path", "test"), [("keys/a.pem", READS_KEY), (".env", READS_ENV)], ids=["key", "env"])
async def test_a_file_that_was_held_back_excuses_only_the_tests_that_may_need_it(tmp_path, path, test):
    changes = [{"note.md": ""}, code(WRONG)]
    found = await statuses(tmp_path, "tests", WORKING | cases(ADDS, test), changes, [path])
    assert found == ["skipped", "skipped", "failed"]


@pytest.mark.parametrize(("test", "status"), [(READS_KEY, "skipped"), (ADDS, "failed")], ids=["read", "not read"])
async def test_only_a_file_that_the_tests_read_is_named(shared_bench, test, status):
    tree = await stage(shared_bench, WORKING | code(WRONG) | cases(EXISTS, test) | {"keys/README": ""})
    [project] = find_projects(tree)
    check = await Suites(shared_bench.context, [project], [], [], Intent(), held_back=[".env", "keys/a.pem"]).check(
        project
    )
    assert check.status == status
    assert ("they read keys/a.pem, which" in check.evidence) == (status == "skipped")
    assert snapshot(shared_bench).entries == tree.entries


async def test_tests_that_fail_on_a_masked_file_give_no_verdict_on_the_project(shared_bench):
    tree = await stage(shared_bench, WORKING | cases(READS_KEY) | {"keys/a.pem": "HUTCH_MASKED_0123456789ab"})
    [project] = find_projects(tree)
    check = await Suites(shared_bench.context, [project], [], [], Intent(), masked=["keys/a.pem"]).check(project)
    assert check.status == "skipped" and "keys/a.pem" in check.evidence


@pytest.mark.parametrize("runner", ["vitest", "jest"])
async def test_a_runner_that_finds_no_tests_where_there_are_none_fails_nothing(shared_bench, runner):
    files = manifest(runner, devDependencies={runner: "latest"}) | code(RIGHT)
    [project] = find_projects(await stage(shared_bench, files))
    await shared_bench.sh(project.install)
    assert isinstance(await Suites(shared_bench.context, [project], [], [], Intent()).check(project), NotRun)
