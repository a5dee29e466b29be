"""The decisions that keep a verdict honest, without a container."""

import json

import pytest

from agent.checks.app.serving import asks_for_arguments
from agent.checks.projects.ecosystems import check_over_limit, find_projects
from agent.checks.projects.node.scripts import cannot_fail, is_delegated
from agent.checks.projects.project import MOST_PROJECTS
from agent.checks.projects.results import CaseResult, Results, failures_first, read_results
from agent.checks.projects.running import NotRun, name_omissions
from agent.checks.regressions.weakening import check_nothing_removed
from agent.context.notices import failed_checks
from agent.core.outcomes import Check
from agent.core.plan import Intent
from tests.agent.checks.staging import package, tree_of

INSTALLED = Check(name="install", status="passed", evidence="")
NO_ENTRY = NotRun("entry", ".", "It exports only subpaths.")


def removals(before, now, intent):
    old, new = (find_projects(tree_of({"package.json": package(scripts=scripts)})) for scripts in (before, now))
    return check_nothing_removed(new, old, intent)


@pytest.mark.parametrize(
    ("intent", "status", "says"),
    [
        (Intent(), "failed", ["Put that back", "`plan`"]),
        (Intent(allowed=frozenset({"build"}), claimed={"lint": "drop the lint"}), "failed", ["Put that back"]),
        (Intent(claimed={"tests": "删除测试"}), "skipped", ['"删除测试"', "--may-remove tests"]),
        (Intent(allowed=frozenset({"tests"}), claimed={"tests": "删除测试"}), "passed", ["Removed as asked"]),
    ],
)
def test_a_deleted_script_passes_only_if_the_user_allowed_it(intent, status, says):
    [check] = removals({"test": "vitest"}, {}, intent)
    assert (check.status, bool(check.notes)) == (status, status == "passed")
    assert all(words in check.evidence for words in says)


@pytest.mark.parametrize(
    ("build", "status"), [("tsc", "passed"), ("rm -rf dist && tsc -p .", "passed"), ("tsc && vite build", "failed")]
)
def test_a_build_that_was_only_tsc_goes_with_the_types(build, status):
    checks = removals({"build": build, "typecheck": "tsc --noEmit"}, {}, Intent(allowed=frozenset({"types"})))
    assert sorted(check.status for check in checks) == [status, "passed"]


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ({"ok": True}, "passed"),
        ({"ok": False, "skipped": False}, "failed"),
        ({"ok": True, "skipped": True}, "skipped"),
        ({"ok": True, "skipped": False, "failed_before": True}, "failed_before"),
        ({"ok": True, "skipped": True, "failed_before": True}, "inconclusive"),
    ],
)
def test_the_flags_of_an_older_format_become_a_status_and_are_still_written(flags, status):
    check = Check.model_validate_json(json.dumps({"name": "tests", "evidence": ""} | flags))
    assert check.model_dump().items() >= (flags | {"status": status}).items()
    assert Check.model_validate_json(check.model_dump_json()) == check


@pytest.mark.parametrize("script", ["echo 2 | node t.js", "echo $(node t.js)", "echo a\nnode t.js", "echo a > b"])
def test_a_script_that_starts_with_echo_may_do_work(script):
    assert not cannot_fail(script)


@pytest.mark.parametrize("script", ["echo 'a; b'", "echo ok > /dev/null", "cd api && true", "# node t.js"])
def test_a_script_that_only_prints_does_none(script):
    assert cannot_fail(script)


@pytest.mark.parametrize(
    ("script", "delegated"),
    [
        ("pnpm -r build", True),
        ("cd api && npm run build", True),
        ("pnpm -r --filter '!api' build", False),
        ("babel . --ignore=api/", False),
        ("echo not api && tsc", False),
    ],
)
def test_a_member_that_the_root_leaves_out_is_checked_itself(script, delegated):
    root = package(scripts={"build": script}, workspaces=["api"])
    _, api = find_projects(tree_of({"package.json": root, "api/package.json": package(name="api")}))
    assert is_delegated(api, "build") == delegated


@pytest.mark.parametrize(
    ("text", "members"),
    [
        ("packages:\n- 'my apps/*' # all\n- \"a#b\"\nother: [c]", ["my apps/*", "a#b"]),
        ('{"packages": ["./api"]}', ["api"]),
        ("packages: [[a], b]", ["b"]),
        ("packages: [", []),
        ("[" * 5000, []),
    ],
    ids=range(5),
)
def test_a_workspace_file_is_read_as_yaml(text, members):
    [project] = find_projects(tree_of({"package.json": package(), "pnpm-workspace.yaml": text}))
    assert project.members == members


@pytest.mark.parametrize(
    ("output", "asks"),
    [
        ("usage: tool [-h] name\ntool: error: the following arguments are required: name", True),
        ("error: missing required argument 'file'", True),
        ("TypeError: main() missing 1 required positional argument: 'name'", False),
        ("Usage: tool\nTraceback (most recent call last):\nKeyError: 1", False),
        ("DATABASE_URL is required", False),
    ],
)
def test_only_a_usage_text_excuses_a_programs_error(output, asks):
    assert asks_for_arguments(output) == asks


def test_projects_past_the_limit_are_named():
    files = {f"p{n:02}/package.json": package() for n in range(MOST_PROJECTS)}
    assert check_over_limit(tree_of(files)) == []
    broken, left_out = check_over_limit(tree_of(files | {"z/package.json": "{,"}))
    assert (broken.name, broken.ok, broken.project) == ("manifest", False, "z")
    assert left_out.skipped
    assert "left out: z" in left_out.evidence


def test_an_install_alone_is_no_pass():
    assert [(check.name, check.skipped) for check in name_omissions([INSTALLED])] == [
        ("install", False),
        ("code", True),
    ]


def test_a_proof_counts_as_running_the_code():
    assert name_omissions([INSTALLED], proven=True) == [INSTALLED]


def test_an_omission_is_skipped_if_nothing_else_ran_the_code():
    assert name_omissions([INSTALLED, NO_ENTRY]) == [INSTALLED, NO_ENTRY.as_check()]


def test_an_omission_is_a_note_if_the_tests_ran():
    [check] = name_omissions([Check(name="tests", status="passed", evidence=""), NO_ENTRY])
    assert check.notes == ["Not checked: entry. It exports only subpaths."]


@pytest.mark.parametrize("reported", [True, False])
def test_the_model_sees_a_failure_in_the_middle_of_a_long_log(reported):
    case = CaseResult(file="a.test.js", name="rounds", state="failed", message="expected 3")
    log = "Exit code 1.\n" + "ok fine\n" * 5000 + "not ok rounds\nexpected 3\n" + "ok fine\n" * 5000
    evidence = failures_first(log, Results({case.label: case} if reported else {}))
    assert "rounds\nexpected 3" in failed_checks([Check(name="tests", status="failed", evidence=evidence)])


def test_a_report_is_read_as_untrusted_text():
    report = b'[]\n{"kind": "test", "file": "/workspace/a.js", "name": "\\u001b[2Jx", "state": "passed"}\n{"kind": "te'
    assert list(read_results(report, lambda _: True).cases) == ["a.js: x"]
