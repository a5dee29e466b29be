"""Whole verdicts on working and broken Python projects, and their installs."""

import pytest

from agent.checks.projects.ecosystems import find_projects
from tests.agent.checks.python.samples import API, DJANGO, FASTAPI, FLASK, GRADIO, STREAMLIT, inside, pyproject
from tests.agent.checks.staging import check_tree, package, snapshot, stage, tree_of

slow = pytest.mark.exhaustive
REACT = {
    "package.json": package(scripts={"dev": "vite"}, dependencies=dict.fromkeys(["react", "react-dom", "vite"], "*")),
    "index.html": "<!doctype html><title>Todos</title><div id=root></div><script type=module src=/main.js></script>",
    "main.js": "import { createElement } from 'react'; import { createRoot } from 'react-dom/client'\n"
    "createRoot(document.getElementById('root')).render(createElement('h1', {}, 'Todos'))\n",
}
CALLS_API = REACT | {
    "main.js": REACT["main.js"] + "if ((await (await fetch('/api/todos')).json())[0] != 'Milk') throw Error('No API')",
    "vite.config.js": "export default { server: { proxy: { '/api': 'http://127.0.0.1:8123' } } }",
}
CANNOT_START = FASTAPI | {"main.py": "import missing\n" + API}
LIBRARY = pyproject(more="[build-system]\nrequires = ['hatchling']\nbuild-backend = 'hatchling.build'\n")
LINTED = pyproject(more="[tool.ruff.lint]\nselect = ['F']\n[tool.mypy]\n")


def app(name, files, passed, failed="", *marks):
    return pytest.param(files, set(passed.split()), set(failed.split()), id=name, marks=marks)


APPS = [
    app("Flask with a syntax error", FLASK | {"app.py": FLASK["app.py"] + "def ("}, "install", "syntax server"),
    app(
        "FastAPI that can't start, beside React",
        inside("api", CANNOT_START) | inside("web", REACT),
        "page",
        "server",
        slow,
    ),
    app("FastAPI that can't start, in React's folder", CANNOT_START | REACT, "page", "server", slow),
    app("FastAPI and React", inside("api", FASTAPI) | inside("web", CALLS_API), "server page", "", slow),
    app("Flask", FLASK, "install syntax server page", "", slow),
    app("Flask with a broken template", FLASK | {"templates/index.html": "{% if %}"}, "syntax", "server page", slow),
    app("Django", DJANGO, "tests server page", "", slow),
    app(
        "Django with a failing test",
        DJANGO | {"shop/urls.py": DJANGO["shop/urls.py"].replace("users", "")},
        "page",
        "tests",
        slow,
    ),
    app("Gradio", GRADIO, "server page explore", "", slow),
    app("Gradio 5", GRADIO | {"requirements.txt": "gradio<6"}, "server page explore", "", slow),
    app("Streamlit", STREAMLIT, "server page", "", slow),
    app(
        "Streamlit that raises",
        STREAMLIT | {"app.py": STREAMLIT["app.py"] + "1 / 0"},
        "server",
        "page",
        slow,
    ),
    app("a library", LIBRARY | {"src/app/__init__.py": ""}, "install entry", "", slow),
    app(
        "a library that can't be imported",
        LIBRARY | {"src/app/__init__.py": "import missing"},
        "install",
        "entry",
        slow,
    ),
    app("lint and types", LINTED | {"lib.py": "import os\ncount: int = ''"}, "entry", "lint types", slow),
    app("a script that crashes", {"report.py": "print(1 / 0)"}, "syntax", "start", slow),
]


@pytest.fixture
def bench(shared_bench):
    return shared_bench


@pytest.mark.parametrize(("files", "passed", "failed"), APPS)
async def test_the_verdict(tmp_path, files, passed, failed):
    checks = await check_tree(tree_of(files), tmp_path)
    assert {check.name for check in checks if not check.ok} == failed, checks
    assert passed <= {check.name for check in checks if check.ok and not check.skipped}, checks


@slow
async def test_a_project_whose_python_is_missing_is_named_and_not_run(tmp_path):
    [check] = await check_tree(tree_of(FASTAPI | pyproject("fastapi", python="<3.9")), tmp_path)
    assert (check.name, check.skipped) == ("install", True)
    assert "needs Python <3.9" in check.evidence


POETRY = {
    "pyproject.toml": "[tool.poetry]\npackage-mode = false\n"
    "[tool.poetry.dependencies]\npython = '^3.12'\nsix = '^1.15'",
    "poetry.lock": "[[package]]\nname = 'six'\nversion = '1.16.0'",
}
STALE_LOCK = (
    'version = 1\nrequires-python = ">=3.11"\n[[package]]\nname = "app"\nversion = "1"\nsource = { virtual = "." }\n'
)
MEMBER = {"pyproject.toml": "[tool.uv.workspace]\nmembers = ['a']", "a/a.py": ""} | inside(
    "a", pyproject("six==1.16.0")
)


@pytest.mark.parametrize(
    ("files", "minor"),
    [
        pytest.param(
            pyproject("six==1.16.0") | {"uv.lock": STALE_LOCK, ".python-version": "3.14.0"}, 14, id="stale lock"
        ),
        pytest.param(pyproject("six==1.16.0", python=">=3.13"), 13, id="no lock", marks=slow),
        pytest.param(POETRY, 12, id="Poetry", marks=slow),
        pytest.param(MEMBER, 11, id="workspace", marks=slow),
        pytest.param({"Pipfile": "[packages]\nsix = '==1.16.0'"}, 11, id="Pipenv", marks=slow),
        pytest.param({"requirements-dev.txt": "six==1.16.0", ".python-version": "3.8"}, 11, id="old pin", marks=slow),
        pytest.param(
            {"main.py": "# /// script\n# dependencies = ['six==1.16.0']\n# ///\n"}, 11, id="script", marks=slow
        ),
    ],
)
async def test_an_install_takes_the_projects_versions_and_changes_no_file(bench, files, minor):
    before = await stage(bench, {"main.py": ""} | files)
    check = await find_projects(before)[0].check_install(bench.context)
    assert check.ok, check.evidence
    shown = await bench.box.run(".venv/bin/python -c 'import six, sys; print(six.__version__, sys.version_info[1])'")
    assert shown.output.split() == ["1.16.0", str(minor)]
    await bench.sh("rm -r .venv")
    assert snapshot(bench).entries == before.entries
