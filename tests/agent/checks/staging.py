"""Puts a small app into a sandbox's workspace: a real scaffold, and changes to it."""

import json
import os
from pathlib import Path

from agent.store.tree import Tree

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
    return Tree.of({path: text.encode() for path, text in files.items()})


def snapshot(bench):
    files = {}
    for folder, folders, names in os.walk(bench.workspace):
        folders[:] = set(folders) - {"node_modules", ".next"}
        files |= {str(Path(folder, n).relative_to(bench.workspace)): Path(folder, n).read_bytes() for n in names}
    return Tree.of(files)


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
