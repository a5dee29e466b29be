"""Notes which Node and Python a run's projects ran on. A native package may crash on any other."""

import re

from agent.checks.projects.ecosystems import find_projects
from agent.core.events import RanOn
from agent.core.outcomes import Runtime
from agent.store.run_store import RunStore
from sandbox import Sandbox

# A project may pin its own, so each is asked in the project's folder.
_ASK = {"node": ("Node", "node -v"), "python": ("Python", '"$(uv python find --offline || echo python3)" -V')}
_VERSION = re.compile(r"\d{1,3}\.\d{1,3}\.\d{1,3}")
_SECONDS = 120


async def record_runtimes(store: RunStore, box: Sandbox) -> None:
    runtimes = []
    for project in find_projects(store.checkpoints.latest):
        if project.ecosystem in _ASK and project.root is project:
            name, command = _ASK[project.ecosystem]
            answer = await box.run(command, cwd=project.folder, timeout=_SECONDS)
            if version := _VERSION.search(answer.stdout):
                runtimes.append(Runtime(name=name, version=version[0], folder=project.folder))
    if runtimes != store.state.runtimes:
        store.emit(RanOn(runtimes=runtimes))
