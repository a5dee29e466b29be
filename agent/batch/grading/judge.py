"""The judge: a container in which the tests run, and none of the app's code but its pages."""

import asyncio
import io
import tarfile
from collections.abc import Sequence
from functools import partial
from importlib.resources import files

from agent.batch.grading.files import SPECS, HiddenTests
from agent.batch.grading.running import REPORTER, add_interrupted, read_reporter, run_script
from agent.batch.grading.scoring import EVIDENCE, Outcome
from agent.batch.task import JUDGE_SCRIPT
from agent.checks.app.running_app import RunningApp
from agent.checks.app.serving import require_served
from agent.checks.clean_room import CleanRoom
from agent.checks.projects.node.suites import preloaded
from agent.core.errors import UsageError
from agent.core.wording import _
from agent.runtime.audit import NetworkAudit
from agent.runtime.jobs import Job
from agent.store.tree import Tree
from sandbox import WORKSPACE, OperationError, Sandbox, Stream, clip, splice

_TESTS = f"{WORKSPACE}/tests"
_ARCHIVE = f"{WORKSPACE}/app.tar"
_MAX_ARCHIVED = 50 << 20
_CONFIG = "playwright.config.mjs"
_PLAYWRIGHT = f"""#!/bin/bash
/opt/hutch/node/bin/node /opt/hutch/node_modules/@playwright/test/cli.js "$@" --config {WORKSPACE}/{_CONFIG}
"""
# Specs get the Playwright that matches the image's browser. It refuses to run with a second copy of itself.
_SET_UP = """chmod +x bin/playwright && ln -s /opt/hutch/node_modules node_modules
    rm -rf tests/node_modules/{@playwright/test,playwright,playwright-core,.bin/playwright}"""
_ENTER = f"export PATH=$PATH:{WORKSPACE}/bin; cd {_TESTS}"
_MAX_PORTS = 16
_SPARE_PORTS = range(20000, 20000 + _MAX_PORTS + 1)


async def set_up(judge: CleanRoom, audit: NetworkAudit, tests: HiddenTests) -> None:
    await tests.install(judge, audit, _TESTS)
    # The mirror now refuses packages. It still stands in for CDNs, and fetches the package behind such a file.
    judge.box.packages.only_stand_ins = True
    await judge.box.files.write(_CONFIG, (files(__package__) / _CONFIG).read_bytes())
    await judge.box.files.write("bin/playwright", _PLAYWRIGHT.encode())
    await judge.box.run(_SET_UP)


async def list_specs(judge: CleanRoom, tests: HiddenTests) -> tuple[str, ...]:
    """Call this before the app runs, so that the app can't make its own failure look like a broken spec."""
    script = f"{WORKSPACE}/bin/{SPECS} --list"
    outcome = await run_script(judge.box, SPECS, script, _TESTS, judge.command_timeout, {}, _ENTER)
    if outcome.problem or not outcome.tests:
        raise UsageError(
            _(
                "The specs of {id} can't be loaded. Fix them in {folder}.\n{cause}",
                id=tests.suite.name,
                folder=tests.suite.folders[-1],
                cause=clip(f"{outcome.problem}\n{outcome.output}", EVIDENCE),
            )
        )
    return tuple(outcome.by_name())


async def run(judge: Sandbox, app: RunningApp, tree: Tree, tests: HiddenTests) -> Outcome:
    env = {"APP_URL": await _bridge(judge, app.room.box, require_served(app.started))}
    seconds = tests.suite.seconds
    if tests.runner == SPECS:
        return await run_script(judge, SPECS, f"{WORKSPACE}/bin/{SPECS}", _TESTS, seconds, env, _ENTER)
    await judge.files.write(_ARCHIVE, await asyncio.to_thread(archive, tree))
    env["APP_ARCHIVE"] = _ARCHIVE
    watch = await preloaded("reporter.cjs", "only-node-test").set_up(judge, REPORTER)
    outcome = await run_script(judge, JUDGE_SCRIPT, JUDGE_SCRIPT, _TESTS, seconds, env, f"{watch}; {_ENTER}")
    if outcome.was_cut_short:
        add_interrupted(outcome, await read_reporter(judge, lambda _path: False))
    return outcome


def archive(tree: Tree) -> bytes:
    """The regular files, smallest first, as far as they fit. Packed, no runner can load one by accident."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for path in sorted(tree.files(), key=lambda path: tree.entries[path].size):
            if (data := tree.read(path, _MAX_ARCHIVED - packed.tell())) is None:
                break
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(data), 0o444
            tar.addfile(member, io.BytesIO(data))
    return packed.getvalue()


async def _bridge(judge: Sandbox, app: Sandbox, jobs: Sequence[Job]) -> str:
    """Makes the app's ports appear on the judge's loopback, and returns the URL of its entry service there.

    The bytes never touch a socket of the host. Ports keep their numbers, since pages name them for hot reload and for
    an API.
    """

    async def forward(port: int, client: Stream) -> None:
        with await app.network.connect(port) as server:
            await splice(client, server)

    async def link(outer: int, inner: int) -> bool:
        try:
            await judge.network.listen(outer, partial(forward, inner))
        except OperationError:  # The number is taken or privileged there.
            return False
        return True

    ports = [service.port for job in jobs for service in job.services]
    for job in jobs:
        ports += await job.process.ports()
    entry_port, *others = list(dict.fromkeys(ports))[:_MAX_PORTS]
    scheme = next((service.scheme for job in jobs for service in job.services), "http")
    for port in others:
        await link(port, port)
    for port in (entry_port, *_SPARE_PORTS):
        if await link(port, entry_port):
            return f"{scheme}://localhost:{port}"
    raise OperationError(
        _("The app's port {entry_port} could not be forwarded to the tests.", entry_port=entry_port), "EADDRINUSE"
    )
