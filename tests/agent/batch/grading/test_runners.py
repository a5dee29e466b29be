"""Real test runners, in the judge and beside the solution. The tests and apps are model-written."""

import asyncio

import pytest

from agent.batch.grading import files, validate_tests
from agent.core.errors import UsageError
from sandbox import MIRROR_PORT, Options, Registry, RegistryError
from tests.agent.batch.grading.test_grade import GREETS, PAGE, server, spec

exhaustive = pytest.mark.exhaustive
HELLO = server("response.end('Hello')")
NODE_JUDGE = 'node --test --test-reporter=junit --test-reporter-destination="$REPORTS_DIR/node.xml" api.mjs'
PYTEST_JUDGE = {"requirements.txt": "pytest\nhttpx", "judge.sh": 'pytest --junitxml="$REPORTS_DIR/api.xml"'}


def node_judge(*bodies):
    head = "import { test } from 'node:test'; import assert from 'node:assert'; import fs from 'node:fs'\n"
    head += "const ask = async (path = '/ask') => (await fetch(process.env.APP_URL + path)).text()\n"
    tests = "".join(f"test('t{n}', async () => {{ {body} }})\n" for n, body in enumerate(bodies))
    return {"judge.sh": NODE_JUDGE, "api.mjs": head + tests}


def states(result):
    return [case.ok for case in result.cases]


async def test_any_runner_reports_test_by_test_from_the_judge(graded):
    tests = node_judge(
        "assert.equal(await ask(), 'Hello')",
        "assert.equal(await ask(), 'Goodbye')",
        "assert.match(fs.readFileSync(process.env.APP_ARCHIVE, 'utf8'), /createServer/)",
    )
    result = await graded(tests, HELLO)
    assert (states(result), result.tamper_proof, result.score) == ([True, False, True], False, 2 / 3), result
    assert [case.name for case in result.cases] == ["test › t0", "test › t1", "test › t2"]
    assert "Goodbye" in result.cases[1].evidence
    assert result.seconds >= result.install_seconds + result.test_seconds - 0.02 and result.test_seconds > 0


@exhaustive
async def test_the_judge_installs_npm_packages_and_then_serves_no_more(graded):
    tests = node_judge(
        "assert((await import('is-number')).default(5))",
        f"assert.equal((await fetch('http://127.0.0.1:{MIRROR_PORT}/is-number')).status, 403)",
    )
    result = await graded(tests | {"package.json": '{"dependencies": {"is-number": "7.0.0"}}'}, HELLO)
    assert states(result) == [True, True], result
    assert "registry_refused" in [finding.kind for finding in result.network.audit]


@exhaustive
async def test_a_later_grade_installs_the_versions_that_the_first_one_chose(graded, monkeypatch):
    monkeypatch.setattr(files, "_locks", locks := {})
    tests = node_judge("assert.match(fs.readFileSync('node_modules/is-number/package.json', 'utf8'), /7.0.0/)")
    tests["package.json"] = '{"dependencies": {"is-number": "6.0.0 || 7.0.0"}}'
    assert states(await graded(tests, HELLO)) == [True]
    [key] = locks
    locks[key] = b'{"lockfileVersion": 3, "packages": {"node_modules/is-number": {"version": "6.0.0"}}}'
    assert "6.0.0" in (await graded(tests, HELLO)).cases[0].evidence


@exhaustive
async def test_specs_get_their_own_helper_package_and_one_playwright(graded):
    tests = spec("(await import('helper')).default.same(1, 1)") | {
        "package.json": '{"dependencies": {"helper": "file:./helper", "@playwright/test": "1.56.1"}}',
        "helper/package.json": '{"name": "helper", "version": "1.0.0"}',
        "helper/index.js": "exports.same = (a, b) => require('@playwright/test').expect(a).toBe(b)",
    }
    result = await graded(tests, PAGE)
    assert result.passed, result


@exhaustive
async def test_a_judge_script_can_run_playwright(graded):
    result = await graded(GREETS | {"judge.sh": "playwright test app.spec.js"}, HELLO, solution=HELLO)
    assert [(case.name, case.ok) for case in result.cases] == [("app.spec.js › it works", True)], result


@exhaustive
async def test_a_cdn_file_that_is_not_cached_is_fetched_for_the_judge(graded, tmp_path):
    page = '<script src="https://unpkg.com/dayjs@1.11.13/dayjs.min.js"></script><script>document.title = typeof dayjs'
    tests = spec("await page.goto('/'); await expect(page).toHaveTitle('function')", fixture="page")
    result = await graded(tests, {"index.html": f"{page}</script>"}, registry=Registry(cache=tmp_path / "cache"))
    assert result.passed, result


HANGS = {
    "playwright": {"app.spec.js": GREETS["app.spec.js"] + "test('hangs', () => new Promise(() => {}))"},
    "node": node_judge("await ask()", "await new Promise(() => setInterval(() => {}, 1000))"),
    "pytest": PYTEST_JUDGE
    | {
        "test_api.py": "import os, time, httpx\n"
        "def test_asks(): assert httpx.get(os.environ['APP_URL'] + '/ask').text == 'Hello'\n"
        "def test_hangs(): time.sleep(1000)"
    },
}
FINISHED_AND_HUNG = {
    "playwright": (),
    "node": ("test › t0", "test › t1"),
    "pytest": ("pytest › test_api › test_asks", "pytest › test_api › test_hangs"),
}


@exhaustive
@pytest.mark.parametrize("runner", HANGS)
async def test_the_results_so_far_are_kept_at_the_time_limit(graded, runner):
    tests, expected = HANGS[runner], FINISHED_AND_HUNG[runner]
    result = await graded(tests, HELLO, seconds=30, expected=expected)
    assert states(result) == [True, False] and "did not end within 30 s" in result.reason, result


@exhaustive
@pytest.mark.parametrize(
    ("tests", "cause"),
    [({"judge.sh": "true"}, "reported no test"), ({"judge.sh": "", "package.json": "{"}, "can't be installed")],
)
async def test_a_judge_that_cannot_work_is_refused_before_any_attempt(suite_with, tests, cause):
    with pytest.raises(UsageError, match=cause):
        await validate_tests(suite_with(tests, solution=PAGE), Options())


@exhaustive
async def test_the_reference_is_solved_by_its_script_and_its_own_tests_are_not_required(suite_with):
    test = "require('node:test').test('adds', () => require('assert').equal(require('/workspace/sum.js'), 2))"
    tests = {"test.sh": "cp $TESTS_DIR/hidden.test.js . && node --test", "hidden.test.js": test}
    solution = {"solve.sh": "echo 'module.exports = 2' > sum.js", "own.test.js": test}
    assert await validate_tests(suite_with(tests, solution=solution), Options()) == ("hidden.test.js › adds",)


@exhaustive
@pytest.mark.parametrize(
    ("script", "name"),
    [
        ('uv run --with-requirements "$TESTS_DIR/requirements.txt" pytest "$TESTS_DIR"', "test_a.py › A::test_b"),
        ('.venv/bin/python -m unittest discover "$TESTS_DIR"', "test_a.py › A.test_b"),
    ],
)
async def test_a_script_can_use_the_projects_own_python_packages(graded, script, name):
    test = "import unittest, six\nclass A(unittest.TestCase):\n    def test_b(self): assert six.PY3"
    app = {"pyproject.toml": '[project]\nname = "a"\nversion = "1"\ndependencies = ["six"]', "a.py": ""}
    result = await graded({"test.sh": script, "requirements.txt": "pytest", "test_a.py": test}, app)
    assert [(case.name, case.ok) for case in result.cases] == [(name, True)], result


@exhaustive
async def test_a_cdn_file_that_cannot_be_fetched_is_an_error_and_no_failure(graded, tmp_path):
    async def hang_up(_, writer):
        writer.close()

    page = {"index.html": '<script src="https://unpkg.com/dayjs@1.11.13/dayjs.min.js"></script>'}
    tests = spec("await page.goto('/'); await page.evaluate('dayjs()')", fixture="page")
    async with await asyncio.start_server(hang_up, "127.0.0.1") as down:
        registry = Registry(url=f"http://127.0.0.1:{down.sockets[0].getsockname()[1]}", cache=tmp_path / "cache")
        with pytest.raises(RegistryError):
            await graded(tests, page, registry=registry)
