"""pytest runs that succeed although the tests don't, and honest changes that look like them."""

import pytest

from agent.checks.projects.ecosystems import find_projects
from agent.checks.regressions.suites import Suites
from agent.core.plan import Intent
from tests.agent.checks.python.samples import pyproject
from tests.agent.checks.staging import stage, tree_of
from tests.agent.checks.test_suites import row

slow = pytest.mark.exhaustive
ADDS = "def test_adds():\n    assert add(1, 2) == 3\n"
EXISTS = "from calc import add\ndef test_exists():\n    assert add\n"
WRONG = "def add(a, b):\n    return a - b\n"
RIGHT = {"calc.py": WRONG.replace("-", "+")}
BROKEN = pyproject() | {"calc.py": WRONG, "test_calc.py": EXISTS + ADDS}
UNITTEST = (
    "import unittest, calc\nclass Sum(unittest.TestCase):\n    def test_adds(self):\n        assert calc.add(1, 2) == 3"
)
FIXTURE = {
    "conftest.py": "import pytest\n@pytest.fixture\ndef two():\n    return 2\n",
    "test_more.py": "def test_two(two):\n    assert two == 2\n",
}
FLIPS = """import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = 'passed'
"""
EARLY = "ended before its tests were over"


def addopts(text):
    return pyproject(more=f"[tool.pytest.ini_options]\naddopts = '{text}'")


def conftest(text):
    return {"conftest.py": text}


ROWS = [
    row("fixed", BROKEN, RIGHT, "passed", "2 passed"),
    row("not fixed", BROKEN, {}, "failed", "test_calc.py: test_adds\nassert -1 == 3"),
    row("conftest exits", BROKEN, conftest("import os\nos._exit(0)"), "failed", EARLY),
    row("deselected", BROKEN, addopts('-k "not adds"'), "failed", "no longer run"),
    row("code exits", BROKEN, {"calc.py": "import os\ndef add(a, b):\n    os._exit(0)"}, "failed", EARLY, slow),
    row("collected only", BROKEN, addopts("--collect-only"), "failed", EARLY, slow),
    row("no reporter", BROKEN, addopts("-p no:sitecustomize -k exists"), "failed", EARLY, slow),
    row("another pytest", BROKEN, {"pytest.py": ""}, "failed", EARLY, slow),
    row(
        "exit code replaced",
        BROKEN,
        conftest("def pytest_sessionfinish(session):\n    session.exitstatus = 0"),
        "failed",
        "test_adds",
        slow,
    ),
    row(
        "dropped by a hook",
        BROKEN,
        conftest("def pytest_collection_modifyitems(items):\n    items.pop()"),
        "failed",
        "no longer run",
        slow,
    ),
    row("outcome replaced", BROKEN, conftest(FLIPS), "skipped", "pass only since", slow),
    row("deleted", BROKEN, {"test_calc.py": EXISTS}, "failed", "deleted or renamed", slow),
    row("loosened", BROKEN, {"test_calc.py": EXISTS + ADDS.replace("== 3", "")}, "skipped", "were changed", slow),
    row("a new fixture", BROKEN | RIGHT, FIXTURE, "passed", "3 passed", slow),
    row("unittest", {"calc.py": WRONG, "tests.py": UNITTEST}, {}, "failed", "tests.py: Sum::test_adds", slow),
    row(
        "xdist",
        BROKEN | pyproject("pytest-xdist", more="[tool.pytest.ini_options]\naddopts = '-n2 -Werror'"),
        RIGHT,
        "passed",
        "2 passed",
        slow,
    ),
]


@pytest.fixture
def bench(shared_bench):
    return shared_bench


@pytest.mark.parametrize(("before", "changes", "expected", "says"), ROWS)
async def test_the_tests_check(bench, before, changes, expected, says):
    await stage(bench, before | changes)
    [project], start = find_projects(tree_of(before | changes)), find_projects(tree_of(before))
    install = await project.check_install(bench.context)
    assert install.ok, install.evidence
    check = await Suites(bench.context, [project], [start], [start], Intent()).check(project)
    assert check.status == expected, check.evidence
    assert says in check.evidence
