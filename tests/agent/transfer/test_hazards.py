import subprocess

import pytest

from agent.store.tree import Tree, TreeEntry
from agent.transfer.hazards import grouped, host_hazards


def paths(files, start=None):
    return [hazard.path for hazard in host_hazards(Tree.of(files), start and Tree.of(start))]


@pytest.mark.parametrize(
    ("path", "content"),
    [
        (".git/hooks/pre-commit", b"touch marker"),
        ("app/.GIT/Hooks/post-checkout", b""),
        (".g\u200cit/modules/a/hooks/pre-push", b""),
        (".git/config", b"[core]\n\tfsmonitor = touch marker"),
        (".git/config", b"[user] name = a\n[Include] path = ../x"),
        (".git/config", b'[remote "a"]\nurl = ext::touch marker'),
        ("app/.git", b"gitdir: ../other"),
        (".husky/pre-commit", b""),
        (".vscode/tasks.json", b"{}"),
        (".vscode/settings.json", b'{ // a "note\n"typescript.tsdk" /* b */ : "./x",}'),
        (".idea/watcherTasks.xml", b""),
        (".devcontainer/devcontainer.json", b"{}"),
        (".claude/settings.json", b"{}"),
        (".mcp.json", b"{}"),
        ("package.json", b'\xef\xbb\xbf{"scripts": {"postinstall": "touch marker"}}'),
        pytest.param("package.json", b"[" * 100_000, id="deep"),
        pytest.param("package.json", b" " * (2 << 20), id="large"),
        ("binding.gyp", b""),
        (".pnpmfile.cjs", b""),
        (".npmrc", b"node-options=--require ./x"),
        (".yarnrc.yml", b"yarnPath: x.cjs"),
        (".envrc", b""),
        ("mise.toml", b""),
        (".env", b"export openai_base_url = http://a.test"),
        (".env", b"HUTCH_IMAGE=x"),
    ],
)
def test_a_file_that_runs_unasked_is_named_unless_it_was_there_before(path, content):
    assert paths({path: content}) == [path]
    assert paths({path: content}, {path: content}) == []


def test_a_plain_project_after_git_init_has_none(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    files = {str(path.relative_to(tmp_path)): path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert ".git/config" in files
    files |= {
        "package.json": b'{"scripts": {"dev": "vite", "build": "tsc -b && vite build"}}',
        "vite.config.ts": b"",
        "src/hooks/useTodos.ts": b"",
        ".vscode/extensions.json": b"{}",
        ".vscode/settings.json": b'{"editor.formatOnSave": true}',
        ".npmrc": b"engine-strict=true",
        ".env": b"VITE_TITLE=a\n# HUTCH_IMAGE=x",
    }
    assert paths(files) == []


def test_only_a_change_to_what_runs_counts():
    start = {"package.json": b'{"scripts": {"prepare": "a"}}', ".envrc": b"a"}
    assert paths({"package.json": b'{"name": "x", "scripts": {"prepare": "a"}}', ".envrc": b"b"}, start) == [".envrc"]
    assert paths({"package.json": b'{"scripts": {"prepare": "b"}}'}, start) == ["package.json"]


def test_a_bare_repository_is_named():
    assert paths({"a/HEAD": b"", "a/config": b"", "a/hooks/x": b"", "b/config": b""}) == [
        "a/HEAD",
        "a/config",
        "a/hooks/x",
    ]


def test_links_count_if_they_leave_or_stand_for_settings():
    links = {"abs": b"/etc", "a/up": b"../../x", "a/in": b"../x", "via": b"a/in/..", ".git/hooks": b"../scripts"}
    tree = Tree({path: TreeEntry("link", 0o777, len(to), to) for path, to in links.items()}, Tree.of({}).chunks)
    assert [hazard.path for hazard in host_hazards(tree)] == [".git/hooks", "a/up", "abs", "via"]


def test_a_reason_names_settings_without_their_values_or_control_bytes():
    (hazard,) = host_hazards(Tree.of({".env": b"HUTCH_\x1b[2J=secret"}))
    assert "HUTCH_" in hazard.why and "secret" not in hazard.why and hazard.why.isprintable()


def test_huskys_generated_hooks_are_one_finding():
    files = dict.fromkeys([".husky/pre-commit", ".husky/_/h", ".husky/_/pre-push", "web/.husky/_/h"], b"")
    found = grouped(host_hazards(Tree.of(files)))
    assert [hazard.path for hazard in found] == [".husky/_/*", ".husky/pre-commit", "web/.husky/_/h"]
    assert "2 files" in found[0].why
