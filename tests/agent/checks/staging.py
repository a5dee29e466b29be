"""Puts a small app into a sandbox's workspace: a real scaffold, and changes to it."""

import json
import os
from contextlib import aclosing
from pathlib import Path

from agent.checks.checker import Checker
from agent.checks.verdict import Submission
from agent.runtime.audit import NetworkAudit
from sandbox import Options
from tests.agent.batch.grading.checkpoint import checkpoint_of

SCAFFOLDERS = {
    "react": "pnpm create vite react --template react-ts --no-interactive",
    "vue": "pnpm create vite vue --template vue-ts --no-interactive",
    "svelte": "pnpm dlx sv create svelte --template minimal --types ts --no-add-ons --no-install",
    "express": "pnpm dlx express-generator --no-view express",
    "next": "pnpm create next-app next --ts --app --empty --no-tailwind --no-eslint --no-src-dir --skip-install "
    "--disable-git --use-pnpm --yes",
}


def package(**fields):
    return json.dumps({"name": "app", "type": "module"} | fields)


def tree_of(files):
    return checkpoint_of({path: text.encode() for path, text in files.items()})


def snapshot(bench):
    files = {}
    for folder, folders, names in os.walk(bench.workspace):
        folders[:] = set(folders) - {"node_modules", ".next"}
        files |= {str(Path(folder, n).relative_to(bench.workspace)): Path(folder, n).read_bytes() for n in names}
    return checkpoint_of(files)


async def stage(bench, files, scaffold=None, shell=None):
    """Replace the workspace, and return its tree. Each scaffolder runs once in a container."""
    for job in bench.context.jobs.running():
        await bench.context.jobs.stop(job)
    await bench.sh("find . -mindepth 1 -delete")
    if scaffold:
        await bench.sh(f"cd /tmp && (test -d {scaffold} || {SCAFFOLDERS[scaffold]}) && cp -a {scaffold}/. /workspace")
    if shell:
        await bench.sh(shell)
    for path, text in files.items():
        await bench.box.files.write(path, text.encode())
    return snapshot(bench)


async def check_tree(tree, folder, **submission):
    return (await verdict_on(tree, folder, **submission)).checks


async def verdict_on(tree, folder, *, options=None, **submission):
    """The verdict on a tree, as a run reaches it. Screenshots go into `folder`."""
    checker = Checker(options or Options(), 240, folder, NetworkAudit(lambda _: None), lambda _: None)
    async with aclosing(checker):
        return await checker.check(Submission(tree, **submission))
