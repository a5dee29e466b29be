"""`hutch apply` on real folders and repositories. The runs are written straight into checkpoints."""

import json
import os
import sqlite3
import subprocess
import sys
import zlib
from contextlib import closing
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import NamedTuple

import pytest

from agent import Applied, Spec, UsageError
from agent.core import events
from agent.core.request import Request
from agent.core.state import State
from agent.store.checkpoints import Checkpoints, _row
from agent.store.code import CodeHistory
from agent.store.folder import RunFolder
from agent.store.tree import Tree, TreeEntry
from agent.transfer import source
from agent.transfer.apply import apply_code, project_folder, revert_apply
from agent.transfer.export import export_of
from agent.transfer.outgoing import delivered
from sandbox import Limits
from tests.agent.store.test_undo import database
from tests.agent.transfer.made_up import FILES, SECRETS, noise
from tests.agent.transfer.repositories import commit, contents, git, put, repository

LINES = "".join(f"line {number}\n" for number in range(1, 10))


class Link(NamedTuple):
    target: str


class Script(NamedTuple):
    text: str


class Run:
    def __init__(self, project, folder, checkpoints, include=()):
        self.project, self.folder, self.checkpoints = project, RunFolder(folder), checkpoints
        paths = source.plan_copy(project, Limits(), secrets := [], include)
        source.copy(project, paths, copy := self.folder.workspace)
        origin = source.mask_secrets(source.describe_copy(project, paths, secrets), paths, copy, include)
        self.state = State([started("Start", include=include), origin])
        self.state.apply(events.Opened(conversation="main", system="", tools=[]))
        self.files = {}
        self.store({str(path): (copy / path).read_bytes() for path in paths}, "start")

    def ask(self, request, files):
        """In `files`, None deletes."""
        self.state.waiting = [Request(request)]
        self.state.apply(events.Prompted(conversation="main", text=request, by="user"))
        self.state.apply(events.CallStarted(conversation="main", call_id=request, name="execute_command", summary=""))
        self.store(files, "step")
        return self

    def store(self, files, cause):
        self.files = {path: file for path, file in (self.files | files).items() if file is not None}
        new = Tree({path: self._entry(file) for path, file in self.files.items()}, None).with_folders().entries
        old, id = self.checkpoints.tree(self.checkpoints.last).entries, self.checkpoints.last + 1
        rows = [_row(id, path, new.get(path)) for path in {*old, *new} if old.get(path) != new.get(path)]
        self.checkpoints._db.executemany("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?)", rows)
        self.checkpoints.last = id
        self.checkpoints._tracked = frozenset(self.checkpoints.tree(1).entries)
        self.state.apply(events.Checkpointed(id=id, step=id - 1, cause=cause, changed=len(rows), paths=[]))

    def _entry(self, file):
        data = file[0] if isinstance(file, tuple) else file
        data = data if isinstance(data, bytes) else data.encode()
        hash = sha256(data).digest()[:20]
        self.checkpoints._db.execute("INSERT OR IGNORE INTO blocks VALUES (?, ?)", (hash, zlib.compress(data)))
        kind = "link" if isinstance(file, Link) else "file"
        return TreeEntry(kind, 0o755 if isinstance(file, Script) else 0o644, len(data), hash)

    def apply(self, branch=None, folder=None):
        result = Applied(project_folder(self.state, folder), branch)
        apply_code(self.code, self.folder, result)
        return result

    def revert(self):
        revert_apply(self.state, self.folder, result := Applied(self.project))
        return result

    def export(self, **kinds):
        return export_of(self.code, lambda *_: ["npm start"], **kinds)

    def declare(self, *data):
        self.state.apply(events.DataFound(paths=data, how="declared"))
        return self

    @property
    def code(self):
        return CodeHistory(self.state, self.checkpoints)


def started(prompt, **spec):
    return events.Started(spec=Spec(prompt=prompt, **spec), model="", settings={}, request=prompt)


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    (folder := tmp_path / "run").mkdir()
    with closing(Checkpoints(RunFolder(folder).checkpoints, 0)) as checkpoints:
        yield lambda project, **options: Run(project, folder, checkpoints, **options)


@pytest.fixture(params=[None, "work"], ids=["working tree", "branch"])
def branch(request):
    return request.param


@pytest.fixture
def repo(tmp_path):
    return repository(tmp_path / "repo", {"a.txt": LINES, "b.txt": "b\n"})


def applied(repo, branch):
    if branch:
        git(repo, "switch", "--discard-changes", branch)
    return contents(repo)


def subjects(repo):
    return git(repo, "log", "--reverse", "--format=%s", "main..work").splitlines()


def test_every_kind_of_change_arrives(start, tmp_path, branch):
    files = {"to-folder": "1", "to-file/inner": "2", "old-name": LINES, "gone/last": "3", "run.sh": "ls", "bin": b"\0"}
    repo = repository(tmp_path / "repo", files | {"to-link": "4"})
    new = {"to-folder/inner": b"1", "to-file": b"2", "文档/新 名字.txt": LINES.encode(), "bin": b"\0\1", 'a"\n*': b"5"}
    changes = dict.fromkeys(files) | new | {"run.sh": Script("ls"), "to-link": Link("bin")}
    result = start(repo).ask("Change all", changes).apply(branch)
    assert result.changed == ["bin", "run.sh", "to-link"]
    assert result.deleted == ["gone/last", "old-name", "to-file/inner", "to-folder"]
    assert applied(repo, branch) == new | {"run.sh": b"ls", "to-link": "bin"}
    assert os.access(repo / "run.sh", os.X_OK) and not (repo / "gone").exists()


def test_the_users_changes_are_merged_and_follow_a_rename(start, repo, branch):
    commit(repo, {"old.txt": LINES.upper()})
    theirs = LINES.replace("line 1", "run")
    run = start(repo).ask("Edit", {"a.txt": theirs, "old.txt": None, "new.txt": theirs.upper()})
    commit(repo, {"a.txt": LINES + "mine\n", "old.txt": LINES.upper() + "mine\n"})
    run.apply(branch)
    expected = {"a.txt": f"{theirs}mine\n".encode(), "new.txt": f"{theirs.upper()}mine\n".encode(), "b.txt": b"b\n"}
    assert applied(repo, branch) == expected


def test_a_conflict_changes_nothing_and_names_each_file(start, repo, branch):
    commit(repo, {"deleted": "d\n", "bin": b"\0", "folder/a": "a"})
    theirs = {"a.txt": "run\n", "b.txt": None, "new": "run", "deleted": "run", "bin": b"\0run", "folder": "file"}
    run = start(repo).ask("Edit", theirs | {"folder/a": None, "fine.txt": "fine"})
    (repo / "deleted").unlink()
    commit(repo, {"a.txt": "mine\n", "b.txt": "mine\n", "new": "mine", "bin": b"\0mine", "folder/mine": "m"})
    before = contents(repo)
    result = run.apply(branch)
    assert list(result.conflicts) == sorted(theirs) and not result.added
    assert (contents(repo), git(repo, "branch", "--format=%(refname:short)")) == (before, "main")


def test_a_plain_folder_gets_only_what_is_new_also_after_an_undo(start, tmp_path):
    project = put(tmp_path / "plain", {"a.txt": LINES, "private": "1"})
    (project / "private").chmod(0o600)
    run = start(project).ask("First", {"first.txt": "1\n", "private": "2"})
    assert run.apply().added == ["first.txt"]
    put(project, {"first.txt": "mine\n"})
    run.ask("Second", {"second.txt": "2\n", "a.txt": "new\n"})
    assert (run.apply().added, run.apply()) == (["second.txt"], Applied(project))
    run.store({"second.txt": None, "a.txt": LINES}, "undo")
    run.apply()
    assert contents(project) == {"a.txt": LINES.encode(), "first.txt": b"mine\n", "private": b"2"}
    assert (project / "private").stat().st_mode & 0o777 == 0o600
    with pytest.raises(UsageError, match="needs a git repository"):
        run.apply("work")


@pytest.mark.parametrize("mine", ["", "mine\n"])
def test_a_second_request_applies_after_the_first_came_as_a_patch(start, repo, mine, branch):
    first, second = LINES.replace("line 1", "first"), LINES.replace("line 1", "second")
    run = start(repo).ask("First", {"a.txt": first}).ask("Second", {"a.txt": second})
    commit(repo, {"a.txt": first + mine})
    run.apply(branch)
    assert applied(repo, branch)["a.txt"] == (second + mine).encode()


def test_a_branch_gets_one_commit_per_request_and_nothing_else_changes(start, tmp_path):
    repo = repository(tmp_path / "repo", {"web/a.txt": LINES, "other.txt": "o"})
    git(put(repo, {"other.txt": "staged"}), "add", "other.txt")
    put(repo, {"web/a.txt": LINES + "not committed\n"})
    before = contents(repo), (repo / ".git/index").read_bytes()
    edited = LINES.replace("line 1", "run")
    run = start(repo / "web").ask("加上页脚\n\nIn grey.", {"a.txt": edited + "not committed\n"})
    run.ask("Only a question", {}).ask("Taken back", {"x": "x"}).store({"x": None}, "undo")
    assert [it.subject for it in run.ask("Second", {"b": "b"}).apply("work").commits] == ["加上页脚", "Second"]
    run.ask("Third " * 20, {"c": "c"}).apply("work", folder=repo)
    run.store({"c": None}, "undo")
    assert run.apply("work").deleted == ["c"] and not run.apply("work").commits
    assert subjects(repo) == ["加上页脚", "Second", ("Third " * 12).strip() + "…", "Undo earlier changes"]
    assert git(repo, "diff", "--name-only", "main", "work").split() == ["web/a.txt", "web/b"]
    assert git(repo, "show", "work:web/a.txt") == edited.strip()
    assert git(repo, "log", "-1", "--format=%an %ce", "work") == "Test User user@example.com"
    assert (contents(repo), (repo / ".git/index").read_bytes()) == before


def test_a_new_branch_leaves_out_the_requests_that_were_merged(start, repo):
    run = start(repo).ask("First", {"b.txt": "1\n"})
    run.apply("earlier")
    git(repo, "merge", "earlier")
    commit(repo, {"b.txt": "mine\n"})
    run.ask("Second", {"c.txt": "2\n"}).apply("work")
    assert subjects(repo) == ["Second"]


@pytest.mark.parametrize(
    ("name", "error"), [("main", "checked out"), ("mine", "no commit of this run"), ("-f", "name"), ("a..b", "name")]
)
def test_a_branch_that_is_not_the_runs_is_refused(start, repo, name, error):
    git(repo, "branch", "mine")
    with pytest.raises(UsageError, match=error):
        start(repo).ask("Edit", {"c": "c"}).apply(name)


def test_a_crlf_checkout_keeps_its_line_endings_and_commits_lf(start, tmp_path):
    crlf = LINES.replace("\n", "\r\n")
    repo = repository(tmp_path / "repo", {"a.txt": crlf}, core_autocrlf="true")
    run = start(repo).ask("Edit", {"a.txt": crlf.replace("line 1", "run") + "end\n", "new.txt": "new\r\n"})
    put(repo, {"a.txt": crlf.replace("line 5", "mine")})
    run.apply("work")
    assert git(repo, "diff", "--numstat", "main", "work").split() == ["2", "1", "a.txt", "1", "0", "new.txt"]
    assert git(repo, "cat-file", "-s", "work:new.txt") == "4"
    run.apply()
    assert contents(repo)["a.txt"] == (crlf.replace("line 1", "run").replace("line 5", "mine") + "end\r\n").encode()


def test_a_branch_stores_each_file_as_its_attributes_say(start, tmp_path):
    rules = "*.c ident\n*.latin working-tree-encoding=ISO-8859-1\n*.txt text\n"
    repo = repository(tmp_path / "repo", {".gitattributes": rules})
    files = {"a.c": "$Id: old $\n", "b.latin": b"\xe9\n", "c.txt": "c\r\n", "d.md": "d\r\n", "e.txt": "e\n", "f": ""}
    start(repo).ask("Add", files).apply("work")
    assert [git(repo, "cat-file", "-s", f"work:{name}") for name in files] == ["5", "3", "2", "3", "2", "0"]


@pytest.mark.parametrize("change", [{"shop.db": database(2)}, {"shop.db": None, "data/shop.db": database(1)}])
def test_the_users_database_stays_as_it_is_and_is_named(start, tmp_path, change):
    project = put(tmp_path / "project", {"a.js": "old\n"})
    (project / "shop.db").write_bytes(database(1))
    run = start(project).ask("Change the shop", change | {"a.js": "new\n"})
    (project / "shop.db-wal").write_bytes(b"\0rows")
    assert run.apply().left_out == dict.fromkeys(change, "it is the app's data")
    assert contents(project) == {"a.js": b"new\n", "shop.db": database(1), "shop.db-wal": b"\0rows"}


def test_nothing_is_written_under_any_spelling_of_git(start, repo, branch):
    folders = [".GIT", ".git.", ".git ", "GIT~1", ".g\u200cit", ".git::$INDEX_ALLOCATION", "a/.Git", "a\\.git"]
    named = {f"{folder}/hooks/pre-commit": "x" for folder in folders}
    before = contents(repo), contents(repo / ".git/hooks")
    run = start(repo).ask("Edit", named | {".git/hooks/pre-commit": "x", "a/.git/config": "x", ".github/ok": "ok"})
    assert run.apply(branch).left_out.keys() == named.keys()
    assert (applied(repo, branch), contents(repo / ".git/hooks")) == (before[0] | {".github/ok": b"ok"}, before[1])


def test_no_link_of_the_users_is_followed(start, repo, tmp_path, branch):
    outside = put(tmp_path / "outside", {"file": "b\n"})
    run = start(repo).ask("Edit", {"shared/new": "run", "b.txt": "run\n"})
    (repo / "shared").symlink_to(outside)
    (repo / "b.txt").unlink()
    (repo / "b.txt").symlink_to(outside / "file")
    commit(repo, {})
    assert list(run.apply(branch).conflicts) == ["b.txt", "shared/new"] and contents(outside) == {"file": b"b\n"}


def test_no_link_of_the_runs_is_followed(start, repo, tmp_path):
    outside = put(tmp_path / "outside", {"file": "safe"})
    run = start(repo).ask("Link", {"way": Link(str(outside))})
    assert [hazard.path for hazard in run.apply().hazards] == ["way"]
    run.ask("Write", {"way": None, "way/file": "run"}).apply()
    assert (contents(outside), contents(repo)["way/file"]) == ({"file": b"safe"}, b"run")


def test_a_run_or_a_repositorys_store_inside_the_project_is_left_alone(start, repo):
    run = start(repo).ask("Edit", {"runs/1/workspace/new": "x", "store/hooks/pre-push": "x"})
    put(repo, {"runs/1/events.jsonl": "", "runs/1/workspace/a": ""})
    git(repo, "init", "--bare", "store")
    assert list(run.apply().conflicts) == ["runs/1/workspace/new", "store/hooks/pre-push"]


def test_a_blobless_sparse_clone_gets_a_branch_and_nothing_is_fetched(start, tmp_path):
    files = {"web/a.txt": LINES, "api/b.txt": "b\n", "api/.gitattributes": "*.txt text\n"}
    origin, clone = repository(tmp_path / "origin", files, uploadpack_allowFilter="true"), tmp_path / "clone"
    identity = ("-c", "user.name=Test User", "-c", "user.email=user@example.com")
    git(tmp_path, "clone", *identity, "--filter=blob:none", "--sparse", origin.as_uri(), clone)
    git(clone, "sparse-checkout", "set", "web")
    run = start(clone).ask("Edit", {"web/a.txt": "new\n", "docs/c.txt": "c\n"})
    assert not run.apply("work").conflicts
    assert git(clone, "diff-tree", "-r", "--name-only", "main", "work").split() == ["docs/c.txt", "web/a.txt"]
    assert "lacks its content" in run.ask("Overwrite", {"api/b.txt": "mine\n"}).apply("work").conflicts["api/b.txt"]
    assert git(clone, "rev-list", "--objects", "--missing=print", "main").count("?") == 2


def test_no_hook_filter_or_merge_driver_runs(start, tmp_path, branch):
    mark = f"touch {tmp_path}/marker"
    repo = repository(tmp_path / "repo", {"a.txt": LINES}, filter_x_clean=mark, merge_x_driver=mark)
    hooks = {f"tools/{name}": Script(f"#!/bin/sh\n{mark}") for name in ("reference-transaction", "post-index-change")}
    brought = hooks | {".gitattributes": "* filter=x merge=x\n", "a.txt": LINES.replace("line 1", "run")}
    run = start(repo).ask("Edit", brought)
    commit(repo, {"a.txt": LINES + "mine\n"})
    git(repo, "config", "core.hooksPath", "tools")
    assert {hazard.path for hazard in run.apply(branch).hazards} == hooks.keys()
    again = run.apply("again")
    assert ("a.txt" in again.conflicts) == (branch is None) and not (tmp_path / "marker").exists()


def test_a_failure_at_any_step_loses_nothing(start, tmp_path, monkeypatch):
    project = put(tmp_path / "plain", {"a": "1", "b/c": "2", "d/e": "3", "f": "4"})
    before = contents(project)
    run = start(project).ask("Edit", {"a": "new", "b/c": None, "b": "file", "d/e": None, "f": None, "f/g/h": "deep"})

    def failing(real, calls, at):
        def move(*arguments):
            if next(calls) == at:
                raise OSError(28, "No space left on device")
            return real(*arguments)

        return move

    for at in range(6):
        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
            calls = count()
            for name in ("rename", "replace"):
                patch.setattr(Path, name, failing(getattr(Path, name), calls, at))
            run.apply()
        assert (contents(project), sorted(os.listdir(project))) == (before, ["a", "b", "d", "f"])
    run.apply()
    assert contents(project) == {"a": b"new", "b": b"file", "f/g/h": b"deep"}


def test_held_back_files_and_those_ignored_from_above_stay_in_the_run(start, tmp_path):
    repo = repository(tmp_path / "repo", {".gitignore": "dist\n*.log\n", "web/.npmrc": "_authToken=mine-2f9c\n"})
    put(repo, {".git/info/exclude": "notes.md"})
    made = {".npmrc": "fund=false", "dist/a": "", "a.log": "", "notes.md": "", "ok.log": "", ".gitignore": "!ok.log"}
    result = start(repo / "web").ask("Edit", made).apply()
    assert (result.added, list(result.left_out)) == ([".gitignore", "ok.log"], [".npmrc", "a.log", "dist/", "notes.md"])


def test_a_run_in_format_1_finds_its_project_or_asks_for_it(tmp_path):
    (project := tmp_path / "shop").mkdir()
    first = events.Checkpointed(id=1, step=0, cause="start", changed=0, paths=[])
    assert project_folder(State([started("Go", start="../shop", project=str(project)), first]), None) == project
    with pytest.raises(UsageError, match="hutch apply RUN DIR"):
        project_folder(State([started("Go", start="other", project=str(project)), first]), None)


def test_a_build_cache_belongs_to_the_project_only_if_git_tracks_it(start, tmp_path):
    repo = repository(tmp_path / "repo", {"package.json": "{}", ".nuxt/a": ""})
    put(repo, {".next/a": "", "public/.vite/manifest.json": "", "src/__pycache__/a.pyc": ""})
    assert start(repo).state.origin.generated == [".nuxt", "public/.vite"]


def files_of(tree):
    return {path: tree.read(path) for path in tree.files()}


HOLD_OPEN = """
import sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE orders (n); INSERT INTO orders VALUES (1), (2)")
print(flush=True)
sys.stdin.read()
"""


def test_a_database_that_the_run_never_knew_is_left_with_its_journals(start, tmp_path):
    project = put(tmp_path / "project", {"a.js": "old\n", "shop.db": "", "shop.db-wal": "", "shop.db-shm": ""})
    change = {"shop.db": None, "shop.db-wal": None, "shop.db-shm": "x", "shop.db-journal": "x"}
    run = start(project).ask("Tidy up", change | {"a.js": "new\n"})
    command = [sys.executable, "-c", HOLD_OPEN, project / "shop.db"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as app:
        app.stdout.readline()
        before = contents(project)
        assert run.apply().left_out == dict.fromkeys(change, "it is the app's data")
        assert contents(project) == before | {"a.js": b"new\n"}
        run.revert()
        assert contents(project) == before
        with closing(sqlite3.connect(project / "shop.db")) as db:
            assert db.execute("SELECT count(*) FROM orders").fetchone() == (2,)


@pytest.mark.parametrize("rows", ["[]", None], ids=["overwritten", "deleted"])
def test_a_data_file_of_the_users_is_never_replaced(start, repo, branch, rows):
    run = start(commit(repo, {"notes.json": '["mine"]'}) or repo).declare("notes.json")
    run.state.apply(events.CallStarted(conversation="main", call_id="1", name="write_file", summary="notes.json"))
    assert list(run.ask("Reset", {"notes.json": rows, "b.txt": "new\n"}).apply(branch).left_out) == ["notes.json"]
    assert applied(repo, branch) == files_of(delivered(run.code)) == files_of(run.export().tree)
    assert contents(repo)["notes.json"] == b'["mine"]'


def test_a_seed_is_delivered_until_the_user_has_rows_in_it(start, repo):
    run = start(repo).declare("data").ask("Seed", {"data/a.json": "[]", "data/b.json": "[]"})
    assert run.apply().added == ["data/a.json", "data/b.json"]
    put(repo, {"data/a.json": "[1]"})
    result = run.ask("More", {"data/a.json": "{}", "data/b.json": "{}"}).apply()
    assert (result.changed, list(result.left_out)) == (["data/b.json"], ["data/a.json"])
    assert contents(repo)["data/a.json"] == b"[1]"


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [
        ("draft.md", "private/old.md", "mine\n"),
        ("draft.md", "private/draft.md", "edited\n"),
        ("draft.md", ".env.local", "mine\n"),
        ("notes.json", "store/notes.json", '["mine"]'),
    ],
)
def test_half_of_a_move_is_never_applied(start, repo, old, new, text):
    put(repo, {".gitignore": "private", "draft.md": "mine\n", "notes.json": '["mine"]'})
    before, run = contents(repo), start(repo).declare("notes.json").ask("Move", {old: None, new: text})
    assert len(run.apply().left_out) == 2
    assert contents(repo) == before == files_of(delivered(run.code))
    assert len({old, new} & run.export(data=True, secrets=True).tree.entries.keys()) == 1


def test_a_copy_in_an_ignored_folder_holds_up_no_deletion_or_rename(start, repo):
    run = start(put(repo, {".gitignore": "dist"})).ask("Build", {"dist/b.txt": "b\n"})
    result = run.ask("Tidy", {"b.txt": None, "a.txt": None, "c.txt": LINES, "dist/c.txt": LINES}).apply()
    assert (result.added, result.deleted, list(result.left_out)) == (["c.txt"], ["a.txt", "b.txt"], ["dist/"])


def test_a_file_that_both_renamed_conflicts_unless_the_name_is_the_same(start, repo, branch):
    run = start(repo).ask("Rename", {"a.txt": None, "run.txt": LINES}).ask("Edit", {"run.txt": LINES + "more\n"})
    commit((repo / "a.txt").rename(repo / "mine.txt").parent, {})
    assert "run.txt" in run.apply(branch).conflicts["a.txt"]
    commit((repo / "mine.txt").rename(repo / "run.txt").parent, {})
    assert run.apply(branch).changed == ["run.txt"]


@pytest.mark.parametrize(("old", "new"), [("\r\n", "\n"), ("\n", "\r\n")])
def test_a_change_of_line_endings_is_kept_beside_the_users_edit(start, repo, branch, old, new):
    commit(repo, {"a.txt": LINES.replace("\n", old)})
    run = start(repo).ask("Fix the line endings", {"a.txt": LINES.replace("\n", new)})
    commit(repo, {"a.txt": (LINES + "mine\n").replace("\n", old)})
    run.apply(branch)
    assert applied(repo, branch)["a.txt"] == (LINES + "mine\n").replace("\n", new).encode()


def test_a_revert_brings_back_every_kind_of_file_one_apply_at_a_time(start, tmp_path):
    files = {"to-folder": "1", "to-file/inner": "2", "private": "3", ".gitignore": "*.log", "bin": b"\0", "a": LINES}
    project = put(tmp_path / "plain", files)
    (project / "private").chmod(0o700)
    before = contents(project)
    run = start(project).ask("First", dict.fromkeys(files) | {"to-folder/inner": "5", "to-file": "6", "bin": Link("a")})
    run.apply()
    between = contents(project)
    run.ask("Second", {"bin": "text"}).apply()
    after = contents(project)
    run.ask("Only a question", {}).apply()
    assert (run.revert().changed, contents(project)) == (["bin"], between)
    assert (run.revert().conflicts, contents(project)) == ({}, before)
    assert (project / "private").stat().st_mode & 0o777 == 0o700
    with pytest.raises(UsageError, match="no apply"):
        run.revert()
    run.apply()
    assert contents(project) == after


def test_a_revert_loses_nothing_that_came_since(start, repo):
    change = {"a.txt": LINES.replace("line 1", "run"), "b.txt": "run\n", "new": "run", "shop.db": ""}
    run = start(repo).ask("Edit", change)
    run.apply()
    mine = {"b.txt": b"mine\n", "new": b"mine", "shop.db": database(1)}
    put(repo, mine | {"a.txt": change["a.txt"] + "mine\n"})
    result = run.revert()
    assert contents(repo) == mine | {"a.txt": f"{LINES}mine\n".encode()}
    assert result.conflicts.keys() == mine.keys() and contents(result.backup)["b.txt"] == b"b\n"


def test_a_secret_that_the_run_wrote_is_left_out_and_named(start, repo, branch):
    run, token = start(repo), noise(24)
    run.folder.env.write_text(json.dumps({"SHOP": token, "NODE_ENV": "production", "DB_PASSWORD": "postgres"}))
    leaks = {"jwt/signing": FILES["sign.js"], "b.txt": f"b\n{token}\n", "mail.js": FILES["mail.js"], ".env": "A=1"}
    plain = {".env.example": "NODE_ENV=production\nDB=postgres://postgres:postgres@localhost/shop\n"}
    result = run.ask("Sign in", leaks | plain).apply(branch)
    assert (result.added, result.changed) == ([".env.example"], [])
    assert result.left_out == dict.fromkeys(leaks, "it may hold secrets")
    assert applied(repo, branch) == files_of(delivered(run.code)) == files_of(run.export().tree)


def test_a_secret_is_in_no_commit_even_if_a_later_request_removes_it(start, repo):
    start(repo).ask("Mail", {"mail.js": FILES["mail.js"]}).ask("Use a variable", {"mail.js": "env.KEY"}).apply("work")
    assert SECRETS["mail.js"] not in git(repo, "log", "-p", "work") and git(repo, "show", "work:mail.js") == "env.KEY"


def test_a_masked_secret_goes_back_to_its_place_even_on_an_edited_line(start, repo, branch):
    run = start(commit(repo, {"mail.js": FILES["mail.js"]}) or repo)
    seen = run.files["mail.js"].decode()
    assert SECRETS["mail.js"] not in seen
    result = run.ask("Rename", {"mail.js": None, "post.js": seen.replace("mail.", "post.")}).apply(branch)
    assert applied(repo, branch)["post.js"] == FILES["mail.js"].replace("mail.", "post.").encode()
    assert "post.js" in result.warnings[0]


def test_a_placeholder_never_reaches_the_project_and_no_uncommitted_secret_a_branch(start, repo):
    run = start(put(repo, {"mail.js": FILES["mail.js"]}))
    run.ask("Copy", {"copy.js": run.files["mail.js"]})
    assert list(run.apply("work").conflicts) == ["copy.js"]
    put(repo, {"mail.js": "env.KEY"})
    assert list(run.apply().conflicts) == ["copy.js"]


def test_an_export_has_data_and_secrets_only_when_asked_and_says_so(start, tmp_path):
    files = {".gitignore": "dist\n.env\n*.db", "mail.js": FILES["mail.js"], "id_rsa": "key", "HOW-TO-RUN.txt": "mine"}
    run = start(put(tmp_path / "project", files), include=["id_rsa"])
    run.ask("Shop", {".env": "A=1", "shop.db": database(1), "dist/a.js": "", ".env.example": "A="})
    plain = run.export()
    assert (plain.data, plain.secrets) == (["shop.db"], [".env", "id_rsa", "mail.js"])
    assert list(plain.left_out) == [".env", "dist/", "shop.db", "id_rsa"]
    zipped = files_of(plain.tree)
    note = plain.how_to_run + plain.contents
    assert "runs on other settings:\n  id_rsa" in note
    assert all(words in note for words in ("cp -- .env.example .env\n  npm start", "shop.db: it is", "mail.js"))
    assert zipped.keys() == {".gitignore", "mail.js", "HOW-TO-RUN.txt", ".env.example"}
    assert SECRETS["mail.js"] not in str(zipped)
    assert files_of(run.export(data=True).tree).keys() - zipped.keys() == {"shop.db"}
    asked = files_of(run.export(secrets=True).tree)
    assert (asked.keys() - zipped.keys(), asked["mail.js"]) == ({".env", "id_rsa"}, FILES["mail.js"].encode())
    assert files_of(run.export(data=True, secrets=True, rest=True).tree).keys() == run.files.keys()
