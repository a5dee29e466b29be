import os
import re
import subprocess

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from agent.core.errors import UsageError
from agent.store.ignore import Ignores
from agent.store.tree import Tree
from agent.transfer.patch import changed_paths
from agent.transfer.source import project_files
from tests.agent.transfer.test_source import lay_out


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def names(folder):
    return {name for name, _ in project_files(folder)}


def repository(folder, files):
    git(lay_out(folder, files), "init", "-q")
    git(folder, "add", "-f", ".")
    git(folder, "commit", "-qm", "start")
    return folder


def test_the_users_global_ignore_file_counts(tmp_path, monkeypatch):
    lay_out(tmp_path, {"config": f"[core]\nexcludesFile={tmp_path}/ignore", "ignore": "*.private"})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    project = lay_out(repository(tmp_path / "project", {"a": ""}), {"b.private": "", "new/c.private": "", "new/d": ""})
    assert names(project) == {"a", "new/d"}


def test_a_linked_worktree_has_the_excludes_of_its_repository(tmp_path):
    git(
        lay_out(repository(tmp_path / "main", {"a": ""}), {".git/info/exclude": "mine"}), "worktree", "add", "../linked"
    )
    assert names(lay_out(tmp_path / "linked", {"mine": ""})) == {"a"}


@pytest.mark.parametrize("in_repository", [True, False])
def test_a_rule_with_many_stars_applies(tmp_path, in_repository):
    (repository if in_repository else lay_out)(tmp_path, {".gitignore": "**/*secret*/**/*.json"})
    assert names(lay_out(tmp_path, {"a/my-secrets/b/c.json": "", "a/c.json": ""})) == {".gitignore", "a/c.json"}


def test_a_tracked_file_is_never_ignored(tmp_path):
    tracked = {".gitignore": "dist/\n*.log", "dist/kept.js": "", "a.log": ""}
    assert names(lay_out(repository(tmp_path, tracked), {"dist/new.js": "", "b.log": ""})) == set(tracked)
    assert names(tmp_path / "dist") == {"kept.js"}
    start = {name: text.encode() for name, text in tracked.items()}
    assert changed_paths(Tree.of(start), Tree.of(start | {"a.log": b"new", "b.log": b""})) == ["a.log"]


def test_a_repository_inside_another_has_its_own_rules_and_empty_folders_stay(tmp_path):
    repository(tmp_path, {".gitignore": "out/"})
    lay_out(repository(tmp_path / "inner", {"a": ""}), {".git/info/exclude": "mine", "mine": ""})
    for folder in ("data/uploads", "out"):
        (tmp_path / folder).mkdir(parents=True)
    assert names(tmp_path) == {".gitignore", "inner/a", "data/uploads"}


def test_a_repositorys_settings_run_no_program(tmp_path):
    project = repository(tmp_path / "project", {"app/a": ""})
    git(project, "config", "core.fsmonitor", f"touch {tmp_path}/ran #")
    assert names(project / "app") == {"a"} and not (tmp_path / "ran").exists()
    git(project, "ls-files", "--others")
    assert (tmp_path / "ran").exists(), "plain git must run it"


def test_a_repository_that_git_cannot_read_is_refused(tmp_path):
    with pytest.raises(UsageError, match="not a git repository"):
        names(lay_out(tmp_path, {".git": "gitdir: gone", "a": ""}))


@pytest.mark.parametrize(
    ("rule", "path", "copies"),
    [("*a*a*a*ab", "a" * 240, 500), ("*a" * 50 + "[b]", "a" * 240, 5), ("**/a/" * 50 + "[b]", "a/" * 200 + "a", 2)],
    ids=["four stars", "fifty stars", "fifty folders"],
)
def test_no_rule_stalls_the_host(rule, path, copies):
    """A matcher that tries every place for each star needs minutes for the first, and never ends the others."""
    files = {f"{number}/{path}{end}": b"" for number in range(copies) for end in ("", "b", "/b")}
    kept = Tree.of(files | {".gitignore": rule.encode()}).source().entries
    assert f"0/{path}" in kept and len(kept) == 1 + 2 * copies


def test_rules_stop_applying_when_their_work_is_spent():
    ignores = Ignores(work=1e6)
    ignores.add("", b"*.log")
    answers = [ignores.ignores(f"{number}.log") for number in range(10_000)]
    assert answers[0] and not answers[-1]


PIECES = [*"ab/*?! #.", "**", "/**/", "**/", "/**", "[ab]", "[!a]", "[a-c]", "[]]", "[[:alpha:]]", "[", "\\*", "\\ "]
RULES = st.lists(st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join), min_size=1, max_size=3)
FILES = [
    f"{folder}{name}" for folder in ("", "a/", "a/a/", "ab/", "a/ab/a/") for name in ("b", "ba", "a.b", "*", "b ", "]")
]


@pytest.mark.exhaustive
@settings(max_examples=500)
@given(RULES)
def test_rules_mean_what_they_mean_to_git(tmp_path_factory, rules):
    folder = tmp_path_factory.getbasetemp() / "rules"
    if not folder.exists():
        git(lay_out(folder, dict.fromkeys(FILES, "")), "init", "-q")
    text = "\n".join(rules)
    assume(not re.search(r"[^/*\n]\*\*+/", text))  # Against its manual, git can take the stars of a**/b for folders.
    lay_out(folder, {".gitignore": text})
    expected = git(folder, "-c", f"core.excludesFile={os.devnull}", "ls-files", "-z", "-o", "--exclude-standard")
    tree = Tree.of(dict.fromkeys(FILES, b"") | {".gitignore": text.encode()})
    assert set(tree.source().entries) == set(expected.split("\0")) - {""}
