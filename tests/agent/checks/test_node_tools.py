"""The checks use the project's own package manager and Node."""

import pytest

from agent.checks.projects.ecosystems import find_projects, manifests_of
from agent.checks.projects.running import NotRun
from tests.agent.checks.staging import package, stage, tree_of

slow = pytest.mark.exhaustive
MS = {"dependencies": {"ms": "2"}}


@pytest.mark.parametrize(
    ("fields", "files", "client"),
    [
        ({}, {}, "pnpm"),
        ({}, {"yarn.lock": ""}, "yarn"),
        ({}, {"bun.lockb": ""}, "bun"),
        ({}, {".yarnrc.yml": ""}, "yarn"),
        ({}, {".npmrc": "legacy-peer-deps=true"}, "npm"),
        ({"overrides": {}}, {}, "npm"),
        ({"packageManager": "bun@1.3.2"}, {"package-lock.json": ""}, "bun"),
        ({"devEngines": {"packageManager": [{"name": "yarn"}]}}, {}, "yarn"),
        ({"packageManager": "rm -rf", "devEngines": {"packageManager": {"name": []}}}, {}, "pnpm"),
    ],
)
def test_the_projects_own_package_manager_installs(fields, files, client):
    [project] = find_projects(tree_of({"package.json": package(**MS, **fields)} | files))
    assert project.install == f"{client} install"


def test_an_early_install_has_the_pin():
    tree = tree_of({"package.json": package(**MS), "yarn.lock": "", ".nvmrc": "20", "a.js": ""})
    assert set(manifests_of(tree).entries) == {"package.json", "yarn.lock", ".nvmrc"}


async def run_tests(bench, script, files, **fields):
    manifest = package(type="commonjs", scripts={"test": script}, **fields)
    [project] = find_projects(await stage(bench, {"package.json": manifest} | files))
    install = await project.check_install(bench.context)
    assert not install or install.ok, install.evidence
    return project, install, *await project.tests.run(bench.context, project.command("tests"))


async def test_the_tests_see_no_colour_setting(shared_bench):
    script = (
        "require('assert')(!('NO_COLOR' in process.env) && process.env.TERM != 'dumb'); console.log('\\x1b[31mred')"
    )
    *_, check, _ = await run_tests(shared_bench, "node a.test.js", {"a.test.js": script})
    assert check.ok and check.evidence.endswith("\nred")


@slow
@pytest.mark.parametrize(
    ("node", "client", "script"),
    [("12", "npm@6.14.18", "mocha"), ("18", "yarn@1.22.22", "node --test"), ("20", "yarn@4.5.0", "mocha")],
)
async def test_results_are_read_on_an_older_node(shared_bench, node, client, script):
    head = "const { it } = require('node:test')\n" * (script != "mocha")
    test = f"{head}it('old', () => require('assert')(process.version.startsWith('v{node}.')))\nit('no', () => no)"
    fields = {"packageManager": client, "devDependencies": {"mocha": "8"} if script == "mocha" else {}}
    *_, check, results = await run_tests(shared_bench, script, {".nvmrc": node, "test/a.js": test}, **fields)
    assert {case.name: case.state for case in results.ran} == {"old": "passed", "no": "failed"}, check.evidence


async def test_tests_that_need_puppeteers_browser_are_named_as_not_run(shared_bench):
    test = "require('node:test')('opens', () => require('puppeteer').launch())"
    project, install, check, results = await run_tests(
        shared_bench, "node --test", {"a.test.js": test}, dependencies={"puppeteer": "24.10.0"}
    )
    assert "puppeteer" in install.notes[0]
    explained = project.tests.explain(check, results)
    assert explained.skipped and "a.test.js: opens" in explained.evidence


@slow
@pytest.mark.parametrize(
    ("code", "needs_browser"),
    [("window.x = 1", True), ("import './a.css'", True), ("throw Error('window is not defined')", False)],
)
async def test_only_nodes_own_error_shows_that_a_library_needs_a_browser(shared_bench, code, needs_browser):
    files = {"package.json": package(main="a.js"), "a.js": code, "a.css": ""}
    [project] = find_projects(await stage(shared_bench, files))
    found = await project.check_entry(shared_bench.context, None)
    assert isinstance(found, NotRun) if needs_browser else found.status == "failed"
