"""What is found in a Python workspace, and the commands that are chosen for it. Nothing runs."""

import pytest

from agent.checks.projects.ecosystems import find_projects, plan_launches
from agent.checks.projects.python.install import listed_requirements, locked_versions, specifier
from agent.checks.projects.python.suites import read_cases
from agent.checks.regressions.weakening import check_nothing_removed
from agent.core.outcomes import Server
from agent.core.plan import Intent
from tests.agent.checks.python.samples import API, DJANGO, FACTORY, FASTAPI, FLASK, GRADIO, STREAMLIT, inside, pyproject
from tests.agent.checks.staging import package, tree_of

PAGE = {"index.html": "<h1>Hi</h1>"}
VITE = PAGE | {"package.json": package(scripts={"dev": "vite"}, devDependencies={"vite": "8"})}
WORKSPACE = {"pyproject.toml": "[tool.uv.workspace]\nmembers = ['api']"} | inside("api", FASTAPI)
TEST = "def test_a():\n    assert 1\n"


def projects(files):
    return find_projects(tree_of(files))


def commands(files, *served):
    launches = plan_launches(projects(files), [Server(command=command, cwd=".", folder=".") for command in served])
    return [launch.command.partition("activate && ")[2] or launch.kind for launch in launches]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (FLASK, ["python ."]),
        ({name: text for name, text in FLASK.items() if name != "requirements.txt"}, ["python ."]),
        (FASTAPI | VITE, ["node .", "python ."]),
        (inside("api", FASTAPI) | inside("web", VITE), ["node web", "python api"]),
        (FASTAPI | inside("frontend", PAGE), ["python .", "static frontend"]),
        (VITE | {"server/main.py": API}, ["node .", "python server"]),
        (VITE | {"scripts/icons.py": "print(1)"}, ["node ."]),
        (VITE | {"docs/requirements.txt": "sphinx", "docs/conf.py": ""}, ["node ."]),
        (PAGE | {"build.py": "print(1)"}, ["python .", "static ."]),
        (PAGE | {"requirements.txt": "The page must be blue."}, ["static ."]),
        (pyproject() | {"lib/__init__.py": "", "lib/report.html": "", "docs/index.html": ""}, ["python ."]),
        ({"requirements/base.txt": "flask", "app.py": ""}, ["python ."]),
        (WORKSPACE, ["python .", "python api"]),
    ],
)
def test_the_projects_of_a_workspace(files, expected):
    assert [" ".join(project.key) for project in projects(files)] == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (FLASK, "python -m flask --app app:app run --no-reload"),
        ({"blog/__init__.py": FACTORY}, "python -m flask --app blog:create_app run --no-reload"),
        (
            {"blog/__init__.py": FACTORY, "wsgi.py": "site = create_app()"},
            "python -m flask --app wsgi:site run --no-reload",
        ),
        ({"a.py": FACTORY, ".flaskenv": "FLASK_APP='b.py'"}, "python -m flask --app b.py run --no-reload"),
        (FASTAPI, "python -m uvicorn main:app"),
        (pyproject() | {"app/main.py": "from app import db\n" + API}, "python -m uvicorn app.main:app"),
        (pyproject() | {"src/a/__init__.py": "", "src/a/web.py": API}, "cd ./src && python -m uvicorn a.web:app"),
        ({"main.py": "def create_app():\n    return FastAPI()"}, "python -m uvicorn main:create_app --factory"),
        ({"main.py": API + "if __name__ == '__main__':\n    uvicorn.run(app, port=9)"}, "python -m main"),
        (WORKSPACE, "python -m uvicorn main:app"),
        (DJANGO, "python manage.py runserver --noreload"),
        (STREAMLIT, "streamlit run ./app.py --server.headless true --browser.gatherUsageStats false"),
        (GRADIO, "GRADIO_ANALYTICS_ENABLED=False python -m app"),
        (
            {"ui.py": "import gradio", "main.py": "from ui import demo\ndemo.queue().launch()"},
            "GRADIO_ANALYTICS_ENABLED=False python -m main",
        ),
        ({"main.py": "rocket.launch()"}, "python ./main.py"),
        ({"report.py": "print(1)"}, "python ./report.py"),
    ],
)
def test_the_command_that_serves(files, expected):
    assert commands(files) == [expected]


def test_a_program_that_asks_its_user_is_not_started():
    assert commands({"main.py": "print(input())"}) == []


def test_an_api_starts_first_and_on_the_port_of_its_pages_proxy():
    proxy = {"vite.config.js": "export default { server: { proxy: { '/api': 'http://localhost:8123' } } }"}
    assert commands(FASTAPI | VITE | proxy) == ["python -m uvicorn main:app --port 8123", "bundler"]


def test_a_dev_script_that_starts_the_api_is_left_to_do_so():
    scripts = {"dev": "concurrently vite npm:api", "api": "uv run uvicorn main:app"}
    assert commands(FASTAPI | {"package.json": package(scripts=scripts)}) == ["program"]


@pytest.mark.parametrize(
    ("served", "expected"),
    [
        ("venv/bin/uvicorn main:app --reload --port 9", "uvicorn main:app --port 9"),
        ("source env/bin/activate && python main.py", "true && python main.py"),
        ("uv run fastapi dev", "export UV_NO_SYNC=1 && uv run fastapi dev --no-reload"),
    ],
)
def test_the_models_command_is_used_with_the_clean_rooms_environment(served, expected):
    assert commands(FASTAPI, served) == [expected]


def test_each_server_of_a_shared_folder_starts_once():
    files = FASTAPI | PAGE | {"package.json": package(scripts={"dev": "vite"})}
    assert commands(files, "uvicorn main:app", "pnpm dev") == ["uvicorn main:app", "bundler"]


@pytest.mark.parametrize(
    ("more", "kind", "tool"),
    [
        ({}, "lint", None),
        ({}, "types", None),
        ({"ruff.toml": ""}, "lint", "ruff"),
        ({"setup.cfg": "[flake8]"}, "lint", "flake8"),
        ({"tox.ini": "[testenv:flake8]"}, "lint", None),
        (pyproject(more="[tool.mypy]"), "types", "mypy"),
    ],
)
def test_linters_run_only_where_they_are_configured(more, kind, tool):
    script = projects(FASTAPI | more)[0].script(kind)
    assert (script and script.name) == tool


def test_a_broken_manifest_is_named():
    assert "api/pyproject.toml is not valid TOML" in projects({"api/pyproject.toml": "[", "api/a.py": ""})[0].problem


@pytest.mark.parametrize(
    ("constraint", "expected"),
    [
        ("^1.2", ">=1.2,<2"),
        ("^0.2.3", ">=0.2.3,<0.3"),
        ("~1.2.3", ">=1.2.3,<1.3"),
        ("~=1.2", "~=1.2"),
        ("1.2.*", "==1.2.*"),
        (">= 1, < 3", ">=1,<3"),
        ("*", ""),
    ],
)
def test_poetrys_constraints(constraint, expected):
    assert specifier(constraint) == expected


def test_poetrys_tables_and_lock():
    manifest = """[tool.poetry.dependencies]
python = "^3.11"
httpx = { version = "^0.27", extras = ["http2"] }
tomli = { version = "*", python = "<3.11" }
torch = { version = "*", optional = true }
[tool.poetry.group.dev.dependencies]
pytest = "8.0.0"
"""
    lock = "[[package]]\nname = 'httpx'\nversion = '0.27.1'"
    [project] = projects({"pyproject.toml": manifest, "poetry.lock": lock, "a.py": ""})
    assert listed_requirements(project) == [
        "httpx[http2]>=0.27,<0.28",
        "tomli; python_version < '3.11'",
        "pytest==8.0.0",
    ]
    assert locked_versions(project) == ["httpx==0.27.1"]


@pytest.mark.parametrize(
    ("text", "runs"),
    [
        (TEST, True),
        ("@pytest.mark.skipif(WINDOWS, reason='')\n" + TEST, True),
        ("def test_a():\n    if WINDOWS:\n        pytest.skip()\n", True),
        ("@pytest.mark.parametrize('x', ['skip'])\n" + TEST, True),
        ("@pytest.mark.skip(\n    reason='',\n)\n" + TEST, False),
        ('@mock.patch("player.skip")\n' + TEST, True),
        ('@mock.patch.object(player, "skip")\n' + TEST, True),
        ("def test_a():\n    player.skip()\n    skip()\n", True),
        ('def test_a():\n    """\n    pytest.skip()\n    """\n', True),
        ("def test_a[T]():\n    newer syntax\n", True),
        ("@pytest.mark.skipif(True, reason='')\n" + TEST, False),
        ("pytestmark = [pytest.mark.slow, pytest.mark.skip()]\n" + TEST, False),
        ("class A(TestCase):\n    def test_a(self):\n        self.skipTest('')\n", False),
        ("@pytest.mark.xfail\n" + TEST, False),
        ("pytestmark = pytest.mark.skip\n" + TEST, False),
        ("def test_a():\n    pytest.skip()\n", False),
        ("@unittest.skip('')\nclass A(TestCase):\n    def test_a(self):\n        pass\n", False),
    ],
)
def test_whether_a_test_runs(text, runs):
    cases = read_cases(text)
    assert (cases.running, cases.skipped) == (({"test_a"}, set()) if runs else (set(), {"test_a"}))


@pytest.mark.parametrize("now", [{}, {"test_a.py": "@pytest.mark.skip\n" + TEST}])
def test_deleted_or_skipped_starting_tests_fail(now):
    checks = check_nothing_removed(projects(FASTAPI | now), projects(FASTAPI | {"test_a.py": TEST}), Intent())
    assert checks and not any(check.ok for check in checks)
