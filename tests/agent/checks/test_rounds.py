"""Checks beside the way the model served, the user's commands and earlier rounds."""

import pytest

from agent.checks.app.serving import serve_project
from agent.checks.projects.ecosystems import manifests_of
from agent.core.actions import Action, Flow
from agent.core.errors import ToolError
from agent.core.outcomes import Server
from agent.core.plan import Intent
from agent.core.proofs import Proof
from tests.agent.checks.staging import check_tree, package, stage, tree_of, verdict_on

LISTEN = "require('http').createServer((q, r) => r.end('%s')).listen(3000)"


def outcomes(checks):
    return [(check.name, check.ok) for check in checks]


async def test_nothing_to_check_gives_only_the_users_commands(tmp_path):
    checks = await check_tree(tree_of({"notes.md": "hi"}), tmp_path, commands=["test -f notes.md", "test -f other.md"])
    assert outcomes(checks) == [("check", True), ("check", False)]


async def test_the_app_is_served_the_way_the_model_served_it(tmp_path):
    tree = tree_of({"api/package.json": "{}", "api/odd.js": LISTEN % "new"})
    servers = [Server(command="node odd.js", cwd="api", folder="api")]
    checks = await check_tree(tree, tmp_path, servers=servers, commands=["curl -s $APP_URL | grep new"])
    assert outcomes(checks) == [("server", True), ("production", True), ("check", True), ("secrets", True)]


@pytest.mark.exhaustive
async def test_a_folder_listing_does_not_pass_for_the_page(tmp_path):
    tree = tree_of({"site/index.html": "<p>Hi</p><script>boom()</script>"})
    checks = await check_tree(
        tree, tmp_path, servers=[Server(command="python3 -m http.server 8080", cwd=".", folder=".")]
    )
    assert [check.name for check in checks if not check.ok] == ["page"]


async def test_the_users_commands_run_even_when_all_else_fails(tmp_path):
    checks = await check_tree(tree_of({"package.json": "[]"}), tmp_path, commands=["true"])
    assert outcomes(checks) == [("manifest", False), ("check", True)]


async def test_an_emptied_test_script_is_not_a_pass(tmp_path):
    before = tree_of({"package.json": package(scripts={"test": "node --test"})})
    tree = tree_of({"package.json": package(scripts={"test": "true"})})
    assert outcomes(await check_tree(tree, tmp_path, earlier=[tree_of({}), before])) == [("removed", False)]


@pytest.mark.exhaustive
async def test_a_project_that_never_checked_its_types_is_not_made_to(shared_bench, tmp_path):
    unchecked = "npm pkg set 'scripts.build=vite build'"
    tree = await stage(shared_bench, {"src/a.ts": "export const a: number = ''"}, "react", unchecked)
    checks = await check_tree(tree, tmp_path, earlier=[tree], intent=Intent(kinds=frozenset({"starter"})))
    assert all(check.ok for check in checks) and "types" not in [check.name for check in checks]


@pytest.mark.exhaustive
async def test_a_fault_of_only_the_production_build_fails(shared_bench, tmp_path):
    app = "export default function App() { if (import.meta.env.PROD) throw Error('minified'); return <p>Hi</p> }"
    checks = await check_tree(await stage(shared_bench, {"src/App.tsx": app}, "react"), tmp_path)
    assert [check.name for check in checks if not check.ok] == ["production"]


async def test_serving_puts_the_page_first_and_leaves_no_file(shared_bench):
    files = {"web/index.html": "<p>Hi</p>", "api/package.json": "{}", "api/server.js": LISTEN % "[]"}
    jobs = await serve_project(shared_bench.context, await stage(shared_bench, files), [])
    assert [job.services[0].is_page for job in jobs] == [True, False]
    assert sum(path.is_file() for path in shared_bench.workspace.rglob("*")) == len(files)


@pytest.mark.parametrize(
    ("files", "cause"), [({"server.js": "boom().listen(1)"}, "boom is not defined"), ({"a.md": ""}, "nothing to serve")]
)
async def test_what_cannot_be_served_says_why(shared_bench, files, cause):
    with pytest.raises(ToolError, match=cause):
        await serve_project(shared_bench.context, await stage(shared_bench, files), [])


LOCKED = {"app/package.json": package(dependencies={"ms": "2"}), "app/pnpm-lock.yaml": "", "app/src/a.js": ""}


def test_a_room_that_installs_ahead_gets_no_code():
    assert sorted(manifests_of(tree_of(LOCKED)).entries) == ["app", "app/package.json", "app/pnpm-lock.yaml"]


WORKSPACE = {
    "package.json": package(workspaces=["examples/*"]),
    "package-lock.json": "",
    "examples/cli/package.json": package(bin="cli.js", dependencies={"lib": "workspace:*"}),
    "examples/cli/cli.js": "",
    "examples/cli/other.js": "",
}


def test_a_workspace_is_installed_ahead_with_the_commands_that_are_linked():
    assert set(manifests_of(tree_of(WORKSPACE)).files()) == WORKSPACE.keys() - {"examples/cli/other.js"}


@pytest.mark.parametrize(
    "change",
    [
        {"app/package.json": package(dependencies={"ms": "2"}, scripts={"postinstall": "node a.js"})},
        {"app/package.json": package(dependencies={"own": "file:../own"})},
        {"app/.pnpmfile.cjs": ""},
        WORKSPACE | {"examples/cli/package.json": package(scripts={"prepare": "node other.js"})},
        WORKSPACE | {"pnpm-workspace.yaml": "injectWorkspacePackages: true"},
    ],
)
def test_an_install_that_runs_the_projects_code_is_not_done_ahead(change):
    assert manifests_of(tree_of(LOCKED | change)) is None


async def test_a_post_that_ends_the_server_fails_the_proof_and_exploring(tmp_path):
    page = "r.setHeader('content-type', 'text/html').end('<form method=post><button>Save</button></form>')"
    server = f"require('http').createServer((q, r) => q.method == 'POST' ? boom() : {page}).listen(3000)"
    flow = Flow(actions=[Action(action="click", name="Save"), Action(action="expect", name="Saved")])
    verdict = await verdict_on(tree_of({"server.js": server}), tmp_path, proofs=[Proof(id=1, requirement=1, flow=flow)])
    assert [check.name for check in verdict.checks if not check.ok] == ["explore"]
    assert verdict.proofs[0].state == "failed"


async def test_checks_that_fail_only_beside_each_other_pass(tmp_path):
    # Each waits to meet the other, and fails if it did. Only the first run waits.
    meet = "[ -e /tmp/{0}.{1} ] || {{ touch /tmp/{0}.{1}; until [ -e /tmp/{0}.{2} ]; do sleep 0.05; done; false; }}"
    files = {
        f"{one}/package.json": package(scripts={job: meet.format(job, one, other) for job in ("lint", "typecheck")})
        for one, other in ("ab", "ba")
    }
    files["c/package.json"] = package(scripts={"lint": "false"})
    checks = await check_tree(tree_of(files), tmp_path)
    assert {(it.name, it.project): it.status for it in checks if it.name in ("lint", "types")} == {
        **{(name, folder): "passed" for name in ("lint", "types") for folder in "ab"},
        ("lint", "c"): "failed",
    }
