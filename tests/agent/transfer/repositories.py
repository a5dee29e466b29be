"""Real repositories for the tests of `--from` and `hutch apply`."""

import os
import subprocess


def git(folder, *arguments, stdin=None):
    command = ["git", "-C", folder, "-c", "core.quotePath=false", *arguments]
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    return subprocess.run(command, input=stdin, env=env, check=True, capture_output=True).stdout.decode().strip()


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def commit(folder, files):
    git(put(folder, files), "add", "--force", "--all")
    git(folder, "commit", "--allow-empty", "-m", "Mine")


def repository(folder, files, **settings):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "--initial-branch=main")
    for name, value in ({"user_name": "Test User", "user_email": "user@example.com"} | settings).items():
        git(folder, "config", name.replace("_", "."), value)
    commit(folder, files)
    return folder


def contents(folder):
    """Each file's bytes and each link's target, outside the repository's own `.git`."""
    paths = (path for path in folder.rglob("*") if path.relative_to(folder).parts[0] != ".git")
    return {
        str(path.relative_to(folder)): os.readlink(path) if path.is_symlink() else path.read_bytes()
        for path in paths
        if path.is_symlink() or path.is_file()
    }
