"""Checks beside the model's own servers, the user's commands and earlier rounds."""

import pytest

from agent.checks import check_workspace, serve_project
from agent.errors import ToolError
from tests.agent.checks.staging import package, stage, tree_of

LISTEN = "require('http').createServer((q, r) => r.end('%s')).listen(3000)"


async def test_nothing_to_check_gives_only_the_users_commands(shared_bench):
    tree = await stage(shared_bench, {"notes.md": "hi"})
    assert await check_workspace(shared_bench.context, tree, [], []) == []
    checks = await check_workspace(shared_bench.context, tree, [], ["test -f notes.md", "test -f other.md"])
    assert [check.ok for check in checks] == [True, False]


async def test_a_stale_server_is_restarted_the_way_the_model_ran_it(shared_bench):
    tree = await stage(shared_bench, {"api/package.json": "{}", "api/odd.js": LISTEN % "old"})
    assert (await shared_bench.call("start_server", command="node odd.js", working_directory="api")).ok
    await shared_bench.box.files.write("api/odd.js", (LISTEN % "new").encode())
    checks = await check_workspace(shared_bench.context, tree, [], ["curl -s localhost:3000 | grep new"])
    assert [(check.name, check.ok) for check in checks] == [("server", True), ("check", True)]
    assert len(shared_bench.context.jobs.previews()) == 1


@pytest.mark.exhaustive
async def test_a_folder_listing_does_not_pass_for_the_page(shared_bench):
    tree = await stage(shared_bench, {"site/index.html": "<p>Hi</p><script>boom()</script>"})
    assert (await shared_bench.call("start_server", command="python3 -m http.server 8080")).ok
    checks = await check_workspace(shared_bench.context, tree, [], [])
    assert [check.name for check in checks if not check.ok] == ["page"]


async def test_the_users_commands_run_even_when_all_else_fails(shared_bench):
    tree = await stage(shared_bench, {"package.json": "[]"})
    checks = await check_workspace(shared_bench.context, tree, [], ["true"])
    assert [(check.name, check.ok) for check in checks] == [("manifest", False), ("check", True)]


async def test_an_emptied_test_script_is_not_a_pass(shared_bench):
    before = tree_of({"package.json": package(scripts={"test": "node --test"})})
    tree = await stage(shared_bench, {"package.json": package(scripts={"test": "true"})})
    checks = await check_workspace(shared_bench.context, tree, [tree_of({}), before], [])
    assert [(check.name, check.ok) for check in checks] == [("removed", False)]


@pytest.mark.exhaustive
async def test_a_project_that_never_checked_its_types_is_not_made_to(shared_bench):
    unchecked = "npm pkg set 'scripts.build=vite build'"
    tree = await stage(shared_bench, {"src/a.ts": "export const a: number = ''"}, "react", unchecked)
    checks = await check_workspace(shared_bench.context, tree, [tree], [])
    assert {check.name: check.ok for check in checks} == dict.fromkeys(["install", "build", "page", "server"], True)


async def test_serving_puts_the_page_first_and_leaves_no_file(shared_bench):
    files = {"web/index.html": "<p>Hi</p>", "api/package.json": "{}", "api/server.js": LISTEN % "[]"}
    jobs = await serve_project(shared_bench.context, await stage(shared_bench, files))
    assert [job.services[0].is_page for job in jobs] == [True, False]
    assert sum(path.is_file() for path in shared_bench.workspace.rglob("*")) == len(files)


@pytest.mark.parametrize(
    ("files", "cause"), [({"server.js": "boom().listen(1)"}, "boom is not defined"), ({"a.md": ""}, "nothing to serve")]
)
async def test_what_cannot_be_served_says_why(shared_bench, files, cause):
    with pytest.raises(ToolError, match=cause):
        await serve_project(shared_bench.context, await stage(shared_bench, files))
