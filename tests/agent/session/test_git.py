"""A repository goes into a run, and the run's work comes back."""

from agent.store.checkpoints import restore
from agent.store.repository import make_repository
from agent.store.tree import Tree
from tests.agent.driving import hutch, sh
from tests.agent.transfer.repositories import commit, contents, git, put, repository

TRACKED = {"public/.vite/manifest.json": b"1\n", "kept.log": b"1\n", "test/node_modules/a/index.js": b"1\n"}


async def test_a_subfolder_of_a_repository_arrives_as_one_commit_and_comes_back(drive, tmp_path):
    top = repository(tmp_path / "repo", {"apps/web/old.txt": "history-secret", "outside.txt": "outside-secret"})
    web = top / "apps/web"
    (web / "old.txt").unlink()
    put(web, TRACKED | {"a.txt": "one\n", ".gitignore": "*.log\n", ".npmrc": "_authToken=held-back-secret\n"})
    commit(top, {".gitignore": "dist/\nnode_modules/\n"})
    git(top, "remote", "add", "origin", "https://example.com/remote-secret")
    put(top, {".git/hooks/pre-commit": "hook-secret"})
    look = """git rev-list --count --all; git remote; git status --short; git ls-files
        git cat-file --batch-all-objects --batch | grep -ac secret; grep -rl -e -secret -e 'Test User' .git; echo end"""
    edit = f"for f in {' '.join(TRACKED)}; do echo 2 > $f; done; echo two > a.txt; echo fund=false > .npmrc"
    build = "mkdir dist; echo built > dist/out; git commit -qam Work"
    run = await drive([[sh(look)], [sh(f"{edit}; {build}")], "done"], start=str(web))
    seen = run.events("call_finished")[0].outcome.text
    assert "\n".join(["1", *sorted([".gitignore", "a.txt", *TRACKED]), "0", "end"]) in seen
    assert not any(path.startswith(".git/") for event in run.events("checkpointed") for path in event.paths)

    changed = dict.fromkeys(TRACKED, b"2\n") | {"a.txt": b"two\n"}
    hutch("export", "run", "out")
    assert changed.items() <= contents(tmp_path / "out").items() and not (tmp_path / "out/.git").exists()

    patch, before = hutch("diff", "run"), contents(web)
    git(web, "apply", stdin=patch.stdout.encode())
    assert contents(web) == before | changed and ".npmrc" in patch.stderr

    await drive([[sh("echo three > a.txt; mkdir .husky; echo x > .husky/pre-push")], "done"], request="Go on.")
    done = hutch("apply", "run")
    assert (done.returncode, contents(web)) == (0, before | changed | {"a.txt": b"three\n", ".husky/pre-push": b"x\n"})
    assert all(text in done.stdout for text in ("changed a.txt", ".npmrc: your own", ".husky/pre-push: git runs"))


async def test_tracked_packages_stay_when_installed_ones_are_dropped_and_the_checks_see_a_repository(drive, tmp_path):
    top = repository(tmp_path / "repo", {"lib/node_modules/a.js": "1\n", ".gitignore": "node_modules\n"})
    replies = [[sh("mkdir node_modules; touch node_modules/b.js new.txt")], "done"]
    run = await drive(replies, start=str(top), keep_packages=False, checks=["git rev-parse HEAD"])
    assert run.result.status == "passed", run.result.reason
    assert sorted(contents(run.folder / "workspace")) == [".gitignore", "lib/node_modules/a.js", "new.txt"]


async def test_a_sandbox_that_is_filled_from_a_checkpoint_becomes_a_repository(box):
    start = Tree.of({".gitignore": b"*.log", "kept.log": b""})
    tree = Tree.of({".gitignore": b"*.log", "kept.log": b"", "new.log": b"", "中文.txt": b""})
    for old, new in ((Tree.of({}), start), (start, tree)):
        await restore(box, old, new)
        assert await make_repository(box, new, start) is None
    seen = await box.run("git rev-list --count HEAD; git status --short; git -c core.quotePath=false ls-files")
    assert seen.output.split() == ["1", ".gitignore", "kept.log", "中文.txt"]
