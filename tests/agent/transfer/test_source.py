import os
import subprocess

import pytest

from agent.core.errors import UsageError
from agent.transfer.source import plan_copy, source_files
from sandbox import Limits
from tests.agent.driving import sh


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())
    return root


async def test_a_run_starts_from_a_copy_without_ignored_files_secrets_or_runs(drive, tmp_path):
    kept = {".gitignore": "\ufeffdist/\r\n*.log\r\n", "src/.gitignore": "!keep.log", "src/keep.log": "", "a.txt": "one"}
    kept |= {".env.example": "", "src/.npmrc": "_authToken=${NPM_TOKEN}"}
    left = ["dist/a", "b.log", ".git/config", ".env", "src/.env.local", "node_modules/x/y", "runs/1/events.jsonl"]
    project = lay_out(tmp_path / "project", kept | dict.fromkeys([*left, "runs/1/workspace/a"], ""))
    (project / ".npmrc").write_text("//npm.test/:_authToken=abc")
    (project / "link").symlink_to(tmp_path)
    os.mkfifo(project / "pipe")
    run = await drive([[sh("echo two > a.txt; find . ! -type d | cut -c3-")], "done"], start=str(project))
    assert set(run.told[1].splitlines()[1:]) == {*kept, "link"}
    assert (run.folder / "workspace/link").readlink() == tmp_path
    assert (project / "a.txt").read_text() == "one"
    assert ".env, .npmrc, src/.env.local" in run.events("noticed")[0].text


def test_the_rules_of_the_repository_around_a_folder_apply(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    lay_out(
        tmp_path, {".git/info/exclude": "mine", ".gitignore": "/app/out", "app/out/a": "", "app/mine": "", "app/b": ""}
    )
    assert [path.name for path in source_files(tmp_path / "app")] == ["b"]
    assert [path.name for path in source_files(tmp_path / "app/out")] == ["a"]


def test_a_project_over_the_disk_limit_is_refused_before_any_copy(tmp_path):
    with pytest.raises(UsageError, match="more than a task may store"):
        plan_copy(lay_out(tmp_path, {"big": "x" * 2000}), Limits(disk=1000), [])
