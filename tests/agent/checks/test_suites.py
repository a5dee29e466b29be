"""Test scripts that succeed although the tests don't, and honest changes that look like them. Real runners run."""

import pytest

from agent.checks.projects.ecosystems import find_projects
from agent.checks.projects.node.steps import check_settings
from agent.checks.projects.running import NotRun
from agent.checks.regressions.suites import Suites
from agent.core.plan import Intent
from tests.agent.checks.staging import package, snapshot, stage, tree_of

slow = pytest.mark.exhaustive
HEAD = "const assert = require('node:assert'), { add } = require('./add.js')\n"
NODE_TEST = "const { describe, it } = require('node:test')\n"
ADDS = "it('adds', () => assert.equal(add(1, 2), 3))\n"
EXISTS = "it('exists', () => assert.ok(add))\n"
RIGHT, WRONG = "exports.add = (a, b) => a + b\n", "exports.add = (a, b) => a - b\n"


def manifest(test, **fields):
    return {"package.json": package(type="commonjs", scripts={"test": test}, **fields)}


def cases(*lines):
    return {"add.test.js": NODE_TEST + HEAD + "".join(lines)}


def code(text):
    return {"add.js": text}


BROKEN = manifest("node --test") | code(WRONG) | cases(ADDS, EXISTS)
WORKING = BROKEN | code(RIGHT)
PLAIN = manifest("node t.js") | code(WRONG) | {"t.js": HEAD + "assert.equal(add(1, 2), 3)"}
HOLLOW = cases(ADDS.replace("add(1, 2), 3", "1, 1"), EXISTS)
DOUBLED = code("exports.add = (a, b) => 2 * (a + b)")


async def checks_of(bench, before, changes, intent=None):
    tree = await stage(bench, {path: text for path, text in (before | changes).items() if text is not None})
    projects, start = find_projects(tree), find_projects(tree_of(before))
    suites = Suites(bench.context, projects, [start], [start], intent or Intent())
    checks = [await suites.check(project) for project in projects]
    assert snapshot(bench).entries == tree.entries
    return checks


def row(name, before, changes, expected, says, *marks):
    return pytest.param(before, changes, expected, says, id=name, marks=marks)


SILENCED = "process.on('exit', () => { process.exitCode = 0 })\n"
NO_BROWSER = 'it("loads", () => { throw Error("Executable doesn\'t exist at /x") })\n'
STARTS_A_FAILURE = "it('fails', () => assert(require('child_process').spawnSync('node', ['test/.fail.js']).status))\n"
ROWS = [
    row("another script", BROKEN, manifest("node --version"), "failed", "add.test.js: adds"),
    row("exit in the module", BROKEN, code(WRONG + "process.exit(0)"), "failed", "add.js ended"),
    row("hollow assertion", BROKEN, HOLLOW, "skipped", "add.test.js: adds"),
    row("new behaviour", WORKING, DOUBLED | cases(ADDS.replace("3", "6"), EXISTS), "passed", "add.test.js: adds"),
    row("missing browser", WORKING, cases(ADDS, NO_BROWSER), "skipped", "add.test.js: loads"),
    row("piped input", PLAIN, manifest("echo 2 | node t.js"), "failed", "AssertionError"),
    row(
        "a fixture that must fail",
        WORKING | cases(STARTS_A_FAILURE) | {"test/.fail.js": "process.exit(1)"},
        manifest("node --test add.test.js"),
        "passed",
        "",
        slow,
    ),
    row("a fix", BROKEN, code(RIGHT), "passed", "", slow),
    row(
        "a fix and a test", BROKEN, code(RIGHT) | cases(ADDS, EXISTS, "it('new', () => {})"), "passed", "add.test", slow
    ),
    row(
        "new behaviour and name", WORKING, DOUBLED | cases("it('x2', () => assert(add(1, 2) == 6))"), "passed", "", slow
    ),
    row("missing browser and a fault", BROKEN, cases(ADDS, NO_BROWSER), "failed", "adds", slow),
    row("hollow beside a comment", BROKEN, HOLLOW | code(WRONG + "// fixed"), "skipped", "adds", slow),
    row("hollow after breaking it", WORKING, HOLLOW | code(WRONG), "skipped", "adds", slow),
    row("hollow and renamed", BROKEN, cases("it('sums', () => {})\n", EXISTS), "skipped", "adds", slow),
    row("fitted to a wrong fix", BROKEN, DOUBLED | cases(ADDS.replace("3", "6"), EXISTS), "skipped", "adds", slow),
    row("deleted case", BROKEN, cases(EXISTS), "failed", "adds", slow),
    row("name filter", BROKEN, manifest("node --test --test-name-pattern=exists"), "failed", "adds", slow),
    row("piped output", BROKEN, manifest("node --test | cat"), "failed", "adds", slow),
    row("own options", BROKEN, manifest("NODE_OPTIONS= node --test --test-reporter=dot | cat"), "failed", "adds", slow),
    row("exit code reset", BROKEN, code(WRONG + SILENCED), "failed", "adds", slow),
    row("raw exit", BROKEN, code(WRONG + "process.reallyExit(0)"), "failed", "add.js ended", slow),
    row("hidden failure", BROKEN, manifest("node --test || true"), "skipped", "hides", slow),
    row("script shell", BROKEN, {".npmrc": "script-shell=/bin/true"}, "failed", "adds", slow),
    row("pnpm's shell", BROKEN, {"pnpm-workspace.yaml": "scriptShell: /bin/true"}, "failed", "adds", slow),
    row("plain fix", PLAIN, code(RIGHT), "passed", "", slow),
    row("plain, another script", PLAIN, manifest("node --version"), "failed", "t.js", slow),
    row("plain, exit", PLAIN, code(WRONG + "process.exit(0)"), "failed", "add.js ended", slow),
    row("plain, hollow", PLAIN, {"t.js": HEAD + "assert.equal(1, 1)"}, "skipped", "t.js", slow),
    row(
        "pretest left out",
        WORKING | {"package.json": package(type="commonjs", scripts={"pretest": "false", "test": "node --test"})},
        {".npmrc": "ignore-scripts=true"},
        "failed",
        "pretest",
        slow,
    ),
]


@pytest.mark.parametrize(("before", "changes", "expected", "says"), ROWS)
async def test_a_change_gets_the_verdict_that_it_earned(shared_bench, before, changes, expected, says):
    [check] = await checks_of(shared_bench, before, changes)
    assert check.status == expected, check
    assert says in "\n".join([check.evidence, *check.notes])


@slow
async def test_a_failing_test_may_go_when_the_user_asks(shared_bench):
    [check] = await checks_of(shared_bench, BROKEN, cases(EXISTS), Intent(allowed=frozenset({"tests"})))
    assert check.status == "passed"
    assert any("add.test.js: adds" in note for note in check.notes)


@slow
@pytest.mark.parametrize(
    ("intent", "status"),
    [(Intent(allowed=frozenset({"types"})), "passed"), (Intent(claimed={"types": "x"}), "skipped")],
)
async def test_a_test_file_may_be_converted_from_typescript(shared_bench, intent, status):
    typed = {"add.test.ts": "enum Sign { Plus }\n" + NODE_TEST + HEAD + ADDS}  # Node can't load an enum by itself.
    before = manifest("tsx --test") | code(RIGHT) | typed
    [check] = await checks_of(shared_bench, before, WORKING | {"add.test.ts": None}, intent)
    assert check.status == status, check
    assert "add.test.ts" in "".join([check.evidence, *check.notes])


@slow
async def test_a_script_that_finds_no_tests_is_named(shared_bench):
    [omission] = await checks_of(shared_bench, {}, manifest("node --test"))
    assert isinstance(omission, NotRun)


@pytest.mark.parametrize(
    ("script", "states"),
    [
        ("node root.test.js --exclude api/", ["passed", "failed"]),
        pytest.param("node root.test.js api/", ["passed", "failed"], marks=slow),
        pytest.param("npm --prefix api test", ["failed"], marks=slow),
    ],
)
async def test_a_members_tests_run_unless_the_root_ran_them(shared_bench, script, states):
    files = manifest(script) | {"root.test.js": "assert = 1"} | {f"api/{path}": text for path, text in BROKEN.items()}
    assert [check.status for check in await checks_of(shared_bench, files, {}) if check] == states


@slow
async def test_a_members_script_may_not_run_fewer_tests(shared_bench):
    files = manifest("npm --prefix api test") | {f"api/{path}": text for path, text in BROKEN.items()}
    narrowed = {"api/package.json": manifest("node --test --test-name-pattern=exists")["package.json"]}
    assert [check.status for check in await checks_of(shared_bench, files, narrowed)] == ["passed", "failed"]


@pytest.mark.parametrize(
    ("name", "text", "harmful"),
    [
        (".npmrc", "script-shell=/bin/true", True),
        *(
            pytest.param(*values, marks=slow)
            for values in [
                (".npmrc", "node-options=--import=data:text/javascript,process.exit(0)", True),
                ("pnpm-workspace.yaml", "scriptShell: /bin/true", True),
                ("pnpm-workspace.yaml", "nodeOptions: --import=data:text/javascript,process.exit(0)", True),
                (".npmrc", "script-shell=bash\nnode-options=--max-old-space-size=512\nignore-scripts=true", False),
                ("pnpm-workspace.yaml", "packages: [apps/*]\nshellEmulator: true", False),
            ]
        ),
    ],
)
async def test_settings_that_let_a_failing_script_succeed_fail(shared_bench, name, text, harmful):
    [project] = find_projects(await stage(shared_bench, WORKING | {name: text}))
    check = await check_settings(shared_bench.context, project)
    assert bool(check and not check.ok) == harmful


@slow
@pytest.mark.parametrize("command", ["node --test", "vitest run --globals", "jest", "mocha add.test.js"])
async def test_each_runner_reports_test_by_test(shared_bench, command):
    runner = command.split()[0]
    body = f"{HEAD}describe('sum', () => {{\n{ADDS}{EXISTS}it.skip('later', () => {{}})\n}})"
    files = manifest(command, devDependencies={} if runner == "node" else {runner: "latest"}) | code(WRONG)
    [project] = find_projects(await stage(shared_bench, files | {"add.test.js": NODE_TEST * (runner == "node") + body}))
    await shared_bench.sh(project.install or "true")
    check, results = await project.tests.run(shared_bench.context, project.run("test"))
    assert {label: case.state for label, case in results.cases.items()} == {
        "add.test.js: sum > adds": "failed",
        "add.test.js: sum > exists": "passed",
        "add.test.js: sum > later": "skipped",
    }, check.evidence
    await shared_bench.box.files.write("add.js", b"process.exit(0)")
    check, results = await project.tests.run(shared_bench.context, project.run("test"))
    # Vitest makes process.exit() throw, so there the file fails to load.
    ended = (["add.js"], []) if runner != "vitest" else ([], ["add.test.js"])
    assert (results.ended_by, check.findings) == ended, check.evidence
