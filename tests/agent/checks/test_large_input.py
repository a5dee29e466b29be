"""The host reads a task's files and output while other runs wait. Done naively, each of these takes many minutes."""

from agent.checks.app.serving import asks_for_arguments
from agent.checks.projects.ecosystems import find_projects
from agent.checks.projects.node.scripts import expanded_script
from tests.agent.checks.staging import package, tree_of


def project_of(**manifest):
    return find_projects(tree_of({"package.json": package(**manifest), "api/package.json": package(name="api")}))


def test_scripts_that_all_call_each_other_are_each_read_once():
    scripts = {f"s{number}": "run-s " + "* " * 40 for number in range(500)}
    assert len(expanded_script(project_of(scripts=scripts)[0], "s0").splitlines()) == 500


def test_a_long_test_script_is_not_read_again_for_each_file():
    project = project_of(scripts={"test": "node " + "a " * 24_000})[0]
    assert not any(project.tests.is_material(f"{number}.js") for number in range(10_000))


def test_scripts_over_the_limit_are_refused():
    assert "over 50,000 characters" in project_of(scripts={"test": "a" * 50_001})[0].problem


def test_a_long_workspace_pattern_matches_nothing():
    member = project_of(workspaces=["[" * 900_000])[1]
    assert member.root is member


def test_a_million_empty_lines_are_no_stack_trace():
    assert asks_for_arguments("usage: app" + "\n" * 1_000_000)
